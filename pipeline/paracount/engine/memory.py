"""Keep freed image buffers for the next field."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3
_MEBIBYTE = 2**20


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc hands large buffers back to the system at once, and faulting them in again costs a third of a field."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, 32 * _MEBIBYTE)
    libc.mallopt(_TRIM_THRESHOLD, 512 * _MEBIBYTE)
    libc.mallopt(_TOP_PAD, 64 * _MEBIBYTE)
    try:
        yield
    finally:
        # What glibc's own tuning settles on in a program that uses large arrays.
        libc.mallopt(_TRIM_THRESHOLD, 64 * _MEBIBYTE)
        libc.mallopt(_TOP_PAD, _MEBIBYTE // 8)
        libc.malloc_trim(0)
