"""The template editor, and the look of mail."""
