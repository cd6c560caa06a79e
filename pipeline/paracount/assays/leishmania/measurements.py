"""What one window tells of its scale and its staining, before anything is counted."""

import math
from dataclasses import dataclass, field

import numpy as np

from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.density import Answer, NetworkView, answer_value, network_of
from paracount.assays.leishmania.density_candidates import beside_nuclei, density_spots
from paracount.assays.leishmania.network_input import NetworkGrid
from paracount.assays.leishmania.nuclei import NUCLEUS, NucleusScale, outshine_haze
from paracount.assays.leishmania.parasites import ParasiteScale, select_parasites
from paracount.assays.leishmania.setup import DNA_PARASITES_SVM, STAINED_PARASITES_SVM, likely_nuclei
from paracount.imaging.ellipses import diameters, near_edge
from paracount.learning.model import Model
from paracount_kernels.backend import Array

# Between a macrophage's nucleus and a fibroblast's. It is the first guess at a pixel's size.
ASSUMED_NUCLEUS_UM = 12.5
# A stated pixel size that puts the nuclei in this range is not questioned.
_USUAL_NUCLEI_UM = 9.0, 25.0
# The sizes of nuclei at which parasites are tried, and how sharply the best of them are preferred.
_NUCLEI_TRIED_UM, _PREFERENCE = (7.5, 9.8, 12.5, 16.0, 20.5), 5
# The parasites' weight beside the nuclei's is at most the first, and half of that if they are as few as the second.
_PARASITES_WEIGHT, _FEW_PARASITES = 0.85, 3
_TRIALS_UM, _TRIALS_PX = (6.5, 12, 22), (8, 14, 24, 42, 74, 130)
_HOST_PER_PARASITE, _SURE_SCORE, _FEWEST_HOSTS = 3.2, 1.3, 3
_SMALLEST_PX, _LARGEST_PX = 5, 800
# Of a lone parasite's blob in the density, of its mass, and the SVM's score.
_SHARP_SHARE, _CLEAR_MASS, _CLEAR_SCORE = 1.0, 0.65, 0.2


@dataclass(frozen=True)
class ClearSpots:
    """Those that the model is sure of. Their brightness and scores are as in `PARASITE`, before any threshold."""

    brightness: Array = field(default_factory=lambda: np.empty(0))
    with_dna: int = 0
    scores: Array = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return len(self.brightness)


@dataclass(frozen=True)
class Measurement:
    """`pixel_um` is what the picture itself shows, or NaN if it has no nucleus, and `spots` are at that scale."""

    nucleus_diameters_px: Array
    pixel_um: float = math.nan
    spots: ClearSpots = field(default_factory=ClearSpots)
    spots_as_stated: ClearSpots = field(default_factory=ClearSpots)

    @property
    def nucleus_diameter_px(self) -> float:
        return typical_size(self.nucleus_diameters_px)


