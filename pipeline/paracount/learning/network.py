"""A trained convolutional network in whole numbers, so that it answers alike on every device and in every tile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from paracount_kernels.backend import CHANNEL_GROUP, OUTPUT_GROUP, Array, Backend, Image, Layer

_LAYER_ARRAYS = ("weights", "bias", "shifts", "shortcut_gains")
_LARGEST_SIDE, _LARGEST_STRIDE, _LARGEST_SHIFT, _MOST_LAYERS = 7, 4, 20, 64


class Wiring(NamedTuple):
    """Maps are numbered from 0, which is the network's input. Layer n, counted from 1, makes map n.

    A `shortcut` is added before the activation. It is enlarged if it is coarser, and 0 means none.
    After the activation, each square of `pool` pixels a side gives its maximum.
    """

    source: int
    stride: int = 1
    shortcut: int = 0
    pool: int = 1


def map_steps(wiring: Sequence[Wiring]) -> list[int]:
    """How many of the input's pixels make one of each map's."""
    steps = [1]
    for wire in wiring:
        steps.append(steps[wire.source] * wire.stride * wire.pool)
    return steps


@dataclass(frozen=True, eq=False)
class Network:
    wiring: Sequence[Wiring]
    layers: Sequence[Layer]

    def __post_init__(self) -> None:
        """The compiled loops check no bounds."""
        if not 0 < len(self.layers) == len(self.wiring) <= _MOST_LAYERS or self.layers[0].weights.ndim != 4:
            raise ValueError("its network has no usable layers")
        channels = [self.inputs]
        for number, (wire, layer) in enumerate(zip(self.wiring, self.layers, strict=True), 1):
            wired = 0 <= wire.source < number and 0 <= wire.shortcut < number and 0 < wire.stride <= _LARGEST_STRIDE
            wired &= wire.pool == 1 or (wire.pool == 2 and not wire.shortcut)
            channels.append(layer.bias.size)
            if not (wired and _is_sound(layer, channels[wire.source])):
                raise ValueError(f"layer {number} of its network does not fit the others")
            steps = map_steps(self.wiring[:number])
            coarser = steps[wire.shortcut] / steps[number]
            if wire.shortcut and (channels[wire.shortcut] != channels[number] or coarser not in (1, 2, 4)):
                raise ValueError(f"the shortcut to layer {number} of its network does not fit")

    @property
    def inputs(self) -> int:
        return int(self.layers[0].weights.shape[2])

    @property
    def reach_px(self) -> int:
        """How far from an output's own pixels the input can affect it."""
        steps, reaches = map_steps(self.wiring), [0]
        for wire, layer in zip(self.wiring, self.layers, strict=True):
            through_layer = reaches[wire.source] + len(layer.weights) // 2 * steps[wire.source]
            reaches.append(max(through_layer, reaches[wire.shortcut] + steps[wire.shortcut]))
        return reaches[-1]

    def run(self, backend: Backend, inputs: Image) -> tuple[Image, Image]:
        """The last two maps: features, and the answers made from them. All are by image, row, column and channel."""
        if inputs.shape[3] != self.inputs:
            raise ValueError(f"the network takes {self.inputs} planes")
        steps, maps = map_steps(self.wiring), {0: inputs}
        for number, (wire, layer) in enumerate(zip(self.wiring, self.layers, strict=True), 1):
            shortcut = maps[wire.shortcut] if wire.shortcut else None
            coarser = max(steps[wire.shortcut] // steps[number], 1)
            maps[number] = backend.layer(maps[wire.source], layer, shortcut, coarser.bit_length() - 1)
            maps[number] = _pooled(backend, maps[number]) if wire.pool > 1 else maps[number]
            needed = {len(self.layers) - 1, number} | {
                n for later in self.wiring[number:] for n in (later.source, later.shortcut)
            }
            maps = {key: value for key, value in maps.items() if key in needed}
        return maps[len(self.layers) - 1], maps[len(self.layers)]

    def arrays(self) -> dict[str, Array]:
        parts = {
            f"{number}.{name}": getattr(layer, name)
            for number, layer in enumerate(self.layers, 1)
            for name in _LAYER_ARRAYS
        }
        return {"wiring": np.array(self.wiring, np.int32), **parts}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str = "") -> "Network":
        wiring = [Wiring(*map(int, row)) for row in arrays[f"{prefix}wiring"][: _MOST_LAYERS + 1]]
        parts = (
            {name: arrays[f"{prefix}{number + 1}.{name}"] for name in _LAYER_ARRAYS} for number in range(len(wiring))
        )
        return cls(wiring, [Layer(**part, stride=wire.stride) for part, wire in zip(parts, wiring, strict=True)])


def _pooled(backend: Backend, maps: Image) -> Image:
    """The maximum of each 2 x 2 square. Odd sides are rounded up, as by a stride."""
    largest = maps[:, ::2, ::2].copy()
    for down, across in ((0, 1), (1, 0), (1, 1)):
        others = maps[:, down::2, across::2]
        part = largest[:, : others.shape[1], : others.shape[2]]
        backend.xp.maximum(part, others, out=part)
    return largest


def _is_sound(layer: Layer, inputs: int) -> bool:
    side, outputs = len(np.atleast_1d(layer.weights)), layer.bias.size
    by_output = layer.bias, layer.shifts, layer.shortcut_gains
    return bool(
        (layer.weights.dtype.name, layer.weights.shape) == ("int8", (side, side, inputs, outputs))
        and all((array.dtype.name, array.shape) == ("int32", (outputs,)) for array in by_output)
        and layer.weights.size
        and side <= _LARGEST_SIDE
        and inputs % 4 == side * inputs % CHANNEL_GROUP == outputs % OUTPUT_GROUP == 0
        and ((layer.shifts >= 0) & (layer.shifts <= _LARGEST_SHIFT)).all()
    )


def rounded_layer(weights: Array, bias: Array, shortcut_gains: Array, stride: int) -> Layer:
    """From real numbers that take activations to activations."""
    largest = np.maximum(np.abs(weights).max(axis=(0, 1, 2)), 1e-9)
    # A bias or a shortcut must not overflow the sum.
    room = 2.0**29 / (np.abs(bias) + 127 * np.abs(shortcut_gains) + 1)
    shifts = np.floor(np.log2(np.minimum(127 / largest, room))).clip(0, _LARGEST_SHIFT)
    whole = (np.rint(values * 2**shifts) for values in (weights, bias + 0.5, shortcut_gains))
    whole_weights, whole_bias, gains = whole
    return Layer(
        np.ascontiguousarray(whole_weights.clip(-127, 127), np.int8),
        whole_bias.astype(np.int32),
        shifts.astype(np.int32),
        gains.astype(np.int32),
        stride,
    )
