"""Which device counts."""

import ctypes
import os
from contextlib import suppress

from paracount_kernels.backend import Backend, DeviceError
from paracount_kernels.devices import select_backend
from paracount_storage.errors import InputError

# Reading and joining stay on the host, and workers wait for each other at the GPU. See docs/performance.md.
WORKERS_A_GPU_BEATS = 3


def check_device(device: str) -> None:
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"unknown device {device!r}: choose auto, cpu or cuda")


def gpu_count() -> int:
    try:
        ctypes.CDLL("nvcuda" if os.name == "nt" else "libcuda.so.1")  # Without a driver, spare CuPy's slow import.
        import cupy

        return int(cupy.cuda.runtime.getDeviceCount())
    except (OSError, ImportError, RuntimeError):
        return 0


def open_backend(device: str, workers: int) -> Backend:
    """`auto` takes CUDA where it works, unless there are so many workers that the CPU is quicker."""
    check_device(device)
    if device == "auto" and workers <= WORKERS_A_GPU_BEATS and gpu_count():
        with suppress(DeviceError):
            return select_backend("cuda")
    try:
        return select_backend("cpu" if device == "auto" else device)
    except DeviceError as error:
        raise InputError(str(error)) from error
