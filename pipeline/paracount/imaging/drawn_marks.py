"""Scale bars and text that were drawn onto a fluorescence picture. No lens gives edges as straight and abrupt."""

import cv2
import numpy as np

from paracount_kernels.backend import Array

# Shares of the way from the picture's darkest level to its brightest. A JPEG or smoothed text is not quite at either.
_INK, _GROUND = 0.8, 0.4
# In px: a straight edge that falls to the ground within one pixel, and one that takes two.
_STROKE, _BAR = 9, 25
_THICKEST_STROKE, _THICKEST_BAR, _TEXT_REACH, _FRINGE, _FILL_RADII = 7, 24, 24, 2, (14, 4)
MARK_REACH_PX = _BAR + _THICKEST_STROKE + max(_TEXT_REACH, _THICKEST_BAR) + _FRINGE + max(_FILL_RADII)


def without_drawn_marks(pixels: Array, low: float, high: float) -> Array:
    """Marks take the mean of what lies around them. `low` and `high` are the extremes of the whole picture."""
    ink, ground = (pixels >= low + _INK * (high - low)).view(np.uint8), pixels <= low + _GROUND * (high - low)
    thin = (ink > _grown(_opened(ink, (_THICKEST_STROKE, _THICKEST_STROKE)), 1)).view(np.uint8)
    marks: Array = _straight_edges(ink, thin, ground) | _straight_edges(ink.T, thin.T, ground.T).T
    if not marks.any():
        return pixels
    letters = _grown(marks, _TEXT_REACH) & thin
    for _ in range(_THICKEST_BAR):
        marks = _grown(marks, 1) & ink
    hidden = _grown(marks | letters, _FRINGE) > 0
    filled = np.where(hidden, pixels.dtype.type(low), pixels)
    # Whole numbers, so that every tile's sums are the same.
    levels = np.rint((filled.astype(np.float64) - low) * (65535 / (high - low)))
    for radius in _FILL_RADII:
        sums, counts = (
            cv2.boxFilter(part, -1, (2 * radius + 1,) * 2, normalize=False, borderType=cv2.BORDER_CONSTANT)
            for part in (levels, 1.0 - hidden)
        )
        known = hidden & (counts > 0)
        filled[known] = low + sums[known] / counts[known] * ((high - low) / 65535)
    return filled


def _straight_edges(ink: Array, thin: Array, ground: Array) -> Array:
    """Along the rows."""
    edges, padded = np.zeros(ink.shape, np.uint8), np.pad(ground, [(2, 2), (0, 0)])
    for side in (-1, 1):
        near, far = (padded[2 + side * step :][: len(ink)] for step in (1, 2))
        edges |= _opened(thin & near, (1, _STROKE)) | _opened(ink & far, (1, _BAR))
    return edges


def _opened(mask: Array, shape: tuple[int, int]) -> Array:
    return np.asarray(cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones(shape, np.uint8), borderValue=0))


def _grown(mask: Array, radius: int) -> Array:
    return np.asarray(cv2.dilate(mask, np.ones((2 * radius + 1,) * 2, np.uint8)))
