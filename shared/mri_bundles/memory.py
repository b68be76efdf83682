"""Keeping freed memory in the process while networks run."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MOST_MAPPINGS = -1, -4  # the numbers of mallopt's parameters
_KEEPING = {_MOST_MAPPINGS: 0, _TRIM_THRESHOLD: 2**31 - 1}
_USUAL = {_MOST_MAPPINGS: 65536, _TRIM_THRESHOLD: 2**26}  # what glibc reaches by itself once it has freed large blocks
_users = 0


@contextmanager
def keep_freed_memory() -> Iterator[None]:
    """Stop glibc from returning each large tensor to the kernel: faulting it in again costs more than a convolution.

    Afterwards the memory is returned, and glibc behaves as usual again.
    """
    global _users
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _KEEPING.items():
        libc.mallopt(*setting)
    _users += 1
    try:
        yield
    finally:
        _users -= 1
        if not _users:
            for setting in _USUAL.items():
                libc.mallopt(*setting)
            libc.malloc_trim(0)
