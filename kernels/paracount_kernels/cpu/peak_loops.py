"""The CPU back end's search for peaks, in the manner of `loops`.

All levels are read together, a row at a time, so that their Laplacians never leave the processor's cache.
"""

import numpy as np
from numpy import int32, uint8, uint16, uint32, uint64

from paracount_kernels.backend import GAIN_BITS, NOISE_BLOCK, Array
from paracount_kernels.jit import LANES, in_place, inlined


@inlined
def _laplacian(centre: int, around: int, gain: int) -> uint32:
    excess = min(max(int32(4 * int32(centre) - int32(around)), int32(0)), int32(65535))
    return min(uint32(uint32(excess) * uint32(gain)) >> uint32(GAIN_BITS), uint32(65535))


@in_place
def _load_row(image: Array, y: int, gain: int, target: Array) -> None:
    """One pixel along in `target`: the row's response, or with no gain the row itself. Below the image it is 0."""
    height, width = image.shape
    if y == height or not gain:
        for x in range(width):
            target[x + 1] = image[y, x] if y < height else 0
        return
    above, row, below = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
    for x in range(width - 2):
        target[x + 2] = _laplacian(row[x + 1], row[x] + row[x + 2] + above[x + 1] + below[x + 1], gain)
    for x in (0, width - 1):
        target[x + 1] = _laplacian(row[x], row[max(x - 1, 0)] + row[min(x + 1, width - 1)] + above[x] + below[x], gain)


@inlined
def _flag_maxima(
    rows: Array, top: uint64, middle: uint64, bottom: uint64, limit: Array, bit: int, flags: Array
) -> None:
    for x in range(len(flags)):
        value = rows[middle, x + 1]
        earlier = max(max(max(rows[top, x], rows[top, x + 1]), max(rows[top, x + 2], rows[middle, x])), limit[x])
        later = max(max(rows[bottom, x], rows[bottom, x + 1]), max(rows[bottom, x + 2], rows[middle, x + 2]))
        flags[x] |= uint8(bit) if (value > earlier) & (value >= later) else uint8(0)


@inlined
def _flagged_columns(flags: Array, words: Array, busy: Array, columns: Array) -> uint64:
    """Peaks fall at random, so they are collected without branches, eight flags to a word."""
    blocks = count = uint64(0)
    for word in range(len(words)):
        busy[blocks] = word
        blocks += uint64(words[word] != 0)
    for block in range(blocks):
        for dx in range(8):
            columns[count] = x = uint64(8 * busy[block] + dx)
            count += uint64(flags[x] != 0)
    return count


def scratch_arrays(depth: int, width: int) -> tuple[Array, ...]:
    lanes = -(-width // LANES) * LANES
    # The last three rows of each level, in a margin of zeros that no peak loses to.
    rows, limits = np.zeros((depth, 3, lanes + 2), uint16), np.zeros((depth, lanes), uint16)
    words, busy, columns = np.zeros(lanes // 8, uint64), np.empty(lanes // 8 + 1, int32), np.empty(lanes + 1, int32)
    return rows, limits, words.view(uint8), words, busy, columns


@in_place
def peaks(
    levels: tuple[Array, ...], gains: Array, floors: Array, reach: int, scratch: tuple[Array, ...], found: Array
) -> int:
    """Fill `found`, and return how many rows that took."""
    depth, height, count = len(gains), len(levels[0]), uint64(0)
    rows, limits, flags, words, busy, columns = scratch
    for level in range(depth):
        _load_row(levels[level], 0, gains[level], rows[level, 0])
    for y in range(height):
        top, middle, bottom = uint64((y + 2) % 3), uint64(y % 3), uint64((y + 1) % 3)
        for level in range(depth):
            _load_row(levels[level], y + 1, gains[level], rows[level, bottom])
            for block in range(floors.shape[2] if y % NOISE_BLOCK == 0 else 0):
                floor = floors[level, y // NOISE_BLOCK, block]
                for x in range(NOISE_BLOCK):
                    limits[level, uint64(block * NOISE_BLOCK + x)] = floor
            _flag_maxima(rows[level], top, middle, bottom, limits[level], 1 << level, flags)
        for column in range(_flagged_columns(flags, words, busy, columns)):
            x = int(columns[column])
            for level in range(depth):
                if flags[x] >> level & 1:
                    value, unbeaten = rows[level, middle, x + 1], True
                    for other in range(max(level - reach, 0), min(level + reach + 1, depth)):
                        for row in range(3):
                            for dx in range(3):
                                unbeaten &= rows[uint64(other), row, uint64(x + dx)] + (other < level) <= value
                    found[count, 0], found[count, 1], found[count, 2], found[count, 3] = y, x, level, value
                    count += uint64(unbeaten)
            flags[x] = 0
    return int(count)
