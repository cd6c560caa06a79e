"""Read OME-Zarr 0.4 and 0.5 images and plates."""

import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import zarr
from zarr.abc.store import RangeByteRequest
from zarr.core.sync import sync

from paracount_storage.arrays import ArraySource
from paracount_storage.errors import InputError, reading
from paracount_storage.fields import Field, fields_of
from paracount_storage.sources import believable, check_piece, micrometres
from paracount_storage.wells import parse_well


def store_fields(path: Path, plate: str, well: str | None, name: str) -> list[Field]:
    """A plate store is named `name`; an image store is a field `name` of `plate`."""
    try:
        with reading(path.name):
            root = zarr.open_group(path, mode="r")
            metadata = _metadata(root)
            if "plate" in metadata:
                wells = [entry["path"] for entry in metadata["plate"]["wells"]]
                return [field for well_path in wells for field in _well_fields(root, well_path, name)]
            if "multiscales" in metadata:
                return _image_fields(root, "", plate, well, name)
            series = sorted((key for key in root.group_keys() if key.isdigit()), key=int)
    except InputError as error:
        return [Field(plate, well, name, {}, str(error))]
    if not series:
        return [Field(plate, well, name, {}, f"{path.name} has no OME-Zarr image or plate metadata")]
    return [field for key in series for field in _image_fields(root, key, plate, well, f"{name}_{key}")]


def _metadata(group: Any) -> dict[str, Any]:
    attributes = dict(group.attrs)
    return dict(attributes.get("ome", attributes))


def _member(root: Any, path: str) -> Any:
    if (member := root.get(path) if path else root) is None:
        raise InputError(f"{path} is listed in the store but absent")
    return member


def _well_fields(root: Any, path: str, plate: str) -> list[Field]:
    label = path.replace("/", "")
    well = parse_well(label) or label
    try:
        with reading(f"well {well}"):
            images = [image["path"] for image in _metadata(_member(root, path))["well"]["images"]]
    except InputError as error:
        return [Field(plate, well, well, {}, str(error))]
    return [
        field for image in images for field in _image_fields(root, f"{path}/{image}", plate, well, f"{well}_{image}")
    ]


def _image_fields(root: Any, path: str, plate: str, well: str | None, name: str) -> list[Field]:
    try:
        with reading(name):
            group = _member(root, path)
            metadata = _metadata(group)
            scales = metadata["multiscales"][0]
            finest = scales["datasets"][0]
            array = _member(group, finest["path"])
            axes = "".join(_axis_letter(axis) for axis in scales["axes"])
            x = axes.index("X")
            transforms = finest["coordinateTransformations"] + scales.get("coordinateTransformations", [])
            size = math.prod(step["scale"][x] for step in transforms if step["type"] == "scale")
            pixel_um = believable(micrometres(size, scales["axes"][x].get("unit")))
            names = tuple(channel.get("label", "") for channel in metadata.get("omero", {}).get("channels", []))
            check_piece(name, math.prod(array.chunks) * array.dtype.itemsize)
    except InputError as error:
        return [Field(plate, well, name, {}, str(error))]
    return fields_of(ArraySource(array, axes, name, names, pixel_um, in_memory=False), plate, well, name)


def _axis_letter(axis: dict[str, str]) -> str:
    letter = {"channel": "C", "time": "T"}.get(axis.get("type", ""), axis["name"].upper())
    return letter if letter in tuple("TCZYX") else "Q"


def require_chunks(array: Any, selection: Sequence[int | slice], name: str) -> None:
    """Zarr reads an absent chunk as zeros, which would look like a cured well."""
    spans = [
        range(part.start // step, -(-min(part.stop, size) // step)) if isinstance(part, slice) else [part // step]
        for part, step, size in zip(selection, array.shards or array.chunks, array.shape, strict=True)
    ]
    blosc = not array.shards and "blosc" in str(array.compressors[-1:]).lower()
    for position in product(*spans):
        key = array.metadata.encode_chunk_key(position)
        chunk = array.store_path / key
        if not sync(chunk.exists()):
            raise InputError(f"{name} is incomplete: chunk {key} is absent")
        least = 1
        if blosc:  # Its decoder trusts the length in its header, and reads on past a truncated chunk.
            least = max(int.from_bytes(sync(chunk.get(byte_range=RangeByteRequest(12, 16))).to_bytes(), "little"), 16)
        if sync(chunk.store.getsize(chunk.path)) < least:
            raise InputError(f"{name} is incomplete: chunk {key} is truncated")
