"""What an admin decides for the whole site."""

from webapp.settings.store import Site, current, site
from webapp.settings.values import Settings

__all__ = ["Settings", "Site", "current", "site"]
