"""The pages that upload, preview and import a file."""
