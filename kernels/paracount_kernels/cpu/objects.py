"""The CPU's primitives for objects. Its tables are structured arrays, and have no spare rows."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from paracount_kernels.backend import Array, Statistic
from paracount_kernels.cpu import loops, outline_loops, pair_loops, ring_loops

# Products of this many points with the vectors stay in the processor's cache.
_POINTS_PER_PRODUCT = 256


def _centres(points: Array) -> Array:
    return np.ascontiguousarray(points["centre"] if points.dtype.names else points)


class CpuObjects:
    def at_once[Value](self, work: Callable[[], Value], kind: Hashable, fields: int = 1) -> list[Value]:
        assert fields == 1
        return [work()]

    def constant(self, array: Array) -> Array:
        return array

    def table(self, columns: np.dtype[np.void], like: Array) -> Array:
        return np.zeros(len(like), columns)

    def joined(self, tables: Sequence[Array]) -> Array:
        # NumPy would copy them a column at a time, several times more slowly.
        return np.concatenate([table.view(f"V{table.itemsize}") for table in tables]).view(tables[0].dtype)

    def sorted_by(self, table: Array, keys: Array) -> Array:
        return table.take(np.argsort(keys, kind="stable"))

    def packed(self, table: Array) -> Array:
        return table

    def at(self, maps: Array, pixels: Array) -> Array:
        return np.asarray(maps[pixels[:, 0], pixels[:, 1]])

    def frames(self, centres: Array, axes: Array, step: int) -> Array:
        out = np.empty((len(centres), 6), np.int32)
        ring_loops.frames(np.ascontiguousarray(centres), np.ascontiguousarray(axes, float).reshape(-1, 4), step, out)
        return out

    def sample(self, image: Array, frames: Array, pattern: Array) -> Array:
        out = np.empty((len(frames), len(pattern)), np.uint16)
        image = np.pad(image, (0, 1), "edge") if 1 in image.shape else image
        loops.sample(image, frames, pattern, out.ravel())
        return out

    def ring_statistics(self, rings: Array, harmonics: Array) -> Array:
        out = np.empty((len(rings), len(Statistic)), np.float32)
        ring_loops.statistics(np.ascontiguousarray(rings), harmonics, out)
        return out

    def shares(self, values: Array, levels: Array, base: Array, contrast: Array) -> Array:
        out = np.empty(values.shape, np.float32)
        ring_loops.shares(np.ascontiguousarray(values), levels, base, contrast, out)
        return out

    def blank_outside(self, samples: Array, pattern: Array, centres: Array, axes: Array, shape: Sequence[int]) -> Array:
        centres, axes = np.ascontiguousarray(centres), np.ascontiguousarray(axes)
        return outline_loops.blank_outside(samples, pattern, centres, axes, *shape)

    def trace_edges(self, samples: Array, prior: Array) -> tuple[Array, Array]:
        return outline_loops.trace_edges(samples, prior)

    def fit_ellipses(self, radii: Array, directions: Array, axes: Array) -> tuple[Array, Array]:
        return outline_loops.fit_ellipses(radii, directions, np.ascontiguousarray(axes))

    def close_pairs(self, points: Array, others: Array, distance: int) -> tuple[Array, Array]:
        first, second = pair_loops.close_pairs(_centres(points), _centres(others), distance)
        return first, second

    def pair_levels(self, points: Array, point_rows: Array, ellipses: Array, rows: Array) -> tuple[Array, Array]:
        columns = points, point_rows, ellipses["centre"], ellipses["axes"], rows
        return pair_loops.pair_levels(*map(np.ascontiguousarray, columns))

    def lowest(self, groups: Array, cost: Array, count: int) -> Array:
        best = np.full(count, -1)
        pair_loops.lowest(np.ascontiguousarray(groups, np.int64), np.ascontiguousarray(cost, np.float64), best)
        return best

    def leave_to_nearest(self, pixels: Array, pairs: tuple[Array, Array], offsets: Array, values: Array) -> None:
        pair_loops.leave_to_nearest(np.ascontiguousarray(pixels), *pairs, offsets, values)

    def product(self, rows: Array, matrix: Array) -> Array:
        return np.asarray(rows @ matrix)

    def rbf_sums(self, points: Array, vectors: Array, weights: Array, table: Array, shift: int) -> Array:
        # Sums of up to 1,024 products of int8 are whole numbers below 2**24, so float32 is exact on any BLAS.
        left, right = points.astype(np.float32), vectors.astype(np.float32)
        point_norms, vector_norms = (np.einsum("ij,ij->i", side, side).astype(np.int32) for side in (left, right))
        out = np.empty(len(points), np.int64)
        for start in range(0, len(points), _POINTS_PER_PRODUCT):
            rows = slice(start, start + _POINTS_PER_PRODUCT)
            loops.rbf_sums(left[rows] @ right.T, point_norms[rows], vector_norms, weights, table, shift, out[rows])
        return out
