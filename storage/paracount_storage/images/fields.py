"""A field of view: named channels, each read by window from whatever files hold it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from paracount_storage.errors import InputError
from paracount_storage.images.sources import COLOURS as COLOURS
from paracount_storage.images.sources import SPECTRAL, Index, Pixels, Source, Window

GREY = "grey"
# JPEG lets the colours of a grey or one-colour picture differ by about this much.
_COLOUR_SLACK = 12


@dataclass(frozen=True)
class Plane:
    """`colour` picks one of `COLOURS`; without it, a colour picture must show a single channel.

    `depth` picks a plane of a stack, from 0, in place of its projection.
    """

    source: Source
    index: Index = field(default_factory=dict)
    colour: int | None = None
    depth: int | None = None

    @property
    def picture(self) -> tuple[object, ...]:
        """Equal for the colours of one picture."""
        return id(self.source), *self.index.items()

    @property
    def display_colour(self) -> str:
        """The one of `COLOURS` in which its file displays it, or else ""."""
        colours, number = self.source.header.channel_colours, self.index.get("C", 0)
        return colours[number] if number < len(colours) else ""

    def indices(self) -> list[Index]:
        """The source's planes that make this one."""
        name, sizes = self.source.name, self.source.header.sizes
        for axis, size in sizes.items():
            if size > 1 and axis != "Z" and axis not in self.index:
                raise InputError(f"{name} holds {size} {_unusable_axis(axis)}")
        depths = sizes.get("Z", 1)
        if self.depth is None or depths == 1:
            return [{**self.index, "Z": depth} for depth in range(depths)]
        if self.depth >= depths:
            raise InputError(f"{name} has {depths} planes in depth, so there is no plane {self.depth + 1}")
        return [{**self.index, "Z": self.depth}]

    def require(self) -> None:
        for index in self.indices():
            self.source.require(index)


def _unusable_axis(axis: str) -> str:
    if axis == SPECTRAL:
        return "planes of a spectrum, which are neither channels nor depth. To take them as channels, pass --axes C"
    if axis in ("C", "T"):
        return f"{'channels' if axis == 'C' else 'time points'}, where one was expected"
    return "planes, and does not say whether they are channels, depth or time. Say which with --axes C, Z or T"


@dataclass(frozen=True)
class Field:
    """`problem` says why a field that should exist cannot be read. `time` is set only in a series of time points."""

    plate: str
    well: str | None
    name: str
    channels: Mapping[str, Plane]
    problem: str | None = None
    time: int | None = None
    # The condition and the replicate, if a pattern gave either.
    sample: tuple[str, str] | None = None
    _shapes: dict[tuple[str, ...], tuple[int, int]] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def physical_plate(self) -> str:
        """Each time point is a `plate` of its own, so that none is pooled with another. They share this name."""
        return self.plate if self.time is None else self.plate.removesuffix(f"_t{self.time}")

    @property
    def in_memory(self) -> bool:
        return any(plane.source.in_memory for plane in self.channels.values())

    def in_colour(self) -> "Field":
        """With its channels named red, green and blue, if it has just three and they are displayed so.

        Converters store a colour picture that way. So do fluorescence microscopes, so only the assay can tell.
        """
        if len(self.channels) != len(COLOURS) or set(map(str.casefold, self.channels)) == set(COLOURS):
            return self
        with suppress(InputError, KeyError):
            planes = {plane.display_colour: plane for plane in self.channels.values()}
            return replace(self, channels={colour: planes[colour] for colour in COLOURS})
        return self

    def version(self, channels: Sequence[str]) -> object:
        """Plain data that changes when the pixels of these channels do."""
        return [(one.source.first_version, one.indices(), one.colour) for one in map(self.plane, channels)]

    def plane(self, channel: str) -> Plane:
        if self.problem:
            raise InputError(self.problem)
        for name, plane in self.channels.items():
            if name.casefold() == channel.casefold():
                return plane
        if displayed := self.in_colour().channels.get(channel):
            return displayed
        if len({plane.picture for plane in self.channels.values()}) == 1:
            only = next(iter(self.channels.values()))
            if channel in (*COLOURS, GREY) and only.source.header.colour:
                return Plane(only.source, only.index, None if channel == GREY else COLOURS.index(channel), only.depth)
        raise InputError(f"channel {channel} is missing; this field has {', '.join(self.channels)}")

    def shape(self, channels: Sequence[str]) -> tuple[int, int]:
        """It is an error if any of the channels is known to be absent."""
        if (key := tuple(channels)) not in self._shapes:
            self._shapes[key] = self._checked_shape(channels)
        return self._shapes[key]

    def _checked_shape(self, channels: Sequence[str]) -> tuple[int, int]:
        planes = {name: self.plane(name) for name in channels}
        for plane in {plane.picture: plane for plane in planes.values()}.values():
            plane.require()
        shapes = {name: plane.source.header.shape for name, plane in planes.items()}
        if len(set(shapes.values())) > 1:
            sizes = ", ".join(f"{name} is {width} x {height}" for name, (height, width) in shapes.items())
            raise InputError(f"the channels differ in size: {sizes}")
        return shapes[channels[0]]

    def pixel_um(self, channel: str) -> float | None:
        return self.plane(channel).source.header.pixel_um

    def read(self, channels: Sequence[str], window: Window) -> list[Pixels]:
        """A stack in depth is projected by its maximum. Channels that share a picture decode it once."""
        decoded: dict[object, Sequence[Pixels]] = {}
        images = []
        for plane in map(self.plane, channels):
            if plane.picture not in decoded:
                decoded[plane.picture] = split_colours(_project(plane, window))
            colours = decoded[plane.picture]
            single = len(colours) == 1 or plane.colour is not None
            images.append(colours[plane.colour or 0] if single else _one_colour(colours, plane.source.name))
        return images


