"""The CPU back end's inner loops for bright-field colour images, in the manner of `loops`."""

import numpy as np
from numpy import float32, int16, int32, uint16, uint32, uint64

from paracount_kernels.backend import Array
from paracount_kernels.jit import LANES, compiled


@compiled
def _between(position: int, factor: int, count: int) -> tuple[int, int, int]:
    """The blocks on either side of a pixel, and the second's weight out of `2 * factor`."""
    first, weight = divmod(2 * position + 1 - factor, 2 * factor)
    return max(first, 0), min(first + 1, count - 1), weight


@compiled
def enlarge(image: Array, factor: int, out: Array) -> None:
    height, width = out.shape
    wide, whole = np.empty((len(image), width), uint32), 2 * factor
    for x in range(width):
        left, right, weight = _between(x, factor, image.shape[1])
        for y in range(len(image)):
            wide[y, x] = image[y, uint64(left)] * (whole - weight) + image[y, uint64(right)] * weight
    # Half a unit keeps a quotient that should be whole from falling just short.
    share, half = 1 / whole**2, whole**2 / 2 + 0.5
    for y in range(height):
        top, bottom, weight = _between(y, factor, len(image))
        upper, lower = uint64(top), uint64(bottom)
        for x in range(width):
            total = int32(uint32(wide[upper, x] * uint32(whole - weight)) + uint32(wide[lower, x] * uint32(weight)))
            out[y, x] = uint16(int32((total + half) * share))


@compiled
def lookup(pixels: Array, table: Array, out: Array) -> None:
    for i in range(len(pixels)):
        out[i] = table[pixels[i]]


@compiled
def mix(a: Array, b: Array, c: Array, of_a: int, of_b: int, of_c: int, offset: int, out: Array) -> None:
    for i in range(len(out)):
        total = int32(int32(a[i] * int32(of_a)) + int32(b[i] * int32(of_b)) + int32(c[i] * int32(of_c)) + 128)
        out[i] = min(max(int32(int32(total >> 8) + int32(offset)), int32(0)), int32(65535))


@compiled
def rim_contrast(padded: Array, starts: Array, cap: int, out: Array) -> None:
    """`starts` has the flat offsets of four pairs a row. `padded` is wide enough for whole vectors of lanes."""
    height, width = out.shape
    pixels, low, high = padded.ravel().view(int16), int16(-cap // 4), int16(cap)
    sums = np.empty(-(-width // LANES) * LANES, int16)
    for y in range(height):
        for x in range(len(sums)):
            sums[x] = 0
        for k in range(len(starts)):
            row, (a, b, c, d) = uint64(y * padded.shape[1]), (starts[k, 0], starts[k, 1], starts[k, 2], starts[k, 3])
            e, f, g, h = starts[k, 4], starts[k, 5], starts[k, 6], starts[k, 7]
            for x in range(uint64(len(sums))):
                for inner, outer in ((a, b), (c, d), (e, f), (g, h)):
                    sums[x] += min(max(int16(pixels[row + inner + x] - pixels[row + outer + x]), low), high)
        for x in range(width):
            out[y, x] = max(sums[x], int16(0))


@compiled
def _add_alike(a: Array, b: Array, c: Array, means: Array, limit: int, sums: Array) -> None:
    mean_a, mean_b, mean_c = means[0], means[1], means[2]
    sum_a, sum_b, sum_c, count = sums[0], sums[1], sums[2], sums[3]
    for x in range(len(count)):
        da, db, dc = int32(int32(a[x]) - mean_a[x]), int32(int32(b[x]) - mean_b[x]), int32(int32(c[x]) - mean_c[x])
        near = int32(int32(da * da + db * db + dc * dc) <= int32(limit))
        sum_a[x] += near * a[x]
        sum_b[x] += near * b[x]
        sum_c[x] += near * c[x]
        count[x] += near


@compiled
def mean_shift(padded: Array, radius: int, spread: int, rounds: int, out: Array) -> None:
    _, height, width = out.shape
    means, sums = np.empty((3, width), uint16), np.empty((4, width), uint32)
    for y in range(height):
        means[:] = out[:, y]
        for _ in range(rounds):
            sums[:] = 0
            for row in range(y, y + 2 * radius + 1):
                for dx in range(2 * radius + 1):
                    _add_alike(padded[0, row, dx:], padded[1, row, dx:], padded[2, row, dx:], means, spread**2, sums)
            for colour in range(3):
                mean, total, count = means[colour], sums[colour], sums[3]
                for x in range(width):
                    quotient = float32(uint32(total[x] + (count[x] >> 1))) / float32(max(count[x], uint32(1)))
                    mean[x] = uint16(int32(quotient)) if count[x] else mean[x]
        out[:, y] = means
