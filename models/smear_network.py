"""The malaria network: part of a pretrained ResNet-18, the batches that it is tuned on, and its loss."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from networks import FloatNetwork, train
from safetensors.torch import load_file
from smear_grafts import howell_jolly_body, ring, speck, water_mark
from smear_patches import (
    LONE_DOT,
    NOTHING,
    UNSTAGED,
    cut,
    graft_of_crop,
    graft_of_patch,
    label_of,
    on_a_cell,
    restained,
)
from torch.nn import functional

from paracount.assays.malaria.densities import GREEN
from paracount.assays.malaria.findings import RING, STAGES
from paracount.assays.malaria.second_look import PLANES, USUAL_DENSITY, feature_names, feature_sums
from paracount.assays.malaria.setup import LONE_DOT_SVM, MATURE_SVM, RINGS_SVM, STAGE_PREFIX
from paracount.learning.fitting import Examples, Schedule, fit_svm
from paracount.learning.network import Wiring

PRETRAINED = "timm/resnet18.a1_in1k"
FEATURES = 64


def _layers():
    """Each one's wiring, side and outputs, and its convolution and batch norm in the pretrained model."""
    layers = [(Wiring(0, stride=2, pool=2), 6, 64, "conv1", "bn1")]
    for stage, block in product((1, 2, 3), (0, 1)):
        source, name, outputs, halves = len(layers), f"layer{stage}.{block}", 32 << stage, stage > 1 and block == 0
        layers.append((Wiring(source, stride=1 + halves), 3, outputs, f"{name}.conv1", f"{name}.bn1"))
        if halves:
            layers.append((Wiring(source, stride=2), 1, outputs, f"{name}.downsample.0", f"{name}.downsample.1"))
        wiring = Wiring(source + 1, shortcut=len(layers) if halves else source)
        layers.append((wiring, 3, outputs, f"{name}.conv2", f"{name}.bn2"))
    # The answers are the log odds of a parasite, of a lone dot, and of each stage. Only training uses them.
    return [*layers, (Wiring(len(layers)), 1, FEATURES), (Wiring(len(layers) + 1), 1, 2 + len(STAGES))]


LAYERS = _layers()
BATCH, SVM_PATCHES = 40, 16000
SVM_SCHEDULE = Schedule(vectors=48, dimensions=12, steps=2500, jitter=0.35, decay=0.3)
PARASITE_SHARE, GRAFTED_SHARE, OVERLAPPED_SHARE = 0.42, 0.1, 0.08
# What is drawn onto real cells, its label, and its share of the patches.
DRAWN = (
    (ring, label_of(RING), 0.09),
    (speck, NOTHING, 0.03),
    (howell_jolly_body, LONE_DOT, 0.03),
    (water_mark, NOTHING, 0.04),
)
# Activations cannot be negative, so a projected shortcut is raised by this many deviations, and lowered later.
_LIFT = 2.5


def pretrained_network():
    torch.manual_seed(0)
    outputs, state = LAYERS[-1][2], load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
    shapes = [(side, outputs) for _, side, outputs, *_ in LAYERS]
    network = FloatNetwork(PLANES, [wire for wire, *_ in LAYERS], shapes, [(-16, 16)] * outputs, [0] * outputs)
    lift = 0
    for (wire, side, _, convolution, norm), weights, own in zip(
        LAYERS[:-2], network.weights, network.norms, strict=False
    ):
        kernel, variance = state[f"{convolution}.weight"], state[f"{norm}.running_var"]
        if wire.source == 0:  # It was trained on brightness, and these planes are darkness.
            kernel = -functional.pad(kernel[..., -side:, -side:], (0, 0, 0, 0, 0, PLANES - kernel.shape[1]))
        # The batch norms make up for any scale, so every layer gets the one that suits the learning rate.
        weights.data = functional.normalize(kernel.permute(0, 2, 3, 1).flatten(1), dim=1)
        own.weight.data = state[f"{norm}.weight"] * (variance / (variance + own.eps)).sqrt()
        own.bias.data = state[f"{norm}.bias"] - (lift if wire.shortcut else 0)
        if "downsample" in convolution:
            lift = _LIFT * own.weight.data.abs() - own.bias.data
            own.bias.data += lift
    return network


@dataclass
class Source:
    """`noise` is the share of its parasites that are no parasites, and of its likely finds that are unmarked ones."""

    pictures: list
    spots: np.ndarray
    share: float
    noise: float
    white_cells: bool = False


