"""Host nuclei: LoG blobs, an ellipse traced around each, and the features by which the SVM judges it."""

import math
from dataclasses import dataclass

import numpy as np

from paracount.assays.leishmania.channels import Channel
from paracount.learning.candidates import Candidates
from paracount.learning.features import Features, soft_ratio
from paracount_kernels import outlines
from paracount_kernels.backend import NOISE_BLOCK, Array, Image
from paracount_kernels.filters import NOISE_REACH_PX, gaussian, opening, pyramid, scaled
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.points import close_pairs, in_order, suppress
from paracount_kernels.radial import Rings, circles
from paracount_kernels.scale_space import find_peaks, reach_px, scale_space

NUCLEUS = np.dtype(
    [
        ("centre", np.int64, 2),
        ("axes", np.float64, (2, 2)),
        ("brightness", np.float32),  # above the surroundings
        ("surroundings", np.float32),
        ("score", np.float64),
    ]
)

# Blob radii in the first of two octaves, and limits on outlines, as shares of the typical nucleus's radius.
_BLOB_SIZES = (0.45, 0.58, 0.73)
_LONGEST, _SHORTEST, _FARTHEST_MOVE = 2.6, 0.12, 1.3
_NOISE_DEVIATIONS, _CLUTTER_DEVIATIONS = 7.0, 4.0
# The LoG sizes an oval by its short radius, so the search for its outline starts farther out.
_HEAD_START = 1.35
_RAYS = Rings(tuple(np.arange(1, 17) / 8), 16)
_RAY_PRIOR = (1 / (1 + 0.6 * (np.array(_RAYS.radii) - 1) ** 2)).astype(np.float32)
_DESCRIBED_RINGS = [0, 2, 4, 5, 6, 7, 8, 9, 11, 14]
_SPECKLE_RINGS = Rings((0.25, 0.5, 0.75, 1.1, 1.5), 16)
_EDGE_RANKS = (0, 1, 2, 4, 7, 11, 15)
# Two nuclei are one if either's centre lies this deep in the other.
_SAME_NUCLEUS = 0.95
_SUPPRESSION_ROUNDS = 2
# A patch of haze can look like a nucleus, but it is this much fainter than several real ones within so many radii.
_GHOST_SHARE, _NEIGHBOURHOOD = 0.17, 9
# An outline that only just passes must also have this share of the brightness of most sure nuclei nearby.
_SURE_SCORE, _ALIKE_SHARE = 0.85, 0.4


@dataclass(frozen=True)
class NucleusScale:
    """The grids on which nuclei of a typical diameter are sought."""

    diameter_px: float

    @property
    def radius_px(self) -> float:
        return self.diameter_px / 2

    @property
    def outline_step(self) -> int:
        return max(1, round(self.diameter_px / 24))

    @property
    def blob_step(self) -> int:
        return self.outline_step * (2 if self.diameter_px >= 15 * self.outline_step else 1)

    @property
    def body_step(self) -> int:
        return max(1, round(self.diameter_px / 7))

    @property
    def sigmas(self) -> list[float]:
        return [size * self.radius_px / math.sqrt(2) / self.blob_step for size in _BLOB_SIZES]

    @property
    def alignment_px(self) -> int:
        return math.lcm(2 * self.blob_step * NOISE_BLOCK, self.body_step)

    @property
    def longest_px(self) -> float:
        return _LONGEST * self.radius_px

    @property
    def reach_px(self) -> float:
        """How far from a nucleus's centre a pixel can decide whether it is found."""
        smoothing = 12 * self.outline_step
        blobs = 2 * self.blob_step * max(reach_px(self.sigmas) + 1, NOISE_REACH_PX + 1)
        rays = _FARTHEST_MOVE * self.radius_px + _RAYS.radii[-1] * self.longest_px
        rivals = (2 * _SUPPRESSION_ROUNDS - 1) * _SAME_NUCLEUS * self.longest_px
        return smoothing + max(blobs, rays) + (_FARTHEST_MOVE + _NEIGHBOURHOOD) * self.radius_px + rivals


