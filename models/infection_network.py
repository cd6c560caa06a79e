"""The infection assay's network: its shape, the maps that it learns from, and its loss."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from networks import DEVICE, FloatNetwork, joined, muon, train
from torch.nn import functional

from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.density import ANSWER_RANGES, Answer
from paracount.assays.leishmania.network_input import ANSWER_STEP, PLANES, NetworkGrid, network_planes
from paracount.assays.leishmania.parasites import ParasiteScale
from paracount.assays.leishmania.training.examples import in_subpixels
from paracount.assays.leishmania.training.simulated import simulated_field
from paracount.learning.network import Wiring
from paracount_kernels.devices import select_backend
from paracount_kernels.grids import SUBPIXELS, shrunk_shape

BACKEND = select_backend("cpu")
# A U-Net of three levels: each layer's wiring, side and outputs.
LAYERS = (
    (Wiring(0, stride=2), 4, 16),
    (Wiring(1), 3, 16),
    (Wiring(2, stride=2), 3, 32),
    (Wiring(3), 3, 32),
    (Wiring(4, stride=2), 3, 32),
    (Wiring(5), 3, 32),
    (Wiring(6, shortcut=5), 3, 32),
    (Wiring(7), 3, 16),
    (Wiring(4, shortcut=8), 3, 16),
    (Wiring(2, shortcut=9), 3, 16),
    (Wiring(10), 1, len(Answer)),
)
# The planes of a sample's targets. `DNA_KNOWN` and `STAIN_KNOWN` are 0 where it is unclear what lies there.
PARASITES, DNA_KNOWN, STAIN_KNOWN, AGGREGATES, NUCLEUS, CORE, FREE = range(7)
CROP_PX, BATCH = 128, 12
# In the answers' pixels, the deviation of the spot that stands for a parasite.
SPOT_PX = 0.75
# Beyond this blur the network is only asked to measure it. The second is the deviation of a pixel size's logarithm.
MOST_BLUR_UM, SCALE_ERROR = 1.35, 0.2


@dataclass
class Sample:
    """`blur` and `dna_visible` are the right answers. The blur is NaN if it is not known."""

    planes: np.ndarray
    targets: np.ndarray
    stained: bool
    countable: bool
    dna_visible: float
    blur: float


def sample_of(labelled, rng, every_nucleus=True):
    """The field degraded at random, and seen at a scale that is somewhat wrong."""
    field = labelled.degraded(rng, 2.4 if rng.random() < 0.08 else 0.95)
    error = rng.normal(0, SCALE_ERROR)
    assumed_um = field.pixel_um * math.exp(-error)
    dna, *stain = (Channel.whole(BACKEND, image) for image in field.images)
    grid = NetworkGrid(assumed_um, ParasiteScale(assumed_um).step, dna.pixels.shape)
    planes, shape = network_planes(grid, dna, stain[0] if stain else None), shrunk_shape(grid.shape, ANSWER_STEP)

    def spots(points, sigma=SPOT_PX):
        places = grid.onto_answers(in_subpixels(points)).T[..., None] / SUBPIXELS
        bells = (
            np.exp(-0.5 * ((np.arange(side) - axis) / sigma) ** 2) for side, axis in zip(shape, places, strict=True)
        )
        rows, columns = (bell / bell.sum(axis=1, keepdims=True).clip(1e-9) for bell in bells)
        return rows.T @ columns

    zoom = 1 / grid.step_px / ANSWER_STEP
    to_answers = np.array([[zoom, 0, (zoom - 1) / 2], [0, zoom, (zoom - 1) / 2]])
    nucleus, core = (
        cv2.warpAffine(mask, to_answers, shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        for mask in nucleus_masks(field.nuclei)
    )
    parasites, places = spots(field.parasites), tuple(grid.answer_pixels(in_subpixels(field.parasites)).T)
    unseen = field.parasites[~stands_out(BACKEND.shrink(grid.pixels(dna), ANSWER_STEP), parasites, nucleus, places)]
    # A doubtful spot was not counted, so it is no parasite unless the stain is to be believed.
    unclear = spots(unseen, 1.2) + spots(field.promastigotes, 1.6), spots(field.doubtful)
    if not every_nucleus and nucleus.any():
        level = cv2.medianBlur(np.ascontiguousarray(planes[::ANSWER_STEP, ::ANSWER_STEP, 0]), 5)
        missed = (level > 0.85 * np.median(level[nucleus > 0])) & (nucleus == 0) & (cv2.blur(parasites, (5, 5)) < 0.02)
        missed = cv2.dilate(missed.astype(np.uint8), np.ones((3, 3))) > 0
        nucleus[missed] = core[missed] = np.nan
    known = (part < 0.012 for part in unclear)
    targets = np.dstack([parasites, *known, spots(field.aggregates), nucleus, core, spots(field.free)])
    # Small fields are padded as the network pads, and nothing is asked of it there.
    missing = np.maximum(shape, CROP_PX // ANSWER_STEP)
    return Sample(
        np.pad(planes, [*zip((0, 0), ANSWER_STEP * missing - grid.shape, strict=True), (0, 0)]),
        np.pad(targets.astype(np.float16), [*zip((0, 0), missing - shape, strict=True), (0, 0)]),
        stained=bool(stain),
        countable=(field.blur_um or 0) < MOST_BLUR_UM,
        dna_visible=float(field.dna_visible),
        blur=math.log(field.blur_um / field.pixel_um / grid.step_px) if field.blur_um else math.nan,
    )


def stands_out(dna, parasites, nucleus, places):
    """Which parasites are in a nest or can be told from the noise. To ask for the rest would teach it to guess."""
    dna = dna.astype(np.float32)
    detail = cv2.GaussianBlur(dna, (0, 0), 0.6) - cv2.GaussianBlur(dna, (0, 0), 1.3)
    crowd = cv2.blur(parasites, (9, 9)) * 81
    plain = (cv2.blur(nucleus, (5, 5)) < 0.01) & (crowd < 0.05)
    if plain.sum() < 100:
        return np.ones(len(places[0]), bool)
    noise = np.percentile(np.abs(detail[plain & (dna >= np.median(dna[plain]))]), 68)
    return (cv2.dilate(detail, np.ones((2, 2)))[places] > 2.5 * noise) | (crowd[places] > 3)


def nucleus_masks(labels):
    """The nuclei, and their inner halves."""
    labels = labels.astype(np.uint16)
    inner = (labels > 0) & (cv2.erode(labels, np.ones((3, 3))) == cv2.dilate(labels, np.ones((3, 3))))
    depth = cv2.distanceTransform(inner.astype(np.uint8), cv2.DIST_L2, 3) + 1
    deepest = np.zeros(labels.max() + 1, np.float32)
    np.maximum.at(deepest, labels[inner], depth[inner])
    return (labels > 0).astype(np.float32), (inner & (depth > 0.5 * deepest[labels])).astype(np.float32)


def simulated_samples(seed):
    field, rng = simulated_field(seed, side_nuclei=8), np.random.default_rng([seed, 6])
    return [sample_of(field, rng) for _ in range(2)]


class Batches:
    """Crops of the samples, cut on the device that trains. `sources` are pairs of a list of samples and its share."""

    def __init__(self, sources):
        samples = [sample for listed, _ in sources for sample in listed]
        self.planes = joined(one.planes.view(np.int32).ravel() for one in samples)
        self.targets = joined(one.targets.reshape(-1, FREE + 1) for one in samples)
        self.shapes = joined([one.targets.shape[:2]] for one in samples)
        self.firsts = self.shapes.prod(1).cumsum(0) - self.shapes.prod(1)
        self.facts = joined([(one.stained, one.countable, one.dna_visible, one.blur)] for one in samples)
        self.odds = joined(np.full(len(listed), share / len(listed)) for listed, share in sources)

    def _places(self, rows, corners, step, turns):
        """Of each crop's pixels, in the planes if `step` is `ANSWER_STEP`, or in the targets if it is 1."""
        line = torch.arange(CROP_PX // ANSWER_STEP * step, device=DEVICE)
        down, across = (torch.where(flipped, line.flip(0), line) for flipped in turns[:2])
        down, across, swapped = down[:, :, None], across[:, None], turns[2, :, None]
        (top, left), width = step * corners.T[..., None, None], step * self.shapes[rows, 1, None, None]
        y, x = top + torch.where(swapped, across, down), left + torch.where(swapped, down, across)
        return step**2 * self.firsts[rows, None, None] + y * width + x

    def __call__(self, count):
        rows, draws = torch.multinomial(self.odds, count, replacement=True), torch.rand(6, count, 1, device=DEVICE)
        turns, room = draws[:3] < 0.5, self.shapes[rows] - CROP_PX // ANSWER_STEP + 0.999
        # Of one to three places, the one with most parasites.
        corners = (torch.rand(3, count, 2, device=DEVICE) * room).long()
        loads = [self.targets[self._places(rows, one, 1, turns), PARASITES].float().sum((1, 2)) for one in corners]
        tried = torch.arange(3, device=DEVICE)[:, None] <= 3 * draws[3].T
        corners = corners[(torch.stack(loads) * tried).argmax(0), torch.arange(count, device=DEVICE)]
        planes, facts = self.planes[self._places(rows, corners, ANSWER_STEP, turns)], self.facts[rows]
        facts[:, 0] *= (facts[:, 2] == 0) | (draws[4, :, 0] < 0.33)
        planes = torch.where(facts[:, 0, None, None] > 0, planes, planes & 0xFFFF)
        return planes[..., None].view(torch.uint8), self.targets[self._places(rows, corners, 1, turns)].float(), facts


def density_loss(logarithm, true, weights):
    """Poisson's deviance in each pixel, and in squares of 4 and 16 um, where counts are what matters."""
    expected = logarithm.clamp(max=2).exp()
    loss = (weights * (expected - true * logarithm - true + torch.xlogy(true, true))).sum()
    for side in (4, 16):
        found, right = (functional.avg_pool2d(part * weights, side) * side**2 + 0.02 for part in (expected, true))
        loss = loss + (found - right + right * (right / found).log()).sum()
    return loss / len(true) / 30


def losses(network, planes, targets, facts):
    answers, targets = network(planes).contiguous().unbind(1), targets.permute(3, 0, 1, 2).contiguous()
    stained, countable, visible, blur = facts.T[..., None, None]
    parasites = targets[PARASITES]
    # A lone parasite decides whether its cell is infected, so it must not be drowned by the nests.
    crowd = functional.interpolate(functional.avg_pool2d(parasites, 16)[None] * 256, scale_factor=16, mode="bilinear")[
        0
    ]
    weights = countable / (1 + crowd / 8).sqrt()
    with_dna = torch.where(stained > 0, 1, targets[DNA_KNOWN]) * visible
    spots = (parasites + targets[AGGREGATES]) * stained * countable
    # Blur shows only where there is something to see.
    objects = 0.15 * targets[NUCLEUS].nan_to_num() + 3 * parasites * torch.maximum(visible, stained)

    def squared(answer, true):
        shares = objects * true.isfinite() / (objects.sum(dim=(1, 2), keepdim=True) + 30)
        return (shares * (answers[answer] - true.nan_to_num()) ** 2).sum() / len(true)

    entropy = functional.binary_cross_entropy_with_logits
    return {
        "density": density_loss(answers[Answer.DENSITY], parasites, weights * with_dna),
        "stain": 0.7
        * density_loss(
            answers[Answer.STAIN_DENSITY], parasites + targets[AGGREGATES], weights * stained * targets[STAIN_KNOWN]
        ),
        "visible": 25
        * entropy(answers[Answer.DNA_VISIBLE], visible * parasites / (spots + 1e-4).clamp(min=parasites), spots),
        "free": 100
        * entropy(
            answers[Answer.FREE], (targets[FREE] / (parasites + 1e-4)).clamp(max=1), parasites * weights * with_dna
        ),
        "nucleus": 1.0
        * entropy(answers[Answer.NUCLEUS], targets[NUCLEUS].nan_to_num(), targets[NUCLEUS].isfinite().float()),
        "core": 2.5
        * entropy(answers[Answer.NUCLEUS_CORE], targets[CORE].nan_to_num(), targets[CORE].isfinite().float()),
        "blur": 1.5 * squared(Answer.BLUR, blur),
    }


def new_network():
    torch.manual_seed(0)
    starts = -5.5, -5.5, 1, -1.5, -2.5, 0.2, -3
    return FloatNetwork(PLANES, [wire for wire, *_ in LAYERS], [shape for _, *shape in LAYERS], ANSWER_RANGES, starts)


def trained(network, batches, steps, rate):
    return train(network, muon(network.to(DEVICE), rate), lambda: losses(network, *batches(BATCH)), steps)


def rounded(network, batches):
    return network.rounded(batches(300)[0])
