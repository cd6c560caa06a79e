"""The CPU back end's inner loops. `Backend` says what each computes.

Numba widens every integer to 64 bits; the narrowing casts let LLVM keep the loops in 32-bit vector lanes.
Loops run over whole row slices, since an index that might be negative stops vectorisation.
"""

import numpy as np
from numpy import int32, int64, uint16, uint32, uint64

from paracount_kernels.backend import NOISE_BLOCK, SUBPIXEL_BITS, TAP_BITS, Array
from paracount_kernels.jit import compiled, in_place, inlined, prefetch

# LLVM does not unroll more.
UNROLLED_TAPS = 9
_SAMPLES_TOGETHER = 1024


@compiled
def stretch(pixels: Array, offset: int, shift: int, out: Array) -> None:
    for i in range(len(pixels)):
        above = uint32(max(int32(int32(pixels[i]) - int32(offset)), int32(0)))
        out[i] = min(uint32(above << uint32(shift & 15)), uint32(65535))


@inlined
def _block_means(columns: Array, factor: int, offset: int, shift: int, target: Array) -> None:
    area = factor * factor
    for x in range(len(target)):
        total = uint32(0)
        for dx in range(factor):
            total = uint32(total + columns[uint64(x * factor + dx)])
        target[x] = uint32(uint32(uint32(total - area * offset) << uint32(shift & 15)) + area // 2) // uint32(area)


@compiled
def shrink(image: Array, factor: int, offset: int, shift: int, columns: Array, out: Array) -> None:
    """`columns` is room for a row of sums, padded to whole blocks."""
    height, width = image.shape
    for y in range(len(out)):
        first, second = image[y * factor], image[min(y * factor + 1, height - 1)]
        for x in range(width):
            columns[x] = first[x] + second[x]
        for dy in range(2, factor):
            row = image[min(y * factor + dy, height - 1)]
            for x in range(width):
                columns[x] += row[x]
        for x in range(width, len(columns)):
            columns[x] = columns[width - 1]
        if factor == 2:
            _block_means(columns, 2, offset, shift, out[y])
        elif factor == 3:
            _block_means(columns, 3, offset, shift, out[y])
        elif factor == 4:
            _block_means(columns, 4, offset, shift, out[y])
        else:
            _block_means(columns, factor, offset, shift, out[y])


@inlined
def _filter_line(
    line: Array, start: int, stride: int, near: tuple[int, ...], far: Array, sums: Array, out: Array
) -> None:
    """Weigh the runs of `line` that begin at `start` and at steps of `stride` either way, as far as it goes."""
    width, last = uint64(len(sums)), len(line) - len(sums)
    for k in range(len(near), len(near) + len(far)):
        before, after, tap = (
            uint64(max(start - k * stride, 0)),
            uint64(min(start + k * stride, last)),
            far[k - len(near)],
        )
        for x in range(width):
            sums[x] = uint32((sums[x] if k > len(near) else 0) + tap * uint32(line[before + x] + line[after + x]))
    for x in range(width):
        total = uint32(
            (sums[x] if len(near) == UNROLLED_TAPS else 0) + (1 << TAP_BITS - 1) + near[0] * line[uint64(start) + x]
        )
        for k in range(1, len(near)):
            before, after = uint64(max(start - k * stride, 0)), uint64(min(start + k * stride, last))
            total = uint32(total + near[k] * uint32(line[before + x] + line[after + x]))
        out[x] = total >> TAP_BITS


@in_place
def convolve(image: Array, near: tuple[int, ...], far: Array, sums: Array, padded: Array, out: Array) -> None:
    """The `near` taps are a tuple so that their loop is unrolled. Each length of it is compiled apart.

    `image` is flat. `sums` is a row of zeros, and `padded` is room for a row with the filter's reach on both sides.
    """
    height, width = out.shape
    radius = len(near) + len(far) - 1
    inner = padded[radius:]
    for y in range(height):
        _filter_line(image, y * width, width, near, far, sums, inner)
        for k in range(radius):
            padded[k], inner[width + k] = inner[0], inner[width - 1]
        _filter_line(padded, radius, 1, near, far, sums, out[y])


@compiled
def divide(sums: Array, divisor: int, out: Array) -> None:
    for i in range(len(sums)):
        out[i] = uint16((sums[i] + float(divisor // 2)) / divisor)


@compiled
def roughness(image: Array, out: Array) -> None:
    height, width = image.shape
    cells = NOISE_BLOCK // 2
    sums = np.empty(out.shape[1] * cells, int32)
    for block_y in range(out.shape[0]):
        for x in range(len(sums)):
            sums[x] = 0
        rows = min(cells, height // 2 - block_y * cells)
        for y in range(block_y * cells, block_y * cells + rows):
            top, bottom = image[2 * y], image[2 * y + 1]
            for x in range(width // 2):
                sums[x] += abs(int32(int32(top[2 * x]) - top[2 * x + 1] - bottom[2 * x] + bottom[2 * x + 1]))
        for block_x in range(out.shape[1]):
            total = 0
            for x in range(cells):
                total += sums[np.uint64(block_x * cells + x)]
            count = rows * min(cells, width // 2 - block_x * cells)
            out[block_y, block_x] = min(int((total + count // 2) / count), 65535) if count else 65535


@compiled
def histogram(pixels: Array, shift: int, counts: Array) -> None:
    for value in pixels:
        counts[np.uint64(value >> shift)] += 1


@compiled
def object_sums(labels: Array, image: Array, sums: Array) -> None:
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            if labels[y, x]:
                row = np.uint64(labels[y, x] - 1)
                sums[row, 0] += 1
                sums[row, 1] += y
                sums[row, 2] += x
                sums[row, 3] += image[y, x]


@compiled
def sample(image: Array, frames: Array, pattern: Array, out: Array) -> None:
    """The image is at least 2 x 2, and `out` is flat. The first and last loops vectorise, and those between gather.

    Small patterns go several frames at a time, so that waits for memory overlap.
    """
    height, width = image.shape
    pixels, one, count = image.ravel(), 1 << SUBPIXEL_BITS, len(pattern)
    bottom, right, stride = int32((height - 1) * one), int32((width - 1) * one), uint64(width)
    together, lanes = max(_SAMPLES_TOGETHER // count, 1), -(-count // 16) * 16
    us, vs, work = np.zeros(lanes, int32), np.zeros(lanes, int32), np.empty((5, together * count + lanes), uint32)
    for k in range(count):
        us[k], vs[k] = pattern[k, 0], pattern[k, 1]
    firsts, fys, fxs, uppers, lowers = work[0], work[1], work[2], work[3], work[4]
    for start in range(0, len(frames), together):
        stop = min(start + together, len(frames))
        for i in range(start, stop):
            y0, x0, yu, yv, xu, xv = frames[i, 0], frames[i, 1], frames[i, 2], frames[i, 3], frames[i, 4], frames[i, 5]
            for k in range(lanes):
                y = min(max(int32(y0 + (int32(yu * us[k] + yv * vs[k]) >> SUBPIXEL_BITS)), int32(0)), bottom)
                x = min(max(int32(x0 + (int32(xu * us[k] + xv * vs[k]) >> SUBPIXEL_BITS)), int32(0)), right)
                row = min(int32(y >> SUBPIXEL_BITS), int32(height - 2))
                column = min(int32(x >> SUBPIXEL_BITS), int32(width - 2))
                slot = uint64((i - start) * count + k)
                firsts[slot], fys[slot], fxs[slot] = row * width + column, y - row * one, x - column * one
        target = out[start * count : stop * count]
        for k in range(len(target) if count < _SAMPLES_TOGETHER else 0):  # A larger pattern is dense.
            prefetch(pixels, uint64(firsts[k]))
            prefetch(pixels, uint64(firsts[k]) + stride)
        for k in range(len(target)):
            first, beside = uint64(firsts[k]), uint64(firsts[k]) + uint64(1)
            # LLVM makes one load of each pair.
            upper = pixels[first] | uint32(pixels[beside]) << 16
            lower = pixels[first + stride] | uint32(pixels[beside + stride]) << 16
            uppers[k], lowers[k] = upper, lower
        for k in range(len(target)):
            upper = uint32((uppers[k] & 65535) * (one - fxs[k]) + (uppers[k] >> 16) * fxs[k])
            lower = uint32((lowers[k] & 65535) * (one - fxs[k]) + (lowers[k] >> 16) * fxs[k])
            target[k] = uint32(upper * (one - fys[k]) + lower * fys[k] + one * one // 2) >> 2 * SUBPIXEL_BITS


@compiled
def relax(keys: Array, steps: Array) -> None:
    """Lower each key to its neighbours' plus twice or thrice its step, until none falls. `keys` has a border.

    Sweeps down and up carry a key any distance along a column. Dijkstra's algorithm does less work, but in no vectors.
    """
    key, (height, width) = keys.dtype.type, steps.shape
    offers, changed_in, sweep = np.empty(width, keys.dtype), np.zeros(height + 2, int64), 0
    while max(changed_in) >= sweep - 2:
        for turn in range(height):
            y, back = (height - turn, 1) if sweep % 2 else (turn + 1, -1)
            if max(changed_in[y], changed_in[y + back]) < sweep - 2:
                continue
            before, row, step, changed = keys[y + back], keys[y], steps[y - 1], key(0)
            for x in range(width):
                side = key(min(min(row[x], row[x + 2]), before[x + 1]) + key(2) * step[x])
                offers[x] = min(min(side, row[x + 1]), key(min(before[x], before[x + 2]) + key(3) * step[x]))
            for x in range(width):
                changed = key(changed | offers[x] ^ row[x + 1])
                row[x + 1] = offers[x]
            if changed:
                changed_in[y] = sweep
        sweep += 1


@compiled
def rbf_sums(
    products: Array, point_norms: Array, vector_norms: Array, weights: Array, table: Array, shift: int, out: Array
) -> None:
    last = uint32(len(table) - 1)
    slots = np.empty(len(weights), uint32)
    for i in range(len(out)):
        row, norm = products[i], point_norms[i]
        for j in range(len(weights)):
            slots[j] = min(uint32(norm + vector_norms[j] - 2 * int32(row[j])) >> uint32(shift & 31), last)
        total = int64(0)
        for j in range(len(weights)):
            total += int32(weights[j] * table[slots[j]])
        out[i] = total