def measure(dna: Channel, stain: Channel | None, stated_um: float | None, model: Model) -> Measurement:
    nuclei = measure_nuclei(dna, stated_um, model)
    if not len(nuclei):
        return Measurement(np.empty(0))
    sizes = diameters(nuclei["axes"])
    nucleus_px = typical_size(sizes)
    if not (network := network_of(model)):
        return Measurement(sizes, ASSUMED_NUCLEUS_UM / nucleus_px)

    def view_at(pixel_um: float) -> NetworkView:
        grid = NetworkGrid(pixel_um, ParasiteScale(pixel_um).step, dna.shape)
        return NetworkView.of(network, grid, dna, stain, needs_dna=False)

    def spots_at(pixel_um: float) -> ClearSpots:
        view, scale = view_at(pixel_um), ParasiteScale(pixel_um)
        blobs = dna.backend.fetch(density_spots(view, dna, stain, scale))
        candidates = beside_nuclei(blobs, nuclei, scale, NucleusScale(bounded_size(nucleus_px)))
        svm = model.svms[STAINED_PARASITES_SVM if stain else DNA_PARASITES_SVM]
        spots = select_parasites(candidates.scored(svm, dna.backend, _CLEAR_SCORE).table, scale)
        spots = spots[(spots["free"] < 0) & (spots["mass"] > _CLEAR_MASS)]
        odds = answer_value(Answer.DNA_VISIBLE, view.answer_at(Answer.DNA_VISIBLE, spots["centre"]))
        with_dna = int((odds > 0).sum()) if stain else len(odds)
        return ClearSpots(spots["brightness"].copy(), with_dna, spots["score"] + _CLEAR_SCORE)

    as_stated = spots_at(stated_um) if stated_um else ClearSpots()
    if stated_um and _USUAL_NUCLEI_UM[0] < stated_um * nucleus_px < _USUAL_NUCLEI_UM[1]:
        return Measurement(sizes, stated_um, as_stated, as_stated)
    # The network is surest where each parasite lies at the true scale, so most blobs are sharp there.
    sharp = dna.backend.fetch([view_at(size / nucleus_px).blobs(_SHARP_SHARE) for size in _NUCLEI_TRIED_UM])
    counts = np.array(list(map(len, sharp)))
    preferences = ((counts + 1) / (counts.max() + 1)) ** _PREFERENCE
    shift = np.average(np.log(np.divide(_NUCLEI_TRIED_UM, ASSUMED_NUCLEUS_UM)), weights=preferences)
    shift *= _PARASITES_WEIGHT * counts.max() / (counts.max() + _FEW_PARASITES)
    pixel_um = ASSUMED_NUCLEUS_UM * math.exp(shift) / nucleus_px
    return Measurement(sizes, pixel_um, spots_at(pixel_um), as_stated)


def measure_nuclei(dna: Channel, pixel_um: float | None, model: Model) -> Array:
    """The whole nuclei in one DNA image, at the trial size that explains most of its light."""

    def trial(diameter_px: float) -> Array:
        nuclei = dna.backend.fetch(likely_nuclei(dna, scale := NucleusScale(bounded_size(diameter_px)), model))
        return np.asarray(nuclei[outshine_haze(nuclei, scale) & ~near_edge(nuclei, dna.shape, 1.2)])

    def explained(nuclei: Array) -> float:
        # The power below 1 keeps one large glow from outweighing many nuclei.
        light = (diameters(nuclei["axes"]) / 2) ** 2 * nuclei["brightness"] * np.minimum(nuclei["score"], 1) ** 2
        return float((light**0.75).sum())

    sizes = [size / pixel_um for size in _TRIALS_UM] if pixel_um else []
    # A stated pixel size may be wrong, so the sizes that it rules out are tried too, except the slow ones just below.
    others = [size for size in _TRIALS_PX if not sizes or not sizes[0] / 2 < size < 1.4 * sizes[-1]]
    # There, one piece of debris is not enough.
    found = [nuclei for nuclei in map(trial, sizes) if len(nuclei)]
    found += [nuclei for nuclei in map(trial, others) if len(nuclei) >= (_FEWEST_HOSTS if found else 1)]
    if not found:
        return np.zeros(0, NUCLEUS)
    nuclei = max(found, key=explained)
    # A heavy infection outshines its hosts, and its parasites pass for tiny nuclei.
    least_px = _HOST_PER_PARASITE * typical_size(diameters(nuclei["axes"]))
    hosts = max((one[(diameters(one["axes"]) > least_px) & (one["score"] > _SURE_SCORE)] for one in found), key=len)
    nuclei = hosts if len(hosts) >= _FEWEST_HOSTS else nuclei
    return trial(typical_size(diameters(nuclei["axes"])))


def typical_size(sizes_px: Array) -> float:
    """The median weighted by size, which small debris hardly moves."""
    return weighted_median(sizes_px, sizes_px)


def weighted_median(values: Array, weights: Array) -> float:
    order = np.argsort(values, kind="stable")
    running = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(running, running[-1] / 2)]])


def bounded_size(diameter_px: float) -> float:
    return min(max(diameter_px, _SMALLEST_PX), _LARGEST_PX)
