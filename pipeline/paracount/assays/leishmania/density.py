"""What the network sees in a window: how many parasites lie where, and how the picture was taken."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, cached_property

import cv2
import numpy as np

from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.network_input import ANSWER_STEP, COARSEST_STEP, PLANES, NetworkGrid, network_planes
from paracount.learning.model import Model
from paracount.learning.network import Network, map_steps
from paracount_kernels.backend import ACTIVATION_LIMIT, NOISE_BLOCK, Array, Backend, Column, Image, Table
from paracount_kernels.columns import beside, table_like
from paracount_kernels.filters import gaussian
from paracount_kernels.grids import SUBPIXELS, shrunk_shape
from paracount_kernels.points import close_pairs
from paracount_kernels.radial import Rings, circles, sample_pattern
from paracount_kernels.scale_space import CROSS, scale_space
from paracount_storage.errors import InputError

NETWORK = "infection"
# One parasite, in a density map.
DENSITY_UNIT = 1 << 14
# In the answers' pixels: how far a candidate gathers density.
_MASS_REACH = 3
_DISC = np.array([step for step in np.ndindex(7, 7) if np.square(np.subtract(step, 3)).sum() <= 10]) - _MASS_REACH
_BLOB_SIGMA, _LONE_RESPONSE = 0.7, 0.08 * DENSITY_UNIT
_INSIDE_RIM = Rings((0.8,), 8)
# `centre` is a position in the window.
_PEAK = np.dtype([("centre", np.int64, 2), ("response", np.int64)])


class Answer(IntEnum):
    """The channels of the network's last layer."""

    DENSITY = 0
    """The logarithm of the parasites in a pixel. With a parasite stain, only spots that hold DNA count."""
    STAIN_DENSITY = 1
    """The same of spots in the parasite stain, with or without DNA."""
    DNA_VISIBLE = 2
    """At a stained parasite, the log odds that its DNA can be seen."""
    NUCLEUS = 3
    """The log odds of lying in a host's nucleus."""
    NUCLEUS_CORE = 4
    """The same of the middle of one, which parts nuclei that touch."""
    BLUR = 5
    """The logarithm of the deviation of the picture's blur, in the network's pixels."""
    FREE = 6
    """At a parasite, the log odds that it lies outside every cell."""


# What the lowest and highest activation of each stand for.
ANSWER_RANGES = ((-9.5, 0.5), (-9.5, 0.5), (-4, 4), (-6, 6), (-6, 6), (-1.2, 2.0), (-6, 6))


def network_of(model: Model) -> Network | None:
    if network := model.networks.get(NETWORK):
        steps = map_steps(network.wiring)
        if (network.inputs, steps[-2:]) != (PLANES, [ANSWER_STEP] * 2) or any(COARSEST_STEP % step for step in steps):
            raise InputError("the model's network is not a usable one for this version of paracount")
    return network


def density_reach_px(network: Network, grid: NetworkGrid) -> float:
    """How far from a blob of the density a pixel of the picture can change it or its mass."""
    return grid.reach_px(network) + 4 * _MASS_REACH * ANSWER_STEP * grid.step_px


def answer_value(answer: Answer, activation: Column | float) -> Column:
    low, high = ANSWER_RANGES[answer]
    return low + (high - low) / ACTIVATION_LIMIT * activation


@cache
def _density_table() -> Array:
    table = np.zeros(65536, np.uint16)
    table[1 : ACTIVATION_LIMIT + 1] = np.rint(DENSITY_UNIT * np.exp(answer_value(Answer.DENSITY, np.arange(1, 128))))
    return table


@cache
def _blur_table() -> Array:
    """By the sum of the answers round a rim. A table, since each device has an exponential of its own."""
    sums = np.arange(_INSIDE_RIM.spokes * ACTIVATION_LIMIT + 1)
    return np.asarray(np.exp(answer_value(Answer.BLUR, sums / _INSIDE_RIM.spokes)))


