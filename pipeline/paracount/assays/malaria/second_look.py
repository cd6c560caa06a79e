"""The second look: a network describes the picture around each likely parasite, for the SVMs that decide."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from paracount.assays.malaria.densities import BLUE, GLASS, GREEN, RED, UNIT
from paracount.assays.malaria.stains import Stains
from paracount.learning.features import Features
from paracount.learning.network import Network
from paracount_kernels.backend import ACTIVATION_LIMIT, Backend, Column
from paracount_kernels.columns import backend_of
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.radial import circles, sample_pattern

NETWORK = "second_look"
PATCH_PX, _SPACING_UM, PLANES = 64, 0.18, 4
PATCH_REACH_UM = PATCH_PX * _SPACING_UM / 2
# Where a patch's rows and columns lie.
OFFSETS_UM = (np.arange(PATCH_PX) - (PATCH_PX - 1) / 2) * _SPACING_UM
_PATTERN = np.rint(np.array([*product(OFFSETS_UM, repeat=2)]) * SUBPIXELS).astype(np.int32)
# The density of a usual red cell, and the activations of bare glass and of endless density.
USUAL_DENSITY, GLASS_LEVEL, DARKEST_LEVEL = 0.4, 8, 160


def network_features(network: Network, stains: Stains, centres: Column) -> Features:
    backend, axes, step = stains.backend, circles(stains.scale.px_per_um), stains.densities.step
    sums = backend.xp.empty((len(centres), network.layers[-2].bias.size), np.float32)
    for start in range(0, len(centres), backend.patches_at_once):
        rows = slice(start, start + backend.patches_at_once)
        levels = [sample_pattern(backend, one, step, centres[rows], axes, _PATTERN) for one in stains.densities.colours]
        densities = (np.stack(levels).reshape(3, -1, PATCH_PX, PATCH_PX) - np.float32(GLASS)) / UNIT
        sums[rows] = feature_sums(network, backend, network_planes(densities, stains.red_cells.colour))
    features = Features()
    features.add_block(feature_names(network), sums)
    return features


def feature_names(network: Network) -> list[str]:
    return [f"network{number}" for number in range(network.layers[-2].bias.size)]


def feature_sums(network: Network, backend: Backend, planes: Column) -> Column:
    return network.run(backend, planes)[0].sum(axis=(1, 2), dtype=np.int32).astype(np.float32)


def network_planes(densities: Column, cell_colour: Sequence[float]) -> Column:
    planes = backend_of(densities).xp.empty((*densities.shape[1:], PLANES), np.uint8)
    gain, shares = stain_factors(np.array(cell_colour, np.float32)[:, None])
    for plane, levels in enumerate(plane_levels(densities, gain.item(), shares.ravel().tolist())):
        planes[..., plane] = levels
    return planes


def stain_factors(cell: Any) -> tuple[Any, Any]:
    """From a red cell's densities: a gain, and each colour's share of the green."""
    # Where the cells are deeply stained the parasites are too, but less so.
    return (USUAL_DENSITY / cell[GREEN]) ** 0.5, (cell / cell[GREEN]).clip(0, 2)


def plane_levels(densities: Any, gain: Any, shares: Any) -> Iterator[Any]:
    """Red, green, blue, and how far the colour is from a red cell's.

    Densities are float32 by colour, patch, row and column. Training gives PyTorch's tensors, so this and
    `stain_factors` use only operators.
    """
    densities = densities * gain
    red, blue = (abs(densities[colour] - shares[colour] * densities[GREEN]) for colour in (RED, BLUE))
    for values in (*densities, 2 * (red + blue)):
        yield (GLASS_LEVEL + (DARKEST_LEVEL - GLASS_LEVEL) * (values / (abs(values) + 1))).clip(0, ACTIVATION_LIMIT)
