"""The inputs and the model that a call names."""

import os
from importlib.resources import files
from pathlib import Path
from typing import Any
from uuid import uuid4

from paracount.learning.model import Model
from paracount_storage.errors import reading
from paracount_storage.ome_zarr.locations import is_url

PathLike = str | os.PathLike[str]


def as_list(inputs: Any) -> list[Any]:
    return list(inputs) if isinstance(inputs, list | tuple) else [inputs]


def describe_inputs(inputs: list[Any]) -> list[str]:
    return list(map(_described, inputs))


def _described(item: Any) -> str:
    """An array has no name by which to know it again, so it never counts as the same input."""
    if is_url(item):
        return str(item).rstrip("/")
    return str(Path(item).resolve()) if isinstance(item, str | os.PathLike) else f"array {uuid4()}"


def open_model(path: PathLike | None, assay: str) -> Model:
    """The model at `path`, or the bundled one."""
    source = files("paracount") / "models" / f"{assay}.npz" if path is None else Path(path)
    with reading(source), source.open("rb") as file:
        return Model.load(file, source.name, assay)
