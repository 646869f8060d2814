"""The error that every way in shows to its user as a message, never as a traceback."""


class UserError(Exception):
    """Input or a request that Postbook will not act on. `where` is a line or record; `field` lets a form mark it."""

    def __init__(self, message: str, *, field: str | None = None, where: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.field = field
        self.where = where

    def __str__(self) -> str:
        return ": ".join(part for part in (self.where, self.field, self.message) if part)


class Unknown(UserError):
    """What was asked for does not exist."""


class Forbidden(UserError):
    """The actor lacks a permission."""
