"""Blobs: the peaks of an image's LoG response, with their positions in the full-size image."""

from dataclasses import dataclass

import numpy as np

from paracount_kernels.backend import NOISE_BLOCK, Array, Backend, Image
from paracount_kernels.grids import SUBPIXELS, block_centres, shrunk_shape
from paracount_kernels.scale_space import Peaks, ScaleSpace, find_peaks


@dataclass(frozen=True)
class Blobs:
    """`centres` are in 1/256 px of the full-size image. `scales` index the sigmas of the scale space."""

    centres: Array
    scales: Array
    responses: Array

    def __len__(self) -> int:
        return len(self.centres)


@dataclass(frozen=True)
class ShrunkGrid:
    """The pixels of an image of size `shape` once it is shrunk by `step`."""

    backend: Backend
    shape: tuple[int, ...]
    step: int

    def positions(self, pixels: Array) -> Array:
        """In 1/256 px of the full-size image, which the last row and column may overhang."""
        return np.asarray(np.minimum(block_centres(pixels, self.step), (np.array(self.shape) - 1) * SUBPIXELS))

    def blobs_above_noise(self, space: ScaleSpace, noise: Image, deviations: float, *, reach: int = 1) -> Blobs:
        """The arguments are those of `find_peaks`."""
        return self._blobs(find_peaks(self.backend, space, noise, deviations, reach=reach))

    def blobs_above(self, space: ScaleSpace, least_response: int) -> Blobs:
        floor = self.backend.xp.full(shrunk_shape(space.smoothed[0].shape, NOISE_BLOCK), least_response, np.uint16)
        return self._blobs(self.backend.peaks(space.smoothed, [floor] * len(space.sigmas), 1, space.gains))

    def _blobs(self, rows: Array) -> Blobs:
        peaks = Peaks.from_rows(rows)
        return Blobs(self.positions(peaks.pixels), peaks.levels, peaks.responses)
