"""Turn the arguments that every assay shares into things to work with."""

import ctypes
import os
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any
from uuid import uuid4

from paracount.learning.model import Model
from paracount_kernels.backend import Backend, DeviceError, select_backend
from paracount_storage.errors import InputError, reading
from paracount_storage.stores.locations import is_url

PathLike = str | os.PathLike[str]
# Work per object stays on the host, and workers wait for each other at the GPU. See docs/performance.md.
WORKERS_A_GPU_BEATS = 3


def as_list(inputs: Any) -> list[Any]:
    return list(inputs) if isinstance(inputs, list | tuple) else [inputs]


def describe_inputs(inputs: list[Any]) -> list[str]:
    return list(map(_described, inputs))


def _described(item: Any) -> str:
    """An array has no name by which to know it again, so it never counts as the same input."""
    if is_url(item):
        return str(item).rstrip("/")
    return str(Path(item).resolve()) if isinstance(item, str | os.PathLike) else f"array {uuid4()}"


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
    if device == "auto" and workers <= WORKERS_A_GPU_BEATS * gpu_count():
        with suppress(DeviceError):
            return select_backend("cuda")
    try:
        return select_backend("cpu" if device == "auto" else device)
    except DeviceError as error:
        raise InputError(str(error)) from error


def open_model(path: PathLike | None, assay: str) -> Model:
    """The model at `path`, or the bundled one."""
    source = files("paracount") / "models" / f"{assay}.npz" if path is None else Path(path)
    with reading(source), source.open("rb") as file:
        return Model.load(file, source.name, assay)