class Batches:
    """Patches on which the network was wrong come again sooner, and rare stages more often than they occur."""

    def __init__(self, sources, crops, crop_share, seed):
        self.sources, self.crops, self.crop_share, self.rng = sources, crops, crop_share, np.random.default_rng(seed)
        self.hosts = [[picture for picture in source.pictures if len(picture.free_cells)] for source in sources]
        self.shares = np.array([source.share for source in sources]) / sum(source.share for source in sources)
        self._waiting, self._drawn = [], []

    def _draw_spots(self, count):
        """Triples of a source, a row of its spots and whether it is a parasite."""
        drawn = []
        for parasites, share in ((True, PARASITE_SHARE), (False, 1 - PARASITE_SHARE)):
            rows = [np.flatnonzero((source.spots["label"] != NOTHING) == parasites) for source in self.sources]
            shares = self.shares * [len(part) > 0 for part in rows]
            counts = self.rng.multinomial(round(count * share), shares / shares.sum())
            for source, part, wanted in zip(self.sources, rows, counts, strict=True):
                if wanted:
                    spots = source.spots[part]
                    odds = spots["weight"] * (spots["error"] + (0.6 if parasites else 0.01))
                    odds /= np.bincount(spots["label"] + 1, spots["weight"])[spots["label"] + 1] ** 0.4
                    drawn += [(source, row) for row in self.rng.choice(part, wanted, p=odds / odds.sum())]
        return [drawn[number] for number in self.rng.permutation(len(drawn))]

    def _grafted(self, graft):
        """On an uninfected cell of any laboratory, so that no laboratory's look alone means that a find is false."""
        hosts = self.hosts[self.rng.choice(len(self.sources), p=self.shares)]
        host = hosts[self.rng.integers(len(hosts))]
        return on_a_cell(host, self.rng) + graft * np.sqrt(host.cell_colour[GREEN] / USUAL_DENSITY), host

    def _patch(self):
        """Its densities, picture and label, the noise of that label, and its spot unless it is a graft."""
        rng, draw = self.rng, self.rng.random()
        for drawing, label, share in DRAWN:
            if (draw := draw - share) < 0:
                return *self._grafted(drawing(rng)), label, 0.02, None
        if self.crops and draw < self.crop_share:
            crops = self.crops[rng.integers(len(self.crops))]
            crop = crops[rng.integers(len(crops))]
            return (
                *self._grafted(graft_of_crop(crop, rng) * np.float32(rng.uniform(0.9, 1.5))),
                label_of(crop.stage),
                0.1,
                None,
            )
        self._waiting = self._waiting or self._draw_spots(25 * BATCH)
        source, row = self._waiting.pop()
        spot = source.spots[row]
        picture, noise = source.pictures[spot["picture"]], source.noise * spot["doubt"]
        # These laboratories' white cells are well spread. In a thicker film they are no larger than a red cell.
        shrinking = rng.uniform(1, 1.7) if source.white_cells else 1
        densities, draw = cut(picture, spot["place"], rng, shrinking), rng.random()
        if draw < GRAFTED_SHARE and spot["label"] in (NOTHING, UNSTAGED, label_of(RING)):
            graft = graft_of_patch(densities, picture.cell_colour, rng.uniform(1.9, 2.6))
            # A piece of a leukocyte or a platelet, set on a cell, would be a parasite to any eye.
            if graft[..., GREEN].mean() < 0.012 if spot["label"] == NOTHING else graft[..., GREEN].max() > 0.2:
                graft *= np.sqrt(USUAL_DENSITY / picture.cell_colour[GREEN])
                return *self._grafted(graft), spot["label"], noise, None
        if draw > 1 - OVERLAPPED_SHARE and len(picture.free_cells) and spot["label"] != label_of(RING):
            densities += np.float32(rng.uniform(0.3, 1)) * on_a_cell(picture, rng)
        return densities, picture, spot["label"], noise, spot

    def __call__(self, count=BATCH):
        densities, pictures, labels, noise, self._drawn = zip(*(self._patch() for _ in range(count)), strict=True)
        planes = [
            restained(one, picture.cell_colour, self.rng) for one, picture in zip(densities, pictures, strict=True)
        ]
        return np.stack(planes), np.array(labels), np.array(noise, np.float32)

    def note_errors(self, errors):
        for spot, error in zip(self._drawn, errors, strict=True):
            if spot is not None:
                spot["error"] += 0.6 * (error - spot["error"])


def losses(network, batches):
    planes, labels, noise = map(torch.from_numpy, batches())
    answers, parasite = network(planes).mean(dim=(2, 3)), labels != NOTHING
    right = torch.sigmoid(torch.where(parasite, answers[:, 0], -answers[:, 0]))
    # A label may be wrong, so one that the network is sure against pulls on it little, and is not mined.
    likelihood = noise + (1 - noise) * right
    batches.note_errors(((1 - right) * (1 - noise) * right / likelihood).detach().numpy())
    staged, dot = parasite & (labels < UNSTAGED), labels == LONE_DOT
    stages = functional.cross_entropy(answers[staged, 2:], labels[staged], reduction="sum", label_smoothing=0.08)
    # Under a poor lens a ring is a lone dot too. So a drawn dot is not called false, but is told apart.
    dots = functional.binary_cross_entropy_with_logits(answers[parasite, 1], dot[parasite].float(), reduction="sum")
    return {
        "parasite": -likelihood[~dot].log().mean() + 2e-4 * answers[:, 0].square().mean(),
        "stage": 0.3 * stages / BATCH,
        "dot": 0.3 * dots / BATCH,
    }


def trained(network, batches, steps, rate):
    optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.02, fused=True)
    return train(network, [optimiser], lambda: losses(network, batches), steps)


def rounded(network, batches):
    return network.rounded(torch.from_numpy(batches(400)[0]))


def deciding_svms(network, backend, batches):
    """Fitted to varied patches, on which the network is about as sure as it will be in a new laboratory."""
    parts = [batches(200) for _ in range(SVM_PATCHES // 200)]
    matrix = np.concatenate([feature_sums(network, backend, planes) for planes, *_ in parts])
    labels = np.concatenate([labels for _, labels, _ in parts])

    def fitted(accepted, rejected):
        rows = np.isin(labels, [*accepted, *rejected])
        examples = Examples(matrix[rows], np.isin(labels[rows], accepted), np.ones(rows.sum()))
        return fit_svm(feature_names(network), examples, SVM_SCHEDULE)

    young, *mature = stages = list(map(label_of, STAGES))
    return {
        RINGS_SVM: fitted([young, UNSTAGED], [NOTHING]),
        MATURE_SVM: fitted(mature, [NOTHING]),
        LONE_DOT_SVM: fitted([LONE_DOT], [*stages, UNSTAGED]),
        **{STAGE_PREFIX + STAGES[stage]: fitted([stage], stages) for stage in stages},
    }
