"""Train a network in PyTorch, and round it to the whole numbers that paracount counts with."""

import math
import time

import numpy as np
import torch
from torch.nn import functional

from paracount.learning.network import Network, map_steps, rounded_layer
from paracount_kernels.backend import ACTIVATION_LIMIT, OUTPUT_GROUP

# An input's activation is `INPUT_MIDDLE + INPUT_UNITS * value`.
INPUT_MIDDLE, INPUT_UNITS = 48, 16
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# The far tails of a blur are denormal numbers, which would take a third of the time.
torch.set_flush_denormal(True)


def joined(parts):
    """Arrays end to end, on the device."""
    whole = torch.from_numpy(np.concatenate([*parts]))
    return (whole.float() if whole.dtype == torch.float64 else whole).to(DEVICE)


class FloatNetwork(torch.nn.Module):
    """`shapes` gives each layer's side and outputs.

    The last layer has no activation. Its outputs are kept within `ranges`, and begin at `starts`.
    """

    def __init__(self, inputs, wiring, shapes, ranges, starts):
        super().__init__()
        self.wiring, self.sides, self.ranges = wiring, [side for side, _ in shapes], np.array(ranges, float)
        channels = [inputs, *(outputs for _, outputs in shapes)]
        self.weights = torch.nn.ParameterList()
        self.norms = torch.nn.ModuleList(torch.nn.BatchNorm2d(outputs, momentum=0.02) for _, outputs in shapes[:-1])
        for wire, (side, outputs) in zip(wiring, shapes, strict=True):
            fan_in = side * side * channels[wire.source]
            self.weights.append(torch.randn(outputs, fan_in) / math.sqrt(fan_in))
        self.weights[-1].data *= 0.1
        self.last_bias = torch.nn.Parameter(torch.tensor(starts, dtype=torch.float32))

    def maps(self, planes):
        """`planes` are uint8 by image, row, column and channel. The maps have channels second."""
        maps, steps = [planes.permute(0, 3, 1, 2)], map_steps(self.wiring)
        for number, (wire, side, weights) in enumerate(zip(self.wiring, self.sides, self.weights, strict=True), 1):
            source, padding = maps[wire.source], (side - 1) // 2
            if wire.source == 0:
                source, padding = (functional.pad(source, (padding,) * 4).float() - INPUT_MIDDLE) / INPUT_UNITS, 0
            kernel = weights.view(len(weights), side, side, -1).permute(0, 3, 1, 2)
            if number == len(self.wiring):
                break
            out = self.norms[number - 1](functional.conv2d(source, kernel, None, wire.stride, padding))
            if wire.shortcut:
                shortcut, coarser = maps[wire.shortcut], steps[wire.shortcut] // steps[number]
                out = out + (functional.interpolate(shortcut, scale_factor=coarser) if coarser > 1 else shortcut)
            maps.append((functional.max_pool2d(out, wire.pool) if wire.pool > 1 else out).relu_())
        return [*maps, functional.conv2d(source, kernel, self.last_bias, wire.stride, padding)]

    def forward(self, planes):
        return self.maps(planes)[-1]

    @torch.no_grad()
    def rounded(self, planes):
        """Each channel's activations span what it gives on these planes."""
        self.cpu().eval()
        units = [np.full(planes.shape[3], 1 / INPUT_UNITS)]
        for values in self.maps(planes.cpu())[1:-1]:
            values = values.transpose(0, 1).flatten(1)
            highest = values.topk(max(values.shape[1] // 50_000, 1)).values[:, -1].double().numpy()
            units.append(np.maximum(highest, 0.02 * highest.max() + 1e-6) / ACTIVATION_LIMIT)
        units.append(np.ptp(self.ranges, axis=1) / ACTIVATION_LIMIT)
        layers = []
        for number, (wire, side, weights) in enumerate(zip(self.wiring, self.sides, self.weights, strict=True), 1):
            bias = self.last_bias
            if number < len(self.wiring):
                norm = self.norms[number - 1]
                gain = norm.weight / (norm.running_var + norm.eps).sqrt()
                weights, bias = weights * gain[:, None], norm.bias - gain * norm.running_mean
            weights = weights.double().view(len(weights), side, side, -1).permute(1, 2, 3, 0).numpy()
            weights, bias = weights * units[wire.source][:, None], bias.double().numpy()
            bias = bias - (wire.source == 0) * INPUT_MIDDLE * weights.sum(axis=(0, 1, 2))
            bias = bias - (self.ranges[:, 0] if number == len(self.wiring) else 0)
            parts = weights, bias, units[wire.shortcut] if wire.shortcut else 0 * bias
            spare = 0, -len(bias) % OUTPUT_GROUP
            parts = (np.pad(part / units[number], [(0, 0)] * (part.ndim - 1) + [spare]) for part in parts)
            layers.append(rounded_layer(*parts, wire.stride))
        return Network(self.wiring, layers)


def muon(network, rate):
    """From random weights, Muon for the inner layers needs about half the steps that Adam does."""
    inner = list(network.weights)[:-1]
    rest = [part for part in network.parameters() if not any(part is one for one in inner)]
    return [
        torch.optim.Muon(inner, rate, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(rest, 2 * rate),
    ]


def train(network, optimisers, loss_of_batch, steps):
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(one, lambda step: min((step + 1) / 60, 1, 1.6 * (1 - step / steps) + 0.01))
        for one in optimisers
    ]
    start, recent = time.monotonic(), []
    for step in range(steps):
        # The last steps use the statistics that counting will, since those of a small batch are noisy.
        network.train(step < 0.75 * steps)
        losses = loss_of_batch()
        network.zero_grad()
        sum(losses.values()).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for one in (*optimisers, *schedules):
            one.step()
        recent.append(torch.stack([*losses.values()]).detach())
        if (step + 1) % 250 == 0:
            means = (f"{name} {mean:.4f}" for name, mean in zip(losses, torch.stack(recent).mean(0), strict=True))
            print(f"step {step + 1} of {steps}, {time.monotonic() - start:.0f} s:", *means, flush=True)
            recent = []
    return network
