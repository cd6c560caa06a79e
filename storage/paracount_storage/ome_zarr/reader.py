"""The fields of OME-Zarr 0.4 and 0.5 images, series and plates."""

import math
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from paracount_storage.errors import InputError, reading
from paracount_storage.images.axes import with_axes
from paracount_storage.images.fields import COLOURS, Field, fields_of
from paracount_storage.images.names import file_stem, is_accessory, plate_and_well
from paracount_storage.images.slides import separate_whole_slide
from paracount_storage.images.sources import Source, array_header, micrometres, plausible_pixel_um, primary_colour
from paracount_storage.ome_zarr.locations import Location
from paracount_storage.ome_zarr.manifest import RECORD, recorded_fields
from paracount_storage.ome_zarr.zarr_source import StoredArray, ZarrSource
from paracount_storage.wells import parse_well, well_name

_REQUESTS_AT_ONCE = 16


def store_fields(store: Location, label: str, axes: str | None) -> list[Field]:
    """A plate has its store's name. An image is a field of `label`, unless its name gives a plate."""
    name = file_stem(store.name)
    plate, well = plate_and_well(name)
    whole = Field(plate or label, well, name, {})
    try:
        with reading(store):
            attributes = store.attributes()
            metadata = attributes.get("ome", attributes)
            if RECORD in attributes:
                return recorded_fields(store, attributes[RECORD])
            if "plate" in metadata:
                return _plate_fields(store, metadata["plate"], name, axes)
            if "multiscales" in metadata:
                images = [(store, whole)]
            else:
                images = [(image, replace(whole, name=f"{name}_{image.key}")) for image in _series(store)]
            if not images:
                raise InputError(f"{store} has no OME-Zarr image or plate metadata")
    except InputError as error:
        return [replace(whole, problem=str(error))]
    return [separate_whole_slide(field) for image, template in images for field in _image_fields(image, template, axes)]


def _series(store: Location) -> list[Location]:
    """The images of bioformats2raw's layout: those that it lists, or else those numbered from 0."""
    listed = (store / "OME").ome().get("series") if _is_group(store / "OME") else None
    images = [store / path for path in listed or ()] or list(takewhile(_is_group, (store / str(n) for n in count())))
    return images[:1] + [image for image in images[1:] if not is_accessory(_image_name(image))]


def _image_name(image: Location) -> str:
    with suppress(InputError, LookupError, TypeError):  # A damaged image fails later, as a field by itself.
        return str(image.ome()["multiscales"][0]["name"])
    return ""


def _well_names(entries: list[dict[str, Any]]) -> dict[str, str]:
    """By path. Rows and columns can have any names, such as numbers from 0; their places then say which they are."""
    wells = [parse_well(entry["path"].replace("/", "")) for entry in entries]
    if not all(wells):
        wells = [well_name(entry.get("rowIndex", -1) + 1, entry.get("columnIndex", -1) + 1) for entry in entries]
    return {entry["path"]: well or entry["path"].replace("/", "_") for entry, well in zip(entries, wells, strict=True)}


def _is_group(location: Location) -> bool:
    return location.document("zarr.json") is not None or location.document(".zattrs") is not None


def _plate_fields(store: Location, plate: dict[str, Any], name: str, axes: str | None) -> list[Field]:
    # Acquisitions image the same wells again, so they stay apart as time points do.
    runs = [run["id"] for run in plate.get("acquisitions", [])]
    times = {run: number for number, run in enumerate(runs, 1)} if len(runs) > 1 else {}

    def well_fields(path: str, well: str) -> list[Field]:
        try:
            with reading(f"well {well}"):
                fields: list[Field] = []
                for image in (store / path).ome()["well"]["images"]:
                    template = Field(
                        name, well, f"{well}_{image['path']}", {}, time=times.get(image.get("acquisition"))
                    )
                    fields += _image_fields(store / path / image["path"], template, axes)
                return fields
        except InputError as error:
            return [Field(name, well, well, {}, str(error))]

    wells = _well_names(plate["wells"])
    with ThreadPoolExecutor(1 if isinstance(store.root, Path) else _REQUESTS_AT_ONCE) as executor:
        return [field for fields in executor.map(well_fields, wells, wells.values()) for field in fields]


def _image_fields(image: Location, template: Field, axes: str | None) -> Iterator[Field]:
    try:
        with reading(image):
            source = with_axes(_source(image), axes)
    except InputError as error:
        yield replace(template, problem=str(error))
        return
    for field in fields_of(source, template.plate, template.well, template.name):
        if field.time and template.time:
            field = replace(field, plate=f"{field.plate}_run{template.time}")
        yield replace(field, time=field.time or template.time)


def _source(image: Location) -> Source:
    metadata = image.ome()
    scales = metadata["multiscales"][0]
    finest = scales["datasets"][0]
    axes = "".join(_axis_letter(axis, number) for number, axis in enumerate(scales["axes"]))
    location = image / finest["path"]
    array = location.array_metadata()
    channels = metadata.get("omero", {}).get("channels", [])
    x = axes.index("X")
    transforms = finest["coordinateTransformations"] + scales.get("coordinateTransformations", [])
    # A scale may be kept in a file of its own, and then counts as unknown.
    size = math.prod(step["scale"][x] if "scale" in step else 0 for step in transforms if step["type"] == "scale")
    header = array_header(
        str(image),
        axes,
        array["shape"],
        channel_names=tuple(channel.get("label", "") for channel in channels),
        channel_colours=tuple(_display_colour(str(channel.get("color"))) for channel in channels),
        pixel_um=plausible_pixel_um(micrometres(size, scales["axes"][x].get("unit"))),
        dtype=np.dtype(array.get("data_type") or array["dtype"]).name,
        tiled=len(scales["datasets"]) > 1,
    )
    if header.sizes.get("C") == 3 and tuple(map(str.casefold, header.channel_names)) in (COLOURS, tuple("rgb")):
        header = replace(header, sizes={**header.sizes, "C": 1}, colour=True)
    return ZarrSource(str(image), header, StoredArray(location, axes, _first_chunk(array)))


def _display_colour(text: str) -> str:
    return primary_colour(bytes.fromhex(found[1])) if (found := re.match("#?([0-9A-Fa-f]{6})", text)) else ""


def _axis_letter(axis: dict[str, str], number: int) -> str:
    letter = {"channel": "C", "time": "T"}.get(axis.get("type", ""), axis["name"].upper())
    return letter if letter in tuple("TCZYX") else str(number)


def _first_chunk(array: dict[str, Any]) -> str:
    encoding = array.get("chunk_key_encoding", {"name": "v2"})
    is_default = encoding["name"] == "default"
    separator = encoding.get("configuration", {}).get("separator") or array.get("dimension_separator")
    separator = separator if separator in ("/", ".") else "/" if is_default else "."
    return separator.join(["c"] * is_default + ["0"] * len(array["shape"]))
