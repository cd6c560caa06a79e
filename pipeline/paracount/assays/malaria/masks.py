"""The cytoplasm and chromatin of each parasite, and the features of shape and host cell from which species are told.

Each large training set holds one species, so colour would only give away the laboratory. None is used here.
"""

import cv2
import numpy as np

from paracount.assays.malaria.cells import nearest_cells
from paracount.assays.malaria.densities import GLASS, UNIT
from paracount.assays.malaria.findings import RING, STAGES, TROPHOZOITE
from paracount.assays.malaria.stains import Scale, Stains
from paracount.imaging.ellipses import diameters, roundness
from paracount.learning.features import Features, soft_ratio
from paracount_kernels.backend import Array, Column
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.points import close_pairs, suppress
from paracount_kernels.radial import circles, sample_pattern

_SPACING_UM, _HALF = 0.25, 30
MASK_REACH_UM = _SPACING_UM * _HALF * 2
_OFFSETS = np.mgrid[-_HALF : _HALF + 1, -_HALF : _HALF + 1].reshape(2, -1)
_PATTERN = np.rint(_OFFSETS.T * _SPACING_UM * SUBPIXELS).astype(np.int32)
_DISTANCES_UM = np.sqrt((_OFFSETS**2).sum(axis=0)) * _SPACING_UM
_SIDE, _PITCH = 2 * _HALF + 1, 2 * _HALF + 3
_EVERY_THIRD = (_OFFSETS % 3 == 0).all(axis=0)
_MOMENTS = np.array([np.ones(_SIDE**2), *_OFFSETS, *_OFFSETS**2, _OFFSETS.prod(axis=0)], np.float32).T
CYTOPLASM, CHROMATIN = range(2)
_FARTHEST_UM = {RING: 3.0, TROPHOZOITE: 5.5}
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
HOLDING_LEVEL = 1.35


