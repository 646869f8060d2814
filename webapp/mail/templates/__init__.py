"""From a Markdown template to a subject, text and HTML. `template` is the way in."""
