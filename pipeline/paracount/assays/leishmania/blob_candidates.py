"""Parasite candidates for a model with no network: LoG blobs in the picture, each judged by its surroundings alone."""

from itertools import product

import numpy as np

from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.nuclei import NucleusScale
from paracount.assays.leishmania.parasites import NEAREST_HOST, PARASITE, ParasiteScale, nearest_nucleus
from paracount.learning.candidates import Candidates
from paracount.learning.features import Features, soft_ratio
from paracount_kernels.backend import Array, Statistic
from paracount_kernels.filters import NOISE_REACH_PX
from paracount_kernels.grids import onto_grid
from paracount_kernels.jit import in_place
from paracount_kernels.points import close_pairs, in_order, joined
from paracount_kernels.radial import Rings, circles
from paracount_kernels.scale_space import ScaleSpace, reach_px, responses_at, scale_space

# Lengths in micrometres. A kinetoplast is about 1 across, an amastigote's nucleus 1.5 and its body 2 to 5.
_DNA_SIGMAS, _STAIN_SIGMAS = (0.48, 0.72), (0.45, 1.0)
_RINGS = Rings((0.45, 0.9, 1.35, 1.85, 2.5, 3.3, 4.5, 6.5, 10.0), 12)
_CORE_RING, _SURROUNDING_RINGS = 1, slice(3, 7)
_NEIGHBOURHOOD, _NEAR_STAIN = 4.5, 3.6
_LEAST_NEIGHBOUR_RATIOS = (0.2, 0.5)

# These screens spare the SVM most blobs, and lose about one real parasite in fifty.
_DNA_DEVIATIONS, _STAIN_DEVIATIONS = 5.8, 12.0
# By ellipse level in the nearest nucleus, the least response as a share of that nucleus's brightness.
_ELLIPSE_LEVELS, _LEAST_RESPONSES = (0.55, 0.85, 1.0, 1.15), (0.5, 0.25, 0.2, 0.07)


def blob_reach_px(scale: ParasiteScale, nuclei: NucleusScale) -> float:
    """How far from a candidate a pixel can change it."""
    filters = scale.step * (max(reach_px(scale.sigmas(_STAIN_SIGMAS)), 2 * NOISE_REACH_PX) + 2)
    features = filters + max(_RINGS.radii[-1], _NEIGHBOURHOOD + _NEAR_STAIN) / scale.pixel_um
    return _NEIGHBOURHOOD / scale.pixel_um + max(features, NEAREST_HOST * nuclei.longest_px + nuclei.reach_px())


def blob_candidates(
    dna: Channel, stain: Channel | None, nuclei: Array, scale: ParasiteScale, nucleus_scale: NucleusScale
) -> Candidates:
    backend, step = dna.backend, scale.step
    dna_space = scale_space(backend, dna.shrunk(step), scale.sigmas(_DNA_SIGMAS))
    table = _blob_table(dna, dna_space, scale, in_stain=False)
    if stain is not None:
        stain_space = scale_space(backend, stain.shrunk(step), scale.sigmas(_STAIN_SIGMAS))
        # Only the coarse scale: the fine one finds the rim of a hollow body.
        coarse = ScaleSpace(stain_space.sigmas[1:], stain_space.smoothed[1:])
        stain_blobs = _blob_table(stain, coarse, scale, in_stain=True)
        on_stain = np.bincount(close_pairs(table["centre"], stain_blobs["centre"], scale.subpixels(_NEAR_STAIN))[0])
        table = in_order(joined([table.take(np.flatnonzero(on_stain)), stain_blobs]))
    nearest = nearest_nucleus(table["centre"], nuclei, scale, nucleus_scale)
    if stain is None:
        least = np.interp(nearest["level"], _ELLIPSE_LEVELS, _LEAST_RESPONSES)
    else:
        least = min(_LEAST_RESPONSES) * ~table["in_stain"]
    bright_enough = table["response"] >= least * nearest["brightness"]
    table, nearest = table.compress(bright_enough), nearest.compress(bright_enough)

    features, host_brightness = Features(), nearest["brightness"]
    near_host = host_brightness > 0
    contrast, base = _describe(features, "dna", dna, dna_space, table["centre"], scale)
    features.add("near_host", near_host)
    features.add("depth_in_nucleus", np.minimum(nearest["level"], 1.6))
    features.add("gap_to_nucleus", soft_ratio(nearest["gap_um"], 6))
    for name, unit in (("faint", 0.12), ("bright", 0.7)):
        features.add(f"{name}_beside_host", np.where(near_host, soft_ratio(contrast, unit * host_brightness), 0.5))
    features.add("base_beside_host", near_host * soft_ratio(base - nearest["surroundings"], host_brightness + 1))
    _describe_neighbours(features, table, 1 if stain is None else 2, scale)
    if stain is not None:
        features.add("in_stain", table["in_stain"])
        contrast, _ = _describe(features, "stain", stain, stain_space, table["centre"], scale)
    table["brightness"] = contrast / (stain or dna).gain
    return Candidates.of(table, features)


