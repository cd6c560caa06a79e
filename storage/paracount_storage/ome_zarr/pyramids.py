"""Write one OME-Zarr 0.5 image and its coarser levels, a block at a time, so that memory does not grow with it.

Each block gives one shard of each of four levels, and so no shard has two writers. If there are several blocks, the
coarsest of those levels is the source of a further stage. The last stage has one block.

`write_image` of ome-zarr 0.18 took 495 ms of CPU against 85 ms here, for three 16-bit channels of 2160 px, and cannot
resume an image. Dask's `coarsen` took 179 ms to halve a block, against OpenCV's 2.4 ms.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from paracount_storage.images.arrays import read_array
from paracount_storage.images.fields import COLOURS
from paracount_storage.images.sources import Pixels, Window, blocks
from paracount_storage.ome_zarr.locations import Location
from paracount_storage.ome_zarr.shards import ShardedArray, write_group

BLOCK_PX = 4096
_HALVINGS = 3
_CHUNK_PX = BLOCK_PX >> _HALVINGS
_TINTS = ("0080FF", "00FF00", "FF00FF", "FFFF00", "FF0000", "00FFFF")
_COLOUR_TINTS = dict(zip(COLOURS, ("FF0000", "00FF00", "0000FF"), strict=True))

# Each plane in a window, with its place on the axes before rows and columns.
Planes = Callable[[Window], Iterable[tuple[tuple[int, ...], Pixels]]]


@dataclass(frozen=True)
class Pyramid:
    """With no `channels`, it is a label image."""

    folder: Path
    name: str
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    pixel_um: float | None
    planes: Planes
    channels: Sequence[str] = ()
    depths: int = 1
    # Kept beside the OME metadata.
    extra_attributes: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def outer(self) -> dict[str, int]:
        return ({"c": len(self.channels)} if self.channels else {}) | ({"z": self.depths} if self.depths > 1 else {})

    @cached_property
    def levels(self) -> list[ShardedArray]:
        shapes = [self.shape]
        while max(shapes[-1]) > _CHUNK_PX:
            shapes.append((-(-shapes[-1][0] // 2), -(-shapes[-1][1] // 2)))
        arrays = []
        for level, shape in enumerate(shapes):
            block = BLOCK_PX >> (level and (level - 1) % _HALVINGS + 1)
            (chunk_y, shard_y), (chunk_x, shard_x) = (_chunk_and_shard(side, block) for side in shape)
            # Only viewers read the coarser levels, and the faster compressor makes them nearly free.
            compressor = "lz4" if level and self.channels else "zstd"
            layout = shape, (chunk_y, chunk_x), (shard_y, shard_x)
            arrays.append(ShardedArray(self.folder / str(level), self.outer, *layout, self.dtype, compressor))
        return arrays

    @cached_property
    def stages(self) -> list[list[Window]]:
        """The blocks of each stage, in the pixels of its source."""
        return [blocks(level.shape, BLOCK_PX) for level in self.levels[: max(len(self.levels) - 1, 1) : _HALVINGS]]

    def _shards(self, stage: int, window: Window) -> tuple[list[ShardedArray], list[int]]:
        """The levels that a block writes, and its row and column among their shards."""
        start = stage * _HALVINGS
        return self.levels[start + bool(stage) : start + _HALVINGS + 1], [part.start // BLOCK_PX for part in window]

    def _is_written(self, stage: int, window: Window) -> bool:
        levels, place = self._shards(stage, window)
        return all(level.shard_path(place).exists() for level in levels)

    def has_every_shard(self) -> bool:
        return all(self._is_written(stage, window) for stage, windows in enumerate(self.stages) for window in windows)

    def write(self) -> None:
        for stage, windows in enumerate(self.stages):
            for window in windows:
                self.write_block(stage, window)

    def write_block(self, stage: int, window: Window) -> None:
        """Blocks of a stage can run at once and in any order. One that is there already is not written again."""
        (levels, place), is_last = self._shards(stage, window), stage == len(self.stages) - 1
        if not any(place):
            for level in levels:
                level.describe()
        if not is_last and self._is_written(stage, window):
            return
        ranges: dict[tuple[int, ...], tuple[float, float]] = {}
        with ExitStack() as open_shards:
            adders = [open_shards.enter_context(level.writing(place)) for level in levels]
            for position, plane in self._written_planes(stage * _HALVINGS, window) if stage else self.planes(window):
                for level, add in zip(levels, adders, strict=True):
                    plane = plane if level is self.levels[0] else self._halved(plane)
                    add(position, plane)
                ranges[position] = float(plane.min()), float(plane.max())
        if is_last:
            write_group(self.folder, self._metadata(ranges), **self.extra_attributes)

    def _written_planes(self, level: int, window: Window) -> Iterable[tuple[tuple[int, ...], Pixels]]:
        array, axes = (Location(self.folder) / str(level)).open_array(), "".join(self.outer).upper()
        for position in np.ndindex(*self.outer.values()):
            parts = dict(zip(f"{axes}YX", (*position, *window), strict=True))
            yield position, read_array(array, f"{axes}YX", parts, str(self.folder))

    def _halved(self, plane: Pixels) -> Pixels:
        if not self.channels or plane.dtype.name not in ("uint8", "uint16", "int16", "float32", "float64"):
            return plane[::2, ::2]
        import cv2

        if any(odd := [side % 2 for side in plane.shape]):
            plane = cv2.copyMakeBorder(plane, 0, odd[0], 0, odd[1], cv2.BORDER_REPLICATE)
        return np.asarray(cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))

    def _metadata(self, ranges: Mapping[tuple[int, ...], tuple[float, float]]) -> dict[str, Any]:
        unit = {"unit": "micrometer"} if self.pixel_um else {}
        axes = [{"name": axis, "type": "channel" if axis == "c" else "space"} for axis in self.outer]
        axes += [{"name": axis, "type": "space", **unit} for axis in "yx"]
        scales = [
            [1.0] * len(self.outer) + [(self.pixel_um or 1.0) * 2**level] * 2 for level in range(len(self.levels))
        ]
        datasets = [
            {"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": scale}]}
            for level, scale in enumerate(scales)
        ]
        multiscales = [{"name": self.name, "axes": axes, "datasets": datasets}]
        if not self.channels:
            return {"multiscales": multiscales, "image-label": {"source": {"image": "../../"}}}
        shown = [
            self._display(number, [found for position, found in ranges.items() if position[0] == number])
            for number in range(len(self.channels))
        ]
        return {"multiscales": multiscales, "omero": {"channels": shown, "rdefs": {"model": "color"}}}

    def _display(self, number: int, ranges: list[tuple[float, float]]) -> dict[str, Any]:
        name, low, high = self.channels[number], min(low for low, _ in ranges), max(high for _, high in ranges)
        tint = _COLOUR_TINTS.get(name.rpartition(" ")[2])
        if tint:  # Colours keep their balance.
            low, high = 0, 255 if self.dtype == np.uint8 else high
        high = high if high > low else low + 1
        window = {"min": min(low, 0), "max": high, "start": low, "end": high}
        tint = tint or ("FFFFFF" if len(self.channels) == 1 else _TINTS[number % len(_TINTS)])
        return {"label": name, "color": tint, "active": True, "window": window}


def _chunk_and_shard(side: int, block: int) -> tuple[int, int]:
    """A side that fits one shard is cut into equal chunks, which then need next to no padding."""
    if side > block:
        return _CHUNK_PX, block
    count = max(round(side / _CHUNK_PX), 1)
    return -(-side // count), -(-side // count) * count


def common_type(names: Iterable[str]) -> np.dtype[Any]:
    """One that holds the values of each."""
    return np.result_type(*("uint8" if name == "bool" else name for name in names))
