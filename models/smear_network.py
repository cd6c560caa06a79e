"""The malaria network: part of a pretrained ResNet-18, its loss, and the SVMs that take its features."""

from itertools import product

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from networks import DEVICE, FloatNetwork, train
from safetensors.torch import load_file
from smear_patches import LONE_DOT, NOTHING, UNSTAGED, label_of
from torch.nn import functional

from paracount.assays.malaria.findings import STAGES
from paracount.assays.malaria.second_look import PLANES, feature_names, feature_sums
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


def losses(network, batches):
    planes, labels, noise = batches(BATCH)
    with torch.autocast("cuda", torch.bfloat16, enabled=planes.is_cuda):
        answers = network(planes).float().mean(dim=(2, 3))
    parasite, dot, stages = labels != NOTHING, labels == LONE_DOT, torch.where(labels < UNSTAGED, labels, NOTHING)
    right = torch.sigmoid(torch.where(parasite, answers[:, 0], -answers[:, 0]))
    # A label may be wrong, so one that the network is sure against pulls on it little, and is not mined.
    likelihood = noise + (1 - noise) * right
    batches.note_errors(((1 - right) * (1 - noise) * right / likelihood).detach())
    stages = functional.cross_entropy(
        answers[:, 2:], stages, ignore_index=NOTHING, reduction="sum", label_smoothing=0.08
    )
    # Under a poor lens a ring is a lone dot too. So a drawn dot is not called false, but is told apart.
    dots = functional.binary_cross_entropy_with_logits(answers[:, 1], dot.float(), parasite.float())
    return {
        "parasite": -(likelihood.log() * ~dot).mean() + 2e-4 * answers[:, 0].square().mean(),
        "stage": 0.3 * stages / BATCH,
        "dot": 0.3 * dots,
    }


def trained(network, batches, steps, rate):
    optimiser = torch.optim.AdamW(network.to(DEVICE).parameters(), rate, weight_decay=0.02, fused=True)
    return train(network, [optimiser], lambda: losses(network, batches), steps)


def rounded(network, batches):
    return network.rounded(batches(400)[0])


def described_patches(network, backend, batches):
    """Features and labels of varied patches, on which the network is about as sure as in a new laboratory."""
    parts = [[part.cpu().numpy() for part in batches(200)] for _ in range(SVM_PATCHES // 200)]
    matrix = np.concatenate([feature_sums(network, backend, planes) for planes, *_ in parts])
    return matrix, np.concatenate([labels for _, labels, _ in parts])


def deciding_svms(network, matrix, labels):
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
