"""A channel's pixels on the device, spread over 16 bits."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from paracount.imaging.blobs import ShrunkGrid
from paracount.imaging.drawn_marks import without_drawn_marks
from paracount_kernels.backend import NOISE_BLOCK, Array, Backend, Column, Image
from paracount_kernels.filters import ROUGHNESS_PER_DEVIATION, gaussian, noise_map, opening
from paracount_kernels.grids import containing_pixels
from paracount_kernels.jit import compiled

_HEADROOM, _COARSEST_GREY_STEP = 6, 4096
# Anything drawn onto a picture gives at least this many pixels its highest value.
_LEAST_INK_PX = 20


@dataclass(frozen=True)
class Range:
    """The lowest and highest value of one channel over a whole field, and how many pixels have the highest.

    `solid_high` is the highest level that a 2 x 2 block reaches throughout, short of white. Neither a hot pixel nor a
    white scale bar can raise it.
    """

    low: float
    high: float
    at_high: int
    solid_high: float
    grey_step: int
    """The largest power of two that divides every pixel, as in 12 bits that were saved as 16."""
    only_noise: bool = False

    @classmethod
    def of(cls, pixels: Array) -> "Range":
        bits = int(np.bitwise_or.reduce(np.bitwise_or.reduce(pixels))) | 1 << 15 if pixels.dtype.kind != "f" else 1
        return cls(*_extremes(compilable(pixels)), bits & -bits)

    def __or__(self, other: "Range") -> "Range":
        high = max(self.high, other.high)
        at_high = sum(part.at_high for part in (self, other) if part.high == high)
        solid_high, grey_step = max(self.solid_high, other.solid_high), min(self.grey_step, other.grey_step)
        return Range(min(self.low, other.low), high, at_high, solid_high, grey_step)

    @property
    def ceiling(self) -> float:
        """Pixels above it are cut, or a single one would leave the picture too few of the 16 bits."""
        return min(self.high, self.low + _HEADROOM * max(self.solid_high - self.low, (self.high - self.low) / 4096))


def compilable(pixels: Array) -> Array:
    """Each kind of pixel is compiled apart, and Numba has no 16-bit floats."""
    return np.require(pixels, None if pixels.dtype in (np.uint8, np.uint16, np.float32) else np.float64, ("C", "W"))


@compiled
def _extremes(pixels: Array) -> tuple[float, float, int, float]:
    low = high = pixels[0, 0]
    at_high = 0
    for y in range(len(pixels)):
        row, row_high = pixels[y], pixels[y, 0]
        for x in range(len(row)):
            low, row_high = min(low, row[x]), max(row_high, row[x])
        if row_high > high:
            high, at_high = row_high, 0
        for x in range(len(row) if row_high == high else 0):
            at_high += row[x] == high
    solid_high = low
    for y in range(len(pixels) // 2):
        above, below = pixels[2 * y], pixels[2 * y + 1]
        for x in range(len(above) // 2):
            level = min(min(above[2 * x], above[2 * x + 1]), min(below[2 * x], below[2 * x + 1]))
            solid_high = max(solid_high, level if level != 65535 else low)
    return low, high, at_high, solid_high


@dataclass
class Channel:
    """It can be a stack of fields, and `gain` and the steps are then arrays of the shape (fields, 1, 1)."""

    backend: Backend
    pixels: Image
    """As the camera gave them. `shrunk` takes away `offset` and shifts them up."""
    offset: int
    shift: int
    gain: Array | float
    """Units of `shrunk` for each of the camera's."""
    whole_step: Array | int
    grey_step: Array | int
    """In those units: between two whole levels, and between two that occur."""
    only_noise: bool = False
    _shrunk: dict[int, Image] = field(default_factory=dict)
    _noise: dict[int, Image] = field(default_factory=dict)

    @classmethod
    def upload(cls, backend: Backend, pixels: Array, limits: Range) -> "Channel":
        """Only the field's range sets the gain, never the type, and a power of two loses nothing."""
        span = limits.ceiling - limits.low
        if limits.at_high >= _LEAST_INK_PX and span:
            pixels = without_drawn_marks(pixels, limits.low, limits.high)
        if limits.ceiling < limits.high:
            pixels = np.minimum(pixels, pixels.dtype.type(limits.ceiling))
        if pixels.dtype.kind == "f" or span > 65535:
            gain = 65535 / (span or 1)
            pixels = np.rint((pixels.astype(np.float64) - limits.low) * gain).clip(0, 65535).astype(np.uint16)
            return cls(backend, backend.upload(pixels), 0, 0, gain, 1, 1, limits.only_noise)
        offset, shift = int(limits.low), 16 - max(int(span), 1).bit_length()
        if pixels.dtype not in (np.uint8, np.uint16):
            pixels, offset = (pixels.astype(np.int64) - offset).astype(np.uint16), 0
        return cls(
            backend,
            backend.upload(pixels),
            offset,
            shift,
            1 << shift,
            1 << shift,
            min(limits.grey_step << shift, _COARSEST_GREY_STEP),
            limits.only_noise,
        )

    @classmethod
    def whole(cls, backend: Backend, pixels: Array) -> "Channel":
        """Of pixels that are a whole field."""
        return cls.upload(backend, pixels, Range.of(pixels))

    @classmethod
    def stacked(cls, parts: Sequence["Channel"]) -> "Channel":
        """Of fields of one shape, on a device."""
        backend, only_noise = parts[0].backend, any(part.only_noise for part in parts)
        gains, wholes, greys = (
            np.reshape(values, (-1, 1, 1))
            for values in zip(*((part.gain, part.whole_step, part.grey_step) for part in parts), strict=True)
        )
        pixels = backend.xp.stack([backend.shrink(part.pixels, 1, part.offset, part.shift) for part in parts])
        return cls(backend, pixels, 0, 0, gains, wholes, greys, only_noise)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.pixels.shape[-2:])

    def shrunk(self, step: int) -> Image:
        if step not in self._shrunk:
            self._shrunk[step] = self.backend.shrink(self.pixels, step, self.offset, self.shift)
        return self._shrunk[step]

    def noise(self, step: int) -> Image:
        """The `noise_map` of the image shrunk by `step`."""
        if step not in self._noise:
            self._noise[step] = noise_map(self.backend, self.shrunk(step), np.maximum(self.whole_step // step, 1))
        return self._noise[step]

    def opened(self, step: int, nucleus_px: float) -> tuple[Image, Image]:
        """The image shrunk by `step` and smoothed, without what is far smaller than a nucleus; and those speckles."""
        smooth = gaussian(self.backend, self.shrunk(step), max(0.6, nucleus_px / step / 30))
        opened = opening(self.backend, smooth, max(1, round(nucleus_px / step / 9)))
        return opened, self.backend.xp.subtract(smooth, opened, out=smooth)

    def grid(self, step: int) -> ShrunkGrid:
        return ShrunkGrid(self.backend, self.shape, step)

    def deviation_at(self, centres: Column, step: int) -> Column:
        """The noise of the image shrunk by `step`, at positions in 1/256 px."""
        pixels = containing_pixels(centres, step * NOISE_BLOCK)
        return self.backend.at(self.noise(step)[..., None], pixels)[:, 0] / ROUGHNESS_PER_DEVIATION
