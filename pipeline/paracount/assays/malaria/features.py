"""The features of parasite candidates: a few for the prefilter, which sees them all, and many for those it keeps."""

import numpy as np

from paracount.assays.malaria.cells import nearest_cells
from paracount.assays.malaria.densities import BLUE, GLASS, GREEN, RED, UNIT
from paracount.assays.malaria.stains import NEUTRAL, Layers, Stains
from paracount.imaging.ellipses import diameters
from paracount.learning.features import Features, soft_ratio
from paracount_kernels.backend import Column, Image, Statistic, Table
from paracount_kernels.columns import beside
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.radial import RING_STATISTICS, Rings, circles, sample_pattern, turned
from paracount_kernels.scale_space import CROSS

# Radii are in micrometres.
_PREFILTER = Rings((0.15, 0.8, 1.6, 2.7), 8)
_NEAR = Rings((0.12, 0.38, 0.65, 0.95, 1.3, 1.7, 2.2), 16)
# Rings of `_NEAR`.
_CENTRE, _SPOT, _SURROUNDINGS, _OFF_CENTRE, _CYTOPLASM = 0, slice(4), slice(4, 7), slice(2, 7), slice(2, 6)
_TURNS = np.arange(-3, 4)
_NEARBY_SPOKES = (np.arange(_NEAR.spokes)[:, None] + _TURNS) % _NEAR.spokes
_FAR = Rings((2.8, 3.6, 4.5, 5.7, 7.2), 24)
_GRAIN = Rings((0.5, 1.5, 2.5, 3.5, 4.7, 6.2), 12)
_EDGES = Rings((3.3, 4.6), 64)
# Along a candidate's axis, and to both sides of it.
_ALONG, _ACROSS = (-1.2, -0.75, -0.35, 0, 0.35, 0.7, 1.05, 1.45, 1.85, 2.3), (0, 0.4, 0.8, 1.25)
_PROFILE = np.rint([(SUBPIXELS * u, SUBPIXELS * v * side) for side in (1, -1) for u in _ALONG for v in _ACROSS]).astype(
    np.int32
)
_GREY_LEVELS = slice(Statistic.MEAN, Statistic.MAX + 1)
_EDGE_STEPS, _EDGE_RANKS = len(_EDGES.radii) * (_EDGES.spokes - 1), (62, 100, 118, 124)
FEATURE_REACH_UM = _FAR.radii[-1]


def _sample(stains: Stains, rings: Rings, image: Image, step: int, centres: Column) -> Column:
    return rings.sample(stains.backend, image, step, centres, circles(stains.scale.px_per_um))


def _sample_layers(stains: Stains, rings: Rings, layers: Layers, centres: Column) -> list[Column]:
    return [_sample(stains, rings, image, layers.step, centres) for image in (layers.red, layers.green, layers.blue)]


def _common_features(stains: Stains, candidates: Table) -> Features:
    features, count, colour = Features(), len(candidates), stains.red_cells.colour
    features.add("size", soft_ratio(candidates["size_um"], 1))
    features.add("response", soft_ratio(candidates["response"], 0.2))
    of_cells = soft_ratio(np.array([colour[GREEN], colour[RED] / colour[GREEN], colour[BLUE] / colour[GREEN]]), 1)
    features.add_block(
        ("cell_density", "cell_red", "cell_blue"), np.broadcast_to(beside(candidates, of_cells), (count, 3))
    )
    return features


def prefilter_features(stains: Stains, candidates: Table) -> Features:
    features, centres = _common_features(stains, candidates), candidates["centre"]
    red, green, blue = map(_PREFILTER.statistics, _sample_layers(stains, _PREFILTER, stains.fine, centres))
    features.add_rings("green", green, GLASS, stains.cell_density + 0.1 * UNIT)
    features.add_rings("red", red, NEUTRAL, 0.1 * UNIT)
    features.add_rings("blue", blue, NEUTRAL, 0.1 * UNIT)
    grain = _PREFILTER.statistics(_sample(stains, _PREFILTER, stains.grain, stains.coarse.step, centres))[
        ..., Statistic.MEAN
    ]
    features.add_block((f"grain_ring{ring}" for ring in range(grain.shape[1])), soft_ratio(grain, 0.03 * UNIT))
    return features