def nucleus_candidates(dna: Channel, scale: NucleusScale) -> Candidates:
    backend, step = dna.backend, scale.outline_step
    smooth = gaussian(backend, dna.shrunk(step), max(0.6, scale.diameter_px / step / 30))
    # Opening wipes out parasites, which would otherwise bend outlines and, in nests, pass for nuclei.
    opened = opening(backend, smooth, max(1, round(scale.diameter_px / step / 9)))
    speckles = backend.xp.subtract(smooth, opened, out=smooth)
    starts, radii, responses = _blobs(dna, opened, scale)

    def trace(centres: Array, axes: Array) -> tuple[Array, Array, Array, Array]:
        samples = _RAYS.sample(backend, opened, step, centres, axes)
        outside = outlines.blank_outside(samples, _RAYS.pattern, centres, axes, *dna.pixels.shape)
        edges, falls = outlines.trace_edges(samples, _RAY_PRIOR)
        return samples, outside, (edges + 1) * np.float32(_RAYS.radii[0]), falls

    rounds = circles(_HEAD_START * radii)
    moves, axes = outlines.fit_ellipses(trace(starts, rounds)[2], _RAYS.directions, rounds)
    centres = starts + np.rint(moves * SUBPIXELS).astype(np.int64)
    sound = _within_limits(centres, starts, axes, scale, dna.pixels.shape)
    starts, radii, responses, centres, axes = (part[sound] for part in (starts, radii, responses, centres, axes))
    samples, outside, edges, falls = trace(centres, axes)

    rings = _RAYS.statistics(samples)
    inside = (rings[:, 1, 0] + rings[:, 3, 0] + rings[:, 4, 0]) / 3
    around = np.sort(samples[:, 11], axis=1)[:, 4].astype(np.float32)
    contrast = np.maximum(inside - around, np.maximum(rings[:, 8, 3], 1))
    long, short = outlines.semi_axes(axes)
    size = np.sqrt(long * short)
    falls /= contrast[:, None]
    noise = dna.deviation_at(centres, step)
    speckle = _SPECKLE_RINGS.statistics(_SPECKLE_RINGS.sample(backend, speckles, step, centres, axes))

    features = Features()
    features.add("size", soft_ratio(size, scale.radius_px))
    features.add("size_px", soft_ratio(size / step, 4))
    features.add("roundness", short / long)
    features.add("growth", soft_ratio(size, radii))
    features.add("moved", np.sqrt(((centres - starts) ** 2).sum(axis=1)) / SUBPIXELS / size)
    features.add("response", soft_ratio(responses, contrast))
    features.add("faint_signal", soft_ratio(contrast, 2 * noise))
    features.add("strong_signal", soft_ratio(contrast, 20 * noise))
    # Denoising or resampling hides noise from neighbouring pixels, but not from those farther apart.
    for octave in (0, 1):
        clutter = dna.deviation_at(centres, scale.blob_step << octave)
        features.add(f"signal_over_clutter{octave}", soft_ratio(contrast, 15 * clutter))
    features.add_block(("outside_rim", "outside_around"), outside[:, [6, 12]])
    features.add_ranks("edge_fall", soft_ratio(falls, 0.5), _EDGE_RANKS)
    features.add_ranks("edge_radius", edges, _EDGE_RANKS)
    features.add_rings("dna", rings[:, _DESCRIBED_RINGS], around, contrast)
    speckle_names = (f"speckle_ring{ring}_{kind}" for ring in range(speckle.shape[1]) for kind in ("mean", "max"))
    features.add_block(speckle_names, soft_ratio(speckle[:, :, [0, 2]], 0.3 * contrast[:, None, None]))

    table = np.zeros(len(centres), NUCLEUS)
    table["centre"], table["axes"], table["brightness"], table["surroundings"] = centres, axes, contrast, around
    return Candidates.of(table, features)


def _blobs(dna: Channel, opened: Image, scale: NucleusScale) -> tuple[Array, Array, Array]:
    backend, found = dna.backend, []
    for octave, image in enumerate(pyramid(backend, backend.shrink(opened, scale.blob_step // scale.outline_step), 2)):
        step = scale.blob_step << octave
        # Measured on the coarse grid, noise would include the nuclei themselves.
        merged = step // scale.outline_step
        noise = scaled(backend, backend.shrink(dna.noise(scale.outline_step), merged), 1 / merged)
        peaks = find_peaks(backend, scale_space(backend, image, scale.sigmas), noise, _NOISE_DEVIATIONS)
        radii = np.array(_BLOB_SIZES)[peaks[:, 2]] * (scale.radius_px * 2**octave)
        found.append((dna.centres(peaks, step), radii, peaks[:, 3]))
    centres, radii, responses = map(np.concatenate, zip(*found, strict=True))
    clear = responses >= _CLUTTER_DEVIATIONS * dna.deviation_at(centres, 2 * scale.blob_step)
    return centres[clear], radii[clear], responses[clear]


def _within_limits(centres: Array, starts: Array, axes: Array, scale: NucleusScale, shape: tuple[int, int]) -> Array:
    long, short = outlines.semi_axes(axes)
    near = ((centres - starts) ** 2).sum(axis=1) <= (_FARTHEST_MOVE * scale.radius_px * SUBPIXELS) ** 2
    in_image = ((centres >= 0) & (centres <= (np.array(shape) - 1) * SUBPIXELS)).all(axis=1)
    return np.asarray(near & in_image & (long <= scale.longest_px) & (short >= _SHORTEST * scale.radius_px))


def select_nuclei(candidates: Array, scale: NucleusScale) -> Array:
    """The accepted candidates, one per nucleus, in order of position."""
    accepted = candidates.compress(candidates["score"] > 0)
    centres = accepted["centre"]
    first, second = close_pairs(centres, centres, math.ceil(_SAME_NUCLEUS * scale.longest_px * SUBPIXELS))
    same = outlines.pair_levels(centres, second, accepted, first)[0] < _SAME_NUCLEUS
    nuclei = in_order(accepted.compress(suppress(accepted["score"], first[same], second[same], _SUPPRESSION_ROUNDS)))
    own, other = close_pairs(nuclei["centre"], nuclei["centre"], round(_NEIGHBOURHOOD * scale.radius_px * SUBPIXELS))
    own_light, other_light = nuclei["brightness"].take(own), nuclei["brightness"].take(other)
    outshone = np.bincount(own, own_light < _GHOST_SHARE * other_light, len(nuclei))
    ghost = (outshone >= 2) & (outshone >= 0.4 * np.bincount(own, minlength=len(nuclei)))
    sure = nuclei["score"] > _SURE_SCORE
    alike = sure[other] * np.sign(own_light - _ALIKE_SHARE * other_light)
    return np.asarray(nuclei[~ghost & (sure | (np.bincount(own, alike, len(nuclei)) > 0))])


def mean_radii(nuclei: Array) -> Array:
    """In px, of the circles with the same areas."""
    return np.asarray(np.sqrt(np.multiply(*outlines.semi_axes(nuclei["axes"]))))


def near_edge(nuclei: Array, shape: tuple[int, ...], enlarged: float) -> Array:
    """Which nuclei would reach the image's edge if they were enlarged."""
    extent = enlarged * np.sqrt((nuclei["axes"] ** 2).sum(axis=2)) + 1
    centres = nuclei["centre"] / SUBPIXELS
    return np.asarray(((centres < extent) | (centres > np.array(shape) - 1 - extent)).any(axis=1))