@dataclass(frozen=True)
class NetworkView:
    """`features` and `answers` are the network's last two maps, by row, column and channel.

    `counted` is the answer that gives the parasites.
    """

    backend: Backend
    grid: NetworkGrid
    features: Image
    answers: Image
    counted: Answer = Answer.DENSITY
    _images: dict[Answer, Image] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        network: Network,
        grid: NetworkGrid,
        dna: Channel,
        stain: Channel | None,
        *,
        needs_dna: bool = True,
        wanted: Array | None = None,
    ) -> "NetworkView":
        """Answers that are not `wanted` say that nothing is there."""
        backend, planes = dna.backend, network_planes(grid, dna, stain)
        maps = (
            _maps_of_part(network, backend, planes, wanted)
            if wanted is not None
            else network.run(backend, planes.reshape(-1, *planes.shape[-3:]))
        )
        features, answers = (one.reshape(*planes.shape[:-3], *one.shape[1:]) for one in maps)
        counted = Answer.DENSITY if needs_dna or stain is None else Answer.STAIN_DENSITY
        return cls(backend, grid, features, answers, counted)

    @property
    def step_px(self) -> float:
        return ANSWER_STEP * self.grid.step_px

    def answer(self, answer: Answer) -> Image:
        if answer not in self._images:
            self._images[answer] = self.answers[..., answer.value].astype(np.uint16)
        return self._images[answer]

    @cached_property
    def density(self) -> Image:
        """In parts of `DENSITY_UNIT`."""
        return self.backend.lookup(self.answer(self.counted), _density_table())

    def blobs(self, least_share: float) -> Table:
        """The `centre` and `response` of each blob that holds that share of a lone parasite."""
        backend, space = self.backend, scale_space(self.backend, self.density, [_BLOB_SIGMA])
        peaks = backend.peaks(space.smoothed, [self._floor(int(least_share * _LONE_RESPONSE))], 0, space.gains)
        places = peaks["pixel"] * SUBPIXELS
        cross = sample_pattern(backend, self.density, 1, places, circles(1), CROSS).astype(np.int64)
        # Towards the denser neighbours, but within the pixel.
        shifts = 2 * SUBPIXELS * (cross[:, 3:] - cross[:, 1:3]) // np.maximum(cross.sum(axis=1, keepdims=True), 1)
        centres = self.grid.off_answers(places + shifts.clip(-SUBPIXELS // 2 + 2, SUBPIXELS // 2 - 2))
        return table_like(peaks, _PEAK, centre=centres, response=peaks["response"])

    def peaks(self, answer: Answer, sigma: float, least: float) -> Table:
        """The `centre`s at which a smoothed answer peaks above `least`."""
        (low, high), image = ANSWER_RANGES[answer], self.answer(answer) << np.uint16(8)
        floor = self._floor(round(256 * ACTIVATION_LIMIT * (least - low) / (high - low)))
        peaks = self.backend.peaks([gaussian(self.backend, image, sigma)], [floor], 0)
        return table_like(peaks, _PEAK, centre=self.grid.off_answers(peaks["pixel"] * SUBPIXELS))

    def _floor(self, level: int) -> Image:
        *fields, height, width, _ = self.answers.shape
        return self.backend.xp.full((*fields, *shrunk_shape((height, width), NOISE_BLOCK)), level, np.uint16)

    def masses(self, blobs: Table) -> Column:
        """How many parasites lie within reach of each blob, and nearer to it than to any other."""
        backend, pixels = self.backend, self.grid.answer_pixels(blobs["centre"])
        pattern = (_DISC * SUBPIXELS).astype(np.int32)
        densities = sample_pattern(backend, self.density, 1, pixels * SUBPIXELS, circles(1), pattern)
        for axis, side in enumerate(self.density.shape[-2:]):
            places = pixels[:, axis, None] + beside(pixels, _DISC[:, axis])
            densities *= (places >= 0) & (places < side)
        on_grid = table_like(blobs, _PEAK, centre=pixels)
        backend.leave_to_nearest(pixels, close_pairs(on_grid, on_grid, 2 * _MASS_REACH + 1), _DISC, densities)
        return densities.sum(axis=1) / DENSITY_UNIT

    def ring_statistics(self, image: Image, rings: Rings, centres: Column, axes: Column) -> Column:
        """Of an image with the answers' pixels, in frames that are given in the window's."""
        frames = self.grid.onto_answers(centres), axes / self.step_px
        return rings.statistics(rings.sample(self.backend, image, 1, *frames))

    def blurs_px(self, nuclei: Table) -> Column:
        """From the mean answer just inside each one's rim, which infection does not change."""
        axes, (down, across) = nuclei["axes"][:, None], beside(nuclei, _INSIDE_RIM.pattern.T[..., None])
        points = nuclei["centre"][:, None] + (axes[..., 0] * down + axes[..., 1] * across).astype(np.int64)
        answers = self.answer_at(Answer.BLUR, points.reshape(-1, 2)).reshape(-1, _INSIDE_RIM.spokes)
        return beside(nuclei, _blur_table())[answers.sum(axis=1, dtype=np.int64)] * self.grid.step_px

    def answer_at(self, answer: Answer, positions: Column) -> Column:
        return self.at(self.answers[..., answer.value, None], positions)[:, 0]

    def at(self, maps: Image, positions: Column) -> Column:
        """The channels of `features` or `answers` at the window's positions."""
        return self.backend.at(maps, self.grid.answer_pixels(positions))


def _maps_of_part(network: Network, backend: Backend, planes: Image, wanted: Array) -> list[Image]:
    """The network runs on the rectangle that can affect the wanted answers. The rest of its maps is 0."""
    left, top, width, height = cv2.boundingRect(wanted.view(np.uint8))
    margin = -(-network.reach_px // COARSEST_STEP) * COARSEST_STEP
    first = np.maximum(ANSWER_STEP * np.array([top, left]) // COARSEST_STEP * COARSEST_STEP - margin, 0)
    last = ANSWER_STEP * np.array([top + height, left + width]) + margin + COARSEST_STEP
    xp, (down, across) = backend.xp, (top, left) - first // ANSWER_STEP
    wholes, box = [], np.s_[:, top : top + height, left : left + width]
    for maps in network.run(backend, xp.ascontiguousarray(planes[tuple(map(slice, first, last))])[None]):
        wholes.append(xp.zeros((1, *wanted.shape, maps.shape[3]), np.uint8))
        wholes[-1][box] = maps[:, down : down + height, across : across + width]
        if not (inside := wanted[None][box]).all():
            # Eight channels at a time.
            xp.copyto(wholes[-1].view(np.int64)[box], np.int64(0), where=backend.upload(~inside[..., None]))
    return wholes
