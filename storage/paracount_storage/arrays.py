"""Arrays in memory or in a library's hands: NumPy, CuPy, Dask and Zarr."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from paracount_storage.errors import InputError, reading
from paracount_storage.fields import Field, Plane, fields_of
from paracount_storage.sources import Header, Pixels, Window


@dataclass(frozen=True, eq=False)
class ArraySource:
    array: Any
    axes: str
    name: str
    channel_names: tuple[str, ...] = ()
    pixel_um: float | None = None
    in_memory: bool = True

    @cached_property
    def header(self) -> Header:
        sizes = dict(zip(self.axes, self.array.shape, strict=True))
        shape = sizes.pop("Y"), sizes.pop("X")
        return Header(shape, sizes, bool(sizes.pop("S", 0)), self.channel_names, self.pixel_um).checked(self.name)

    def selection(self, index: Mapping[str, int], window: Window) -> tuple[int | slice, ...]:
        parts: dict[str, int | slice] = {**index, "Y": window[0], "X": window[1], "S": slice(0, 3)}
        return tuple(parts.get(axis, 0) for axis in self.axes)

    def read(self, index: Mapping[str, int], window: Window) -> Pixels:
        selection = self.selection(index, window)
        with reading(self.name):
            if type(self.array).__module__.startswith("zarr"):
                from paracount_storage.ome_zarr import require_chunks

                require_chunks(self.array, selection, self.name)
            part = self.array[selection]
            pixels = np.asarray(part.get() if hasattr(part, "__cuda_array_interface__") else part)
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        order = [axis for axis in self.axes if axis in "YXS"]
        return np.ascontiguousarray(pixels.transpose([order.index(axis) for axis in "YXS" if axis in order]))


def array_fields(image: Any, axes: str | None, name: str) -> list[Field]:
    """The fields of an array, or of a mapping from channel names to 2-D arrays."""
    if isinstance(image, Mapping):
        planes = {str(key): Plane(_source(array, None, f"{name} ({key})")) for key, array in image.items()}
        return [Field("arrays", None, name, planes)]
    return fields_of(_source(image, axes, name), "arrays", None, name)


def _source(array: Any, axes: str | None, name: str) -> ArraySource:
    if not hasattr(array, "shape"):
        raise InputError(f"an input must be a path, an array or a mapping of arrays, not {type(array).__name__}")
    axes = (axes or "YX").upper()
    if len(set(axes)) != len(axes) or len(axes) != len(array.shape) or not set("YX") <= set(axes) <= set("TCZYXS"):
        raise InputError(
            f"{name} has shape {tuple(array.shape)}: name each axis with `axes`, such as 'CYX' for channels first "
            "or 'YXS' for RGB, or pass a mapping from channel names to 2-D arrays"
        )
    return ArraySource(array, axes, name)
