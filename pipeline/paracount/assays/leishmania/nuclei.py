"""Host nuclei: LoG blobs, an ellipse traced around each, and the features by which the SVM judges it."""

import math
from dataclasses import dataclass

import numpy as np

from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.density import DENSITY_UNIT, Answer, NetworkView, answer_value
from paracount.imaging.ellipses import EllipseLimits, OutlineTracer, diameters, distances_px, roundness
from paracount.learning.candidates import Candidates
from paracount.learning.features import Features, soft_ratio
from paracount_kernels.backend import NOISE_BLOCK, Array, Column, Image, Statistic, Table
from paracount_kernels.columns import beside, moved_inside, table_like
from paracount_kernels.filters import NOISE_REACH_PX, pyramid, scaled
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.outlines import pair_levels
from paracount_kernels.points import close_pairs, in_order, joined, suppress
from paracount_kernels.radial import Rings, circles
from paracount_kernels.scale_space import reach_px, scale_space

NUCLEUS = np.dtype(
    [
        ("centre", np.int64, 2),
        ("axes", np.float64, (2, 2)),
        ("brightness", np.float32),  # above the surroundings
        ("surroundings", np.float32),
        ("score", np.float64),
    ]
)
# Where an outline is traced from, and then what was traced.
_START = np.dtype([("centre", np.int64, 2), ("radius_px", np.float64), ("response", np.float64)])
_OUTLINE = np.dtype([*_START.descr, ("axes", np.float64, (2, 2)), ("moved_px", np.float64)])

# Blob radii in the first of two octaves, and limits on outlines, as shares of the typical nucleus's radius.
_BLOB_SIZES = (0.45, 0.58, 0.73)
_LIMITS = EllipseLimits(longest=2.6, shortest=0.12, farthest_move=1.3)
_NOISE_DEVIATIONS, _CLUTTER_DEVIATIONS = 7.0, 4.0
# The LoG sizes an oval by its short radius, so the search for its outline starts farther out.
_HEAD_START = 1.35
_RAYS = Rings(tuple(np.arange(1, 17) / 8), 16)
_TRACER = OutlineTracer(_RAYS, (1 / (1 + 0.6 * (np.array(_RAYS.radii) - 1) ** 2)).astype(np.float32))
# Rings of `_RAYS`, of which ring 7 is the ellipse itself.
_INSIDE_RINGS, _WITHIN_RIM, _BEYOND_RIM, _AROUND, _FAR_AROUND = (1, 3, 4), 6, 8, 11, 12
_LOWER_QUARTILE = _RAYS.spokes // 4
_DESCRIBED_RINGS = [0, 2, 4, 5, 6, 7, 8, 9, 11, 14]
_SPECKLE_RINGS = Rings((0.25, 0.5, 0.75, 1.1, 1.5), 16)
# A nucleus's core, in the network's map: its blob's sigma and least log odds, and the radius that it is traced from.
_CORE_SIGMA, _LEAST_ODDS, _CORE_SIZE = 0.2, -2.5, 1.1
# Log odds: of a nucleus, for a LoG blob to be traced, and of a core, all the way between two centres of one nucleus.
_LEAST_BLOB_ODDS, _UNBROKEN_ODDS = -2.0, 1.5
_SAME_ELLIPSE = 0.15
_NETWORK_RINGS = Rings((0.2, 0.6, 1.0, 1.35), 8)
_EDGE_RANKS = (0, 1, 2, 4, 7, 11, 15)
# Two nuclei are one if either's centre lies this deep in the neighbours.
_SAME_NUCLEUS = 0.95
_SUPPRESSION_ROUNDS = 2
# A patch of haze can resemble a nucleus, but it is this much fainter than several real ones within so many radii.
_HAZE_SHARE, _NEIGHBOURHOOD = 0.17, 9
# An outline that only just passes must also have this share of the brightness of most sure nuclei nearby.
_SURE_SCORE, _SURE_SCORE_WITH_NETWORK, _ALIKE_SHARE = 0.85, 0.55, 0.4


@dataclass(frozen=True)
class NucleusScale:
    """The grids on which nuclei of a typical diameter are sought."""

    diameter_px: float
    # With a network's help, outlines can be traced on a grid that is this coarse.
    coarse: bool = False

    @property
    def radius_px(self) -> float:
        return self.diameter_px / 2

    @property
    def outline_step(self) -> int:
        return max(1, round(self.diameter_px / (12.5 if self.coarse else 24)))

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
        return _LIMITS.longest * self.radius_px

    @property
    def haze_reach_px(self) -> float:
        """The part of `reach_px` that needs only the table of distinct nuclei."""
        return _NEIGHBOURHOOD * self.radius_px

    def reach_px(self, answers_px: float = 0.0) -> float:
        """How far from a nucleus's centre a pixel can decide whether it is found, given how far it can an answer."""
        smoothing, moved = 12 * self.outline_step, _LIMITS.farthest_move * self.radius_px
        blobs = 2 * self.blob_step * max(reach_px(self.sigmas) + 1, NOISE_REACH_PX + 1)
        in_picture = smoothing + max(blobs, moved + _RAYS.radii[-1] * self.longest_px) + moved
        in_answers = answers_px + _NETWORK_RINGS.radii[-1] * self.longest_px
        rivals = (2 * _SUPPRESSION_ROUNDS - 1) * _SAME_NUCLEUS * self.longest_px + _SAME_ELLIPSE * self.radius_px
        return max(in_picture, in_answers) + rivals + self.haze_reach_px


