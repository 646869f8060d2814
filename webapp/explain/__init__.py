"""The answers to "why not?"."""
