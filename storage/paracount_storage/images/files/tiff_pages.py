"""Where a TIFF page keeps its pixels, so that any window can be read without parsing the file again.

tifffile decodes the strips and tiles. Its own `imread` and `aszarr` give zeros for a tile that is absent. A window of
1024 px also took `aszarr` 25 ms of CPU against 4 ms here when uncompressed, and 13 ms against 9 ms in deflated tiles.
"""

import logging
import math
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from paracount_storage.errors import InputError, reading
from paracount_storage.images.files.jpeg import decode_jpeg, jpeg_shape, whole_jpeg
from paracount_storage.images.files.tiff_tones import black_value, inverted, palette
from paracount_storage.images.sources import Header, Pixels, Window, check_piece, require_content, shape_of, spans

_SIGNS_OF_TRUNCATION = re.compile(r"invalid (page|value) offset|corrupted|invalid offset to first page")
_logged_messages: ContextVar[list[str] | None] = ContextVar("logged_messages", default=None)


def _collect_message(record: logging.LogRecord) -> bool:
    """tifffile logs damage and carries on with what is left. While paracount reads, keep what it says instead."""
    if (messages := _logged_messages.get()) is not None:
        messages.append(record.getMessage())
    return messages is None


logging.getLogger("tifffile").addFilter(_collect_message)


@contextmanager
def open_tiff(path: Path) -> Iterator[Any]:
    require_content(path)
    messages: list[str] = []
    token = _logged_messages.set(messages)
    try:
        # Left to itself, tifffile would open whichever other files the metadata names.
        with reading(path.name), tifffile.TiffFile(path, is_ome=False, is_mmstack=False, is_ndtiff=False) as tiff:
            yield tiff
    finally:
        _logged_messages.reset(token)
        if any(map(_SIGNS_OF_TRUNCATION.search, messages)):
            raise InputError(f"{path.name} is truncated: part of its index lies beyond its end")


@dataclass(frozen=True)
class _DecoderKey:
    """Pages with one `kind` share a decoder. `path` and `page` say where to get it."""

    kind: Hashable
    path: Path = field(compare=False)
    page: int = field(compare=False)


@lru_cache(maxsize=32)
def _decoder(decoder_key: _DecoderKey) -> Any:
    with open_tiff(decoder_key.path) as tiff:
        return tiff.pages[decoder_key.page].aspage().decode