def nucleus_candidates(dna: Channel, scale: NucleusScale, view: NetworkView | None = None) -> Candidates:
    backend, step = dna.backend, scale.outline_step
    # Opening wipes out parasites, which would otherwise bend outlines and, in nests, pass for nuclei.
    opened, speckles = dna.opened(step, scale.diameter_px)
    starts = _starting_points(dna, opened, scale)
    if view:
        odds = answer_value(Answer.NUCLEUS, view.answer_at(Answer.NUCLEUS, starts["centre"]))
        starts = joined([starts.compress(odds > _LEAST_BLOB_ODDS), _core_points(view, scale)])
    outlines = _outlines(dna, opened, starts, scale, may_be_cut=view is not None)
    if view:
        outlines = outlines.compress(_distinct(outlines, scale))
    centres, axes = outlines["centre"], outlines["axes"]
    traced = _TRACER.trace(backend, opened, step, centres, axes, dna.shape)
    assert traced.outside is not None

    rings = _RAYS.statistics(traced.samples)
    inside = sum(rings[:, ring, Statistic.MEAN] for ring in _INSIDE_RINGS) / len(_INSIDE_RINGS)
    around = np.sort(traced.samples[:, _AROUND], axis=1)[:, _LOWER_QUARTILE].astype(np.float32)
    contrast = np.maximum(inside - around, np.maximum(rings[:, _BEYOND_RIM, Statistic.DEVIATION], 1))
    size = diameters(axes) / 2
    noise = dna.deviation_at(centres, step)
    speckle = _SPECKLE_RINGS.statistics(_SPECKLE_RINGS.sample(backend, speckles, step, centres, axes))

    features = Features()
    features.add("size", soft_ratio(size, scale.radius_px))
    features.add("size_px", soft_ratio(size / step, 4))
    features.add("roundness", roundness(axes))
    features.add("growth", soft_ratio(size, outlines["radius_px"]))
    features.add("moved", outlines["moved_px"] / size)
    features.add("response", soft_ratio(outlines["response"], contrast))
    features.add("faint_signal", soft_ratio(contrast, 2 * noise))
    features.add("strong_signal", soft_ratio(contrast, 20 * noise))
    # Denoising or resampling hides noise from neighbouring pixels, but not from those farther apart.
    for octave in (0, 1):
        clutter = dna.deviation_at(centres, scale.blob_step << octave)
        features.add(f"signal_over_clutter{octave}", soft_ratio(contrast, 15 * clutter))
    features.add_block(("outside_rim", "outside_around"), traced.outside[:, [_WITHIN_RIM, _FAR_AROUND]])
    features.add_ranks("edge_fall", soft_ratio(traced.falls / contrast[:, None], 0.5), _EDGE_RANKS)
    features.add_ranks("edge_radius", traced.radii, _EDGE_RANKS)
    features.add_rings("dna", rings[:, _DESCRIBED_RINGS], around, contrast)
    speckle_names = (f"speckle_ring{ring}_{kind}" for ring in range(speckle.shape[1]) for kind in ("mean", "max"))
    speckle = speckle[:, :, [Statistic.MEAN, Statistic.MAX]]
    features.add_block(speckle_names, soft_ratio(speckle, 0.3 * contrast[:, None, None]))
    if view:
        _describe_answers(features, view, centres, axes)

    table = table_like(outlines, NUCLEUS, centre=centres, axes=axes, brightness=contrast, surroundings=around)
    return Candidates.of(table, features)


def _outlines(dna: Channel, opened: Image, starts: Table, scale: NucleusScale, *, may_be_cut: bool) -> Table:
    """The plausible ones. A nucleus that the edge cuts may have its centre beyond it, which is then moved inside."""
    shape, first_axes = dna.shape, circles(_HEAD_START * starts["radius_px"])
    fitted, axes = _TRACER.trace(dna.backend, opened, scale.outline_step, starts["centre"], first_axes, shape).fit()
    centres = moved_inside(fitted, shape)
    moved_px = distances_px(centres, starts["centre"])
    outlines = table_like(starts, _OUTLINE, centre=centres, axes=axes, moved_px=moved_px)
    outlines["radius_px"], outlines["response"] = starts["radius_px"], starts["response"]
    in_image = may_be_cut or (centres == fitted).all(axis=1)
    return outlines.compress(_LIMITS.allow(axes, moved_px, scale.radius_px) & in_image)


