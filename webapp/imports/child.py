"""Calling a function in a child process, under caps on memory and time, so that no file can harm the caller.

The child is a fresh interpreter, since a fork of a process with threads may inherit locks that nobody will release.
The two exchange pickles on its standard input and output. This module is light, as every child starts by loading it.
"""

import faulthandler
import gc
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import IO, Any, TypeVar

from webapp.errors import UserError
from webapp.imports import limits

T = TypeVar("T")
_TOO_BIG = (
    "the file needs more than {} MB of memory to read. Remove very long texts and cells far outside the table, "
    "or split it into smaller files"
)
_HAS_CPU_TIMER = hasattr(signal, "setitimer")
# Windows has no such timer. There `faulthandler` ends the child by the wall clock, with the exit code 1.
_OUT_OF_TIME = -signal.SIGPROF if _HAS_CPU_TIMER else 1
_FAILED = 2
_to_parent: IO[bytes] | None = None  # Set only in a child.


class OutOfPatience(Exception):
    """The caller could not wait any longer. That says nothing against the file."""


def call(
    function: Callable[..., T], *arguments: Any, until: float | None, progress: Callable[..., None] | None = None
) -> T:
    """Gives the function's result or raises its error. A broken cap raises UserError.

    At `until`, on the monotonic clock, the child is ended and OutOfPatience is raised.
    """
    # -P and PYTHONPATH: it finds the modules that this process does, and none in the working folder.
    command = [sys.executable, "-P", "-c", f"import {__name__} as child; child.serve()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=environment)
        timer = threading.Timer(until - monotonic() if until else 0, child.kill)
        try:
            if until:
                timer.start()
            with suppress(BrokenPipeError):
                _write(child.stdin, limits.MEMORY_MB, (function, arguments))
            last = _listen(child.stdout, progress)
            code = 0 if {"result", "error"} & last.keys() else child.wait()
        finally:
            timer.cancel()
            child.kill()
            with suppress(BrokenPipeError):
                child.communicate()
        if "result" in last:
            result: T = last["result"]
            return result
        if until and monotonic() >= until and "error" not in last:
            raise OutOfPatience
        errors.seek(0)
        raise last.get("error") or _cause(code, last.get("too slow"), errors.read().decode(errors="replace"))


def allow(seconds: float, too_slow: str = "") -> None:
    """End this child unless it calls this again within so much processor time. 0 sets no limit."""
    if not _to_parent:
        return
    _write(_to_parent, ("too slow", too_slow))
    if _HAS_CPU_TIMER:
        signal.setitimer(signal.ITIMER_PROF, seconds)  # The signal ends it, even in the middle of a library's C code.
    elif seconds:
        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def allow_reading(size: int) -> None:
    seconds = limits.seconds_to_read(size)
    allow(
        seconds, f"the file takes more than {seconds} seconds to read; export it again, or split it into smaller files"
    )


def report(*progress: object) -> None:
    if _to_parent:
        _write(_to_parent, ("progress", progress))


def _listen(pipe: Any, progress: Callable[..., None] | None) -> dict[str, Any]:
    """Until the child ends. Gives its last message of each kind."""
    last = {}
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            kind, last[kind] = pickle.load(pipe)
            if kind == "progress" and progress:
                progress(*last[kind])
    return last


def _cause(code: int, too_slow: str | None, errors: str) -> Exception:
    if code == _OUT_OF_TIME and too_slow:
        return UserError(too_slow)
    # Rust aborts with the first of these words when it is refused memory.
    if "memory allocation of" in errors or "MemoryError" in errors:
        return UserError(_TOO_BIG.format(limits.MEMORY_MB))
    return ChildProcessError(f"the process that reads the file was ended (exit code {code}). {errors[-2000:]}".strip())


def _write(pipe: Any, *messages: object) -> None:
    for message in messages:
        pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def serve() -> None:
    """The child's side."""
    global _to_parent
    _to_parent, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        _cap_memory(pickle.load(sys.stdin.buffer))
        gc.disable()  # The next line loads the function's modules, which takes a tenth less time this way.
        function, arguments = pickle.load(sys.stdin.buffer)
        gc.freeze()
        gc.enable()
        threading.stack_size(2**18)  # The usual 8 MB would count towards the cap.
        threading.Thread(target=_end_with_parent, daemon=True).start()
        _write(_to_parent, _answer(function, arguments))
    except BaseException as error:
        # Saying more might itself need memory.
        os.write(2, b"MemoryError" if isinstance(error, MemoryError) else traceback.format_exc().encode())
        os._exit(_FAILED)
    os._exit(0)  # Without freeing a million objects one by one.


def _answer(function: Callable[..., object], arguments: tuple[object, ...]) -> tuple[str, object]:
    try:
        return "result", function(*arguments)
    except MemoryError:
        raise
    except Exception as error:
        error.add_note(f"In the child process:\n{traceback.format_exc()}")
        return "error", error


def _cap_memory(megabytes: int) -> None:
    """Only Linux holds a process to such a limit."""
    if sys.platform == "linux":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        cap = megabytes * 2**20 if most == resource.RLIM_INFINITY else min(megabytes * 2**20, most)
        resource.setrlimit(resource.RLIMIT_DATA, (cap, most))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _end_with_parent() -> None:
    """The parent writes nothing more, so the read returns only when its end of the pipe is closed."""
    os.read(0, 1)
    os._exit(_FAILED)
