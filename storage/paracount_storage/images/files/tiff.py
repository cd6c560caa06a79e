"""TIFF in all its kinds, through tifffile: plain, ImageJ, MetaSeries and slides, in strips or tiles."""

import math
import re
import struct
from html import unescape
from itertools import chain
from pathlib import Path
from typing import Any

from paracount_storage.errors import InputError
from paracount_storage.images.files.ome_tiff import ome_images
from paracount_storage.images.files.orientation import stored_window, upright, upright_shape, valid_orientation
from paracount_storage.images.files.tiff_pages import Page, open_tiff
from paracount_storage.images.indexes import parse_xml
from paracount_storage.images.sources import (
    COLOURS,
    FileSource,
    Header,
    Image,
    Index,
    Pixels,
    Window,
    micrometres,
    plane_number,
    plausible_pixel_um,
    primary_colour,
)

_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_EXIF_TAG, _MAKER_NOTE_TAG, _MAKER_NOTE_BYTES = 34665, 37500, 2**17
_KEYENCE_CALIBRATION = re.compile(rb'<Calibration(?: Type="System.Double")?>([0-9]{19})</')
_SERIES_AXIS = "series"
_SPLIT_IT = "Save each in a file of its own"
_METASERIES_PROPERTY = re.compile(
    r'id="(spatial-calibration-[a-z]+|_IllumSetting_|Z Projection Method)" type="[^"]*" value="([^"]*)"'
)


def images(path: Path) -> list[Image]:
    """Only OME-TIFF holds several."""
    with open_tiff(path) as tiff:
        first = tiff.pages.first
        if first.is_ome and (found := ome_images(parse_xml(first.description, path.name), path, Page(path, first))):
            return found
        return [Image(TiffSource(path, tiff))]


class TiffSource(FileSource):
    def __init__(self, path: Path, tiff: Any) -> None:
        super().__init__(path)
        first = Page(path, tiff.pages.first)
        series, *further = _full_series(tiff, self.name)
        if tiff.pages.first.hash != series.keyframe.hash:
            first = Page(path, series.keyframe)
        # tifffile gives one letter to every axis that has no name.
        axes = [axis if series.axes.count(axis) == 1 else f"{axis}{number}" for number, axis in enumerate(series.axes)]
        sizes = {_SERIES_AXIS: 1 + len(further)} if further else {}
        sizes |= {axis: size for axis, size in zip(axes, series.shape, strict=True) if axis not in "YXS"}
        self.sample_axis = None
        if first.samples > 1 and "S" not in series.axes:  # The description calls the samples something else.
            self.sample_axis = axes[-1 if first.interleaved > 1 else -3]
        elif first.samples > 1 and not first.colour and not first.has_alpha:
            self.sample_axis = "S" if "C" in sizes else "C"
            sizes[self.sample_axis] = first.samples
        self.outer = {axis: size for axis, size in sizes.items() if axis != self.sample_axis}
        orientation = valid_orientation(series.keyframe.tags.valueof("Orientation"))
        self.header = Header(
            upright_shape(first.shape, orientation),
            sizes,
            first.colour and not self.sample_axis,
            pixel_um=plausible_pixel_um(_pixel_um(tiff)),
            dtype=first.pixel_type,
            tiled=first.tiled,
            orientation=orientation,
            channel_colours=_imagej_colours(tiff.imagej_metadata or {}),
        ).checked(self.name)
        count = math.prod(self.outer.values())
        if (expected := (tiff.imagej_metadata or {}).get("images", 1)) > count * first.samples:
            raise InputError(f"{self.name} is truncated: it should hold {expected} planes")
        contiguous = count == 1 or (series.dataoffset is not None and first.raw_bytes and not further)
        self.pages = [first] if contiguous else [page and Page(path, page) for page in chain(series, *further)]
        if further and len(self.pages) != count:
            raise InputError(f"{self.name} holds several stacks, not all of whose planes have pages. {_SPLIT_IT}")

    def _locate(self, index: Index) -> tuple[Page, int]:
        number = plane_number(self.outer, index)
        if len(self.pages) == 1 and (self.pages[0].raw_bytes or not number):
            return self.pages[0], number
        if number >= len(self.pages) or self.pages[number] is None:
            raise InputError(f"{self.name} lists a plane that is absent")
        return self.pages[number], 0

    def require(self, index: Index) -> None:
        page, number = self._locate(index)
        page.require(number)

    def read(self, index: Index, window: Window) -> Pixels:
        page, number = self._locate(index)
        pixels = page.read(stored_window(window, self.header.shape, self.header.orientation), number)
        samples = slice(3) if self.header.colour else index.get(self.sample_axis or "", 0)
        return upright(pixels[..., samples], self.header.orientation)


