"""Arrays in memory or in a library's hands: NumPy, CuPy, Dask and Zarr."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from paracount_storage.errors import InputError, reading
from paracount_storage.images.fields import Field, Plane, fields_of
from paracount_storage.images.sources import Index, Pixels, Source, Window, array_header


class ArraySource(Source):
    in_memory = True

    def __init__(self, array: Any, axes: str | None, name: str) -> None:
        if not hasattr(array, "shape"):
            raise InputError(f"an input must be a path, an array or a mapping of arrays, not {type(array).__name__}")
        axes = (axes or "YX").upper()
        if len(set(axes)) != len(axes) or len(axes) != len(array.shape) or not set("YX") <= set(axes) <= set("TCZYXS"):
            raise InputError(
                f"{name} has shape {tuple(array.shape)}: name each axis with `axes`, such as 'CYX' for channels first "
                "or 'YXS' for RGB, or pass a mapping from channel names to 2-D arrays"
            )
        self.array, self.axes, self.name = array, axes, name
        self.header = array_header(name, axes, array.shape, dtype=np.dtype(array.dtype).name)

    def read(self, index: Index, window: Window) -> Pixels:
        samples = slice(0, 3) if self.header.colour else 0
        return read_array(self.array, self.axes, {**index, "Y": window[0], "X": window[1], "S": samples}, self.name)


def read_array(array: Any, axes: str, parts: Mapping[str, int | slice], name: str) -> Pixels:
    """Rows, columns and then any other axis of which `parts` takes a slice."""
    selection = tuple(parts.get(axis, 0) for axis in axes)
    with reading(name):
        part = _checked(array, name)[selection]
        part = part.compute() if _is_from(part, "dask") else part
        if isinstance(part, np.ma.MaskedArray) and np.any(part.mask):
            raise InputError(f"{name} has masked pixels, which are absent")
        pixels = np.asarray(part.get() if hasattr(part, "__cuda_array_interface__") else part)
    kept = [axis for axis, part in zip(axes, selection, strict=True) if isinstance(part, slice)]
    return np.moveaxis(pixels.astype(pixels.dtype.newbyteorder("="), copy=False), list(map(kept.index, "YX")), [0, 1])


def _is_from(value: object, package: str) -> bool:
    return type(value).__module__.partition(".")[0] == package


def _checked(array: Any, name: str) -> Any:
    """The same array, unless Zarr would read it and take absent chunks for zeros."""
    if _is_from(array, "zarr"):
        from paracount_storage.ome_zarr.chunks import CheckedArray

        return CheckedArray(array, name)
    if not _is_from(array, "dask") or not hasattr(graph := array.dask, "layers"):
        return array
    # Dask keeps each array that it wraps under a key of its own.
    wrapped = {key: layer[key] for key, layer in graph.layers.items() if key.startswith("original-")}
    stores = {key: {key: _checked(value, name)} for key, value in wrapped.items() if _is_from(value, "zarr")}
    if not stores:
        return array
    graph = type(graph)({**graph.layers, **stores}, graph.dependencies)
    return type(array)(graph, array.name, array.chunks, array.dtype)


def array_fields(image: Any, axes: str | None, name: str) -> list[Field]:
    """The fields of an array, or of a mapping from channel names to 2-D arrays."""
    if isinstance(image, Mapping):
        planes = {str(key): Plane(ArraySource(array, None, f"{name} ({key})")) for key, array in image.items()}
        return [Field("arrays", None, name, planes)]
    return fields_of(ArraySource(image, axes, name), "arrays", None, name)
