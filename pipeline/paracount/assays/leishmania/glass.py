"""Where a scan shows only empty glass, which is then neither searched nor read again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from paracount.assays.leishmania.channels import compilable
from paracount.assays.leishmania.parasites import ParasiteScale
from paracount.tiling import Window
from paracount_kernels.backend import Array
from paracount_kernels.filters import ROUGHNESS_PER_DEVIATION
from paracount_kernels.grids import shrunk_shape
from paracount_kernels.jit import compiled

# A camera's field is smaller than this, and seldom has enough glass to repay the search.
SCAN_PX = 20_000_000
# Sides on the parasites' grid. Tiles hold whole blocks.
_SQUARE, _BLOCK = 4, 16
# A block holds something if one of its squares stands so many deviations of noise above their mean.
_DEVIATIONS = 6
# A cell's parasites can be too faint to stand out, but they lie this near its nucleus.
_MARGIN_UM = 48


@dataclass(frozen=True)
class Occupied:
    """Which blocks of a field lie near anything that is brighter than noise."""

    blocks: Array
    block_px: int

    @classmethod
    def near(cls, standing_out: Array, scale: ParasiteScale) -> "Occupied":
        side = 2 * math.ceil(_MARGIN_UM / scale.pixel_um / (_BLOCK * scale.step)) + 1
        return cls(cv2.dilate(standing_out.view(np.uint8), np.ones((side, side))).view(bool), _BLOCK * scale.step)

    def at(self, rows: Array, columns: Array) -> Array:
        """On the grid of these pixels of the field."""
        return self.blocks.take(rows // self.block_px, 0, mode="clip").take(columns // self.block_px, 1, mode="clip")

    def reaches(self, window: Window) -> bool:
        rows, columns = (slice(part.start // self.block_px, -(-part.stop // self.block_px)) for part in window)
        return bool(self.blocks[rows, columns].any())


def standing_out(images: Sequence[Array], scale: ParasiteScale) -> Array:
    """By block. Each is judged by its own pixels, in the camera's units, so a tile needs no halo."""
    found = np.zeros(shrunk_shape(images[0].shape, _BLOCK * scale.step), bool)
    for image in images:
        # Rounding to whole levels is noise too, even where it leaves the glass flat.
        least_noise = 0 if image.dtype.kind == "f" else scale.step**2 / math.sqrt(12)
        _mark_blocks(compilable(image), scale.step, float(least_noise), found)
    return found


@compiled
def _mark_blocks(image: Array, step: int, least_noise: float, found: Array) -> None:
    height, width = (image.shape[0] // (_SQUARE * step)) * _SQUARE, (image.shape[1] // (_SQUARE * step)) * _SQUARE
    strip, line = np.empty((_BLOCK, width)), np.empty(width * step)
    for top in range(0, height, _BLOCK):
        rows = min(_BLOCK, height - top)
        for y in range(rows):
            line[:] = 0
            for pixels in image[(top + y) * step : (top + y + 1) * step]:
                for x in range(len(line)):
                    line[x] += pixels[x]
            strip[y] = line[::step]
            for across in range(1, step):
                strip[y] += line[across::step]
        for left in range(0, width, _BLOCK):
            columns, roughness, total, highest = min(_BLOCK, width - left), 0.0, 0.0, -np.inf
            for y in range(0, rows, _SQUARE):
                for x in range(left, left + columns, _SQUARE):
                    square = 0.0
                    for down, across in ((0, 0), (0, 2), (2, 0), (2, 2)):
                        a, b = strip[y + down, x + across], strip[y + down, x + across + 1]
                        c, d = strip[y + down + 1, x + across], strip[y + down + 1, x + across + 1]
                        square, roughness = square + (a + b + c + d), roughness + abs(a - b - c + d)
                    total, highest = total + square, max(highest, square)
            noise = max(roughness / (rows * columns / 4) / ROUGHNESS_PER_DEVIATION, least_noise)
            rise = highest - total / (rows * columns / _SQUARE**2)
            found[top // _BLOCK, left // _BLOCK] |= rise > _DEVIATIONS * _SQUARE * noise