def _blob_table(channel: Channel, space: ScaleSpace, scale: ParasiteScale, *, in_stain: bool) -> Array:
    deviations = _STAIN_DEVIATIONS if in_stain else _DNA_DEVIATIONS
    blobs = channel.grid(scale.step).blobs_above_noise(space, channel.noise(scale.step), deviations)
    table = np.zeros(len(blobs), PARASITE)
    table["centre"], table["in_stain"], table["response"] = blobs["centre"], in_stain, blobs["response"]
    return table


def _describe(
    features: Features, name: str, channel: Channel, space: ScaleSpace, centres: Array, scale: ParasiteScale
) -> tuple[Array, Array]:
    """Add each candidate's features in one channel. Returns its contrast and the level of its surroundings."""
    frames = circles(1 / scale.pixel_um)
    rings = _RINGS.statistics(_RINGS.sample(channel.backend, space.smoothed[0], scale.step, centres, frames))
    levels, responses = responses_at(channel.backend, space, onto_grid(centres, scale.step))
    middle, (fine, coarse) = levels[0].astype(np.float32), responses.astype(np.float32)
    noise = channel.deviation_at(centres, scale.step) * (scale.step * scale.pixel_um)
    base = rings[:, _SURROUNDING_RINGS, Statistic.MIN].mean(axis=1)
    contrast = np.maximum(np.maximum(middle, rings[:, _CORE_RING, Statistic.MAX]) - base, noise)
    features.add(f"{name}_centre", soft_ratio(middle - base, contrast))
    features.add(f"{name}_fine_response", soft_ratio(fine, contrast))
    features.add(f"{name}_coarse_response", soft_ratio(coarse, contrast))
    features.add(f"{name}_faint_signal", soft_ratio(contrast, 4 * noise))
    features.add(f"{name}_strong_signal", soft_ratio(contrast, 30 * noise))
    features.add(f"{name}_over_clutter", soft_ratio(contrast, 8 * channel.deviation_at(centres, 2 * scale.step)))
    features.add(f"{name}_response_signal", soft_ratio(coarse, 3 * noise))
    features.add_rings(name, rings, base, contrast)
    return contrast, base


def _describe_neighbours(features: Features, table: Array, channels: int, scale: ParasiteScale) -> None:
    """Add where the nearest blobs of each channel are, which tells a parasite's second spot from another parasite."""
    reach = scale.subpixels(_NEIGHBOURHOOD)
    centres, in_stain, responses = (table[column].copy() for column in ("centre", "in_stain", "response"))
    names = product(("dna", "stain")[:channels], ("near_blob", "stronger_blob"), ("distance", "ratio"))
    shape = len(table), channels, len(_LEAST_NEIGHBOUR_RATIOS)
    distances, ratios = np.full(shape, np.inf), np.zeros(shape)
    _nearest_blobs(centres, in_stain, responses, *close_pairs(centres, centres, reach), reach, distances, ratios)
    features.add_block(map("_".join, names), np.stack([np.minimum(distances, 1), ratios], axis=-1))


@in_place
def _nearest_blobs(
    centres: Array,
    in_stain: Array,
    responses: Array,
    rows: Array,
    others: Array,
    reach: int,
    distances: Array,
    ratios: Array,
) -> None:
    for pair in range(len(rows)):
        row, other = rows[pair], others[pair]
        down, across = centres[row, 0] - centres[other, 0], centres[row, 1] - centres[other, 1]
        distance, channel = np.sqrt(down**2 + across**2) / reach, int(in_stain[other])
        ratio = responses[other] / (responses[other] + responses[row]) if in_stain[row] == in_stain[other] else 0.5
        for kind, least in enumerate(_LEAST_NEIGHBOUR_RATIOS):
            if row != other and ratio > least and distance < distances[row, channel, kind]:
                distances[row, channel, kind], ratios[row, channel, kind] = distance, ratio
