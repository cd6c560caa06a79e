"""ArrayScan's DIB files, and C01 files, which are the same after four bytes and compressed."""

import math
import struct
import zlib
from pathlib import Path

import numpy as np

from paracount_storage.errors import InputError, reading
from paracount_storage.images.sources import (
    FileSource,
    Header,
    Image,
    Index,
    Pixels,
    Window,
    check_piece,
    plausible_pixel_um,
)

# Width, height, bits a pixel and pixels a metre.
_HEADER = struct.Struct("<4xii2xH8xi24x")


def images(path: Path) -> list[Image]:
    return [Image(CellomicsSource(path))]


class CellomicsSource(FileSource):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        width, height, bits, per_metre = _HEADER.unpack(self._start(_HEADER.size))
        if bits != 16:
            raise InputError(f"{self.name} is not an ArrayScan image: it has {bits} bits a pixel, not 16")
        pixel_um = plausible_pixel_um(1e6 / per_metre) if per_metre else None
        self.header = Header((height, width), {}, pixel_um=pixel_um, dtype="uint16").checked(self.name)
        check_piece(self.name, 2 * height * width)

    def _start(self, size_bytes: int) -> bytes:
        with reading(self.name), self.path.open("rb") as file:
            if self.path.suffix.lower() == ".dib":
                data = file.read(size_bytes)
            else:  # Deflate never takes much more room than what it holds.
                data = zlib.decompressobj().decompress(file.read(2 * size_bytes + 4096)[4:], size_bytes)
        if len(data) < size_bytes:
            raise InputError(f"{self.name} is truncated")
        return data

    def read(self, index: Index, window: Window) -> Pixels:
        data = self._start(_HEADER.size + 2 * math.prod(self.header.shape))
        return np.frombuffer(data, "<u2", offset=_HEADER.size).reshape(self.header.shape)[window].astype(np.uint16)
