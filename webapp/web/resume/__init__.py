"""Getting back what was typed into a form whose session had ended."""
