"""The one way to change data. Forms, the API, imports and the command line all apply records."""

from webapp.records.apply import apply, apply_to, changing, numbered, preview
from webapp.records.change import Change, Report

__all__ = ["Change", "Report", "apply", "apply_to", "changing", "numbered", "preview"]
