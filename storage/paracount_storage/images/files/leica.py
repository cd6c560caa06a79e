"""LIF files, through liffile. Each image, and each tile of a scan, is a field."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from liffile import LifFile, LifFileType

from paracount_storage.errors import InputError, reading
from paracount_storage.images.sources import (
    SPECTRAL,
    Absent,
    FileSource,
    Header,
    Image,
    Index,
    Pixels,
    Source,
    Window,
    array_header,
    check_piece,
    numbered,
    plausible_pixel_um,
)

_TILE, _EXCITATION = "M", "Λ"


def images(path: Path) -> list[Image]:
    sources: list[Source] = []
    with LifFile(path) as file:
        if file.type != LifFileType.LIF:  # The other kinds are indexes of files elsewhere.
            raise InputError(f"{path.name} is not a LIF file, but {file.type.name}")
        for number, image in enumerate(file.images):
            try:
                header = _header(image, f"{path.name} ({image.name})")
                sources += [LifSource(path, header, number, tile) for tile in range(image.sizes.get(_TILE, 1))]
            except InputError as error:
                sources.append(Absent(path.name, str(error)))
    return numbered(sources)


def _axis(letter: str, sizes: dict[str, int]) -> str:
    return SPECTRAL if letter == _EXCITATION and SPECTRAL not in sizes else letter


def _header(image: Any, name: str) -> Header:
    array_header(name, image.sizes, image.shape)
    if image.is_flim:
        raise InputError(f"{name} holds photon arrival times, not brightness")
    if image.memory_block.size < image.nbytes:
        raise InputError(f"{name} is incomplete: some of its pixels are absent")
    check_piece(name, math.prod(image.frames.frame_shape) * image.itemsize)
    sizes = {_axis(axis, image.sizes): size for axis, size in image.sizes.items() if axis != _TILE}
    metres = abs(float(np.diff(image.coords["X"][:2])[0])) if "X" in image.coords else 0
    return array_header(name, sizes, sizes.values(), pixel_um=plausible_pixel_um(metres * 1e6), dtype=image.dtype.name)


class LifSource(FileSource):
    def __init__(self, path: Path, header: Header, number: int, tile: int) -> None:
        super().__init__(path)
        self.header, self.number, self.tile = header, number, tile

    def read(self, index: Index, window: Window) -> Pixels:
        with reading(self.name), LifFile(self.path) as file:
            image: Any = file.images[self.number]
            if image.frames.frame_dims[:2] != ("Y", "X"):
                raise InputError(f"{self.name} ({image.name}) is not stored plane by plane")
            steps = {**index, _TILE: self.tile}
            frame = image.frame(**{axis: steps.get(_axis(axis, image.sizes), 0) for axis in image.frames.dims})
        return np.array(frame[window])