def _distinct(outlines: Table, scale: NucleusScale) -> Column:
    """Several starting points lead to nearly one ellipse, of which only the largest need be judged."""
    first, second = close_pairs(outlines, outlines, round(_SAME_ELLIPSE * scale.radius_px * SUBPIXELS))
    sizes = diameters(outlines["axes"])
    return suppress(sizes, first, second, 1, np.abs(sizes[first] - sizes[second]) < _SAME_ELLIPSE * sizes[first])


def _describe_answers(features: Features, view: NetworkView, centres: Column, axes: Column) -> None:
    rings = range(len(_NETWORK_RINGS.radii))
    for answer in (Answer.NUCLEUS, Answer.NUCLEUS_CORE):
        levels = view.ring_statistics(view.answer(answer), _NETWORK_RINGS, centres, axes)[..., : Statistic.MAX + 1]
        names = (f"{answer.name.lower()}_ring{ring}_{kind}" for ring in rings for kind in ("mean", "min", "max"))
        features.add_block(names, levels)
    density = view.ring_statistics(view.density, _NETWORK_RINGS, centres, axes)[..., Statistic.MEAN]
    features.add_block((f"density_ring{ring}" for ring in rings), soft_ratio(density, DENSITY_UNIT / 30))


def _core_points(view: NetworkView, scale: NucleusScale) -> Table:
    """As `_starting_points`, from the peaks of the network's map. It finds nuclei that touch, or lie deep in a nest."""
    sigma = max(_CORE_SIGMA * scale.radius_px / view.step_px, 0.8)
    peaks = view.peaks(Answer.NUCLEUS_CORE, sigma, _LEAST_ODDS)
    return table_like(peaks, _START, centre=peaks["centre"], radius_px=_CORE_SIZE * scale.radius_px)


def _starting_points(dna: Channel, opened: Image, scale: NucleusScale) -> Table:
    """The blobs in two octaves. A network's cores replace the second."""
    backend, found, octaves = dna.backend, [], 1 if scale.coarse else 2
    for octave, image in enumerate(
        pyramid(backend, backend.shrink(opened, scale.blob_step // scale.outline_step), octaves)
    ):
        step = scale.blob_step << octave
        # Measured on the coarse grid, noise would include the nuclei themselves.
        merged = step // scale.outline_step
        noise = scaled(backend, backend.shrink(dna.noise(scale.outline_step), merged), 1 / merged)
        blobs = dna.grid(step).blobs_above_noise(scale_space(backend, image, scale.sigmas), noise, _NOISE_DEVIATIONS)
        radii = beside(blobs, _BLOB_SIZES)[blobs["scale"]] * (scale.radius_px * 2**octave)
        found.append(table_like(blobs, _START, centre=blobs["centre"], radius_px=radii, response=blobs["response"]))
    starts = joined(found)
    clutter = dna.deviation_at(starts["centre"], 2 * scale.blob_step)
    return starts.compress(starts["response"] >= _CLUTTER_DEVIATIONS * clutter)


def _share_a_core(view: NetworkView, first: Column, second: Column) -> Column:
    """Whether the network's core runs unbroken between two centres, as along one long nucleus."""
    shares = beside(first, np.arange(1, 8)[:, None])
    points = (first[:, None] * shares + second[:, None] * (8 - shares)) // 8
    cores = view.answer_at(Answer.NUCLEUS_CORE, points.reshape(-1, 2)).reshape(points.shape[:2])
    return answer_value(Answer.NUCLEUS_CORE, cores.min(axis=1)) > _UNBROKEN_ODDS


def distinct_nuclei(candidates: Table, scale: NucleusScale, view: NetworkView | None = None) -> Table:
    """The accepted candidates, one per nucleus, in order of position."""
    accepted = candidates.compress(candidates["score"] > 0)
    centres = accepted["centre"]
    first, second = close_pairs(accepted, accepted, math.ceil(_SAME_NUCLEUS * scale.longest_px * SUBPIXELS))
    same = pair_levels(centres, second, accepted, first)[0] < _SAME_NUCLEUS
    if view:
        same |= _share_a_core(view, centres[first], centres[second])
    return in_order(accepted.compress(suppress(accepted["score"], first, second, _SUPPRESSION_ROUNDS, same)))


def outshine_haze(nuclei: Array, scale: NucleusScale) -> Array:
    """Which of the distinct nuclei are bright enough, beside their neighbours, to be real."""
    rows, neighbours = close_pairs(nuclei["centre"], nuclei["centre"], round(scale.haze_reach_px * SUBPIXELS))
    light, neighbour_light = nuclei["brightness"].take(rows), nuclei["brightness"].take(neighbours)
    outshone = np.bincount(rows, light < _HAZE_SHARE * neighbour_light, len(nuclei))
    haze = (outshone >= 2) & (outshone >= 0.4 * np.bincount(rows, minlength=len(nuclei)))
    sure = nuclei["score"] > (_SURE_SCORE_WITH_NETWORK if scale.coarse else _SURE_SCORE)
    alike = sure[neighbours] * np.sign(light - _ALIKE_SHARE * neighbour_light)
    return np.asarray(~haze & (sure | (np.bincount(rows, alike, len(nuclei)) > 0)))
