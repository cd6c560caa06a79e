"""Where a scan shows only empty glass, which is then neither searched nor read again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from paracount.assays.leishmania.channels import compilable
from paracount.assays.leishmania.parasites import ParasiteScale
from paracount_kernels.backend import Array
from paracount_kernels.filters import ROUGHNESS_PER_DEVIATION
from paracount_kernels.grids import shrunk_shape
from paracount_kernels.jit import compiled, inlined
from paracount_storage.images.sources import Window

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


@inlined
def _sum_row(pixels: Array, line: Array, row: Array) -> None:
    """A row of the parasites' grid, from as many rows of pixels as that is coarser."""
    step = len(pixels)
    target = row if step == 1 else line
    for x in range(len(target)):
        target[x] = pixels[0, x]
    for y in range(1, step):
        for x in range(len(line)):
            line[x] += pixels[y, x]
    for across in range(step if step > 1 else 0):
        for x in range(len(row)):
            row[x] = line[x * step + across] + (row[x] if across else 0.0)


@compiled
def _mark_blocks(image: Array, step: int, least_noise: float, found: Array) -> None:
    height, width = (image.shape[0] // (_SQUARE * step)) * _SQUARE, (image.shape[1] // (_SQUARE * step)) * _SQUARE
    line, upper, lower = np.empty(width * step), np.empty(width), np.empty(width)
    for top in range(0, height, _BLOCK):
        # By column of 2 x 2 cells, so that the loops run along whole rows.
        rows = min(_BLOCK, height - top)
        sums, roughness = np.zeros((rows // _SQUARE, width // 2)), np.zeros(width // 2)
        for y in range(top, top + rows, 2):
            _sum_row(image[y * step : (y + 1) * step], line, upper)
            _sum_row(image[(y + 1) * step : (y + 2) * step], line, lower)
            halves = sums[(y - top) // _SQUARE]
            for x in range(width // 2):
                a, b, c, d = upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1]
                halves[x] += a + b + c + d
                roughness[x] += abs(a - b - c + d)
        for left in range(0, width, _BLOCK):
            columns, rough, total, highest = min(_BLOCK, width - left), 0.0, 0.0, -np.inf
            for x in range(left // 2, (left + columns) // 2, 2):
                rough += roughness[x] + roughness[x + 1]
                for y in range(len(sums)):
                    square = sums[y, x] + sums[y, x + 1]
                    total, highest = total + square, max(highest, square)
            noise = max(rough / (rows * columns / 4) / ROUGHNESS_PER_DEVIATION, least_noise)
            rise = highest - total / (rows * columns / _SQUARE**2)
            found[top // _BLOCK, left // _BLOCK] |= rise > _DEVIATIONS * _SQUARE * noise
