"""What `ingest` records beside the OME metadata, so that a store gives back exactly the fields that went into it.

OME-Zarr has no place for the names of plates and fields, nor for what was missing.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from paracount_storage.errors import InputError
from paracount_storage.images.fields import Field, Plane
from paracount_storage.images.sources import Absent, Header, Source
from paracount_storage.ome_zarr.locations import Location
from paracount_storage.ome_zarr.shards import shard_key
from paracount_storage.ome_zarr.zarr_source import StoredArray, ZarrSource

RECORD = "paracount"
VERSION = 1


@dataclass(frozen=True)
class Layer:
    """One picture of a field: a channel, or three colours. `channels` gives the colour of each name, if it has one.

    With a `problem`, it is not stored, and has a `shape` only if its header was sound.
    """

    channels: dict[str, int | None]
    shape: tuple[int, int] | None = None
    depths: int = 1
    colour: bool = False
    dtype: str | None = None
    pixel_um: float | None = None
    # A digest of the files that it came from.
    stamp: str = ""
    problem: str | None = None

    @property
    def channel_count(self) -> int:
        """How many of the array's channels it takes."""
        return 0 if self.problem else 3 if self.colour else 1


def recorded_fields(store: Location, record: dict[str, Any]) -> list[Field]:
    if record["version"] > VERSION:
        raise InputError(f"{store} was written by a later paracount; upgrade to read it")
    if not record["complete"]:
        raise InputError(f"{store} is incomplete: its ingest did not finish. Run the same command again")
    members = [store / name for name in record.get("members", [])]
    return [_field(store, entry) for entry in record.get("fields", [])] + [
        _field(member, entry) for member in members for entry in member.attributes()[RECORD]["fields"]
    ]


def _field(store: Location, entry: dict[str, Any]) -> Field:
    layers = [Layer(**layer) for layer in entry["layers"]]
    axes = "CZYX" if any(layer.channel_count and layer.depths > 1 for layer in layers) else "CYX"
    image = store / entry["path"]
    stored = StoredArray(image / "0", axes, shard_key(len(axes) - 2))
    channels: dict[str, Plane] = {}
    first = 0
    for layer, display_colour in zip(layers, entry.get("display_colours", [""] * len(layers)), strict=True):
        source = _source(layer, str(image), stored, first, display_colour)
        channels |= {name: Plane(source, {}, colour) for name, colour in layer.channels.items()}
        first += layer.channel_count
    return Field(entry["plate"], entry["well"], entry["field"], channels, entry["problem"], entry["time"])


def _source(layer: Layer, name: str, stored: StoredArray, first: int, display_colour: str) -> Source:
    if not layer.shape:
        return Absent(name, str(layer.problem))
    height, width = layer.shape
    header = Header((height, width), {"Z": layer.depths}, layer.colour, (), layer.pixel_um, layer.dtype)
    header = replace(header, channel_colours=(display_colour,)).checked(name)
    return Absent(name, layer.problem, header) if layer.problem else ZarrSource(name, header, stored, first)


def record_of(store: Path) -> dict[str, Any] | None:
    """None unless `ingest` wrote the store."""
    with suppress(InputError, KeyError, TypeError, ValueError):
        return dict(Location(store).attributes()[RECORD])
    return None


def digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def relative_path_digests(store: Path, files: Iterable[Path]) -> list[str]:
    """Where each file lies, seen from the store. Digests, since folders' names can identify people."""

    @cache
    def way_to(folder: Path) -> str:
        return os.path.relpath(folder, store) if folder.anchor == store.anchor else str(folder)

    return [digest([way_to(path.parent), path.name]) for path in files]
