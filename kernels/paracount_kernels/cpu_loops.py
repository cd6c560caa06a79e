"""The CPU back end's inner loops. `Backend` says what each computes.

Numba widens every integer to 64 bits; the narrowing casts let LLVM keep the loops in 32-bit vector lanes.
Loops run over whole row slices, since an index that might be negative stops vectorisation.
"""

import numpy as np
from numpy import int32, int64, uint16, uint32

from paracount_kernels.backend import GAIN_BITS, NOISE_BLOCK, SUBPIXEL_BITS, TAP_BITS, UNREACHED, Array
from paracount_kernels.jit import compiled


@compiled
def stretch(pixels: Array, offset: int, shift: int, out: Array) -> None:
    for i in range(len(pixels)):
        above = uint32(max(int32(int32(pixels[i]) - int32(offset)), int32(0)))
        out[i] = min(uint32(above << uint32(shift & 15)), uint32(65535))


@compiled
def shrink(image: Array, factor: int, out: Array) -> None:
    height, width = image.shape
    columns = np.empty(out.shape[1] * factor, uint32)
    sums = np.empty(out.shape[1], uint32)
    area = factor * factor
    for y in range(out.shape[0]):
        for x in range(width):
            columns[x] = 0
        for dy in range(factor):
            row = image[min(y * factor + dy, height - 1)]
            for x in range(width):
                columns[x] += row[x]
        for x in range(width, len(columns)):
            columns[x] = columns[width - 1]
        target = out[y]
        if factor == 2:
            for x in range(len(target)):
                target[x] = uint32(columns[2 * x] + columns[2 * x + 1] + 2) >> 2
            continue
        for x in range(len(sums)):
            sums[x] = area // 2
        for dx in range(factor):
            for x in range(len(sums)):
                sums[x] += columns[np.uint64(x * factor + dx)]
        for x in range(len(target)):
            target[x] = uint16(sums[x] / area)


@compiled
def _filter_line(line: Array, start: int, offsets: Array, taps: Array, sums: Array, out: Array) -> None:
    """Weigh the runs of `line` that begin at `start` and, in pairs, at `offsets`; four taps to a sweep."""
    centre, half, last = line[start:], uint32(1 << TAP_BITS - 1), len(taps) - 4
    for k in range(1, len(taps), 4):
        a, b, c, d = line[offsets[k, 0] :], line[offsets[k, 1] :], line[offsets[k + 1, 0] :], line[offsets[k + 1, 1] :]
        e, f = line[offsets[k + 2, 0] :], line[offsets[k + 2, 1] :]
        g, h = line[offsets[k + 3, 0] :], line[offsets[k + 3, 1] :]
        t0, t1, t2, t3, t4 = taps[0], taps[k], taps[k + 1], taps[k + 2], taps[k + 3]
        for x in range(len(sums)):
            near = uint32(t1 * uint32(a[x] + b[x]) + t2 * uint32(c[x] + d[x]))
            far = uint32(t3 * uint32(e[x] + f[x]) + t4 * uint32(g[x] + h[x]))
            sums[x] = uint32((uint32(half + t0 * centre[x]) if k == 1 else sums[x]) + near + far)
        if k == last:
            for x in range(len(sums)):
                out[x] = sums[x] >> TAP_BITS


@compiled
def convolve(image: Array, taps: Array, out: Array) -> None:
    """After the centre, `taps` are padded to a multiple of four."""
    height, width = image.shape
    radius, pixels = len(taps) - 1, image.ravel()
    sums, padded = np.empty(width, uint32), np.empty(width + 2 * radius, uint16)
    rows, columns = np.empty((radius + 1, 2), int64), np.empty((radius + 1, 2), int64)
    for k in range(radius + 1):
        columns[k, 0], columns[k, 1] = radius - k, radius + k
    for y in range(height):
        for k in range(radius + 1):
            rows[k, 0], rows[k, 1] = max(y - k, 0) * width, min(y + k, height - 1) * width
        _filter_line(pixels, y * width, rows, taps, sums, padded[radius:])
        for k in range(radius):
            padded[k], padded[radius + width + k] = padded[radius], padded[radius + width - 1]
        _filter_line(padded, radius, columns, taps, sums, out[y])


