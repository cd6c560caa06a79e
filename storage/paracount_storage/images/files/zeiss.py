"""CZI files, scene by scene, through pylibCZIrw."""

from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from pylibCZIrw.czi import open_czi  # type: ignore[import-untyped]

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
)
from paracount_storage.wells import parse_well

_DIMENSIONS = ".//Information/Image/Dimensions"
_TYPES = {"Gray8": "uint8", "Gray16": "uint16", "Bgr24": "uint8", "Bgr48": "uint16"}
# A tile's plane, as pairs of axis and step, and its top, left, bottom and right.
Tile = tuple[dict[str, int], tuple[int, int, int, int]]


def images(path: Path) -> list[Image]:
    scenes: dict[int | None, list[Tile]] = defaultdict(list)

    def note(_: int, block: Any) -> bool:
        plane, box = block.coordinate.to_dict(), block.logicalRect
        scenes[plane.pop("S", None)].append((plane, (box.y, box.x, box.y + box.h, box.x + box.w)))
        return True

    with open_czi(str(path)) as file:
        file.enumerate_subblocks_subset(note, only_layer0=True)
        metadata, types = parse_xml(file.raw_metadata, path.name), set(file.pixel_types.values())
    wells = {
        int(scene.get("Index", -1)): parse_well(shape.get("Name", ""))
        for scene in metadata.findall(f"{_DIMENSIONS}/S/Scenes/Scene")
        for shape in scene.findall("Shape")
    }
    order = sorted(scenes, key=lambda scene: scene or 0)
    sources = [CziSource(path, scene, scenes[scene], metadata, types) for scene in order]
    return numbered(sources, [wells.get(scene or 0) for scene in order])


class CziSource(FileSource):
    def __init__(self, path: Path, scene: int | None, tiles: list[Tile], metadata: Element, types: set[str]) -> None:
        super().__init__(path)
        self.scene = scene
        boxes = np.array([box for _, box in tiles])
        self.corner = boxes[:, :2].min(axis=0)
        height, width = (boxes[:, 2:].max(axis=0) - self.corner).tolist()
        check_piece(self.name, int((boxes[:, 2:] - boxes[:, :2]).prod(axis=1).max()))
        # Depth and time may start late in a file that was cut from a longer one.
        self.starts = {axis: min(plane[axis] for plane, _ in tiles) if axis != "C" else 0 for axis in tiles[0][0]}
        sizes = {axis: max(plane[axis] for plane, _ in tiles) + 1 - start for axis, start in self.starts.items()}
        self.boxes: dict[tuple[int, ...], list[tuple[int, ...]]] = defaultdict(list)
        for plane, box in tiles:
            self.boxes[tuple(plane[axis] - start for axis, start in self.starts.items())].append(box)
        names = tuple(item.get("Name", "") for item in metadata.findall(f"{_DIMENSIONS}/Channels/Channel"))
        metres = float(metadata.findtext(".//Scaling/Items/Distance[@Id='X']/Value") or 0)
        colour = all(kind.startswith("Bgr") for kind in types)
        dtype = np.result_type(*(_TYPES.get(kind, "float32") for kind in types)).name
        tiled = max(map(len, self.boxes.values())) > 1
        self.header = Header((height, width), sizes, colour, names, plausible_pixel_um(metres * 1e6), dtype, tiled)
        self.header.checked(self.name)

    def _boxes(self, index: Index) -> Pixels:
        if not (boxes := self.boxes.get(tuple(index.get(axis, 0) for axis in self.starts))):
            steps = ", ".join(f"{axis} {step + 1}" for axis, step in index.items())
            raise InputError(f"{self.name} is incomplete: the plane at {steps} is absent")
        return np.array(boxes)

    def require(self, index: Index) -> None:
        self._boxes(index)

    def read(self, index: Index, window: Window) -> Pixels:
        start = self.corner + np.array([part.start for part in window])
        height, width = (part.stop - part.start for part in window)
        if not _covered(self._boxes(index) - np.tile(start, 2), height, width):
            raise InputError(f"{self.name} has gaps between its tiles, where pixels are absent. Export tiles as files")
        plane = {axis: index.get(axis, 0) + first for axis, first in self.starts.items()}
        with reading(self.name), open_czi(str(self.path)) as file:
            pixels = np.array(file.read((int(start[1]), int(start[0]), width, height), plane, self.scene))
        if self.header.colour != (pixels.shape[2] == 3):
            raise InputError(f"{self.name} mixes colour and grey channels")
        return pixels[..., ::-1] if self.header.colour else pixels[..., 0]


def _covered(boxes: Pixels, height: int, width: int) -> bool:
    """pylibCZIrw paints what no tile covers black."""
    covered = np.zeros((height, width), bool)
    for top, left, bottom, right in boxes.clip(0).tolist():
        covered[top:bottom, left:right] = True
    return bool(covered.all())
