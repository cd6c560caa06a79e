"""The one interface through which every kind of image is read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paracount_storage.errors import InputError, reading
from paracount_storage.images.versions import file_version

type Pixels = NDArray[Any]
type Window = tuple[slice, slice]
type Index = Mapping[str, int]
type Painter = Callable[[Window], Pixels]

LONGEST_SIDE_PX = 1_000_000
MOST_PLANES = 1_000_000
LONGEST_AXIS = 20_000
SPECTRAL = "λ"
COLOURS = ("red", "green", "blue")
# The most that is decoded in one piece: a picture, or one strip, tile or chunk.
LARGEST_PIECE_BYTES = 2**30
# Outside this range a stated pixel size is a printer's resolution or the camera's own pitch.
_PLAUSIBLE_PIXEL_UM = (0.01, 4.0)
_MICROMETRES = {
    **dict.fromkeys(("µm", "μm", "um", "\\u00b5m", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
    "inch": 25400.0,
}


@dataclass(frozen=True)
class Header:
    """`sizes` has the axes other than rows and columns: C, Z, T, or another letter where the file does not say."""

    shape: tuple[int, int]
    sizes: Mapping[str, int]
    colour: bool = False
    channel_names: tuple[str, ...] = ()
    pixel_um: float | None = None
    dtype: str | None = None
    tiled: bool = False
    # The EXIF or TIFF orientation, 1 to 8, that was applied to the stored pixels. `shape` is that of the result.
    orientation: int = 1
    # For each channel, the one of `COLOURS` in which the file says to display it, or else "".
    channel_colours: tuple[str, ...] = ()

    def checked(self, name: str) -> "Header":
        if not all(0 < side <= LONGEST_SIDE_PX for side in self.shape):
            raise InputError(
                f"{name} claims {self.shape[1]} x {self.shape[0]} pixels; a side can have 1 to {LONGEST_SIDE_PX:,}"
            )
        if min(self.sizes.values(), default=1) < 1:
            raise InputError(f"{name} holds no planes")
        if math.prod(self.sizes.values()) > MOST_PLANES:
            raise InputError(f"{name} claims more than {MOST_PLANES:,} planes")
        if max(self.sizes.values(), default=1) > LONGEST_AXIS:
            raise InputError(f"{name} claims more than {LONGEST_AXIS:,} channels, depths or time points")
        return self


class Source(ABC):
    """One array of pixels. `header`, `require` and `read` raise `InputError` if it is absent or damaged."""

    name: str
    header: Header
    # Whether handing it to another process would copy its pixels.
    in_memory = False

    @abstractmethod
    def read(self, index: Index, window: Window) -> Pixels:
        """Rows and columns of one plane, with a last axis of red, green and blue if it is in colour."""

    def require(self, index: Index) -> None:  # noqa: B027
        """Refuse a plane that is known to be absent without decoding anything."""

    def pixel_type(self) -> str:
        return str(self.header.dtype)

    def files(self) -> Sequence[Path]:
        return ()

    def within(self, path: Path) -> "Source":
        """Only the planes that one of its files holds."""
        return self

    def version(self) -> object:
        """Plain data that changes when the pixels do."""
        with reading(self.name):
            return [(path.name, *file_version(path)) for path in self.files()]

    @cached_property
    def first_version(self) -> object:
        """`version` when it was first asked for, which may have been in another process."""
        return self.version()


class FileSource(Source):
    """Pixels in one file. It keeps no handle, since it is sent to other processes."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name

    def files(self) -> Sequence[Path]:
        return [self.path]


@dataclass(frozen=True)
class Absent(Source):
    """Stands for pixels that should exist. Their header, if it was recorded, still describes the field."""

    name: str
    problem: str
    recorded_header: Header | None = None

    @cached_property
    def header(self) -> Header:  # type: ignore[override]
        if self.recorded_header is None:
            raise InputError(self.problem)
        return self.recorded_header

    def read(self, index: Index, window: Window) -> Pixels:
        raise InputError(self.problem)


@dataclass(frozen=True)
class Image:
    """One of the images that a file holds. `number` counts them from 1, if there are several."""

    source: Source
    number: int | None = None
    well: str | None = None


def numbered(sources: Sequence[Source], wells: Sequence[str | None] = ()) -> list[Image]:
    return [
        Image(source, number + 1 if len(sources) > 1 else None, wells[number] if wells else None)
        for number, source in enumerate(sources)
    ]


def array_header(name: str, axes: Iterable[str], shape: Iterable[int], **details: Any) -> Header:
    """The header of an array whose `axes` include Y and X, and S if it is in colour."""
    sizes = dict(zip(axes, shape, strict=True))
    if not {"Y", "X"} <= set(sizes):
        raise InputError(f"{name} is not an image of rows and columns: its axes are {''.join(sizes)}")
    plane, colour = (sizes.pop("Y"), sizes.pop("X")), sizes.pop("S", 1) >= 3
    return Header(plane, sizes, colour, **details).checked(name)


def micrometres(length: float, unit: str | None) -> float | None:
    return length * _MICROMETRES[unit.lower()] if unit and unit.lower() in _MICROMETRES else None


def plausible_pixel_um(pixel_um: float | None) -> float | None:
    """Exactly 1 is what programs write when they do not know."""
    low, high = _PLAUSIBLE_PIXEL_UM
    return round(pixel_um, 7) if pixel_um and low <= pixel_um <= high and pixel_um != 1 else None


def primary_colour(levels: Iterable[int]) -> str:
    """The one of `COLOURS` that is alone in these levels of red, green and blue, or else ""."""
    present = [colour for colour, level in zip(COLOURS, levels, strict=False) if level]
    return present[0] if len(present) == 1 else ""


def whole(shape: tuple[int, int]) -> Window:
    return slice(0, shape[0]), slice(0, shape[1])


def shape_of(window: Window) -> tuple[int, int]:
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start


def within(part: Window, outer: Window) -> Window:
    """The part, counted from the corner of the outer window."""
    rows, columns = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, outer, strict=True))
    return rows, columns


def intersection(first: Window, second: Window) -> Window | None:
    rows, columns = (slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


def spans(parts: Iterable[slice], steps: Iterable[int]) -> list[range]:
    """Along each axis, the numbers of the tiles or chunks that a selection touches."""
    return [range(part.start // step, -(-part.stop // step)) for part, step in zip(parts, steps, strict=True)]


def plane_number(sizes: Mapping[str, int], index: Index) -> int:
    """Counted from 0, with the first of `sizes` as the slowest axis."""
    return int(np.ravel_multi_index([index.get(axis, 0) for axis in sizes], list(sizes.values()))) if sizes else 0


def check_piece(name: str, size_bytes: int) -> None:
    if size_bytes > LARGEST_PIECE_BYTES:
        raise InputError(f"{name} holds {size_bytes:,} bytes in one piece; the limit is 1 GiB. Save it in tiles")


def require_content(path: Path) -> int:
    """The size of a file that must not be empty."""
    with reading(path.name):
        if not (size := path.stat().st_size):
            raise InputError(f"{path.name} is empty")
    return size


def blocks(shape: tuple[int, int], side_px: int) -> list[Window]:
    """Windows on a fixed grid that cover a plane once, in reading order."""
    rows, columns = ([slice(start, min(start + side_px, side)) for start in range(0, side, side_px)] for side in shape)
    return [(y, x) for y in rows for x in columns]
