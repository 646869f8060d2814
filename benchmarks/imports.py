"""`postbook import` with large files, on each database."""

import csv
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from benchmarks import sink, work
from benchmarks.stage import deployment, megabytes
from webapp import clock


def measure(services, options):
    count, day = int(100_000 * options.size), (clock.now() + timedelta(days=30)).date()
    rows = {
        "people": lambda n: {"Name": f"Member {n}", "Email": f"member{n}@example.org"},
        "registrations": lambda n: {"Event": "workshop", "Name": f"Guest {n}", "Email": f"guest{n}@example.org"},
        "events": lambda n: {"Title": f"Course {n}", "Start": f"{day} 14:00"},
        "cases": lambda n: {"Title": f"Permit {n}", "Due date": day, "Client email": f"client{n}@example.org"},
    }
    print(f"\nImporting {count:,} rows; goal under 30 s and 300 MB. Each registration plans three reminders")
    print("The memory is the child process's. The last figure is the longest that another change took meanwhile")
    for name in ("PostgreSQL", "SQLite"):
        for kind, row in rows.items():
            with sink.running() as server, deployment(services, server, sqlite=name == "SQLite") as site:
                site.apply([work.undated_event(0, reminders=("7d", "24h", "2h"))[0] | {"start": f"{day}T14:00"}])
                seconds, peak, wait = _import(site, kind, map(row, range(count)), row(0))
            print(f"  {name:<12}{kind:<15}{seconds:5.1f} s {peak:5.0f} MB {wait:6.2f} s", flush=True)


def _import(site, kind, rows, columns):
    with tempfile.NamedTemporaryFile("w", suffix=".csv", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)
        file.flush()
        command, began = [sys.executable, "-m", "webapp", "import", kind, file.name], time.perf_counter()
        process = subprocess.Popen(
            command, env=os.environ | site.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        peak = wait = 0
        while process.poll() is None:
            with suppress(OSError, IndexError):  # It has not begun, or has just ended.
                child = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0]
                peak = megabytes(child, "VmHWM")
            asked = time.perf_counter()
            site.apply([{"type": "person", "ref": "bystander", "name": str(asked)}])
            wait = max(wait, time.perf_counter() - asked)
            time.sleep(0.2)
    if process.returncode:
        raise RuntimeError(process.stderr.read().decode())
    return time.perf_counter() - began, peak, wait
