"""The CPU's loops that read one grid of pixels at the positions of another."""

import numpy as np

from paracount_kernels.backend import ACTIVATION_LIMIT, CONTRAST_BLOCK, SUBPIXEL_BITS, Array
from paracount_kernels.jit import compiled, in_place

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


@in_place
def _widen(blocks: Array, padded: Array, line: Array) -> None:
    """A row of blocks at each pixel. Eighths of 16 bits are exact in float32."""
    befores, middles, afters = padded, padded[1:], padded[2:]
    for x in range(len(blocks)):
        middles[x] = blocks[x]
    padded[0], padded[-1] = blocks[0], blocks[-1]
    near, far = np.float32(1 / 8), np.float32(3 / 8)
    for x in range(len(blocks)):
        middle, before, after = middles[x], befores[x] - middles[x], afters[x] - middles[x]
        line[4 * x], line[4 * x + 1] = middle + far * before, middle + near * before
        line[4 * x + 2], line[4 * x + 3] = middle + near * after, middle + far * after


@compiled
def contrast(image: Array, base: Array, unit: Array, zero: int, plane: int, out: Array) -> None:
    """`out` has a pixel's four planes in one uint32."""
    (height, width), (rows, columns) = image.shape, base.shape
    padded, lines = np.empty(columns + 2, np.float32), np.empty((2, 2, CONTRAST_BLOCK * columns), np.float32)
    span, middle, place = np.float32(ACTIVATION_LIMIT - zero), np.int32(zero), np.uint32(256**plane)
    _widen(base[0], padded, lines[1, 0])
    _widen(unit[0], padded, lines[1, 1])
    for block in range(-1, rows):
        upper, lower = lines[block & 1], lines[~block & 1]
        _widen(base[min(block + 1, rows - 1)], padded, lower[0])
        _widen(unit[min(block + 1, rows - 1)], padded, lower[1])
        base_above, unit_above, base_below, unit_below = upper[0], upper[1], lower[0], lower[1]
        for y in range(max(4 * block + 2, 0), min(4 * block + 6, height)):
            down, pixels, row = np.float32((2 * (y - 4 * block - 2) + 1) / 8), image[y], out[y]
            for x in range(width):
                level = np.floor(base_above[x] + down * (base_below[x] - base_above[x]))
                scale = np.floor(unit_above[x] + down * (unit_below[x] - unit_above[x]))
                value = np.float32(pixels[x]) - level
                share = np.int32(span * value / (abs(value) + scale))
                row[x] |= np.uint32(np.uint32(max(np.int32(middle + share), np.int32(0))) * place)
