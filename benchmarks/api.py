"""CPU time of each API call, in process: `python -m benchmarks.api`. Set DATABASE_URL only to an empty database."""

import json
import os
import tempfile
import time
from base64 import b64encode
from itertools import count

from webapp.accounts import api_tokens
from webapp.config import Config
from webapp.db import db, schema
from webapp.records.users import role_named
from webapp.web import create_app

RECORDS = {
    "person": lambda n: {"ref": f"p{n}", "name": f"Guest {n}", "email": f"guest{n}@example.org"},
    "event": lambda n: {"ref": f"e{n}", "title": "Workshop", "start": "2099-05-03T14:00"},
    "registration": lambda n: {"event": f"e{n // 400}", "person": f"p{n}"},
    "notice": lambda n: {"ref": f"n{n}", "person": f"p{n}", "subject": "Parking", "text": "Use the north gate."},
    "case": lambda n: {"ref": f"c{n}", "title": "Permit", "client": f"p{n}"},
    "message": lambda n: {"ref": f"m{n}", "case": f"c{n}", "text": "Friday is fine."},
}
READS = (
    "notifications",
    "notifications?limit=1000",
    "notifications?status=queued",
    "notifications?to=guest77@",
    "notifications?event=e3",
    "notifications/1",
    "notifications/1/why",
    "why/event?event=e0&person=p1",
    "why/case?case=c1",
    "task",
    "openapi.json",
)


def measure(client, label, path, bodies):
    """The mean, over one call for each body. With None it is a GET."""
    started = time.process_time()
    for body in bodies:
        answer = client.open(f"/api/v1/{path}", method="GET" if body is None else "POST", data=body)
        assert answer.status_code == 200, answer.text
    print(f"{label:40}{(time.process_time() - started) * 1000 / len(bodies):9.1f} ms", flush=True)


def run(client):
    for name, make in RECORDS.items():
        made = ({"type": name, **make(number)} for number in count())
        for size, calls in ((1, 100), (10_000, 1)):
            bodies = [json.dumps([next(made) for _ in range(size)]) for _ in range(calls)]
            measure(client, f"{size:,} new {name} records", "records", bodies)
    content = b64encode(os.urandom(20 * 2**20)).decode()
    document = {"type": "document", "ref": "d", "case": "c1", "name": "scan.pdf", "content": content}
    measure(client, "a document of 20 MB", "records", [json.dumps([document])])
    for path in READS:
        client.get(f"/api/v1/{path}")
        measure(client, path, path, [None] * 10)
    for action in ("cancel", "resend"):
        client.post(f"/api/v1/notifications/1/{action}")  # The first call compiles its SQL.
        measure(client, action, f"notifications/2/{action}", [b""])


def main():
    with tempfile.TemporaryDirectory() as home:
        app = create_app(Config.from_env({"POSTBOOK_HOME": home, "DATABASE_URL": os.environ.get("DATABASE_URL", "")}))
        with app.app_context():
            schema.upgrade()
            secret = api_tokens.create("benchmark", role_named("admin"), "benchmark")
            db.session.commit()
        client = app.test_client()
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {secret}"
        run(client)


if __name__ == "__main__":
    main()