def _full_series(tiff: Any, name: str) -> list[Any]:
    """tifffile makes a series of each write, and of each kind of page. Thumbnails and labels are never read."""
    first, *others = tiff.series
    if first.kind not in ("shaped", "generic"):  # A maker's own format, whose first series is the image.
        return [first]

    def area(series: Any) -> int:
        return int(series.keyframe.imagelength * series.keyframe.imagewidth)

    further = [
        series
        for series in others
        if not (series.keyframe.is_reduced or series.keyframe.is_mask) and 2 * area(series) > area(first)
    ]
    if any((series.axes, series.shape, series.dtype) != (first.axes, first.shape, first.dtype) for series in further):
        raise InputError(f"{name} holds images of several sizes or kinds. {_SPLIT_IT}")
    return [first, *further]


def _imagej_colours(metadata: dict[str, Any]) -> tuple[str, ...]:
    """ImageJ displays channels that have no lookup tables in red, green and blue."""
    if metadata.get("channels") != len(COLOURS):
        return ()
    if isinstance(tables := metadata.get("LUTs"), list):
        return tuple(primary_colour(table.max(axis=-1)) for table in tables)
    return COLOURS if metadata.get("mode") in ("composite", "color") else ()


def metaseries_properties(path: Path) -> dict[str, str]:
    """What MetaXpress says of a plane. Empty if another program wrote the file, or if it cannot be read."""
    try:
        with open_tiff(path) as tiff:
            return _metaseries(tiff.pages.first)
    except InputError:
        return {}


def _metaseries(page: Any) -> dict[str, str]:
    """A search, because parsing the XML of every plane of a plate takes seconds."""
    found = _METASERIES_PROPERTY.findall(page.description) if page.is_metaseries else []
    return {key: unescape(value) for key, value in found}


def _pixel_um(tiff: Any) -> float | None:
    page = tiff.pages.first
    if found := _metaseries(page):
        if found.get("spatial-calibration-state") != "on":
            return None
        return micrometres(float(found["spatial-calibration-x"]), found.get("spatial-calibration-units"))
    if page.is_svs and (match := re.search(r"\|MPP = ([0-9]+)(?:[.,]([0-9]+))?", page.description)):
        return float(f"{match[1]}.{match[2] or 0}")
    if nanometres := _keyence_nanometres(tiff):
        return micrometres(nanometres, "nm")
    pixels, length = page.tags.valueof("XResolution", (0, 1))
    unit = (tiff.imagej_metadata or {}).get("unit") or _RESOLUTION_UNITS.get(page.resolutionunit)
    return micrometres(length / pixels, unit) if pixels else None


def _keyence_nanometres(tiff: Any) -> float | None:
    """The XML of the maker note lies before or after the pixels. It writes a float's 64 bits as an integer."""
    if any(code in tiff.pages.first.tags for code in (_EXIF_TAG, _MAKER_NOTE_TAG)):
        file = tiff.filehandle
        for start in (max(file.size - _MAKER_NOTE_BYTES, 0), 0):
            file.seek(start)
            if found := _KEYENCE_CALIBRATION.search(file.read(_MAKER_NOTE_BYTES)):
                return float(struct.unpack("d", struct.pack("q", int(found[1])))[0])
    return None
