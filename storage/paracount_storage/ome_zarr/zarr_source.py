"""The pixels of an array in a store. Zarr itself is imported only once they are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from paracount_storage.errors import InputError
from paracount_storage.images.arrays import read_array
from paracount_storage.images.sources import Header, Index, Pixels, Source, Window
from paracount_storage.ome_zarr.locations import Location


@dataclass(frozen=True)
class StoredArray:
    """`first_chunk` is the key that any array with pixels in it has."""

    location: Location
    axes: str
    first_chunk: str

    @cached_property
    def array(self) -> Any:
        return self.location.open_array()

    @cached_property
    def has_pixels(self) -> bool:
        return self.location.exists(self.first_chunk)

    @cached_property
    def version(self) -> str:
        return self.location.version()


@dataclass(frozen=True, eq=False)
class ZarrSource(Source):
    """Its channels, or its red, green and blue, start at `first_channel` of the array."""

    name: str
    header: Header
    stored: StoredArray
    first_channel: int = 0

    def require(self, index: Index) -> None:
        if not self.stored.has_pixels:
            raise InputError(f"{self.name} is incomplete: chunk {self.stored.first_chunk} is absent")

    def read(self, index: Index, window: Window) -> Pixels:
        first = self.first_channel + index.get("C", 0)
        parts = {**index, "Y": window[0], "X": window[1], "C": slice(first, first + 3) if self.header.colour else first}
        return read_array(self.stored.array, self.stored.axes, parts, self.name).astype(self.header.dtype, copy=False)

    def version(self) -> object:
        return self.stored.version, self.first_channel

    def files(self) -> Sequence[Path]:
        root = self.stored.location.root
        return [root] if isinstance(root, Path) else []
