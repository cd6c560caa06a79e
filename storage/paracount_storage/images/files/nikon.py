"""ND2 files, position by position, through nd2."""

import math
from pathlib import Path

import numpy as np
from nd2 import ND2File

from paracount_storage.errors import InputError, reading
from paracount_storage.images.sources import (
    FileSource,
    Header,
    Image,
    Index,
    Pixels,
    Window,
    array_header,
    numbered,
    plane_number,
    plausible_pixel_um,
)
from paracount_storage.wells import parse_well

_POSITION = "P"


def images(path: Path) -> list[Image]:
    with ND2File(path) as file:
        sizes = dict(file.sizes)
        names = () if file.is_legacy else tuple(item.channel.name for item in file.metadata.channels or ())
        details = {
            "channel_names": names,
            "pixel_um": plausible_pixel_um(file.voxel_size().x),
            "dtype": file.dtype.name,
        }
        points = [
            point.name or "" for loop in file.experiment if loop.type == "XYPosLoop" for point in loop.parameters.points
        ]
    array_header(path.name, sizes, sizes.values())  # The limits hold for all positions together.
    position_sizes = {axis: size for axis, size in sizes.items() if axis != _POSITION}
    header = array_header(path.name, position_sizes, position_sizes.values(), **details)
    count = sizes.get(_POSITION, 1)
    # A plate's positions are named like B02 or B2_0001. P1, P2... are only positions.
    wells = [parse_well(name.partition("_")[0]) for name in points]
    on_plate = len(wells) == count and all(wells) and not all(name.startswith("P") for name in points)
    return numbered([Nd2Source(path, header, sizes, number) for number in range(count)], wells if on_plate else ())


class Nd2Source(FileSource):
    def __init__(self, path: Path, header: Header, sizes: dict[str, int], position: int) -> None:
        super().__init__(path)
        self.header, self.position = header, position
        self.loops = {axis: size for axis, size in sizes.items() if axis not in "CYXS"}

    def read(self, index: Index, window: Window) -> Pixels:
        number = plane_number(self.loops, {**index, _POSITION: self.position})
        with reading(self.name), ND2File(self.path) as file:
            frame = file.read_frame(number).reshape(self.header.sizes.get("C", 1), *self.header.shape, -1)
            # For a frame that the file lacks, nd2 makes up new zeros. A recorded one is a read-only view.
            recorded = not frame.flags.writeable or frame.any()
            pixels = np.array(frame[index.get("C", 0), *window])
            del frame  # It is a view of the file, which could not close.
        if not recorded:
            frames = math.prod(self.loops.values())
            raise InputError(f"{self.name} is incomplete: frame {number + 1} of {frames} is absent")
        return pixels[..., ::-1] if self.header.colour else pixels[..., 0]  # Blue is stored first.
