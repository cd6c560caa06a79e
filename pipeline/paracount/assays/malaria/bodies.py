"""The cytoplasm and chromatin of each parasite, and the features of shape and host cell from which species are told.

Each large training set holds one species, so colour would only give away the laboratory. None is used here.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from paracount.assays.malaria.cells import nearest_cells
from paracount.assays.malaria.densities import GLASS, UNIT
from paracount.assays.malaria.findings import RING, STAGES, TROPHOZOITE
from paracount.assays.malaria.rims import diameters
from paracount.assays.malaria.stains import Scale, Stains
from paracount.learning.features import Features, soft_ratio
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.outlines import semi_axes
from paracount_kernels.points import close_pairs, suppress
from paracount_kernels.radial import circles, sample_pattern

_SPACING_UM, _HALF = 0.25, 30
BODY_REACH_UM = _SPACING_UM * _HALF * 2
_OFFSETS = np.mgrid[-_HALF : _HALF + 1, -_HALF : _HALF + 1]
_PATTERN = np.rint(_OFFSETS.reshape(2, -1).T * _SPACING_UM * SUBPIXELS).astype(np.int32)
_DISTANCES_UM = np.sqrt((_OFFSETS**2).sum(axis=0)) * _SPACING_UM
_FARTHEST_UM = {RING: 3.0, TROPHOZOITE: 5.5}
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
HOLDING_LEVEL = 1.35


@dataclass(frozen=True)
class Body:
    """Masks on a square grid about the parasite's point."""

    cytoplasm: Array
    chromatin: Array


def find_bodies(stains: Stains, parasites: Array) -> list[Body]:
    axes, side = circles(np.full(len(parasites), stains.scale.px_per_um)), 2 * _HALF + 1
    green, foreign = (
        sample_pattern(stains.backend, image, stains.fine.step, parasites["centre"], axes, _PATTERN)
        .reshape(-1, side, side)
        .astype(np.int32)
        for image in (stains.fine.green, stains.foreign)
    )
    darker = np.maximum(green - GLASS - round(stains.cell_density), 0)
    return list(map(_body, foreign + darker // 3, foreign // 2 + darker, parasites["stage"]))


def _body(stain: Array, depth: Array, stage: str) -> Body:
    within = _FARTHEST_UM.get(stage, _SPACING_UM * _HALF) >= _DISTANCES_UM
    core = np.sort(stain[(1.0 if stage == RING else 2.0) >= _DISTANCES_UM])
    usual = np.sort(stain[::3, ::3], axis=None)[stain[::3, ::3].size // 3]
    stained = (stain > usual + max((core[3 * len(core) // 4] - usual) * 2 // 5, UNIT // 50)) & within
    stained |= _DISTANCES_UM <= 0.3
    count, parts = cv2.connectedComponents(cv2.morphologyEx(stained.view(np.uint8), cv2.MORPH_CLOSE, _DISC))
    central = np.zeros(count, bool)
    central[parts[_DISTANCES_UM <= 1.0]], central[0] = True, False
    cytoplasm = central.take(parts)
    inside = np.sort(depth[cytoplasm])
    return Body(cytoplasm, cytoplasm & (2 * depth >= inside[-1] + inside[len(inside) // 2]))


def counted_once(parasites: Array, bodies: list[Body], scale: Scale) -> Array:
    """Which to keep. A wide ring is found at its chromatin and again at its cytoplasm, but has one body."""
    first, second = close_pairs(parasites["centre"], parasites["centre"], scale.subpixels(_FARTHEST_UM[RING]))
    offsets = (parasites["centre"][second] - parasites["centre"][first]) / scale.subpixels(_SPACING_UM)
    places = np.rint(offsets).astype(int) + _HALF
    same = np.array([bodies[row].cytoplasm[y, x] for row, (y, x) in zip(first, places, strict=True)], bool)
    return suppress(parasites["score"], first[same], second[same], 1)


def outlines_of(mask: Array, px_per_um: float) -> list[Array]:
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [((contour[:, 0, ::-1] - _HALF) * (_SPACING_UM * px_per_um)).astype(np.float32) for contour in contours]


def shape_features(stains: Stains, parasites: Array, bodies: list[Body], cells: Array) -> Features:
    features = Features()
    for stage in STAGES:
        features.add(f"is_{stage}", parasites["stage"] == stage)
    names = "size", "length", "width", "slimness", "hollowness", "chromatin_size", "chromatin_dots"
    features.add_block(names, np.reshape([_measures(body) for body in bodies], (-1, len(names))))
    rows, levels = nearest_cells(parasites["centre"], cells, stains.scale)
    rows, (long, short) = np.where(levels < HOLDING_LEVEL, rows, -1), semi_axes(cells["axes"])
    features.add("has_host", rows >= 0)
    features.add("depth_in_host", np.minimum(levels, HOLDING_LEVEL))
    features.add("host_size", np.append(diameters(cells["axes"]) / stains.scale.diameter_px, 1.1)[rows])
    features.add("host_roundness", np.append(short / long, 0.85)[rows])
    features.add("shares_host", (np.bincount(rows + 1, parasites["score"] > 0)[rows + 1] > 1) & (rows >= 0))
    return features


def _measures(body: Body) -> list[float]:
    sums = cv2.moments(body.cytoplasm.view(np.uint8))
    count, y, x = sums["m00"], sums["m01"], sums["m10"]
    yy, xx, yx = (
        (count * sums[name] - product) / count**2 for name, product in (("m02", y * y), ("m20", x * x), ("m11", y * x))
    )
    middle, spread = (yy + xx) / 2, np.sqrt((yy - xx) ** 2 / 4 + yx**2)
    length, width = np.sqrt(middle + spread) + 0.5, np.sqrt(max(middle - spread, 0)) + 0.5
    dots = cv2.connectedComponents(body.chromatin.view(np.uint8))[0] - 1
    sizes = (
        np.sqrt(count),
        length,
        width,
        length / width - 1,
        4 * np.pi * length * width / count,
        np.sqrt(np.count_nonzero(body.chromatin) / dots),
        dots,
    )
    return list(soft_ratio(np.array(sizes), np.array([20, 8, 8, 1, 2, 5, 4])))
