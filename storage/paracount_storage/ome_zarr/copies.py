"""The copy of one field in a store: every depth of each of its channels that can be read."""

import dataclasses
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any
from uuid import uuid4

from paracount_storage.errors import InputError, reading
from paracount_storage.images.fields import COLOURS, Field, Plane, read_plane, split_colours
from paracount_storage.images.sources import Pixels, Window
from paracount_storage.ome_zarr.locations import Location
from paracount_storage.ome_zarr.manifest import Layer, digest
from paracount_storage.ome_zarr.pyramids import Pyramid, common_type
from paracount_storage.ome_zarr.shards import write_group

_STAMP = "paracount_stamp"


class UnreadableError(Exception):
    """Unlike a failure to write, it costs only one layer."""

    def __init__(self, layer: int, cause: str) -> None:
        self.layer, self.cause = layer, cause


@dataclass(frozen=True, eq=False)
class Copy:
    """`planes` has the origin of each layer. `path` is where the image lies below `root`.

    `extra_attributes` stay in the image's attributes throughout.
    """

    field: Field
    planes: list[Plane]
    layers: list[Layer]
    root: Path = Path()
    path: str = ""
    extra_attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, field: Field, pixel_um: float | None) -> "Copy":
        pictures: dict[object, dict[str, Plane]] = defaultdict(dict)
        for name, plane in field.channels.items():
            pictures[plane.picture][name] = plane
        layers = [_layer(field, planes, pixel_um) for planes in pictures.values()]
        shapes = Counter(layer.shape for layer in layers if layer.channel_count)
        usual = max(shapes, key=shapes.__getitem__, default=None)
        wrong_size = "it was not ingested, because its size differs from that of the other channels"
        layers = [
            replace(layer, problem=wrong_size) if layer.channel_count and layer.shape != usual else layer
            for layer in layers
        ]
        return cls(field, [next(iter(planes.values())) for planes in pictures.values()], layers)

    @property
    def stored(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.channel_count]

    @property
    def problems(self) -> list[str]:
        causes = [self.field.problem, *(layer.problem for layer in self.layers)]
        return list(dict.fromkeys(filter(None, causes)))

    def without(self, failure: UnreadableError) -> "Copy":
        layers = list(self.layers)
        layers[failure.layer] = replace(layers[failure.layer], problem=failure.cause)
        return replace(self, layers=layers)

    def entry(self) -> dict[str, Any]:
        """Its part of the store's record."""
        field, layers = self.field, list(map(asdict, self.layers))
        names = {"plate": field.physical_plate, "well": field.well, "field": field.name, "time": field.time}
        colours = [plane.display_colour if layer.channel_count else "" for plane, layer in self._pictures]
        return {**names, "problem": field.problem, "path": self.path, "layers": layers, "display_colours": colours}

    @property
    def _pictures(self) -> list[tuple[Plane, Layer]]:
        return list(zip(self.planes, self.layers, strict=True))

    @cached_property
    def stamp(self) -> str:
        """A layer's stamp has only sizes and dates. Where just the version differs, the image is copied again."""
        return digest([(layer.stamp, _version(plane)) for plane, layer in self._pictures if layer.channel_count])

    @cached_property
    def pyramid(self) -> Pyramid:
        stored = self.stored
        assert stored[0].shape
        return Pyramid(
            self.root / self.path,
            self.field.name,
            stored[0].shape,
            common_type(str(layer.dtype) for layer in stored),
            stored[0].pixel_um,
            self._read,
            [label for layer in stored for label in _labels(layer)],
            max(layer.depths for layer in stored),
            {**self.extra_attributes, _STAMP: self.stamp},
        )

    def _read(self, window: Window) -> Iterator[tuple[tuple[int, ...], Pixels]]:
        first, depths = 0, self.pyramid.depths
        for number, (plane, layer) in enumerate(self._pictures):
            for depth, index in enumerate(plane.indices() if layer.channel_count else ()):
                try:
                    with reading(plane.source.name):
                        pixels = read_plane(plane.source, index, window)
                        pixels = pixels.astype(common_type([str(layer.dtype)]), casting="safe", copy=False)
                except InputError as error:
                    raise UnreadableError(number, str(error)) from error
                # A shallow stack repeats its last plane, where other readers would otherwise see zeros.
                for stored_depth in range(depth, depths if depth == layer.depths - 1 else depth + 1):
                    for channel, colour in enumerate(split_colours(pixels), first):
                        yield (
                            (channel, stored_depth) if depths > 1 else (channel,),
                            colour.astype(self.pyramid.dtype, copy=False),
                        )
            first += layer.channel_count

    def begin(self) -> bool:
        """Keep what an earlier run wrote of this same image, and clear anything else. True if there is work to do."""
        folder = self.root / self.path
        with reading(folder):
            earlier = (Location(folder).document("zarr.json") or {}).get("attributes", {})
            is_same = bool(self.stored) and earlier.get(_STAMP) == self.stamp
            if is_same and "ome" in earlier and self.pyramid.has_every_shard():
                return False
            for leftover in folder.glob("[0-9]*/.*" if is_same else "[0-9]*"):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        # The OME metadata comes last. Only an image of several blocks can be resumed part of the way through.
        if earlier or (self.stored and len(self.pyramid.stages) > 1):
            write_group(folder, None, **self.extra_attributes, **{_STAMP: self.stamp})
        return bool(self.stored)


def _layer(field: Field, planes: dict[str, Plane], pixel_um: float | None) -> Layer:
    channels, plane = {name: plane.colour for name, plane in planes.items()}, next(iter(planes.values()))
    try:
        field.shape(list(planes))
        source, indices = plane.source, plane.indices()
        with reading(source.name):
            files = [(path.name, *attrgetter("st_size", "st_mtime_ns")(path.stat())) for path in source.files()]
        header, dtype = source.header, source.pixel_type()
    except InputError as error:
        return Layer(channels, problem=str(error))
    layer = Layer(channels, header.shape, len(indices), header.colour, dtype, pixel_um or header.pixel_um)
    # An array has no name by which to know it again.
    origin = uuid4().hex if source.in_memory else files
    return replace(layer, stamp=digest([field.plate, field.name, asdict(layer), indices, origin]))


def _version(plane: Plane) -> object:
    with suppress(InputError):  # A file that cannot be opened costs only its layer, when that is copied.
        return plane.source.version()
    return None


def _labels(layer: Layer) -> list[str]:
    name = next(iter(layer.channels))
    if not layer.colour:
        return [name]
    return [colour if name in COLOURS and len(layer.channels) == 3 else f"{name} {colour}" for colour in COLOURS]
