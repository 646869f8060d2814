"""gunicorn's settings: `gunicorn --config python:webapp.operations.web_server webapp.wsgi:app`."""

import os
from typing import Any

from gunicorn.glogging import Logger

from webapp.operations.request_logs import section, shorten_paths

# Heroku sets WEB_CONCURRENCY from the dyno's memory, which says nothing of the database's limit on connections.
workers = 2 if "WEB_CONCURRENCY_SET_BY" in os.environ else int(os.environ.get("WEB_CONCURRENCY") or 2)
worker_class = "gthread"
threads = 4
preload_app = True  # A wrong environment is refused once, not by each worker for ever.
graceful_timeout = 20  # A dyno is killed after 30 seconds.
keepalive = 95  # Longer than Heroku's router keeps an idle connection, so it never reuses one that is closing.
control_socket_disable = True
if "DYNO" in os.environ and "PORT" in os.environ:
    bind = f"[::]:{os.environ['PORT']}"  # Some dynos have only IPv6. This takes IPv4 too.

SILENT_SECONDS = 55  # As long as Heroku's router waits for the next byte.

accesslog = "-"
access_log_format = "%(m)s %(section)s %(s)s %(M)sms"


class _Logger(Logger):
    def __init__(self, settings: Any) -> None:
        super().__init__(settings)  # type: ignore[no-untyped-call]
        self.error_log.addFilter(shorten_paths)

    def atoms(self, response: Any, request: Any, environ: dict[str, Any], duration: Any) -> Any:
        usual = super().atoms(response, request, environ, duration)  # type: ignore[no-untyped-call]
        return usual | {"section": section(environ.get("PATH_INFO", ""))}


logger_class = _Logger


def post_worker_init(worker: Any) -> None:
    """Left alone, a thread would wait for ever on an upload or a download that has stopped."""
    site = worker.wsgi

    def with_time_limit(environ: dict[str, Any], start_response: Any) -> Any:
        environ["gunicorn.socket"].settimeout(SILENT_SECONDS)
        return site(environ, start_response)

    worker.wsgi = with_time_limit