def parasite_masks(stains: Stains, parasites: Array) -> Array:
    """By parasite, the masks of its `CYTOPLASM` and its `CHROMATIN`, on a square grid about its point."""
    axes = circles(stains.scale.px_per_um)
    green, difference = (
        sample_pattern(stains.backend, image, stains.fine.step, parasites["centre"], axes, _PATTERN).astype(np.int32)
        for image in (stains.fine.green, stains.colour_difference)
    )
    darker = np.maximum(green - (GLASS + round(stains.cell_density)), 0)
    cytoplasm, depth = _cytoplasm(difference + darker // 3, parasites["stage"]), difference // 2 + darker
    insides = (np.sort(levels[mask]) for levels, mask in zip(depth, cytoplasm, strict=True))
    deep = np.array([inside[-1] + inside[len(inside) // 2] for inside in insides], np.int32)
    return np.stack([cytoplasm, cytoplasm & (2 * depth >= deep[:, None])], axis=1).reshape(-1, 2, _SIDE, _SIDE)


def _cytoplasm(stain: Array, stages: Array) -> Array:
    """Of flat squares: the stained parts that reach the middle."""

    def ranked(points: Array, share: float) -> Array:
        return np.asarray(np.sort(stain.compress(points, axis=1))[:, int(share * points.sum())])

    core = np.where(stages == RING, ranked(_DISTANCES_UM <= 1, 3 / 4), ranked(_DISTANCES_UM <= 2, 3 / 4))
    usual = ranked(_EVERY_THIRD, 1 / 3)
    farthest_um = np.array([_FARTHEST_UM.get(stage, _SPACING_UM * _HALF) for stage in stages])
    stained = stain > (usual + np.maximum((core - usual) * 2 // 5, UNIT // 50))[:, None]
    stained = stained & (farthest_um[:, None] >= _DISTANCES_UM) | (_DISTANCES_UM <= 0.3)
    # A closing, in which the gaps between the squares count for nothing.
    closed = _squares(cv2.erode(_column(_squares(cv2.dilate(_column(stained), _DISC)), gap=1), _DISC))
    count, parts = cv2.connectedComponents(_column(closed))
    central, parts = np.zeros(count, bool), _squares(parts)
    central[parts.compress(_DISTANCES_UM <= 1, axis=1)], central[0] = True, False
    return central.take(parts)


def _column(masks: Array, gap: int = 0) -> Array:
    """Squares one below another, so that OpenCV takes them all in one call. A last, blank one keeps it from empty."""
    column = np.full((len(masks) + 1, _PITCH, _SIDE), gap, np.uint8)
    column[:-1, :_SIDE] = masks.reshape(-1, _SIDE, _SIDE)
    return column.reshape(-1, _SIDE)


def _squares(column: Array) -> Array:
    return column.reshape(-1, _PITCH * _SIDE)[:-1, : _SIDE**2]


def counted_once(parasites: Array, masks: Array, scale: Scale) -> Column:
    """Which to keep. A wide ring is found at its chromatin and again at its cytoplasm, but has one mask."""
    first, second = close_pairs(parasites["centre"], parasites["centre"], scale.subpixels(_FARTHEST_UM[RING]))
    offsets = (parasites["centre"][second] - parasites["centre"][first]) / scale.subpixels(_SPACING_UM)
    rows, columns = np.rint(offsets).astype(int).T + _HALF
    same = masks[first, CYTOPLASM, rows, columns]
    return suppress(parasites["score"], first, second, 1, same)


def outlines_of(masks: Array, px_per_um: float) -> list[list[Array]]:
    outlines: list[list[Array]] = [[] for _ in masks]
    for contour in cv2.findContours(_column(masks), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        points = contour[:, 0, ::-1]  # OpenCV gives (x, y).
        row = points[0, 0] // _PITCH
        offsets = points - (row * _PITCH + _HALF, _HALF)
        outlines[row].append((offsets * (_SPACING_UM * px_per_um)).astype(np.float32))
    return outlines


def shape_features(stains: Stains, parasites: Array, masks: Array, cells: Array) -> Features:
    features = Features()
    for stage in STAGES:
        features.add(f"is_{stage}", parasites["stage"] == stage)
    names = "size", "length", "width", "slimness", "hollowness", "chromatin_size", "chromatin_dots"
    features.add_block(names, _measures(masks))
    rows, levels = nearest_cells(parasites["centre"], cells, stains.scale)
    rows = np.where(levels < HOLDING_LEVEL, rows, -1)
    features.add("has_host", rows >= 0)
    features.add("depth_in_host", np.minimum(levels, HOLDING_LEVEL))
    features.add("host_size", np.append(diameters(cells["axes"]) / stains.scale.diameter_px, 1.1)[rows])
    features.add("host_roundness", np.append(roundness(cells["axes"]), 0.85)[rows])
    features.add("shares_host", (np.bincount(rows + 1, parasites["score"] > 0)[rows + 1] > 1) & (rows >= 0))
    return features


def _measures(masks: Array) -> Column:
    # Whole numbers below 2**24, so the product is exact.
    count, y, x, yy, xx, yx = (masks[:, CYTOPLASM].reshape(-1, _SIDE**2).astype(np.float32) @ _MOMENTS).T.astype(float)
    yy, xx, yx = ((count * total - a * b) / count**2 for total, a, b in ((yy, y, y), (xx, x, x), (yx, y, x)))
    middle, spread = (yy + xx) / 2, np.sqrt((yy - xx) ** 2 / 4 + yx**2)
    length, width = np.sqrt(middle + spread) + 0.5, np.sqrt(np.maximum(middle - spread, 0)) + 0.5
    parts, labels = cv2.connectedComponents(_column(masks[:, CHROMATIN]))
    places, holders = np.flatnonzero(labels > 0), np.zeros(parts, int)
    holders[labels.take(places)] = places // (_PITCH * _SIDE)
    dots, dot_area = (np.bincount(rows, minlength=len(masks)) for rows in (holders[1:], places // (_PITCH * _SIDE)))
    hollowness = 4 * np.pi * length * width / count
    sizes = np.sqrt(count), length, width, length / width - 1, hollowness, np.sqrt(dot_area / dots), dots
    return soft_ratio(np.column_stack(sizes), np.array([20, 8, 8, 1, 2, 5, 4]))
