"""A 3 x 3 layer with a quarter of the multiplications, by Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016).

The sums are exact. The kernel's transform is scaled to whole numbers, which makes every sum 576 times too large. All
steps are right modulo 2**32, where 9 has an inverse, and a shift takes away the remaining 64.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from paracount_kernels.backend import ACTIVATION_LIMIT, OUTPUT_GROUP, Array, Layer
from paracount_kernels.cpu.emitting import (
    BYTE,
    INT,
    SHORT,
    Value,
    emitted,
    has,
    has_dot_product,
    pair_products,
    store_activations,
)
from paracount_kernels.cpu.layer_loops import aligned
from paracount_kernels.jit import in_place

# A square of outputs has this side. Its transformed inputs have so many terms, each of which is a vector of channels.
_SIDE, _TERMS, _LANES = 4, 36, OUTPUT_GROUP
# Its last row is halved, so that the transformed weights fit 16 bits.
_ALONG_A_LINE = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 12]], np.float32)
_KERNEL_TRANSFORM = np.kron(_ALONG_A_LINE, _ALONG_A_LINE)
_NINTH, _SCALE_BITS = pow(9, -1, 2**32), 6
# The transformed weights are eight times the size, so fewer squares do not repay reading them.
_FEWEST_SQUARES, _MOST_SQUARES = 8, 32


def _spread(line: Sequence[Any]) -> list[Any]:
    a, b, c, d, e, f = line
    even, odd, far_even, far_odd = e - 4 * c, d - 4 * b, e - c, d - b
    first, last = 4 * (a - c) + far_even, f - d - 4 * far_odd
    return [first, even + odd, even - odd, far_even + 2 * far_odd, far_even - 2 * far_odd, last]


def _gathered(line: Sequence[Any]) -> list[Any]:
    a, b, c, d, e, f = line
    even, odd, far_even, far_odd = b + c, b - c, d + e, d - e
    return [a + even + far_even, odd + 2 * far_odd, even + 4 * far_even, odd + 8 * far_odd + 2 * f]


@emitted
def _transform_inputs(corner: Value, blank: Value, terms: Value, *numbers: Value) -> None:
    """Of the square at `corner`. What lies beyond the map is read from `blank`, which is 0."""
    top, left, height, width, inputs, squares = numbers
    # The square itself lies in the map, so only its rim can be outside.
    rows, columns = (
        {0: first.compare(">", 0), 5: (first + _SIDE).compare("<", side)}
        for first, side in ((top, height), (left, width))
    )

    def pixel(y: int, x: int, channel: Value) -> Value:
        start = corner.at((width * (y - 1) + (x - 1)) * inputs + channel)
        for inside in filter(None, (rows.get(y), columns.get(x))):
            start = start.where(inside, blank)
        return start.load(BYTE, _LANES).converted("zext", SHORT)

    for channel in inputs.steps(_LANES):
        spread_rows = [_spread([pixel(y, x, channel) for x in range(6)]) for y in range(6)]
        for x, column in enumerate(zip(*spread_rows, strict=True)):
            for y, term in enumerate(_spread(column)):
                terms.at((6 * y + x) * squares * inputs + channel).store(term)


@emitted
def _multiply(terms: Value, weights: Value, sums: Value, count: Value, inputs: Value) -> None:
    """For one term and one group of outputs, in `count` squares and on to a multiple of eight."""
    together = 8 if has("avx512bw") else 4
    for first in count.steps(together):
        totals = [sums.zeros(_LANES) for _ in range(together)]
        for group in inputs.steps(8):
            for channel in (group + step for step in range(0, 8, 2)):
                factors = weights.at(channel * _LANES).load(SHORT, 2 * _LANES)
                for square, total in enumerate(totals):
                    pair = terms.at((first + square) * inputs + channel).load(INT, 1).picked([0] * _LANES)
                    total.store(total.load(INT, _LANES) + pair_products(pair.view(SHORT), factors))
        for square, total in enumerate(totals):
            sums.at((first + square) * _LANES).store(total.load(INT, _LANES))


@emitted
def _transform_outputs(sums: Value, by_output: Value, shortcut: Value, corner: Value, *numbers: Value) -> None:
    """Of one group of outputs. With no shortcut, `coarser` is negative."""
    top, left, width, outputs, squares, coarser = numbers
    bias, shifts, gains = (by_output.at(part * _LANES).load(INT, _LANES) for part in range(3))
    for has_shortcut in coarser.compare(">=", 0).cases():
        columns = [
            _gathered([sums.at((6 * y + x) * _LANES * squares).load(INT, _LANES) for y in range(6)]) for x in range(6)
        ]
        for y, row in enumerate(zip(*columns, strict=True)):
            for x, scaled in enumerate(_gathered(row)):
                total = (scaled * _NINTH >> _SCALE_BITS) + bias
                if has_shortcut:
                    place = (top + y >> coarser) * ((width - 1 >> coarser) + 1) + (left + x >> coarser)
                    total += shortcut.at(place * outputs).load(BYTE, _LANES).converted("zext", INT) * gains
                store_activations(total >> shifts, corner.at((width * y + x) * outputs))


@in_place
def _fill(maps: Array, constants: tuple[Array, Array], shortcut: Array, coarser: int, scratch: Any, out: Array) -> None:
    """The last square of a row or a column is moved inwards, and makes some outputs again."""
    (count, height, width, inputs), outputs = maps.shape, out.shape[3]
    (weights, by_output), (terms, sums, places, blank) = constants, scratch
    down, across, squares = -(-height // _SIDE), -(-width // _SIDE), terms.shape[1]
    for first in range(0, count * down * across, len(places)):
        some = min(len(places), count * down * across - first)
        for square in range(some):
            row, column = divmod(first + square, across)
            image, top, left = row // down, min(row % down * _SIDE, height - _SIDE), min(column * _SIDE, width - _SIDE)
            places[square, 0], places[square, 1], places[square, 2] = image, top, left
            corner = maps[image, top, left]
            _transform_inputs((corner, blank, terms[0, square], top, left, height, width, inputs, squares))
        for group in range(len(weights)):
            for term in range(_TERMS):
                _multiply((terms[term], weights[group, term], sums[term], some, inputs))
            for square in range(some):
                image, top, left = places[square, 0], places[square, 1], places[square, 2]
                added, corner = shortcut[image, group * _LANES :], out[image, top, left, group * _LANES :]
                _transform_outputs(
                    (sums[0, square], by_output[group], added, corner, top, left, width, outputs, squares, coarser)
                )


@lru_cache(128)
def _constants(layer: Layer) -> tuple[Array, Array] | None:
    """None if a sum could lose its highest bits."""
    magnitudes = np.abs(layer.weights).view(np.uint8).reshape(-1, len(layer.bias))
    if int(magnitudes.sum(axis=0, dtype=np.uint32).max()) * ACTIVATION_LIMIT >= 2 ** (31 - _SCALE_BITS):
        return None
    # By group of outputs, place in the kernel, pair of inputs, output, and input of the pair.
    by_group = layer.weights.reshape(9, -1, 2, len(layer.bias) // _LANES, _LANES).transpose(2, 3, 0, 1, 4)
    weights = np.stack([*by_group], axis=-1)
    transformed = aligned((len(weights), _TERMS, weights[0, 0].size), np.int16)
    for target, group in zip(transformed, weights, strict=True):
        target[:] = _KERNEL_TRANSFORM @ group.reshape(9, -1)
    by_output = np.stack([part.reshape(-1, _LANES) for part in (layer.bias, layer.shifts, layer.shortcut_gains)], 1)
    return transformed, by_output


def repays(maps: Array, layer: Layer) -> bool:
    """The 8-bit dot product does as much in an instruction as this saves."""
    count, height, width, inputs = maps.shape
    fits = (len(layer.weights), layer.stride, inputs % _LANES) == (3, 1, 0) and min(height, width) >= _SIDE
    enough = count * height * width >= _FEWEST_SQUARES * _SIDE**2
    return fits and enough and not has_dot_product() and _constants(layer) is not None


def layer(maps: Array, layer: Layer, shortcut: Array | None, shortcut_shift: int) -> Array:
    constants, (count, height, width, inputs) = _constants(layer), maps.shape
    assert constants
    # Few channels stay in the first cache with few squares. Many do not, so their weights must serve more squares.
    squares = min(max(inputs // 32 * 8, _FEWEST_SQUARES), _MOST_SQUARES)
    # With one more, the terms do not all fall in one set of the cache.
    terms, sums = aligned((_TERMS, squares + 1, inputs), np.int16), aligned((_TERMS, squares + 1, _LANES), np.int32)
    scratch = terms, sums, np.empty((squares, 3), np.int64), np.zeros(_LANES, np.uint8)
    out = np.empty((count, height, width, len(layer.bias)), np.uint8)
    added, coarser = (out, -1) if shortcut is None else (shortcut, shortcut_shift)
    _fill(maps, constants, added.reshape(count, -1), coarser, scratch, out)
    return out