class Page:
    """Samples are on the last axis of what `read` returns."""

    def __init__(self, path: Path, page: Any) -> None:
        key = page.keyframe
        self.path, self.dtype = path, np.dtype(page.parent.byteorder + key.dtype.char)
        self.planes, _, height, width, self.interleaved = key.shaped
        self.shape, self.tiled = Header((height, width), {}).checked(path.name).shape, key.is_tiled
        self.samples = self.planes * self.interleaved
        self.colour = self.samples >= 3 and key.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
        self.palette, self.black = palette(key), black_value(key)
        self.colour |= self.palette is not None and self.palette.shape[1] == 3
        self.pixel_type = self.dtype.name if self.palette is None else self.palette.dtype.name
        self.has_alpha = tifffile.EXTRASAMPLE.UNASSALPHA in key.extrasamples
        is_picture = key.compression in tifffile.TIFF.IMAGE_COMPRESSIONS
        self.ycbcr = key.photometric == tifffile.PHOTOMETRIC.YCBCR and (self.planes > 1 or not is_picture)
        self.is_jpeg = key.compression == tifffile.COMPRESSION.JPEG and not key.jpegheader
        self.is_plain_jpeg = self.is_jpeg and key.bitspersample == 8 and self.interleaved == (3 if self.colour else 1)
        self.stored_as_rgb = self.is_plain_jpeg and key.photometric == tifffile.PHOTOMETRIC.RGB and not key.is_jfif
        # tifffile calls a lone strip final even if it was never written.
        self.raw_bytes = key.nbytes if key.is_final and all(page.dataoffsets) else 0
        self.steps = (key.tilelength, key.tilewidth) if key.is_tiled else (min(key.rowsperstrip, height), width)
        self.grid = -(-height // self.steps[0]), -(-width // self.steps[1])
        kept = 1 if self.raw_bytes else None
        self.offsets, self.lengths = _compact(page.dataoffsets[:kept]), _compact(page.databytecounts[:kept])
        if not self.raw_bytes:
            check_piece(path.name, math.prod(self.steps) * self.interleaved * self.dtype.itemsize)
            if min(len(self.offsets), len(self.lengths)) < self.planes * math.prod(self.grid):
                raise InputError(f"{path.name} is damaged: it lists too few strips or tiles for its size")
        self.end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)))
        self.file_bytes = page.parent.filehandle.size
        self.tables = {"jpegtables": page.jpegtables or key.jpegtables, "jpegheader": key.jpegheader}
        kind = key.hash, page.parent.byteorder, (path, self.file_bytes) if is_picture else None
        self.decoder_key = _DecoderKey(kind, path, key.index)

    def require(self, number: int = 0) -> None:
        """`number` counts planes that follow an uncompressed page with no page of their own, as ImageJ writes."""
        end = int(self.offsets[0]) + (number + 1) * self.raw_bytes if self.raw_bytes else self.end
        if end > self.file_bytes:
            raise InputError(f"{self.path.name} is truncated")

    def read(self, window: Window, number: int = 0) -> Pixels:
        self.require(number)
        shape = self.planes, *shape_of(window), self.interleaved
        with reading(self.path.name), self.path.open("rb") as file:
            if self.raw_bytes:
                planes = self._read_rows(file, window, np.empty(shape, self.dtype), number)
            else:
                planes = self._read_segments(file, window, np.empty(shape, self.dtype.newbyteorder("=")))
            pixels = planes[0] if self.planes == 1 else np.moveaxis(planes[..., 0], 0, -1)
            if self.ycbcr:
                import cv2

                return np.asarray(cv2.cvtColor(np.ascontiguousarray(pixels[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB))
            if self.palette is not None:
                return self.palette.take(pixels[..., 0], axis=0)
        return pixels if self.black is None else inverted(pixels, self.black)

    def _read_rows(self, file: Any, window: Window, out: Pixels, number: int) -> Pixels:
        """Uncompressed pixels, of which only the window's part of each row is read."""
        (height, width), (rows, columns) = self.shape, window
        start = int(self.offsets[0]) + number * self.raw_bytes
        for plane in range(self.planes):
            for row, target in enumerate([out[plane]] if out.shape[2] == width else out[plane], rows.start):
                file.seek(start + ((plane * height + row) * width + columns.start) * self.interleaved * out.itemsize)
                if file.readinto(target) != target.nbytes:
                    raise InputError(f"{self.path.name} is truncated")
        return out.astype(self.dtype.newbyteorder("="), copy=False)

    def _read_segments(self, file: Any, window: Window, out: Pixels) -> Pixels:
        for plane, down, across in product(range(self.planes), *spans(window, self.steps)):
            number = (plane * self.grid[0] + down) * self.grid[1] + across
            offset, length = int(self.offsets[number]), int(self.lengths[number])
            if not offset or not length:
                raise InputError(f"{self.path.name} lacks some of its strips or tiles")
            file.seek(offset)
            if len(data := file.read(length)) < length:
                raise InputError(f"{self.path.name} is truncated")
            segment = self._decode(data, number)
            if segment.shape == out.shape and self.grid == (1, 1) and not self.tiled and segment.flags.writeable:
                return np.asarray(segment, out.dtype)
            y, x = down * self.steps[0] - window[0].start, across * self.steps[1] - window[1].start
            part = segment[0, max(-y, 0) : out.shape[1] - y, max(-x, 0) : out.shape[2] - x]
            out[plane, max(y, 0) : y + self.steps[0], max(x, 0) : x + self.steps[1]] = part
        return out

    def _decode(self, data: bytes, number: int) -> Pixels:
        if self.is_jpeg:  # Unlike other strips and tiles, it expands to whatever size it states.
            check_piece(self.path.name, math.prod(jpeg_shape(data)) * self.interleaved * self.dtype.itemsize)
        if self.is_plain_jpeg:
            data = whole_jpeg(data, self.tables["jpegtables"], self.stored_as_rgb)
            return np.atleast_3d(decode_jpeg(data, self.path.name, self.colour))[np.newaxis]
        return np.asarray(_decoder(self.decoder_key)(data, number, **self.tables)[0])


def _compact(numbers: tuple[int, ...]) -> Pixels:
    return np.array(numbers, np.min_scalar_type(max(numbers, default=0)))