def parasite_features(stains: Stains, candidates: Table, cells: Table) -> Features:
    features, centres = _common_features(stains, candidates), _centred(stains, candidates)
    near = _sample_layers(stains, _NEAR, stains.fine, centres)
    red, green, blue = map(_NEAR.statistics, near)

    # Close by, everything counts against the spot's contrast, so that weak and strong staining look alike.
    around = list(map(_surrounding_level, near))
    rise = [rings[:, _CENTRE, Statistic.MEAN] - base for rings, base in zip((red, green, blue), around, strict=True)]
    densest = green[:, _SPOT, Statistic.MAX].max(axis=1)
    contrast = np.maximum(densest - around[GREEN], 0) + np.abs(rise[RED]) + np.abs(rise[BLUE]) + 0.04 * UNIT
    features.add("contrast", soft_ratio(contrast, 0.3 * UNIT))
    features.add("contrast_to_cells", soft_ratio(contrast, stains.cell_density))
    features.add_rings("near_green", green, around[GREEN], contrast)
    features.add_rings("near_red", red, around[RED], 0.4 * contrast)
    features.add_rings("near_blue", blue, around[BLUE], 0.4 * contrast)
    features.add("around_green", soft_ratio(around[GREEN] - GLASS, stains.cell_density))
    for name, colour in (("red", RED), ("blue", BLUE)):
        features.add(f"around_{name}", soft_ratio(around[colour] - NEUTRAL, 0.1 * UNIT))
        # The hue of the spot itself, which is neutral for dust whatever the cells' colour.
        hue = rise[colour] + rise[GREEN] * np.float32(
            stains.red_cells.colour[colour] / stains.red_cells.colour[GREEN] - 1
        )
        features.add(f"hue_{name}", soft_ratio(hue, 0.6 * contrast))
    _add_agreement(features, near, contrast)

    red, green, blue = map(_FAR.statistics, _sample_layers(stains, _FAR, stains.coarse, centres))
    features.add_rings("far_green", green, GLASS, stains.cell_density + 0.05 * UNIT)
    features.add_rings("far_red", red, NEUTRAL, 0.12 * UNIT)
    features.add_rings("far_blue", blue, NEUTRAL, 0.12 * UNIT)
    grain = _GRAIN.statistics(_sample(stains, _GRAIN, stains.grain, stains.coarse.step, centres))[..., _GREY_LEVELS]
    names = (f"grain_ring{ring}_{kind}" for ring in range(grain.shape[1]) for kind in RING_STATISTICS[_GREY_LEVELS])
    features.add_block(names, soft_ratio(grain, 0.015 * UNIT + 0.03 * stains.cell_density))

    _add_profile(features, stains, centres, near, around, contrast)
    # The steepest edges around show how sharp the picture is, and so whether a soft spot is really small.
    rim = _sample(stains, _EDGES, stains.fine.green, stains.fine.step, centres).astype(np.int32)
    steps = np.abs(rim[..., 1:] - rim[..., :-1]).reshape(len(centres), _EDGE_STEPS)
    features.add_ranks("edge", soft_ratio(steps, 0.3 * stains.cell_density), _EDGE_RANKS)

    rows, levels = nearest_cells(centres, cells, stains.scale)
    features.add("depth_in_cell", levels)
    features.add("cell_size", np.append(diameters(cells["axes"]) / stains.scale.diameter_px, 1)[rows])
    offsets = np.rint(2.5 * SUBPIXELS * stains.scale.px_per_um * _PREFILTER.directions).astype(np.int64)
    features.add("in_sight", stains.densities.share_lit(centres[:, None] + beside(centres, offsets)))
    return features


def _surrounding_level(samples: Column) -> Column:
    """A little above the median of the outer rings of `_NEAR`."""
    outer = samples[:, _SURROUNDINGS]
    count = outer.shape[1] * outer.shape[2]
    return np.sort(outer.reshape(len(outer), count), axis=1)[:, count // 2 + 2].astype(np.float32)


def _centred(stains: Stains, candidates: Table) -> Column:
    """Between the pixels: a dot is so small that half a pixel changes its features."""
    centres, step = candidates["centre"], stains.fine.step
    cross = sample_pattern(stains.backend, stains.darker, step, centres, circles(step), CROSS).astype(np.int64)
    middle, before, after = cross[:, :1], cross[:, 1:3], cross[:, 3:]
    shift = (SUBPIXELS * (after - before) // np.maximum(2 * (2 * middle - before - after), 1)).clip(-192, 192)
    return centres + step * shift * (candidates["size_um"] < 0.8)[:, None]


def _add_profile(
    features: Features, stains: Stains, centres: Column, near: list[Column], around: list[Column], contrast: Column
) -> None:
    """The picture itself, turned so that the rest of the parasite, if there is any, lies ahead."""
    red, green, blue = (
        layer[:, _CYTOPLASM] - base[:, None, None].astype(np.int64) for layer, base in zip(near, around, strict=True)
    )
    stain = (np.abs(red) + np.abs(blue) + np.abs(green) // 4).sum(axis=1)
    smoothed = (stain[:, beside(stain, _NEARBY_SPOKES)] * beside(stain, 4 - abs(_TURNS))).sum(axis=2)
    axes = turned(*beside(stain, _NEAR.directions)[smoothed.argmax(axis=1)].T) * stains.scale.px_per_um
    fine = stains.fine
    for name, image, base, unit in (
        ("green", fine.green, around[GREEN], 1),
        ("red", fine.red, around[RED], 0.4),
        ("blue", fine.blue, around[BLUE], 0.4),
    ):
        sides = sample_pattern(stains.backend, image, fine.step, centres, axes, _PROFILE) - base[:, None]
        left, right = soft_ratio(sides, unit * contrast[:, None]).reshape(-1, 2, len(_PROFILE) // 2).transpose(1, 0, 2)
        features.add_block((f"profile_{name}{point}" for point in range(left.shape[1])), left + right)


def _add_agreement(features: Features, near: list[Column], contrast: Column) -> None:
    """How colours vary together round each ring: a cell's edge changes only green, and cytoplasm all three."""
    red, green, blue = (layer[:, _OFF_CENTRE].astype(np.int64) for layer in near)
    spokes = green.shape[2]
    for name, first, second in (("green_red", green, red), ("green_blue", green, blue), ("red_blue", red, blue)):
        covariance = (spokes * (first * second).sum(axis=2) - first.sum(axis=2) * second.sum(axis=2)) / spokes**2
        signed_root = np.sign(covariance) * np.sqrt(np.abs(covariance))
        names = (f"{name}_ring{ring}" for ring in range(covariance.shape[1]))
        features.add_block(names, soft_ratio(signed_root, 0.2 * contrast[:, None]))
