"""The typical size of a plate's nuclei, measured on a few of its fields. Parasites play no part."""

import math
from collections.abc import Sequence

import numpy as np

from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.nuclei import NucleusScale
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.setup import Calibration, find_nuclei
from paracount.imaging.ellipses import diameters, near_edge
from paracount.learning.model import Model
from paracount_kernels.backend import Array, Backend

# Between a macrophage's nucleus and a fibroblast's. With no pixel size, this sets the scale.
ASSUMED_NUCLEUS_UM = 11.5
ENOUGH_NUCLEI = 100
_TRIALS_UM, _TRIALS_PX = (6.5, 12, 22), (8, 14, 24, 42, 74, 130)
_SMALLEST_PX, _LARGEST_PX, _FALLBACK_PX = 5, 800, 24
# Sizes are rounded to these steps, so that one field more or less seldom changes them.
_STEPS_PER_OCTAVE = 4


def measure_nuclei(image: Array, pixel_um: float | None, backend: Backend, model: Model) -> Array:
    """The diameters in px of the whole nuclei in one DNA image, at the trial size that explains most of its light."""
    dna = Channel.whole(backend, image)

    def trial(diameter_px: float) -> Array:
        nuclei = find_nuclei(dna, NucleusScale(_bounded(diameter_px)), model)
        return np.asarray(nuclei[~near_edge(nuclei, image.shape, 1.2)])

    def explained(nuclei: Array) -> float:
        # The power below 1 keeps one large glow from outweighing many nuclei.
        light = (diameters(nuclei["axes"]) / 2) ** 2 * nuclei["brightness"] * np.minimum(nuclei["score"], 1) ** 2
        return float((light**0.75).sum())

    sizes = _TRIALS_PX if pixel_um is None else [size / pixel_um for size in _TRIALS_UM]
    nuclei = max(map(trial, sizes), key=explained)
    if len(nuclei):
        nuclei = trial(_typical(diameters(nuclei["axes"])))
    return diameters(nuclei["axes"])


def calibrate(sizes_px: Sequence[Array], file_pixel_um: float | None, parameters: Parameters) -> Calibration:
    pixel_um = parameters.pixel_size_um or file_pixel_um
    nucleus_um = parameters.nucleus_diameter_um or ASSUMED_NUCLEUS_UM
    measured = np.concatenate([np.empty(0), *sizes_px])
    diameter_px = nucleus_um / pixel_um if pixel_um else _FALLBACK_PX
    if len(measured):
        diameter_px = 2 ** (round(_STEPS_PER_OCTAVE * math.log2(_typical(measured))) / _STEPS_PER_OCTAVE)
    diameter_px = round(_bounded(diameter_px), 2)
    origin = "option" if parameters.pixel_size_um else "file" if file_pixel_um else "estimate"
    return Calibration(pixel_um or round(nucleus_um / diameter_px, 4), origin, diameter_px, len(measured))


def _typical(sizes_px: Array) -> float:
    """The median weighted by size, which small debris hardly moves."""
    ordered = np.sort(sizes_px)
    running = np.cumsum(ordered)
    return float(ordered[np.searchsorted(running, running[-1] / 2)])


def _bounded(diameter_px: float) -> float:
    return min(max(diameter_px, _SMALLEST_PX), _LARGEST_PX)
