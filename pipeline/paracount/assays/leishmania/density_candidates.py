"""Parasite candidates: LoG blobs in the network's density map, described by what it saw and by the picture itself."""

import numpy as np
from numpy.lib.recfunctions import require_fields

from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.density import DENSITY_UNIT, Answer, NetworkView, answer_value
from paracount.assays.leishmania.nuclei import NucleusScale
from paracount.assays.leishmania.parasites import PARASITE, ParasiteScale, nearest_nucleus
from paracount.learning.candidates import Candidates
from paracount.learning.features import Features, soft_ratio
from paracount_kernels.backend import Array, Column, Statistic
from paracount_kernels.columns import by_row, filled, table_like
from paracount_kernels.radial import Rings, circles

# Of a parasite. A blob that holds less is no candidate.
_LEAST_SHARE = 0.05
# An ellipse level, and a share of the nearest nucleus's brightness.
_INSIDE_NUCLEUS, _FAINTEST = 0.85, 0.04
# Radii in micrometres.
_DENSITY_RINGS, _PICTURE_RINGS = Rings((0.6, 1.4, 2.4, 4.0), 8), Rings((0.45, 1.1, 2.0, 3.3), 8)
_CORE_RINGS, _SURROUNDING_RINGS = slice(0, 2), (2, 3)
_SPOT = np.dtype([*PARASITE.descr, ("dna_contrast", np.float32)])
_FIRST_OF_STAIN = "needs_dna"


def density_spots(view: NetworkView, dna: Channel, stain: Channel | None, scale: ParasiteScale) -> Candidates:
    """All that needs pixels. `beside_nuclei` makes candidates of them."""
    blobs = view.blobs(_LEAST_SHARE)
    centres, responses = blobs["centre"], blobs["response"]
    answers, hidden = view.at(view.answers, centres), view.at(view.features, centres)
    table = table_like(blobs, _SPOT, centre=centres, response=responses, mass=view.masses(blobs))
    table["free"] = answer_value(Answer.FREE, answers[:, Answer.FREE])

    features, frames = Features(), circles(1 / scale.pixel_um)
    features.add("mass", soft_ratio(table["mass"], 0.6))
    features.add("response", soft_ratio(responses, DENSITY_UNIT / 20))
    features.add("log_density", answers[:, view.counted])
    features.add("log_odds_of_nucleus", answers[:, Answer.NUCLEUS])
    rings = view.ring_statistics(view.density, _DENSITY_RINGS, centres, frames)[..., [Statistic.MEAN, Statistic.MAX]]
    names = (f"density_ring{ring}_{kind}" for ring in range(rings.shape[1]) for kind in ("mean", "max"))
    features.add_block(names, soft_ratio(rings, DENSITY_UNIT / 12))
    features.add_block((f"network{number}" for number in range(hidden.shape[1])), hidden)

    table["dna_contrast"] = contrast = _describe(features, "dna", dna, centres, scale)
    if stain is not None:
        features.add(_FIRST_OF_STAIN, filled(table, view.counted == Answer.DENSITY, bool))
        contrast = _describe(features, "stain", stain, centres, scale)
    table["brightness"] = contrast / by_row(table, (stain or dna).gain, np.float32)
    return Candidates.of(table, features)


def beside_nuclei(spots: Candidates, nuclei: Array, scale: ParasiteScale, nucleus_scale: NucleusScale) -> Candidates:
    table, contrast, names = require_fields(spots.table, PARASITE), spots.table["dna_contrast"], spots.feature_names
    nearest, stained = nearest_nucleus(table["centre"], nuclei, scale, nucleus_scale), _FIRST_OF_STAIN in names
    features, host_brightness = Features(), nearest["brightness"]
    # Model files have the features of the stain last.
    unstained = names.index(_FIRST_OF_STAIN) if stained else len(names)
    features.add_block(names[:unstained], spots.inputs[:, :unstained])
    features.add("depth_in_nucleus", np.minimum(nearest["level"], 1.6))
    features.add("gap_to_nucleus", soft_ratio(nearest["gap_um"], 6))
    features.add("beside_host", np.where(host_brightness > 0, soft_ratio(contrast, 0.3 * host_brightness), 0.5))
    features.add_block(names[unstained:], spots.inputs[:, unstained:])
    if not stained:  # The speckle of a nucleus, or the faint grain of cytoplasm, can pass for a nest.
        table["mass"] *= (nearest["level"] > _INSIDE_NUCLEUS) & (contrast > _FAINTEST * host_brightness)
    return Candidates.of(table, features)


def _describe(features: Features, name: str, channel: Channel, centres: Column, scale: ParasiteScale) -> Column:
    """Add each candidate's rings in one channel, from which `train` can learn more. Returns its contrast."""
    frames, image = circles(1 / scale.pixel_um), channel.shrunk(scale.step)
    rings = _PICTURE_RINGS.statistics(_PICTURE_RINGS.sample(channel.backend, image, scale.step, centres, frames))
    base = sum(rings[:, ring, Statistic.MIN] for ring in _SURROUNDING_RINGS) / len(_SURROUNDING_RINGS)
    contrast = np.maximum(
        rings[:, _CORE_RINGS, Statistic.MEAN].max(axis=1) - base, by_row(base, channel.grey_step, np.float32)
    )
    features.add_rings(name, rings, base, contrast)
    return contrast
