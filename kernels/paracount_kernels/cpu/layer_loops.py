"""A network's layer on the CPU. Numba does not use the 8-bit dot-product instructions, so the inner loop is IR."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numba
import numba.extending
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from paracount_kernels.backend import ACTIVATION_LIMIT, CHANNEL_GROUP, Array, Layer
from paracount_kernels.jit import in_place

# The most pixels whose sums are held in registers at once.
PIXELS = 8
_CACHE_LINE = 64
_BYTE, _SHORT, _INT, _LONG = map(ir.IntType, (8, 16, 32, 64))


@dataclass(frozen=True)
class _Vectors:
    """Emits arithmetic on as many 32-bit lanes as the processor's dot product has."""

    builder: Any
    features: list[str]

    @property
    def lanes(self) -> int:
        return 16 if "+avx512vnni" in self.features else 8

    def of(self, element: Any, per_lane: int = 1) -> Any:
        return ir.VectorType(element, self.lanes * per_lane)

    def constant(self, value: int, element: Any = _INT, per_lane: int = 1) -> Any:
        return ir.Constant(self.of(element, per_lane), [value] * self.lanes * per_lane)

    def load(self, start: Any, index: Any, kind: Any) -> Any:
        return self.builder.load(self.builder.bitcast(self.builder.gep(start, [index]), kind.as_pointer()), align=1)

    def repeated(self, group: Any) -> Any:
        """The eight bytes, in each pair of lanes."""
        pairs = self.lanes // 2
        first = self.builder.insert_element(ir.Constant(ir.VectorType(_LONG, pairs), None), group, _INT(0))
        filled = self.builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INT, pairs), None))
        return self.builder.bitcast(filled, self.of(_INT))

    def _call(self, name: str, result: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), operands)

    def pair_sums(self, *vectors: Any) -> Any:
        """Of neighbouring elements, in one vector or in two end to end."""
        count = sum(vector.type.count for vector in vectors)
        picks = (ir.Constant(ir.VectorType(_INT, count // 2), list(range(first, count, 2))) for first in (0, 1))
        return self.builder.add(*(self.builder.shuffle_vector(vectors[0], vectors[-1], pick) for pick in picks))

    def add_products(self, sums: Any, activations: Any, weights: Any) -> Any:
        """Each lane gains the products of its four bytes. Activations have 7 bits, so two products fit 16."""
        builder, shorts = self.builder, self.of(_SHORT, 4)
        if {"+avx512vnni", "+avxvnni"} & set(self.features):
            return self._call(f"llvm.x86.avx512.vpdpbusd.{32 * self.lanes}", sums.type, sums, activations, weights)
        left, right = (builder.bitcast(vector, self.of(_BYTE, 4)) for vector in (activations, weights))
        if "+avx2" in self.features:
            pairs = self._call("llvm.x86.avx2.pmadd.ub.sw", self.of(_SHORT, 2), left, right)
            products = self._call("llvm.x86.avx2.pmadd.wd", sums.type, pairs, self.constant(1, _SHORT, 2))
        else:
            pairs = self.pair_sums(builder.mul(builder.zext(left, shorts), builder.sext(right, shorts)))
            products = self.pair_sums(builder.sext(pairs, self.of(_INT, 2)))
        return builder.add(sums, products)

    def store_activations(self, sums: Any, start: Any, index: Any) -> None:
        builder = self.builder
        for beyond, limit in (("<", self.constant(0)), (">", self.constant(ACTIVATION_LIMIT))):
            sums = builder.select(builder.icmp_signed(beyond, sums, limit), limit, sums)
        address = builder.bitcast(builder.gep(start, [index]), self.of(_BYTE).as_pointer())
        builder.store(builder.trunc(sums, self.of(_BYTE)), address, align=1)


def _emit_strip(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """Loading is what limits it, so each load of eight inputs feeds two vectors, in which an output has two lanes."""
    pairs = zip(signature.args, arguments, strict=True)
    arrays = [context.make_array(kind)(context, builder, value) for kind, value in pairs]
    source, starts, offsets, weights, bias, shifts, shortcut, shortcut_starts, gains, out = (one.data for one in arrays)
    _, count, groups, _, outputs, _, shortcut_bytes, *_ = (one.nitems for one in arrays)
    vectors, index = _Vectors(builder, context.codegen().magic_tuple()[2].split(",")), outputs.type
    # Processors with the narrower vectors also have half the registers.
    ints, together = vectors.of(_INT), PIXELS * vectors.lanes // 16

    def at(data: Any, table: Any, pixel: Any) -> Any:
        return builder.gep(data, [vectors.load(table, pixel, index)])

    with (
        cgutils.for_range_slice(builder, index(0), count, index(together)) as (first_pixel, _),
        cgutils.for_range_slice(builder, index(0), outputs, index(vectors.lanes)) as (channel, _),
    ):
        pixels = [builder.add(first_pixel, index(number)) for number in range(together)]
        corners = [at(source, starts, pixel) for pixel in pixels]
        halves = [[cgutils.alloca_once_value(builder, vectors.constant(0)) for _ in range(2)] for _ in pixels]
        with cgutils.for_range(builder, groups) as group:
            offset, row = (
                vectors.load(offsets, group.index, index),
                builder.add(builder.mul(group.index, outputs), channel),
            )
            factors = [
                vectors.load(weights, builder.add(row, index(half * vectors.lanes // 2)), ints) for half in (0, 1)
            ]
            for corner, sums in zip(corners, halves, strict=True):
                activations = vectors.repeated(vectors.load(corner, offset, _LONG))
                for total, factor in zip(sums, factors, strict=True):
                    builder.store(vectors.add_products(builder.load(total), activations, factor), total)
        start, gain, shift = (vectors.load(by_output, channel, ints) for by_output in (bias, gains, shifts))
        totals = [builder.add(start, vectors.pair_sums(*map(builder.load, sums))) for sums in halves]
        with builder.if_else(builder.icmp_signed(">", shortcut_bytes, index(0))) as branches:
            for has_shortcut, branch in zip((True, False), branches, strict=True):
                with branch:
                    for pixel, total in zip(pixels, totals, strict=True):
                        if has_shortcut:
                            added = vectors.load(at(shortcut, shortcut_starts, pixel), channel, vectors.of(_BYTE))
                            total = builder.add(total, builder.mul(builder.zext(added, ints), gain))
                        place = builder.add(builder.mul(outputs, pixel), channel)
                        vectors.store_activations(builder.ashr(total, shift), out, place)


@numba.extending.intrinsic  # type: ignore[untyped-decorator]
def _fill_strip(
    typing_context: Any,
    source: Any,
    starts: Any,
    offsets: Any,
    weights: Any,
    bias: Any,
    shifts: Any,
    shortcut: Any,
    shortcut_starts: Any,
    gains: Any,
    out: Any,
) -> Any:
    """A pixel for each of `starts`, which reads a group of inputs at every offset from there in `source`.

    It goes on to a multiple of `PIXELS`, for which the tables and `out` must have room.
    """
    kinds = source, starts, offsets, weights, bias, shifts, shortcut, shortcut_starts, gains, out
    return numba.void(*kinds), _emit_strip


@lru_cache(128)
def constants_of(layer: Layer) -> tuple[Array, Array, Array, Array]:
    grouped = layer.grouped_weights
    # A load that straddles two cache lines takes twice as long.
    room = np.empty(grouped.nbytes + _CACHE_LINE, np.int8)
    aligned = room[-room.ctypes.data % _CACHE_LINE :][: grouped.nbytes].view(np.int64).reshape(grouped.shape)
    aligned[:] = grouped
    return aligned, layer.bias, layer.shifts, layer.shortcut_gains


@in_place
def layer(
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
    strip_rows, strip_row_bytes = (len(starts) - PIXELS) // columns, row_bytes + side * inputs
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
            corners, out = starts[: (bottom - top) * columns], flat_out[(image * rows + top) * columns * outputs :]
            _fill_strip(strip, corners, offsets, weights, bias, shifts, shortcut, shortcut_starts, gains, out)
