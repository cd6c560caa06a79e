"""The CUDA back end's primitives for objects: the kernels of objects.cu."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from paracount_kernels.backend import Array, Column, Image, Statistic
from paracount_kernels.cuda.device import Device, fields_in
from paracount_kernels.cuda.tables import DeviceTable

_THREADS_PER_POINT = 32
_MOST_RINGS_OR_SPOKES = 16


class CudaObjects(Device):
    def _dense(self, column: Column, kind: DTypeLike) -> Column:
        """As a kernel reads it."""
        return self.xp.ascontiguousarray(column, kind)

    def table(self, columns: np.dtype[np.void], like: DeviceTable) -> DeviceTable:
        return DeviceTable(self.xp, columns, like.live, {}, like.fields)

    def joined(self, tables: Sequence[DeviceTable]) -> DeviceTable:
        def join(columns: Sequence[Column]) -> Column:
            return self.xp.concatenate([*map(tables[0].by_field, columns)], axis=1).reshape(-1, *columns[0].shape[1:])

        names = {name for table in tables for name in table.columns}
        columns = {name: join([table[name] for table in tables]) for name in names}
        return tables[0].with_rows(join([table.live for table in tables]), columns)

    def sorted_by(self, table: DeviceTable, keys: Column, room: int | None = None) -> DeviceTable:
        firsts = self.xp.arange(0, len(table), len(table) // table.fields)[:, None]
        rows = (self.xp.argsort(table.by_field(keys), axis=1, kind="stable")[:, :room] + firsts).ravel()
        return table.with_rows(table.live[rows], {name: column[rows] for name, column in table.columns.items()})

    def packed(self, table: DeviceTable) -> DeviceTable:
        room = self._room_for(table.by_field(table.live).sum(axis=1))
        return self.sorted_by(table, (~table.live).astype(np.uint8), room)

    def at(self, maps: Image, pixels: Column) -> Column:
        if isinstance(pixels, np.ndarray):
            return self.download(self.at(maps, self.upload(pixels)))
        fields = (self.xp.arange(len(pixels)) // (len(pixels) // len(maps)),) if maps.ndim == 4 else ()
        return maps[*fields, pixels[:, 0], pixels[:, 1]]

    def frames(self, centres: Column, axes: Column, step: int) -> Column:
        axes = self._dense(self.constant(axes) if isinstance(axes, np.ndarray) else axes, np.float64)
        arguments = self._dense(centres, np.int64), len(centres), axes, axes.size // 4, step
        return self._fill("frames", self.xp.empty((len(centres), 6), np.int32), *arguments)

    def sample(self, image: Image, frames: Column, pattern: Array) -> Column:
        if isinstance(frames, np.ndarray):
            return self.download(self.sample(image, self.upload(frames), pattern))
        out, fields = self.xp.empty((len(frames), len(pattern)), np.uint16), fields_in(image)
        arguments = frames, len(frames) // fields, self.constant(pattern), len(pattern)
        return self._fill("sample", out, image, *image.shape[-2:], *arguments, fields=fields)

    def ring_statistics(self, rings: Column, harmonics: Array) -> Column:
        out = self.xp.empty((len(rings), len(Statistic)), np.float32)
        arguments = self._dense(rings, np.uint16), *rings.shape, self.constant(harmonics)
        return self._fill("ring_statistics", out, *arguments, threads=len(rings))

    def shares(self, values: Column, levels: Array, base: Column, contrast: Column) -> Column:
        arguments = self._dense(values, np.float32), *values.shape, self.constant(levels), base, contrast
        return self._fill("shares", self.xp.empty(values.shape, np.float32), *arguments)

    def blank_outside(
        self, samples: Column, pattern: Array, centres: Column, axes: Column, shape: Sequence[int]
    ) -> Column:
        frames = self._dense(centres, np.int64), self._dense(axes, np.float64)
        arguments = samples, *samples.shape, self.constant(pattern), *frames, *shape
        out = self.xp.empty(samples.shape[:2], np.float32)
        return self._fill("blank_outside", out, *arguments, threads=len(samples))

    def trace_edges(self, samples: Column, prior: Array) -> tuple[Column, Column]:
        assert max(samples.shape[1:]) <= _MOST_RINGS_OR_SPOKES
        edges, falls = (self.xp.empty((len(samples), samples.shape[2]), np.float32) for _ in range(2))
        self._fill("trace_edges", falls, samples, *samples.shape, self.constant(prior), edges, threads=len(samples))
        return edges, falls

    def fit_ellipses(self, radii: Column, directions: Array, axes: Column) -> tuple[Column, Column]:
        offsets, fitted = self.xp.empty((len(radii), 2), np.float64), self.xp.empty((len(radii), 2, 2), np.float64)
        outlines = self._dense(radii, np.float32), *radii.shape, self.constant(directions)
        self._fill("fit_ellipses", fitted, *outlines, self._dense(axes, np.float64), offsets, threads=len(radii))
        return offsets, fitted

    def _points(self, points: Column | DeviceTable, fields: int) -> tuple[Column, Column, int]:
        if isinstance(points, DeviceTable):
            return self._dense(points["centre"], np.int64), self._dense(points.live, bool), len(points) // fields
        return self._dense(points, np.int64), self.xp.ones(len(points), bool), len(points) // fields

    def close_pairs(
        self, points: Column | DeviceTable, others: Column | DeviceTable, distance: int
    ) -> tuple[Column, Column]:
        fields = others.fields if isinstance(others, DeviceTable) else 1
        arguments = *self._points(points, fields), *self._points(others, fields), distance
        counts = self._fill("count_pairs", self.xp.empty(len(points), np.int64), *arguments, fields=fields)
        ends = self._dense(self.xp.cumsum(counts.reshape(fields, -1), axis=1), np.int64)
        room = self._room_for(ends[:, -1].copy())
        first, second = self.xp.full((2, fields * room), -1, np.int64)
        self._fill("list_pairs", second, *arguments, ends, room, first, threads=len(points), fields=fields)
        return first, second

    def pair_levels(
        self, points: Column, point_rows: Column, ellipses: DeviceTable, rows: Column
    ) -> tuple[Column, Column]:
        levels, distances = (self.xp.empty(len(rows), np.float64) for _ in range(2))
        whole = (self._dense(column, np.int64) for column in (points, point_rows, ellipses["centre"], rows))
        self._fill("pair_levels", distances, *whole, self._dense(ellipses["axes"], np.float64), len(rows), levels)
        return levels, distances

    def lowest(self, groups: Column, cost: Column, count: int) -> Column:
        arguments = self._dense(groups, np.int64), self._dense(cost, np.float64), len(groups)
        return self._fill("lowest", self.xp.full(count, -1, np.int64), *arguments, threads=len(groups))

    def leave_to_nearest(self, pixels: Column, pairs: tuple[Column, Column], offsets: Array, values: Column) -> None:
        arguments = self._dense(pixels, np.int64), *pairs, len(pairs[0]), self.constant(offsets), len(offsets)
        self._fill("leave_to_nearest", values, *arguments, threads=len(pairs[0]) * len(offsets))

    def product(self, rows: Column, matrix: Array) -> Column:
        # cuBLAS may be set to drop bits, and takes longer to load than a plate's products do.
        arguments = self._dense(rows, np.float32), len(rows), self.constant(matrix.astype(np.float64)), *matrix.shape
        return self._fill("product", self.xp.empty((len(rows), matrix.shape[1]), np.float64), *arguments)

    def rbf_sums(self, points: Column, vectors: Array, weights: Array, table: Array, shift: int) -> Column:
        if isinstance(points, np.ndarray):
            return self.download(self.rbf_sums(self.upload(points), vectors, weights, table, shift))
        out = self.xp.zeros(len(points), np.int64)
        model = self.constant(vectors.T), *vectors.shape, *map(self.constant, (weights, table)), len(table) - 1
        arguments = self._dense(points, np.int8), len(points), *model, shift, _THREADS_PER_POINT
        return self._fill("rbf_sums", out, *arguments, threads=len(points) * _THREADS_PER_POINT)
