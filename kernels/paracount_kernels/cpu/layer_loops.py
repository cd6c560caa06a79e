"""Any layer of a network on the CPU, by products of bytes."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from paracount_kernels.backend import CHANNEL_GROUP, Array, Layer
from paracount_kernels.cpu.emitting import (
    BYTE,
    INT,
    LONG,
    SHORT,
    Value,
    emitted,
    has,
    has_dot_product,
    store_activations,
)
from paracount_kernels.grids import shrunk_shape
from paracount_kernels.jit import in_place

# The most pixels whose sums are held in registers at once.
_PIXELS = 8
_CACHE_LINE = 64
# A strip of this many bytes of a layer's inputs stays in the processor's cache.
_STRIP_BYTES = 80_000


def _with_products(sums: Value, activations: Value, weights: Value) -> Any:
    """Each lane gains the products of its four bytes. Activations have 7 bits, so two products fit 16."""
    if has_dot_product():
        return sums.call(f"llvm.x86.avx512.vpdpbusd.{32 * sums.ir.type.count}", INT, activations, weights)
    left, right = activations.view(BYTE), weights.view(BYTE)
    if not has("avx2"):
        pairs = (left.converted("zext", SHORT) * right.converted("sext", SHORT)).pair_sums()
        return sums + pairs.converted("sext", INT).pair_sums()
    names = (
        ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512") if has("avx512bw") else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
    )
    pairs = left.call(f"llvm.x86.{names[0]}", SHORT, right)
    return sums + pairs.call(f"llvm.x86.{names[1]}", INT, Value(pairs.builder, pairs.like(1)))


@emitted
def _fill_strip(*arguments: Value) -> None:
    """A pixel for each of `count` starts, which reads a group of inputs at every offset from there in `source`.

    It goes on to a multiple of `_PIXELS`, for which the tables and `out` must have room. Loading is what limits it, so
    each load of eight inputs feeds two vectors, in which an output has two lanes.
    """
    source, starts, offsets, weights, bias, shifts, shortcut, shortcut_starts, gains, out, *numbers = arguments
    count, groups, outputs, shortcut_bytes = numbers
    # Processors with the narrower vectors also have half the registers.
    lanes, together = (16, _PIXELS) if has("avx512bw") else (8, _PIXELS // 2)
    for first_pixel in count.steps(together):
        for channel in outputs.steps(lanes):
            pixels = [first_pixel + number for number in range(together)]
            corners = [source.at(starts.at(pixel).load()) for pixel in pixels]
            halves = [[out.zeros(lanes) for _ in range(2)] for _ in pixels]
            for group in groups.steps():
                offset, row = offsets.at(group).load(), weights.at(group * outputs + channel)
                factors = [row.at(half * lanes // 2).load(INT, lanes) for half in (0, 1)]
                for corner, sums in zip(corners, halves, strict=True):
                    activations = corner.at(offset).load(LONG, 1).picked([0] * (lanes // 2)).view(INT)
                    for total, factor in zip(sums, factors, strict=True):
                        total.store(_with_products(total.load(INT, lanes), activations, factor))
            start, gain, shift = (by_output.at(channel).load(INT, lanes) for by_output in (bias, gains, shifts))
            totals = [start + low.load(INT, lanes).pair_sums(high.load(INT, lanes)) for low, high in halves]
            for has_shortcut in shortcut_bytes.compare(">", 0).cases():
                for pixel, total in zip(pixels, totals, strict=True):
                    if has_shortcut:
                        added = shortcut.at(shortcut_starts.at(pixel).load() + channel).load(BYTE, lanes)
                        total += added.converted("zext", INT) * gain
                    store_activations(total >> shift, out.at(outputs * pixel + channel))


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """An empty array at the start of a cache line, since a load that straddles two takes twice as long."""
    room = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.int8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _CACHE_LINE)


@lru_cache(128)
def _constants(layer: Layer) -> tuple[Array, Array, Array, Array]:
    grouped = layer.grouped_weights
    (weights := aligned(grouped.shape, np.int64))[:] = grouped
    return weights, layer.bias, layer.shifts, layer.shortcut_gains


@in_place
def _fill(
    maps: Array,
    side: int,
    stride: int,
    constants: tuple[Array, Array, Array, Array],
    shortcut: Array,
    shortcut_shift: int,
    strip: Array,
    tables: tuple[Array, Array, Array],
    flat_out: Array,
) -> None:
    """A `strip` of zero-padded rows stays in the cache.

    `maps` has each row's pixels and channels on one axis. `shortcut` is empty if there is none.
    """
    (weights, bias, shifts, gains), (offsets, starts, shortcut_starts) = constants, tables
    (count, height, row_bytes), outputs, margin = maps.shape, len(bias), (side - 1) // 2
    inputs = len(offsets) * CHANNEL_GROUP // (side * side)
    rows, columns = -(-height // stride), -(-row_bytes // inputs // stride)
    strip_rows, strip_row_bytes = (len(starts) - _PIXELS) // columns, row_bytes + side * inputs
    shortcut_rows, shortcut_columns = ((rows - 1) >> shortcut_shift) + 1, ((columns - 1) >> shortcut_shift) + 1
    for image in range(count):
        for top in range(0, rows, strip_rows):
            bottom = min(top + strip_rows, rows)
            for row in range((bottom - top - 1) * stride + side):
                y, target = top * stride - margin + row, strip[row * strip_row_bytes + margin * inputs :]
                if 0 <= y < height:
                    line = maps[image, y]
                    for x in range(row_bytes):
                        target[x] = line[x]
                else:
                    for x in range(row_bytes):
                        target[x] = 0
            for y in range(top, bottom if len(shortcut) else top):
                first, places = (
                    (image * shortcut_rows + (y >> shortcut_shift)) * shortcut_columns,
                    shortcut_starts[(y - top) * columns :],
                )
                for x in range(columns):
                    places[x] = (first + (x >> shortcut_shift)) * outputs
            out = flat_out[(image * rows + top) * columns * outputs :]
            numbers = (bottom - top) * columns, len(offsets), outputs, len(shortcut)
            _fill_strip(
                (strip, starts, offsets, weights, bias, shifts, shortcut, shortcut_starts, gains, out, *numbers)
            )


def layer(maps: Array, layer: Layer, shortcut: Array | None, shortcut_shift: int) -> Array:
    (count, height, width, inputs), side, stride = maps.shape, len(layer.weights), layer.stride
    (rows, columns), outputs = shrunk_shape((height, width), stride), len(layer.bias)
    row_bytes = (width + side) * inputs
    strip_rows = min(max(_STRIP_BYTES // (row_bytes * stride), 1), rows)
    strip = np.zeros(((strip_rows - 1) * stride + side, row_bytes), np.uint8)
    offsets = np.add.outer(np.arange(side) * row_bytes, np.arange(0, side * inputs, CHANNEL_GROUP))
    starts, shortcut_starts = np.zeros((2, strip_rows * columns + _PIXELS), np.int64)
    corners = np.arange(strip_rows) * (row_bytes * stride), np.arange(columns) * (inputs * stride)
    starts[:-_PIXELS] = np.add.outer(*corners).ravel()
    out = np.empty((count * rows * columns + _PIXELS, outputs), np.uint8)
    added = np.empty(0, np.uint8) if shortcut is None else shortcut.ravel()
    tables, lines = (offsets.ravel(), starts, shortcut_starts), maps.reshape(count, height, width * inputs)
    _fill(lines, side, stride, _constants(layer), added, shortcut_shift, strip.ravel(), tables, out.ravel())
    return out[:-_PIXELS].reshape(count, rows, columns, outputs)
