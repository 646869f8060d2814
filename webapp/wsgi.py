"""The site for gunicorn: `webapp.wsgi:app`."""

import sys

from flask import Flask
from sqlalchemy.exc import OperationalError

from webapp import core
from webapp.accounts import first_admin
from webapp.config import Config
from webapp.db import db, faults
from webapp.errors import UserError
from webapp.operations import allocator, large_requests
from webapp.web import create_app

_CANNOT_LOAD = 4  # On this exit status gunicorn stops, rather than start the process again for ever.


def _load() -> Flask:
    site = create_app(Config.for_deployment())
    with site.app_context():
        core.require_schema()
        core.require_shared_secret()
        if invitation := first_admin.announcement():
            print(invitation, flush=True)
        # gunicorn may fork after this, and processes must not share a connection.
        db.session.remove()
        db.engine.dispose()
    large_requests.share_with_forks()
    allocator.prepare()
    return site


try:
    app = _load()
except (UserError, OperationalError) as error:
    cause = faults.for_operator(error) if isinstance(error, OperationalError) else error
    print(f"Error: {cause}", file=sys.stderr)
    sys.exit(_CANNOT_LOAD)
