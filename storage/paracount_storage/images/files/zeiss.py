"""CZI files, scene by scene, through czifile."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from czifile import CziDirectoryEntryDV, CziFile, CziSegment, CziSubBlockSegmentData

from paracount_storage.errors import InputError, reading
from paracount_storage.images.indexes import parse_xml
from paracount_storage.images.sources import (
    FileSource,
    Header,
    Image,
    Index,
    Pixels,
    Window,
    check_piece,
    numbered,
    plausible_pixel_um,
    shape_of,
)
from paracount_storage.wells import parse_well

_DIMENSIONS = ".//Information/Image/Dimensions"


class _Tile(NamedTuple):
    """`box` is its top, left, bottom and right. `position` is where it lies in the file."""

    plane: dict[str, int]
    box: tuple[int, int, int, int]
    position: int
    dtype: str
    colour: bool

    @classmethod
    def of(cls, entry: CziDirectoryEntryDV) -> "_Tile":
        starts, stops = (dict(zip(entry.dims, ends, strict=True)) for ends in (entry.start, entry.stop))
        box, colour = (starts.pop("Y"), starts.pop("X"), stops["Y"], stops["X"]), stops["S"] - starts.pop("S") > 1
        return cls(starts, box, entry.file_position, entry.dtype.name, colour)


def images(path: Path) -> list[Image]:
    scenes: dict[int, list[_Tile]] = defaultdict(list)
    with CziFile(path) as file:
        # In this order, the tile that a viewer shows on top comes last.
        for entry in file.filtered_subblock_directory:
            if not entry.is_pyramid:
                scenes[max(entry.scene_index, 0)].append(_Tile.of(entry))
        metadata = parse_xml(file.metadata(), path.name)
    wells = {
        int(scene.get("Index", -1)): parse_well(shape.get("Name", ""))
        for scene in metadata.findall(f"{_DIMENSIONS}/S/Scenes/Scene")
        for shape in scene.findall("Shape")
    }
    sources = [CziSource(path, scenes[scene], metadata) for scene in sorted(scenes)]
    return numbered(sources, [wells.get(scene) for scene in sorted(scenes)])


class CziSource(FileSource):
    def __init__(self, path: Path, tiles: list[_Tile], metadata: Element) -> None:
        super().__init__(path)
        boxes, planes = np.array([tile.box for tile in tiles]), [tile.plane for tile in tiles]
        self.corner = boxes[:, :2].min(axis=0)
        height, width = (boxes[:, 2:].max(axis=0) - self.corner).tolist()
        check_piece(self.name, int((boxes[:, 2:] - boxes[:, :2]).prod(axis=1).max()))
        # Depth and time may start late in a file that was cut from a longer one.
        self.starts = {axis: min(plane[axis] for plane in planes) if axis != "C" else 0 for axis in planes[0]}
        sizes = {axis: max(plane[axis] for plane in planes) + 1 - start for axis, start in self.starts.items()}
        self.tiles: dict[tuple[int, ...], list[_Tile]] = defaultdict(list)
        for tile in tiles:
            self.tiles[tuple(tile.plane[axis] - start for axis, start in self.starts.items())].append(tile)
        names = tuple(item.get("Name", "") for item in metadata.findall(f"{_DIMENSIONS}/Channels/Channel"))
        metres = float(metadata.findtext(".//Scaling/Items/Distance[@Id='X']/Value") or 0)
        colour, dtype = all(tile.colour for tile in tiles), np.result_type(*{tile.dtype for tile in tiles}).name
        tiled = max(map(len, self.tiles.values())) > 1
        self.header = Header((height, width), sizes, colour, names, plausible_pixel_um(metres * 1e6), dtype, tiled)
        self.header.checked(self.name)

    def _tiles(self, index: Index) -> list[_Tile]:
        if not (tiles := self.tiles.get(tuple(index.get(axis, 0) for axis in self.starts))):
            steps = ", ".join(f"{axis} {step + 1}" for axis, step in index.items())
            raise InputError(f"{self.name} is incomplete: the plane at {steps} is absent")
        return tiles

    def require(self, index: Index) -> None:
        self._tiles(index)

    def read(self, index: Index, window: Window) -> Pixels:
        tiles, start = self._tiles(index), self.corner + np.array([part.start for part in window])
        if self.header.colour != tiles[0].colour:
            raise InputError(f"{self.name} mixes colour and grey channels")
        shape = shape_of(window)
        pixels, covered = np.empty((*shape, 3 if tiles[0].colour else 1), tiles[0].dtype), np.zeros(shape, bool)
        with reading(self.name), CziFile(self.path) as file:
            for tile in tiles:
                first, last = np.reshape(tile.box, (2, 2)) - start
                if np.diff(ends := np.array([first, last]).clip(0, shape), axis=0).all():
                    stored = CziSubBlockSegmentData(CziSegment(file, tile.position)).data().reshape(*last - first, -1)
                    target, part = (tuple(map(slice, *corners)) for corners in (ends, ends - first))
                    pixels[target], covered[target] = stored[part][..., :3], True
        if not covered.all():
            raise InputError(f"{self.name} has gaps between its tiles, where pixels are absent. Export tiles as files")
        return pixels if self.header.colour else pixels[..., 0]
