"""The one interface through which every kind of image is read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

from paracount_storage.errors import InputError

Pixels: TypeAlias = NDArray[Any]
Window: TypeAlias = tuple[slice, slice]

LONGEST_SIDE_PX = 1_000_000
MOST_PLANES = 1_000_000
# The most that is decoded in one piece: a picture, or one strip, tile or chunk.
LARGEST_PIECE_BYTES = 2**30
# Outside this range a stated pixel size is a printer's resolution or the camera's own pitch.
_BELIEVABLE_PIXEL_UM = (0.01, 4.0)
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

    def checked(self, name: str) -> "Header":
        if not all(0 < side <= LONGEST_SIDE_PX for side in self.shape):
            raise InputError(
                f"{name} claims {self.shape[1]} x {self.shape[0]} pixels; a side can have 1 to {LONGEST_SIDE_PX:,}"
            )
        if math.prod(self.sizes.values()) > MOST_PLANES:
            raise InputError(f"{name} claims more than {MOST_PLANES:,} planes")
        return self


class Source(Protocol):
    """One array of pixels. `header` and `read` raise `InputError` if it is absent or damaged."""

    @property
    def name(self) -> str: ...

    @property
    def in_memory(self) -> bool:
        """Whether handing it to another process would copy its pixels."""

    @property
    def header(self) -> Header: ...

    def read(self, index: Mapping[str, int], window: Window) -> Pixels:
        """Rows and columns of one plane, with a last axis of red, green and blue if it is in colour."""


def micrometres(length: float, unit: str | None) -> float | None:
    return length * _MICROMETRES[unit.lower()] if unit and unit.lower() in _MICROMETRES else None


def believable(pixel_um: float | None) -> float | None:
    """Exactly 1 is what programs write when they do not know."""
    low, high = _BELIEVABLE_PIXEL_UM
    return round(pixel_um, 7) if pixel_um and low <= pixel_um <= high and pixel_um != 1 else None


def whole(shape: tuple[int, int]) -> Window:
    return slice(0, shape[0]), slice(0, shape[1])


def check_piece(name: str, size_bytes: int) -> None:
    if size_bytes > LARGEST_PIECE_BYTES:
        raise InputError(f"{name} holds {size_bytes:,} bytes in one piece; the limit is 1 GiB. Save it in tiles")
