"""The first page: what needs a person, and how mail is doing."""