def read_plane(source: Source, index: Index, window: Window) -> Pixels:
    pixels = source.read(index, window)
    if pixels.dtype.kind not in "buif":
        raise InputError(f"{source.name} holds {pixels.dtype} values, not brightness")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise InputError(f"{source.name} has pixels that are not numbers (NaN or infinity)")
    return pixels.astype(np.uint8) if pixels.dtype.kind == "b" else pixels


def _project(plane: Plane, window: Window) -> Pixels:
    first, *others = plane.indices()
    pixels = read_plane(plane.source, first, window)
    for index in others:
        pixels = np.maximum(pixels, read_plane(plane.source, index, window))
    return pixels


def split_colours(pixels: Pixels) -> Sequence[Pixels]:
    """One contiguous plane for a grey picture, or three."""
    if pixels.ndim == 2:
        return [np.ascontiguousarray(pixels)]
    if pixels.strides[1:] == (3 * pixels.itemsize, pixels.itemsize) and pixels.dtype in (np.uint8, np.uint16):
        import cv2  # One pass over the pixels, where NumPy makes three.

        return list(cv2.split(pixels))
    return [np.ascontiguousarray(pixels[..., colour]) for colour in range(3)]


def _one_colour(colours: Sequence[Pixels], name: str) -> Pixels:
    brightest = np.maximum(np.maximum(colours[0], colours[1]), colours[2])
    # Grey, or one channel tinted: every colour is then a fixed share of the brightest.
    level = brightest[::3, ::3].astype(np.float32)
    for colour in colours:
        part = colour[::3, ::3].astype(np.float32)
        share = (part * level).sum() / max((level * level).sum(), 1e-30)
        if (np.abs(part - share * level) > _COLOUR_SLACK + 0.1 * level).mean() > 0.001:
            raise InputError(f"{name} holds several channels as colours: name one of {', '.join(COLOURS)}")
    return np.asarray(brightest)


def distinct_names(names: Mapping[str, str]) -> dict[str, str]:
    """By its key, such as `ch2`, each channel's name. The key stands in for no name, and follows a shared one."""
    counts = Counter(name.casefold() for name in names.values())
    return {
        key: name if name and counts[name.casefold()] == 1 else f"{name}_{key}".lstrip("_")
        for key, name in names.items()
    }


def fields_of(source: Source, plate: str, well: str | None, name: str) -> list[Field]:
    """The fields of a source that holds all its own channels: one per time point."""
    try:
        header = source.header
    except InputError as error:
        return [Field(plate, well, name, {}, str(error))]
    count = header.sizes.get("C", 1)
    if header.colour and count == 1:
        channels = {colour: Plane(source, {"C": 0}, number) for number, colour in enumerate(COLOURS)}
    else:
        in_header = header.channel_names if len(header.channel_names) == count else ("",) * count
        names = distinct_names({f"ch{number}": channel for number, channel in enumerate(in_header, 1)})
        channels = {channel: Plane(source, {"C": number}) for number, channel in enumerate(names.values())}
    return time_points(Field(plate, well, name, channels), header.sizes.get("T", 1))


def time_points(series: Field, count: int) -> list[Field]:
    """A field for each step along its sources' axis of time."""
    if count == 1:
        return [series]
    return [
        replace(
            series,
            name=f"{series.name}_t{time + 1}",
            channels={
                name: replace(plane, index={**plane.index, "T": time}) for name, plane in series.channels.items()
            },
            time=time + 1,
        )
        for time in range(count)
    ]
