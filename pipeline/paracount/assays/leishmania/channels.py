"""A channel's pixels on the device, spread over 16 bits."""

from dataclasses import dataclass, field

import numpy as np

from paracount.imaging.blobs import ShrunkGrid
from paracount_kernels.backend import NOISE_BLOCK, Array, Backend, Image
from paracount_kernels.filters import ROUGHNESS_PER_DEVIATION, noise_map
from paracount_kernels.grids import containing_pixels
from paracount_kernels.jit import compiled


@dataclass(frozen=True)
class Range:
    """The lowest and highest value of one channel over a whole field, and how many pixels have the highest."""

    low: float
    high: float
    at_high: int
    only_noise: bool = False

    @classmethod
    def of(cls, pixels: Array) -> "Range":
        # Each kind of pixel is compiled apart, and Numba has no 16-bit floats.
        usual = pixels.dtype in (np.uint8, np.uint16, np.float32)
        return cls(*_extremes(np.require(pixels, None if usual else np.float64, ("C", "W"))))

    def __or__(self, other: "Range") -> "Range":
        high = max(self.high, other.high)
        return Range(min(self.low, other.low), high, sum(part.at_high for part in (self, other) if part.high == high))


@compiled
def _extremes(pixels: Array) -> tuple[float, float, int]:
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
    return low, high, at_high


@dataclass
class Channel:
    backend: Backend
    pixels: Image
    """As the camera gave them. `shrunk` takes away `offset` and shifts them up."""
    offset: int
    shift: int
    only_noise: bool = False
    _shrunk: dict[int, Image] = field(default_factory=dict)
    _noise: dict[int, Image] = field(default_factory=dict)

    @classmethod
    def upload(cls, backend: Backend, pixels: Array, limits: Range) -> "Channel":
        """Only the field's range sets the gain, never the type, and a power of two loses nothing."""
        span = limits.high - limits.low
        if pixels.dtype.kind == "f" or span > 65535:
            pixels = np.rint((pixels.astype(np.float64) - limits.low) * (65535 / (span or 1))).astype(np.uint16)
            return cls(backend, backend.upload(pixels), 0, 0, limits.only_noise)
        offset = int(limits.low)
        if pixels.dtype not in (np.uint8, np.uint16):
            pixels, offset = (pixels.astype(np.int64) - offset).astype(np.uint16), 0
        return cls(backend, backend.upload(pixels), offset, 16 - max(int(span), 1).bit_length(), limits.only_noise)

    @classmethod
    def whole(cls, backend: Backend, pixels: Array) -> "Channel":
        """Of pixels that are a whole field."""
        return cls.upload(backend, pixels, Range.of(pixels))

    def shrunk(self, step: int) -> Image:
        if step not in self._shrunk:
            self._shrunk[step] = self.backend.shrink(self.pixels, step, self.offset, self.shift)
        return self._shrunk[step]

    def noise(self, step: int) -> Image:
        """The `noise_map` of the image shrunk by `step`."""
        if step not in self._noise:
            self._noise[step] = noise_map(self.backend, self.shrunk(step), max((1 << self.shift) // step, 1))
        return self._noise[step]

    def grid(self, step: int) -> ShrunkGrid:
        return ShrunkGrid(self.backend, self.pixels.shape, step)

    def deviation_at(self, centres: Array, step: int) -> Array:
        """The noise of the image shrunk by `step`, at positions in 1/256 px."""
        rows, columns = containing_pixels(centres, step * NOISE_BLOCK).T
        return np.asarray(self.backend.download(self.noise(step))[rows, columns] / ROUGHNESS_PER_DEVIATION)
