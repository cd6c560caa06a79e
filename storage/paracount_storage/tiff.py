"""TIFF in all its kinds, through tifffile: plain, OME and ImageJ, in strips or tiles."""

import logging
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from paracount_storage.errors import InputError, reading
from paracount_storage.sources import Header, Pixels, Window, believable, check_piece, micrometres

_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_SIGNS_OF_TRUNCATION = re.compile(r"invalid (page|value) offset|corrupted|invalid offset to first page")
_complaints: ContextVar[list[str] | None] = ContextVar("complaints", default=None)


def _collect_complaint(record: logging.LogRecord) -> bool:
    """tifffile logs damage and carries on with what is left. While paracount reads, keep what it says instead."""
    if (complaints := _complaints.get()) is not None:
        complaints.append(record.getMessage())
    return complaints is None


logging.getLogger("tifffile").addFilter(_collect_complaint)


@dataclass(frozen=True)
class TiffSource:
    """With `alone`, the file is one channel of a field, and OME metadata about other files is ignored."""

    path: Path
    series: int = 0
    alone: bool = False
    in_memory = False

    @property
    def name(self) -> str:
        return self.path.name

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with reading(self.name):
            if not self.path.stat().st_size:
                raise InputError(f"{self.name} is empty")
            complaints: list[str] = []
            token = _complaints.set(complaints)
            try:
                with tifffile.TiffFile(self.path) as tiff:
                    yield tiff
            finally:
                _complaints.reset(token)
                if any(map(_SIGNS_OF_TRUNCATION.search, complaints)):
                    raise InputError(f"{self.name} is truncated: part of its index lies beyond its end")

    def _series(self, tiff: Any) -> Any:
        if self.alone and tiff.is_ome and len(tiff.pages) == 1:
            return tifffile.TiffPageSeries([tiff.pages.first])
        return tiff.series[self.series]

    def every_series(self) -> list["TiffSource"]:
        """Only OME-TIFF holds several fields; in other files, further series are thumbnails and labels."""
        with self._open() as tiff:
            sources = [TiffSource(self.path, number) for number in range(len(tiff.series) if tiff.is_ome else 1)]
            # Every file of an OME set lists all its images. Each belongs to the file that holds its first plane.
            sources = [source for source in sources if _first_page(tiff.series[source.series]).parent is tiff]
            for source in sources:
                source.__dict__["header"] = source._header(tiff)
            return sources

    @cached_property
    def header(self) -> Header:
        with self._open() as tiff:
            return self._header(tiff)

    def _header(self, tiff: Any) -> Header:
        series = self._series(tiff)
        sizes = dict(zip(series.axes, series.shape, strict=True))
        shape = sizes.pop("Y"), sizes.pop("X")
        page = series.keyframe
        colour = sizes.get("S", 1) >= 3 and page.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
        samples = sizes.pop("S", 1)
        if not colour and samples > 1 and tifffile.EXTRASAMPLE.UNASSALPHA not in page.extrasamples:
            sizes["C"] = samples
        stated = (tiff.imagej_metadata or {}).get("images", 1)
        if stated > math.prod(series.shape) // math.prod(page.shape) * samples:
            raise InputError(f"{self.name} is truncated: it should hold {stated} planes")
        names, pixel_um = _ome_details(tiff.ome_metadata, self.series) if tiff.is_ome else ((), _tag_pixel_um(tiff))
        return Header(shape, sizes, colour, names, believable(pixel_um)).checked(self.name)

    def read(self, index: Mapping[str, int], window: Window) -> Pixels:
        with self._open() as tiff:
            series = self._series(tiff)
            key = series.keyframe
            outer = [(axis, size) for axis, size in zip(series.axes, series.shape, strict=True) if axis not in "YXS"]
            number = 0
            for axis, size in outer:
                number = number * size + index.get(axis, 0) % size
            if series.dataoffset is not None and key.is_final:
                samples = self._read_rows(series.parent, key, series.dataoffset + number * key.nbytes, window)
            elif (page := series.pages[number]) is None:
                raise InputError(f"{self.name} lists a plane that is absent")
            else:
                samples = self._read_segments(page, window)
        if self.header.colour:
            return samples[..., :3]
        in_samples = samples.shape[2] > 1 and "C" not in series.axes
        return np.ascontiguousarray(samples[..., index.get("C", 0) if in_samples else 0])

    def _read_rows(self, tiff: Any, page: Any, offset: int, window: Window) -> Pixels:
        """Uncompressed pixels, of which only the window's part of each row is read."""
        planes, _, height, width, samples = page.shaped
        dtype = np.dtype(tiff.byteorder + page.dtype.char)
        if offset + page.nbytes > tiff.filehandle.size:
            raise InputError(f"{self.name} is truncated")
        rows, columns = window
        out = np.empty((planes, rows.stop - rows.start, columns.stop - columns.start, samples), dtype)
        for plane in range(planes):
            for row, target in enumerate([out[plane]] if out.shape[2] == width else out[plane], rows.start):
                tiff.filehandle.seek(
                    offset + ((plane * height + row) * width + columns.start) * samples * dtype.itemsize
                )
                if tiff.filehandle.readinto(target) != target.nbytes:
                    raise InputError(f"{self.name} is truncated")
        return _interleaved(out.astype(page.dtype, copy=False))

    def _read_segments(self, page: Any, window: Window) -> Pixels:
        key, handle = page.keyframe, page.parent.filehandle
        planes, _, height, width, samples = key.shaped
        steps = (key.tilelength, key.tilewidth) if key.is_tiled else (min(key.rowsperstrip, height), width)
        check_piece(self.name, steps[0] * steps[1] * samples * key.dtype.itemsize)
        down, across = -(-height // steps[0]), -(-width // steps[1])
        spans = [range(part.start // step, -(-part.stop // step)) for part, step in zip(window, steps, strict=True)]
        numbers = [(plane * down + y) * across + x for plane, y, x in product(range(planes), *spans)]
        if numbers[-1] >= len(page.dataoffsets):
            raise InputError(f"{self.name} is damaged: it lists too few strips or tiles for its size")
        offsets, lengths = [page.dataoffsets[k] for k in numbers], [page.databytecounts[k] for k in numbers]
        if not all(offsets) or not all(lengths):
            raise InputError(f"{self.name} lacks some of its strips or tiles")
        if max(map(sum, zip(offsets, lengths, strict=True))) > handle.size:
            raise InputError(f"{self.name} is truncated")
        rows, columns = window
        out = np.empty((planes, rows.stop - rows.start, columns.stop - columns.start, samples), key.dtype)
        handle.open()
        for data, number in handle.read_segments(offsets, lengths, numbers):
            segment, (plane, _, top, left, _), _ = key.decode(data, number, jpegtables=key.jpegtables)
            y, x = top - rows.start, left - columns.start
            part = segment[0, max(-y, 0) : out.shape[1] - y, max(-x, 0) : out.shape[2] - x]
            out[plane, max(y, 0) : y + steps[0], max(x, 0) : x + steps[1]] = part
        return _interleaved(out)


def _first_page(series: Any) -> Any:
    return next(page for page in series.pages if page is not None)


def _interleaved(planes: Pixels) -> Pixels:
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)


def _ome_details(xml: str, series: int) -> tuple[tuple[str, ...], float | None]:
    images = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")
    if series >= len(images):
        return (), None
    pixels = images[series]
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    return names, micrometres(float(pixels.get("PhysicalSizeX", 0)), pixels.get("PhysicalSizeXUnit", "um"))


def _tag_pixel_um(tiff: Any) -> float | None:
    page = tiff.pages.first
    pixels, length = page.tags.valueof("XResolution", (0, 1))
    unit = (tiff.imagej_metadata or {}).get("unit") or _RESOLUTION_UNITS.get(page.resolutionunit)
    return micrometres(length / pixels, unit) if pixels else None
