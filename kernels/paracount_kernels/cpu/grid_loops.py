"""The CPU's loops that read one grid of pixels at the positions of another."""

import numpy as np

from paracount_kernels.backend import ACTIVATION_LIMIT, CONTRAST_BLOCK, SUBPIXEL_BITS, Array
from paracount_kernels.jit import compiled

_ONE = 1 << SUBPIXEL_BITS


@compiled
def resample(image: Array, top: int, left: int, step: int, out: Array) -> None:
    height, width = image.shape
    columns, shares = np.empty(out.shape[1], np.uint32), np.empty(out.shape[1], np.uint32)
    for x in range(out.shape[1]):
        position = min(max(left + x * step, 0), (width - 1) * _ONE)
        columns[x], shares[x] = position >> SUBPIXEL_BITS, position & _ONE - 1
    line = np.zeros(width + 1, np.uint32)
    for y in range(len(out)):
        position = min(max(top + y * step, 0), (height - 1) * _ONE)
        above, below = image[position >> SUBPIXEL_BITS], image[min((position >> SUBPIXEL_BITS) + 1, height - 1)]
        down, up, row = np.uint32(position & _ONE - 1), np.uint32(_ONE - (position & _ONE - 1)), out[y]
        for x in range(width):
            line[x] = above[x] * up + below[x] * down
        for x in range(len(row)):
            total = line[columns[x]] * np.uint32(_ONE - shares[x]) + line[columns[x] + np.uint32(1)] * shares[x]
            row[x] = np.uint32(total + np.uint32(_ONE * _ONE // 2)) >> np.uint32(2 * SUBPIXEL_BITS)


@compiled
def _widen(blocks: Array, padded: Array, line: Array) -> None:
    """A row of blocks at each pixel, times 8."""
    for x in range(len(blocks)):
        padded[x + 1] = blocks[x]
    padded[0], padded[-1] = blocks[0], blocks[-1]
    for x in range(len(blocks)):
        before, middle, after = padded[x], padded[x + 1], padded[x + 2]
        line[4 * x], line[4 * x + 1] = 3 * before + 5 * middle, before + 7 * middle
        line[4 * x + 2], line[4 * x + 3] = after + 7 * middle, 3 * after + 5 * middle


@compiled
def contrast(image: Array, base: Array, unit: Array, zero: int, plane: int, out: Array) -> None:
    """`out` has a pixel's four planes in one uint32."""
    (height, width), (rows, columns) = image.shape, base.shape
    padded, lines = np.empty(columns + 2, np.int32), np.empty((2, 2, CONTRAST_BLOCK * columns), np.int32)
    span, middle, shift = np.float32(ACTIVATION_LIMIT - zero), np.int32(zero), np.uint32(8 * plane)
    for block in range(-1, rows):
        if block < 0:
            _widen(base[0], padded, lines[1, 0])
            _widen(unit[0], padded, lines[1, 1])
        upper, lower = lines[block & 1], lines[~block & 1]
        _widen(base[min(block + 1, rows - 1)], padded, lower[0])
        _widen(unit[min(block + 1, rows - 1)], padded, lower[1])
        base_above, unit_above, base_below, unit_below = upper[0], upper[1], lower[0], lower[1]
        for y in range(max(4 * block + 2, 0), min(4 * block + 6, height)):
            down = np.int32(2 * (y - 4 * block - 2) + 1)
            up, pixels, row = np.int32(8 - down), image[y], out[y]
            for x in range(width):
                level = np.int32(np.int32(base_above[x] * up + base_below[x] * down) >> 6)
                scale = np.int32(np.int32(unit_above[x] * up + unit_below[x] * down) >> 6)
                value = np.float32(np.int32(pixels[x] - level))
                share = np.int32(span * value / (abs(value) + np.float32(scale)))
                row[x] |= np.uint32(np.uint32(max(np.int32(middle + share), np.int32(0))) << shift)