@compiled
def divide(sums: Array, divisor: int, out: Array) -> None:
    for i in range(len(sums)):
        out[i] = uint16((sums[i] + float(divisor // 2)) / divisor)


@compiled
def _curvature(centre: int, around: int, gain: int) -> int32:
    excess = min(max(int32(4 * int32(centre) - int32(around)), int32(0)), int32(65535))
    return int32(min(uint32(uint32(excess) * uint32(gain)) >> uint32(GAIN_BITS), uint32(65535)))


@compiled
def laplacian(image: Array, gain: int, out: Array) -> None:
    height, width = image.shape
    for y in range(height):
        above, row, below, target = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)], out[y]
        for x in range(width - 2):
            target[x + 1] = _curvature(row[x + 1], row[x] + row[x + 2] + above[x + 1] + below[x + 1], gain)
        for x in (0, width - 1):
            target[x] = _curvature(row[x], row[max(x - 1, 0)] + row[min(x + 1, width - 1)] + above[x] + below[x], gain)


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
def plane_peaks(image: Array, floor: Array) -> Array:
    """Flat indices of the 3 x 3 maxima that exceed the floor."""
    height, width = image.shape
    found = np.empty(((height + 1) // 2) * ((width + 1) // 2), int64)
    limit = np.empty(floor.shape[1] * NOISE_BLOCK, uint16)
    flags = np.zeros(floor.shape[1] * NOISE_BLOCK, np.uint8)
    words = flags.view(np.uint64)
    outside = np.zeros(width, uint16)
    count = 0
    for y in range(height):
        if y % NOISE_BLOCK == 0:
            for block in range(floor.shape[1]):
                for x in range(NOISE_BLOCK):
                    limit[np.uint64(block * NOISE_BLOCK + x)] = floor[y // NOISE_BLOCK, block]
        row = image[y]
        above = image[y - 1] if y > 0 else outside
        below = image[y + 1] if y < height - 1 else outside
        for x in range(width - 2):
            earlier = max(max(max(above[x], above[x + 1]), max(above[x + 2], row[x])), limit[x + 1])
            later = max(max(below[x], below[x + 1]), max(below[x + 2], row[x + 2]))
            flags[x + 1] = (row[x + 1] > earlier) & (row[x + 1] >= later)
        for x in (0, width - 1):
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            earlier = max(max(max(above[left], above[x]), above[right]), limit[x])
            later = max(max(below[left], below[x]), max(below[right], row[right]))
            flags[x] = row[x] > earlier and row[x] >= later and (x == 0 or row[x] > row[left])
        for word in range(len(words)):
            if words[word]:
                for x in range(8 * word, 8 * word + 8):
                    if flags[x]:
                        found[count] = y * width + x
                        count += 1
    return found[:count]


@compiled
def unbeaten(indices: Array, level: Array, rival: Array, rival_wins_ties: bool) -> Array:
    """The indices whose value in `level` beats the 3 x 3 pixels of another level."""
    height, width = level.shape
    kept = np.empty(len(indices), int64)
    count = 0
    for index in indices:
        y, x = divmod(index, width)
        best = 0
        for row in range(max(y - 1, 0), min(y + 2, height)):
            for column in range(max(x - 1, 0), min(x + 2, width)):
                best = max(best, rival[row, column])
        if level[y, x] >= best + rival_wins_ties:
            kept[count] = index
            count += 1
    return kept[:count]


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
def sample(image: Array, frames: Array, us: Array, vs: Array, out: Array) -> None:
    """The image is at least 2 x 2. Only the middle loop gathers; the other two vectorise."""
    height, width = image.shape
    pixels, one, count = image.ravel(), 1 << SUBPIXEL_BITS, len(us)
    beside, below, diagonal = pixels[1:], pixels[width:], pixels[width + 1 :]
    bottom, right = int32((height - 1) * one), int32((width - 1) * one)
    firsts, fys, fxs = np.empty(count, uint32), np.empty(count, uint32), np.empty(count, uint32)
    uppers, lowers = np.empty(count, uint32), np.empty(count, uint32)
    for i in range(len(frames)):
        y0, x0, yu, yv, xu, xv = frames[i, 0], frames[i, 1], frames[i, 2], frames[i, 3], frames[i, 4], frames[i, 5]
        for k in range(count):
            y = min(max(int32(y0 + (int32(yu * us[k] + yv * vs[k]) >> SUBPIXEL_BITS)), int32(0)), bottom)
            x = min(max(int32(x0 + (int32(xu * us[k] + xv * vs[k]) >> SUBPIXEL_BITS)), int32(0)), right)
            row = min(int32(y >> SUBPIXEL_BITS), int32(height - 2))
            column = min(int32(x >> SUBPIXEL_BITS), int32(width - 2))
            firsts[k], fys[k], fxs[k] = row * width + column, y - row * one, x - column * one
        for k in range(count):
            first = firsts[k]
            uppers[k] = pixels[first] | uint32(beside[first]) << 16
            lowers[k] = below[first] | uint32(diagonal[first]) << 16
        target = out[i]
        for k in range(count):
            upper = uint32((uppers[k] & 65535) * (one - fxs[k]) + (uppers[k] >> 16) * fxs[k])
            lower = uint32((lowers[k] & 65535) * (one - fxs[k]) + (lowers[k] >> 16) * fxs[k])
            target[k] = uint32(upper * (one - fys[k]) + lower * fys[k] + one * one // 2) >> 2 * SUBPIXEL_BITS


@compiled
def propagate(seeds: Array, cost: Array, budget: int, out: Array) -> None:
    """Dijkstra's algorithm with one bucket per distance, on a grid with a border that no path enters."""
    height, width = seeds.shape
    stride = width + 2
    keys = np.zeros((height + 2) * stride, int64)  # distance << 32 | label, so that one comparison settles ties
    entry = np.zeros(len(keys), np.uint8)
    heads = np.full(budget + 1, -1, int32)
    # A pixel is queued at most twice: first over a corner, then more cheaply over a side.
    queued, following = np.empty(2 * len(keys), int32), np.empty(2 * len(keys), int32)
    count = 0
    for y in range(height):
        for x in range(width):
            here = (y + 1) * stride + x + 1
            entry[here] = cost[y, x]
            keys[here] = seeds[y, x] if seeds[y, x] else UNREACHED
            if seeds[y, x]:
                queued[count], following[count], heads[0] = here, heads[0], count
                count += 1
    steps = (-1, 1, -stride, stride, -stride - 1, -stride + 1, stride - 1, stride + 1)
    for distance in range(budget + 1):
        item = heads[distance]
        while item >= 0:
            here = queued[np.uint64(item)]
            item = following[np.uint64(item)]
            key = keys[np.uint64(here)]
            if key >> 32 != distance:
                continue
            for k in range(8):
                there = np.uint64(here + steps[k])
                offer = key + (int64(entry[there]) * (2 if k < 4 else 3) << 32)
                if offer < keys[there] and offer >> 32 <= budget:
                    if offer >> 32 < keys[there] >> 32:
                        queued[count], following[count], heads[offer >> 32] = there, heads[offer >> 32], count
                        count += 1
                    keys[there] = offer
    for y in range(height):
        for x in range(width):
            key = keys[(y + 1) * stride + x + 1]
            out[y, x] = 0 if key == UNREACHED else key & 0xFFFFFFFF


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
