"""The region of interest around each blob, clustered into a mask."""

from dataclasses import dataclass

import cv2
import numpy as np

from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.published.association import Region
from paracount.assays.leishmania.published.regions import Separation, cluster_bounds, separate
from paracount.tiling import Tile
from paracount_kernels.backend import Array
from paracount_kernels.filters import gaussian, gaussian_radius
from paracount_kernels.grids import containing_pixels


@dataclass(frozen=True)
class Segmentation:
    """The mask is every cluster but the darkest, as for cytoplasm, or `only_brightest`, as for a parasite."""

    step: int
    half_width_px: float
    sigma: float
    clusters: int
    rules: Separation
    only_brightest: bool = False

    @property
    def _half_width(self) -> int:
        return round(self.half_width_px / self.step)

    @property
    def reach_px(self) -> int:
        return self.step * (self._half_width + gaussian_radius(self.sigma) + 2)

    def regions(self, channel: Channel, blobs: Array, tile: Tile) -> list[Region]:
        """Of the blobs in the tile's core."""
        step, half, regions = self.step, self._half_width, []
        image = channel.backend.download(gaussian(channel.backend, channel.shrunk(step), self.sigma))
        blobs = blobs[tile.owns(blobs["centre"])]
        for blob, (y, x) in zip(blobs, containing_pixels(blobs["centre"] - tile.origin, step).tolist(), strict=True):
            top, left = max(y - half, 0), max(x - half, 0)
            pixels = image[top : y + half + 1, left : x + half + 1].copy()
            mask = separate(self._foreground(pixels, int(image[y, x])), (x - left, y - top), self.rules)
            if mask is not None:
                column, row, width, height = cv2.boundingRect(mask)
                corner = tile.window[0].start + (top + row) * step, tile.window[1].start + (left + column) * step
                regions.append(Region(blob, corner, step, mask[row : row + height, column : column + width].copy()))
        return regions

    def _foreground(self, pixels: Array, blob_level: int) -> Array:
        if self.only_brightest:
            level = cluster_bounds(pixels, self.clusters, (int(pixels.min()) + blob_level) // 2)[-1]
        else:
            level = cluster_bounds(pixels, self.clusters, blob_level)[0]
        # A blob that is dimmer than its neighbours is in the foreground all the same.
        return np.asarray(pixels >= min(level, blob_level)).view(np.uint8)
