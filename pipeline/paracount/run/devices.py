"""Which device counts."""

import ctypes
import os
from contextlib import suppress

from paracount_kernels.backend import Backend, DeviceError
from paracount_kernels.devices import select_backend
from paracount_storage.errors import InputError

# Each worker has to open the GPU, which about a hundred camera fields repay, and it may hold this much of its memory.
# docs/performance.md has the times.
_LEAST_PIXELS_A_WORKER, _BYTES_A_WORKER = 150_000_000, 3 * 2**30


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


def _free_bytes() -> int:
    import cupy

    try:
        return int(cupy.cuda.runtime.memGetInfo()[0])
    except RuntimeError:  # Another program may have the GPU to itself.
        return 0


def open_backend(device: str, pixels: int = 0, workers: int = 1) -> Backend:
    """`auto` takes CUDA if it works, has room for the workers, and has enough `pixels` of work that suits it."""
    check_device(device)
    repays = device == "auto" and pixels >= _LEAST_PIXELS_A_WORKER * workers
    if repays and gpu_count() and _free_bytes() >= _BYTES_A_WORKER * workers:
        with suppress(DeviceError):
            return select_backend("cuda")
    try:
        return select_backend("cpu" if device == "auto" else device)
    except DeviceError as error:
        raise InputError(str(error)) from error
