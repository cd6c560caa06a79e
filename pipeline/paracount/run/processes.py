"""Set a process up for counting: one thread a worker, and freed image buffers kept for the next field."""

import atexit
import ctypes
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import cv2
from threadpoolctl import threadpool_limits

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3
_MEBIBYTE = 2**20


@contextmanager
def as_worker() -> Iterator[None]:
    """There is a worker for each core, so libraries' own threads would only compete."""
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1), _reusing_memory():
            yield
    finally:
        cv2.setNumThreads(opencv_threads)


@cache
def prepare_process() -> None:
    """`as_worker`, for the rest of the process's life."""
    (setup := ExitStack()).enter_context(as_worker())
    atexit.register(setup.close)


def release_memory() -> None:
    """Hand back the buffers that were kept, since joining a slide's tiles needs larger ones."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def _reusing_memory() -> Iterator[None]:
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
        release_memory()
