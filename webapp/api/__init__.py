"""The JSON API. Importing a module of operations adds them to the blueprint."""

from webapp.api import applying, notifications, openapi, task, why
from webapp.api.operations import blueprint

__all__ = ["applying", "blueprint", "notifications", "openapi", "task", "why"]
