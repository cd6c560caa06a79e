"""OME-TIFF: XML that says which page of which file holds each plane.

tifffile can follow it too, but opens every file that it names, wherever that is, and reads an absent one as zeros.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from paracount_storage.errors import InputError
from paracount_storage.images.files.tiff_pages import Page, open_tiff
from paracount_storage.images.indexes import inner_path, parse_xml
from paracount_storage.images.names import is_accessory
from paracount_storage.images.sources import (
    SPECTRAL,
    FileSource,
    Header,
    Image,
    Index,
    Pixels,
    Source,
    Window,
    micrometres,
    numbered,
    plane_number,
    plausible_pixel_um,
    primary_colour,
)
from paracount_storage.images.versions import file_status
from paracount_storage.wells import well_name

_TYPES = {"float": "float32", "double": "float64", "bit": "bool"}


class _PageRange(NamedTuple):
    """`length` planes from number `first` are the pages of `path` from `page`."""

    first: int
    length: int
    path: Path
    page: int


def images(path: Path) -> list[Image]:
    """Of a companion file, which holds only the XML."""
    return ome_images(parse_xml(path, path.name), path, None)


def ome_images(root: Element, path: Path, first_page: Page | None) -> list[Image]:
    """Every image that the XML describes, in whichever files. `first_page` is that of the file that holds the XML."""
    described = [image for image in root.findall("{*}Image") if image.find("{*}Pixels") is not None]
    described = described[:1] + [image for image in described[1:] if not is_accessory(image.get("Name", ""))]
    wells = {
        reference.get("ID"): well_name(int(well.get("Row", -1)) + 1, int(well.get("Column", -1)) + 1)
        for well in root.findall("{*}Plate/{*}Well")
        for reference in well.findall("{*}WellSample/{*}ImageRef")
    }
    folded = {
        annotation.get("ID"): [along for along in annotation.iter() if "ModuloAlong" in along.tag]
        for annotation in root.findall("{*}StructuredAnnotations/{*}XMLAnnotation")
    }
    # A file's UUID still finds it after it has been renamed, unless the XML gives its name to another UUID.
    uuid = root.get("UUID")
    if any(link.get("FileName") == path.name and link.text != uuid for link in root.iterfind(".//{*}TiffData/{*}UUID")):
        uuid = None
    sources = []
    for image in described:
        modulos = [along for link in image.findall("{*}AnnotationRef") for along in folded.get(link.get("ID"), [])]
        sources.append(OmeSource(image.findall("{*}Pixels")[0], modulos, path, uuid, first_page))
    return numbered(sources, [wells.get(image.get("ID")) for image in described])


class OmeSource(Source):
    def __init__(
        self, pixels: Element, modulos: list[Element], path: Path, uuid: str | None, first_page: Page | None
    ) -> None:
        self.name, self.first_page = path.name, first_page
        channels = pixels.findall("{*}Channel")
        shape = int(pixels.attrib["SizeY"]), int(pixels.attrib["SizeX"])
        samples = int(channels[0].get("SamplesPerPixel", 1)) if channels else 1
        colour = samples >= 3
        if first_page and first_page.shape == shape:  # Writers often leave the samples out of the XML.
            samples, colour = first_page.samples, first_page.colour
        # In pages, slowest axis first.
        self.counts = {axis: int(pixels.attrib[f"Size{axis}"]) for axis in pixels.attrib["DimensionOrder"][:1:-1]}
        self.counts["C"] = max(self.counts["C"] // samples, 1)
        self.channels_a_page = 1 if colour else samples
        sizes = {**self.counts, "C": self.counts["C"] * self.channels_a_page}
        # Lifetimes, angles or wavelengths folded into an axis must not pass for depth or time.
        self.folded = {
            along.tag[-1]: SPECTRAL if along.get("Type") == "lambda" else f"Q{along.tag[-1]}"
            for along in modulos
            if along.tag[-1] != "C" and (len(along) > 1 or along.get("Start") != along.get("End"))
        }
        self.header = Header(
            shape,
            {self.folded.get(axis, axis): size for axis, size in sizes.items()},
            colour,
            tuple(channel.get("Name", "") for channel in channels),
            plausible_pixel_um(
                micrometres(float(pixels.get("PhysicalSizeX", 0)), pixels.get("PhysicalSizeXUnit", "um"))
            ),
            _TYPES.get(kind := pixels.attrib["Type"].lower(), kind),
            bool(first_page and first_page.tiled),
            channel_colours=tuple(_display_colour(channel.get("Color", "")) for channel in channels),
        ).checked(self.name)
        entries = pixels.findall("{*}TiffData") or [Element("TiffData")]
        self.page_ranges = sorted(self._page_range(entry, path, uuid) for entry in entries)

    def _page_range(self, entry: Element, path: Path, file_uuid: str | None) -> _PageRange:
        first = plane_number(self.counts, {axis: int(entry.get(f"First{axis}", 0)) for axis in self.counts})
        rest = math.prod(self.counts.values()) - first
        length = int(entry.get("PlaneCount", 1 if "IFD" in entry.attrib else rest)) or rest
        uuid = entry.find("{*}UUID")
        if uuid is not None and uuid.get("FileName") and not (self.first_page and file_uuid and uuid.text == file_uuid):
            path = path.parent / inner_path(uuid.attrib["FileName"], path.name)
        return _PageRange(first, min(length, rest), path, int(entry.get("IFD", 0)))

    def _page(self, index: Index) -> Page:
        steps = {axis: index.get(self.folded.get(axis, axis), 0) for axis in self.counts}
        number = plane_number(self.counts, {**steps, "C": steps["C"] // self.channels_a_page})
        span = self.page_ranges[bisect_right(self.page_ranges, number, key=lambda span: span.first) - 1]
        if not span.first <= number < span.first + span.length:
            raise InputError(f"{self.name} lists a plane that is absent")
        position = span.page + number - span.first
        if self.first_page and (span.path, position) == (self.first_page.path, 0):
            page = self.first_page
        elif not span.path.is_file():
            raise InputError(f"{span.path.name} is absent, though {self.name} lists it")
        elif position < len(pages := _pages(span.path, file_status(span.path))):
            page = pages[position]
        else:
            raise InputError(f"{span.path.name} is truncated: plane {position + 1} is absent")
        if (page.shape, page.colour) != (self.header.shape, self.header.colour):
            raise InputError(f"{span.path.name} does not hold the kind of image that {self.name} describes")
        return page

    def require(self, index: Index) -> None:
        self._page(index).require()

    def read(self, index: Index, window: Window) -> Pixels:
        samples = slice(3) if self.header.colour else index.get("C", 0) % self.channels_a_page
        return self._page(index).read(window)[..., samples]

    def files(self) -> Sequence[Path]:
        return list(dict.fromkeys(span.path for span in self.page_ranges))

    def within(self, path: Path) -> Source:
        return self if self.files() == [path] else _PlanesInFile(self, path)


def _display_colour(text: str) -> str:
    """OME packs red, green, blue and alpha into one signed integer."""
    return primary_colour((int(text) % 2**32).to_bytes(4)) if text.removeprefix("-").isdecimal() else ""


class _PlanesInFile(FileSource):
    def __init__(self, image: OmeSource, path: Path) -> None:
        super().__init__(path)
        self.image = image
        numbers = np.concatenate(
            [np.arange(span.length) + span.first for span in image.page_ranges if span.path == path]
        )
        steps = np.unravel_index(numbers, list(image.counts.values()))
        self.steps = {axis: np.unique(found).tolist() for axis, found in zip(image.header.sizes, steps, strict=True)}
        names, colours = image.header.channel_names, image.header.channel_colours
        self.header = replace(
            image.header,
            sizes={axis: len(found) for axis, found in self.steps.items()},
            channel_names=tuple(names[number] for number in self.steps["C"] if number < len(names)),
            channel_colours=tuple(colours[number] for number in self.steps["C"] if number < len(colours)),
        )

    def _whole(self, index: Index) -> Index:
        return {axis: found[index.get(axis, 0)] for axis, found in self.steps.items()}

    def require(self, index: Index) -> None:
        self.image.require(self._whole(index))

    def read(self, index: Index, window: Window) -> Pixels:
        return self.image.read(self._whole(index), window)


@lru_cache(maxsize=64)
def _pages(path: Path, status: object) -> list[Page]:
    with open_tiff(path) as tiff:
        return [Page(path, page) for page in tiff.pages]
