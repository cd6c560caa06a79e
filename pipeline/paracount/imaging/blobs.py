"""Blobs: the peaks of an image's LoG response, with their positions in the full-size image."""

from dataclasses import dataclass

import numpy as np

from paracount_kernels.backend import NOISE_BLOCK, Backend, Column, Image, Table
from paracount_kernels.columns import moved_inside, table_like
from paracount_kernels.grids import block_centres, shrunk_shape
from paracount_kernels.scale_space import ScaleSpace, find_peaks

# `centre` is in 1/256 px of the full-size image, and `scale` indexes the sigmas of the scale space.
BLOB = np.dtype([("centre", np.int64, 2), ("scale", np.int64), ("response", np.int64)])


@dataclass(frozen=True)
class ShrunkGrid:
    """The pixels of an image of size `shape` once it is shrunk by `step`."""

    backend: Backend
    shape: tuple[int, ...]
    step: int

    def positions(self, pixels: Column) -> Column:
        """In 1/256 px of the full-size image, which the last row and column may overhang."""
        return moved_inside(block_centres(pixels, self.step), self.shape)

    def blobs_above_noise(self, space: ScaleSpace, noise: Image, deviations: float, *, reach: int = 1) -> Table:
        """`BLOB` rows. The arguments are those of `find_peaks`."""
        return self._blobs(find_peaks(self.backend, space, noise, deviations, reach=reach))

    def blobs_above(self, space: ScaleSpace, least_response: int) -> Table:
        floor = self.backend.xp.full(shrunk_shape(space.smoothed[0].shape, NOISE_BLOCK), least_response, np.uint16)
        return self._blobs(self.backend.peaks(space.smoothed, [floor] * len(space.sigmas), 1, space.gains))

    def _blobs(self, peaks: Table) -> Table:
        centres = self.positions(peaks["pixel"])
        return table_like(peaks, BLOB, centre=centres, scale=peaks["level"], response=peaks["response"])
