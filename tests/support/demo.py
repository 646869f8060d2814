"""A real `postbook demo` process."""

import json
import re
import sys
from contextlib import contextmanager

from tests.support.programs import postbook, running
from tests.support.records import lines
from tests.support.services import free_port, wait_until

COMMAND = [sys.executable, "-m", "webapp", "demo"]


class Demo:
    def __init__(self, home, port, output):
        self.home, self.port, self.output = home, port, output
        self.url, self._env = f"http://127.0.0.1:{port}", {"POSTBOOK_HOME": str(home / "demo")}

    @property
    def setup_link(self):
        return wait_until(lambda: re.search(r"http://\S+/setup/\S+\n", self.output()), what="the link")[0].strip()

    def history(self):
        return [json.loads(line) for line in postbook(self._env, "history", "--json").stdout.splitlines()]

    def apply(self, *records):
        result = postbook(self._env, "apply", "-", stdin=lines(*records))
        assert result.exit_code == 0, result.output

    def received(self):
        return [path.read_bytes() for path in sorted((self.home / "demo/inbox/new").iterdir())]


@contextmanager
def started(home, *options, **env):
    port = free_port()
    with running([*COMMAND, *options], {"POSTBOOK_HOME": home, "PORT": port, **env}) as output:
        wait_until(lambda: re.search("is running at|Error", output()), seconds=180, what="the demo")
        assert "is running at" in output()
        yield Demo(home, port, output)
