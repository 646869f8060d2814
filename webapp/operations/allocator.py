"""Giving freed memory back to the system. Only glibc needs to be asked, so elsewhere these do little."""

import ctypes
import gc
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # From malloc.h.


def prepare() -> None:
    """For a web process or a worker, once it has loaded its code."""
    if _GLIBC:
        # Left alone, glibc raises both to suit the largest block that was freed, and each thread then keeps up to
        # 64 MB. With these, a block of 1 MB or more goes back as soon as it is freed. See mallopt(3).
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 2**20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**21)
        _GLIBC.mallopt(_M_ARENA_MAX, 1)  # Python's threads run one at a time, so they may as well share one heap.
    # Later collections pass over what is loaded now, so they are quick, and forked processes go on sharing it.
    gc.freeze()


def give_back() -> None:
    gc.collect()  # Forms and exceptions refer to themselves, so what they hold outlasts the request.
    if _GLIBC:
        _GLIBC.malloc_trim(0)
