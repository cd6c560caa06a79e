"""The second look: a network describes the picture around each likely parasite, for the SVMs that decide."""

import numpy as np

from paracount.assays.malaria.densities import BLUE, GLASS, GREEN, RED, UNIT
from paracount.assays.malaria.stains import Stains
from paracount.learning.features import Features, soft_ratio
from paracount.learning.network import Network
from paracount_kernels.backend import ACTIVATION_LIMIT, Array, Backend
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.radial import circles, sample_pattern

NETWORK = "second_look"
PATCH_PX, SPACING_UM, PLANES = 64, 0.18, 4
PATCH_REACH_UM = PATCH_PX * SPACING_UM / 2
_OFFSETS = np.mgrid[:PATCH_PX, :PATCH_PX].reshape(2, -1).T - (PATCH_PX - 1) / 2
_PATTERN = np.rint(_OFFSETS * SPACING_UM * SUBPIXELS).astype(np.int32)
# The density of a usual red cell, and the activations of bare glass and of endless density.
USUAL_DENSITY, GLASS_LEVEL, DARKEST_LEVEL = 0.4, 8, 160
# The largest map of this many patches stays in the processor's cache.
_PATCHES_AT_ONCE = 16


def network_features(network: Network, stains: Stains, centres: Array) -> Features:
    axes, step = circles(np.full(len(centres), stains.scale.px_per_um)), stains.densities.step
    sums = np.empty((len(centres), network.layers[-2].bias.size), np.float32)
    for start in range(0, len(centres), _PATCHES_AT_ONCE):
        rows = slice(start, start + _PATCHES_AT_ONCE)
        levels = [
            sample_pattern(stains.backend, colour, step, centres[rows], axes[rows], _PATTERN)
            for colour in stains.densities.colours
        ]
        densities = (np.reshape(levels, (3, -1, PATCH_PX, PATCH_PX)) - np.float32(GLASS)) / UNIT
        sums[rows] = feature_sums(network, stains.backend, network_planes(densities, np.array(stains.red_cells.colour)))
    features = Features()
    features.add_block(feature_names(network), sums)
    return features


def feature_names(network: Network) -> list[str]:
    return [f"network{number}" for number in range(network.layers[-2].bias.size)]


def feature_sums(network: Network, backend: Backend, planes: Array) -> Array:
    features, _ = network.run(backend, backend.upload(planes))
    return np.asarray(backend.download(features).sum(axis=(1, 2), dtype=np.float32))


def network_planes(densities: Array, cell_colour: Array) -> Array:
    """Red, green, blue, and how far the colour is from a red cell's.

    `densities` are float32 by colour, patch, row and column. `cell_colour` is by colour, and may be by patch too.
    """
    cell = cell_colour.astype(np.float32).reshape(3, -1, 1, 1)
    # Where the cells are deeply stained the parasites are too, but less so.
    densities = densities * np.sqrt(USUAL_DENSITY / cell[GREEN])
    shares = (cell / cell[GREEN]).clip(0, 2)
    red, blue = (abs(densities[colour] - shares[colour] * densities[GREEN]) for colour in (RED, BLUE))
    planes = np.empty((*densities.shape[1:], PLANES), np.uint8)
    for plane, values in enumerate([*densities, 2 * (red + blue)]):
        levels = GLASS_LEVEL + (DARKEST_LEVEL - GLASS_LEVEL) * soft_ratio(values, 1)
        planes[..., plane] = levels.clip(0, ACTIVATION_LIMIT, out=levels)
    return planes
