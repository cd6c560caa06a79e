"""TIFF in all its kinds, through tifffile: plain, ImageJ, MetaSeries and slides, in strips or tiles."""

import math
import re
from html import unescape
from pathlib import Path
from typing import Any

from paracount_storage.errors import InputError
from paracount_storage.files.ome_tiff import ome_images
from paracount_storage.files.tiff_pages import Page, open_tiff
from paracount_storage.indexes import parse_xml
from paracount_storage.sources import (
    FileSource,
    Header,
    Image,
    Index,
    Pixels,
    Window,
    believable,
    micrometres,
    plane_number,
)

_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_METASERIES_PROPERTY = re.compile(
    r'id="(spatial-calibration-[a-z]+|_IllumSetting_|Z Projection Method)" type="[^"]*" value="([^"]*)"'
)


def images(path: Path) -> list[Image]:
    """Only OME-TIFF holds several; in other files, further series are thumbnails and labels, which are never read."""
    with open_tiff(path) as tiff:
        first = tiff.pages.first
        if first.is_ome and (found := ome_images(parse_xml(first.description, path.name), path, Page(path, first))):
            return found
        return [Image(TiffSource(path, tiff))]


class TiffSource(FileSource):
    def __init__(self, path: Path, tiff: Any) -> None:
        super().__init__(path)
        first = Page(path, tiff.pages.first)
        series = tiff.series[0]
        if tiff.pages.first.hash != series.keyframe.hash:
            first = Page(path, series.keyframe)
        sizes = {axis: size for axis, size in zip(series.axes, series.shape, strict=True) if axis not in "YXS"}
        self.sample_axis = None
        if first.samples > 1 and "S" not in series.axes:  # The description calls the samples something else.
            self.sample_axis = series.axes[-1 if first.interleaved > 1 else -3]
        elif first.samples > 1 and not first.colour and not first.has_alpha:
            self.sample_axis = "S" if "C" in sizes else "C"
            sizes[self.sample_axis] = first.samples
        self.outer = {axis: size for axis, size in sizes.items() if axis != self.sample_axis}
        colour, pixel_um = first.colour and not self.sample_axis, believable(_pixel_um(tiff))
        self.header = Header(first.shape, sizes, colour, (), pixel_um, first.dtype.name, first.tiled).checked(self.name)
        count = math.prod(self.outer.values())
        if (stated := (tiff.imagej_metadata or {}).get("images", 1)) > count * first.samples:
            raise InputError(f"{self.name} is truncated: it should hold {stated} planes")
        contiguous = count == 1 or (series.dataoffset is not None and first.raw_bytes)
        self.pages = [first] if contiguous else [page and Page(path, page) for page in series.pages]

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
        return page.read(window, number)[..., slice(3) if self.header.colour else index.get(self.sample_axis or "", 0)]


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
    pixels, length = page.tags.valueof("XResolution", (0, 1))
    unit = (tiff.imagej_metadata or {}).get("unit") or _RESOLUTION_UNITS.get(page.resolutionunit)
    return micrometres(length / pixels, unit) if pixels else None
