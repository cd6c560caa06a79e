"""What parasite candidates are, however they were found: their table, their scale, and one to a parasite."""

from dataclasses import dataclass

import numpy as np

from paracount.assays.leishmania.nuclei import NucleusScale
from paracount_kernels.backend import NOISE_BLOCK, Array
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.outlines import pair_levels
from paracount_kernels.points import best_per_group, close_pairs, suppress

PARASITE = np.dtype(
    [
        ("centre", np.int64, 2),
        ("in_stain", bool),
        ("response", np.int64),
        ("brightness", np.float32),  # above the surroundings, in the camera's grey levels of the stain, or else the DNA
        ("mass", np.float32),  # how many parasites the network puts here
        ("free", np.float32),  # the network's log odds that it is outside every cell
        ("score", np.float64),
        ("host", np.int64),  # the cell whose body it lies in, once those are known
    ]
)
# Of a candidate's nearest nucleus: the ellipse level at the candidate, the gap between them, and its grey levels.
_NEAREST_NUCLEUS = np.dtype([(name, np.float32) for name in ("level", "gap_um", "brightness", "surroundings")])
_NO_NUCLEUS_LEVEL, _NO_NUCLEUS_GAP_UM = 9, 40
NEAREST_HOST = 2.0  # in longest nucleus radii
_FINEST_PIXEL_UM, _LEAST_SIGMA_PX = 0.56, 0.65
SAME_PARASITE_UM, _SUPPRESSION_ROUNDS = 1.8, 2


@dataclass(frozen=True)
class ParasiteScale:
    """The grid on which parasites are sought, where a pixel is `pixel_um` to a parasite of the usual size."""

    pixel_um: float

    @property
    def step(self) -> int:
        return max(1, int(_FINEST_PIXEL_UM / self.pixel_um))

    @property
    def alignment_px(self) -> int:
        return 2 * self.step * NOISE_BLOCK

    def sigmas(self, sigmas_um: tuple[float, float]) -> list[float]:
        fine = max(sigmas_um[0] / self.pixel_um / self.step, _LEAST_SIGMA_PX)
        return [fine, max(sigmas_um[1] / self.pixel_um / self.step, 1.3 * fine)]

    def subpixels(self, length_um: float) -> int:
        return round(length_um / self.pixel_um * SUBPIXELS)

    @property
    def rivals_px(self) -> float:
        """How far away another candidate can decide whether this one is selected."""
        return (2 * _SUPPRESSION_ROUNDS - 1) * SAME_PARASITE_UM / self.pixel_um


def nearest_nucleus(centres: Array, nuclei: Array, scale: ParasiteScale, nucleus_scale: NucleusScale) -> Array:
    """A `_NEAREST_NUCLEUS` row for each centre. Where no nucleus is near, its brightness is 0."""
    rows, hosts = close_pairs(centres, nuclei["centre"], int(NEAREST_HOST * nucleus_scale.longest_px * SUBPIXELS))
    levels, distances = pair_levels(centres, rows, nuclei, hosts)
    levels = np.maximum(levels, 1e-3)
    gaps = distances * (1 - 1 / levels) * (scale.pixel_um / SUBPIXELS)
    best = best_per_group(rows, gaps)
    rows, hosts = rows[best], hosts[best]
    nearest = np.zeros(len(centres), _NEAREST_NUCLEUS)
    nearest["level"], nearest["gap_um"] = _NO_NUCLEUS_LEVEL, _NO_NUCLEUS_GAP_UM
    nearest["level"][rows], nearest["gap_um"][rows] = levels[best], gaps[best]
    for name in ("brightness", "surroundings"):
        nearest[name][rows] = nuclei[name][hosts]
    return nearest


def selected_rows(candidates: Array, scale: ParasiteScale) -> Array:
    """Of the accepted candidates, one per parasite."""
    rows = np.flatnonzero(candidates["score"] > 0)
    centres = candidates["centre"][rows]
    first, second = close_pairs(centres, centres, scale.subpixels(SAME_PARASITE_UM))
    return np.asarray(rows[suppress(candidates["score"][rows], first, second, _SUPPRESSION_ROUNDS)])


def select_parasites(candidates: Array, scale: ParasiteScale) -> Array:
    return np.asarray(candidates.take(selected_rows(candidates, scale)))
