"""Acting from several threads, each with its own session and connection, as a process has."""

import threading
from concurrent.futures import ThreadPoolExecutor

from webapp.db import db


def together(office, *actions):
    start = threading.Barrier(len(actions))

    def act(action):
        with office.app.app_context():
            start.wait()
            return action()

    db.session.rollback()
    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(act, actions))
