"""Removing a person with their mail, and keeping only what stops them being emailed again."""

from webapp.erasure.removal import erase
from webapp.erasure.traces import Traces

__all__ = ["Traces", "erase"]
