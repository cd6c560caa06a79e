"""Table 3's 28 features of geometry. The paper only names them; docs/methods-malaria.md defines the unclear ones."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from paracount_kernels.backend import Array

GEOMETRY = (
    *("max_diameter", "min_diameter", "perimeter", "hull_area", "area", "box_area", "equivalent_diameter"),
    *("eccentricity", "elongation", "solidity", "extent", "circularity", "elliptical_symmetry", "axis_ratio"),
    *("radial_variance", "compactness", "box_ratio", "lengthening"),
    *("asymmetry_major", "asymmetry_minor", "asymmetry_mean", "area_ratio_major", "area_ratio_minor"),
    *("asymmetry_celebi", "irregularity_a", "irregularity_b", "irregularity_c", "irregularity_d"),
)


@dataclass(frozen=True)
class Frame:
    """A mask's pixels about its centre of mass, and its axes of inertia as rows, the major first."""

    mask: Array
    centre: Array
    offsets: Array
    axes: Array
    variances: Array

    @classmethod
    def of(cls, mask: Array) -> "Frame":
        pixels = np.argwhere(mask)
        offsets = pixels - (centre := pixels.mean(axis=0))
        variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets))
        return cls(mask, centre, offsets, axes.T[::-1], np.maximum(variances[::-1], 0))

    def folded(self, axis: int) -> tuple[Array, Array]:
        """Per pixel: the one that folding about the axis lays on it, and whether that one is in the mask."""
        normal = self.axes[1 - axis]
        mirrored = np.rint(self.centre + self.offsets - 2 * np.outer(self.offsets @ normal, normal)).astype(int)
        clipped = mirrored.clip(0, np.array(self.mask.shape) - 1)
        return clipped, self.mask[clipped[:, 0], clipped[:, 1]] & (clipped == mirrored).all(axis=1)


def geometry(frame: Frame, circle_px: float) -> list[float]:
    """Lengths and areas are in optical circles and their squares."""
    contours = cv2.findContours(frame.mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    border, area = max(contours, key=len), len(frame.offsets)
    # Pixels are squares, so the hull passes through their corners.
    corners = (cv2.convexHull(border) + np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)]) / 2).reshape(-1, 2)
    hull = cv2.convexHull(corners.astype(np.float32))
    points, hull_area, perimeter = hull[:, 0].astype(float), cv2.contourArea(hull), cv2.arcLength(border, True)
    sides = np.roll(points, 1, axis=0) - points
    longest = math.sqrt(((points[:, None] - points) ** 2).sum(axis=2).max())
    shortest = np.ptp(points @ (sides[:, ::-1] * (1, -1) / np.hypot(*sides.T)[:, None]).T, axis=0).min()
    radii = np.hypot(*(border[:, 0, ::-1] - frame.centre).T) + 0.5
    height, width = np.ptp(frame.offsets, axis=0) + 1
    major, minor = frame.variances + 1 / 12
    along = frame.offsets @ frame.axes.T
    in_ellipse = int((along[:, 0] ** 2 / major + along[:, 1] ** 2 / minor <= 4).sum())
    unmatched = [1 - frame.folded(axis)[1].mean() for axis in (0, 1)]
    halves = [sorted(((side > 1e-6).sum() + 1, (side < -1e-6).sum() + 1)) for side in along.T[::-1]]
    equivalent = math.sqrt(4 * area / math.pi)
    return [
        *(length / circle_px for length in (longest, shortest, perimeter)),
        *(size / circle_px**2 for size in (hull_area, area, height * width)),
        equivalent / circle_px,
        math.sqrt(1 - frame.variances.min() / frame.variances.max()),
        radii.min() / radii.max(),
        area / hull_area,
        area / (height * width),
        4 * math.pi * area / perimeter**2,
        2 * in_ellipse / (area + 4 * math.pi * math.sqrt(major * minor)),
        math.sqrt(minor / major),
        radii.var() / radii.mean() ** 2,
        equivalent / longest,
        width / height,
        minor / major,
        *unmatched,
        sum(unmatched) / 2,
        *(small / large for small, large in halves),
        min(unmatched),
        perimeter / area * circle_px,
        perimeter / longest,
        perimeter * (1 / shortest - 1 / longest),
        (longest - shortest) / circle_px,
    ]
