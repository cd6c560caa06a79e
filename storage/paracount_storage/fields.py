"""A field of view: named channels, each read by window from whatever files hold it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from paracount_storage.errors import InputError
from paracount_storage.sources import Pixels, Source, Window

COLOURS = ("red", "green", "blue")
GREY = "grey"
# JPEG lets the colours of a grey or one-colour picture differ by about this much.
_COLOUR_SLACK = 12


@dataclass(frozen=True)
class Plane:
    """`colour` picks one of `COLOURS`; without it, a colour picture must show a single channel."""

    source: Source
    index: Mapping[str, int] = field(default_factory=dict)
    colour: int | None = None


@dataclass(frozen=True)
class Field:
    """`problem` says why a field that should exist cannot be read."""

    plate: str
    well: str | None
    name: str
    channels: Mapping[str, Plane]
    problem: str | None = None

    def plane(self, channel: str) -> Plane:
        if self.problem:
            raise InputError(self.problem)
        for name, plane in self.channels.items():
            if name.casefold() == channel.casefold():
                return plane
        if channel == GREY and tuple(self.channels) == COLOURS:
            return Plane(self.channels["red"].source, self.channels["red"].index)
        raise InputError(f"channel {channel} is missing; this field has {', '.join(self.channels)}")

    def shape(self, channels: Sequence[str]) -> tuple[int, int]:
        shapes = {name: self.plane(name).source.header.shape for name in channels}
        if len(set(shapes.values())) > 1:
            sizes = ", ".join(f"{name} is {width} x {height}" for name, (height, width) in shapes.items())
            raise InputError(f"the channels differ in size: {sizes}")
        return shapes[channels[0]]

    def pixel_um(self, channel: str) -> float | None:
        return self.plane(channel).source.header.pixel_um

    def read(self, channels: Sequence[str], window: Window) -> list[Pixels]:
        """A stack in depth is projected by its maximum. Channels that share a picture decode it once."""
        decoded: dict[object, Pixels] = {}
        images = []
        for plane in map(self.plane, channels):
            key = id(plane.source), *plane.index.items()
            if key not in decoded:
                decoded[key] = _project(plane, window)
            images.append(_one_colour(decoded[key], plane))
        return images


def _project(plane: Plane, window: Window) -> Pixels:
    source = plane.source
    for axis, size in source.header.sizes.items():
        if size > 1 and axis != "Z" and axis not in plane.index:
            raise InputError(
                f"{source.name} holds {size} planes, and does not say whether they are channels, depth or time"
            )
    pixels = source.read({"Z": 0, **plane.index}, window)
    for depth in range(1, 1 if "Z" in plane.index else source.header.sizes.get("Z", 1)):
        pixels = np.maximum(pixels, source.read({**plane.index, "Z": depth}, window))
    if pixels.dtype.kind not in "buif":
        raise InputError(f"{source.name} holds {pixels.dtype} values, not brightness")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise InputError(f"{source.name} has pixels that are not numbers (NaN or infinity)")
    return pixels.view(np.uint8) if pixels.dtype.kind == "b" else pixels


def _one_colour(pixels: Pixels, plane: Plane) -> Pixels:
    if pixels.ndim == 2:
        return pixels
    if plane.colour is not None:
        return np.ascontiguousarray(pixels[..., plane.colour])
    colours = [np.ascontiguousarray(pixels[..., k]) for k in range(3)]
    brightest = np.maximum(np.maximum(colours[0], colours[1]), colours[2])
    # Grey, or one channel tinted: every colour is then a fixed share of the brightest.
    level = brightest[::3, ::3].astype(np.float32)
    for colour in colours:
        part = colour[::3, ::3].astype(np.float32)
        share = (part * level).sum() / max((level * level).sum(), 1e-30)
        if (np.abs(part - share * level) > _COLOUR_SLACK + 0.1 * level).mean() > 0.001:
            raise InputError(f"{plane.source.name} holds several channels as colours: name one of {', '.join(COLOURS)}")
    return np.asarray(brightest)


def fields_of(source: Source, plate: str, well: str | None, name: str) -> list[Field]:
    """The fields of a source that holds all its own channels: one per time point."""
    try:
        header = source.header
    except InputError as error:
        return [Field(plate, well, name, {}, str(error))]
    count, times = header.sizes.get("C", 1), header.sizes.get("T", 1)
    names = header.channel_names
    if len({name.casefold() for name in names if name}) != count:
        names = tuple(f"ch{number + 1}" for number in range(count))
    channels: dict[str, tuple[int, int | None]] = {name: (number, None) for number, name in enumerate(names)}
    if header.colour and count == 1:
        channels = {colour: (0, number) for number, colour in enumerate(COLOURS)}
    return [
        Field(
            plate,
            well,
            f"{name}_t{time + 1}" if times > 1 else name,
            {key: Plane(source, {"T": time, "C": number}, colour) for key, (number, colour) in channels.items()},
        )
        for time in range(times)
    ]
