"""The choice between the back ends."""

from functools import cache

from paracount_kernels.backend import Backend
from paracount_kernels.cuda import open_device


@cache
def select_backend(device: str) -> Backend:
    """The back end for `cpu` or `cuda`."""
    if device == "cuda":
        return open_device()
    from paracount_kernels.cpu import CpuBackend  # Numba and OpenCV are slow to import.

    return CpuBackend()
