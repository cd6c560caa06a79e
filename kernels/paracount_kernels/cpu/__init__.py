"""The CPU back end: Numba and OpenCV on NumPy arrays, all free of the GIL."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from paracount_kernels.backend import MOST_LEVELS, NOISE_BLOCK, PEAK, Array, Layer, needs_stretch
from paracount_kernels.cpu import colour_loops, grid_loops, layer_loops, loops, peak_loops, winograd
from paracount_kernels.cpu.objects import CpuObjects
from paracount_kernels.grids import shrunk_shape
from paracount_kernels.jit import LANES


class CpuBackend(CpuObjects):
    name = "cpu"
    xp: Any = np
    # This many repay reading the weights, and their maps still stay in the processor's last cache.
    patches_at_once = 64

    @property
    def host(self) -> "CpuBackend":
        return self

    def fetch[Value](self, value: Value) -> Value:
        return value

    def upload(self, array: Array) -> Array:
        # Numba compiles again for read-only arrays.
        return np.require(array, requirements=("C", "W"))

    def download(self, image: Array) -> Array:
        return image

    def stretch(self, image: Array, offset: int, shift: int) -> Array:
        out = np.empty(image.shape, np.uint16)
        loops.stretch(image.ravel(), offset, shift, out.ravel())
        return out

    def shrink(self, image: Array, factor: int, offset: int = 0, shift: int = 0) -> Array:
        if factor == 1:
            return self.stretch(image, offset, shift) if needs_stretch(image, offset, shift) else image
        out = np.empty(shrunk_shape(image.shape, factor), np.uint16)
        loops.shrink(image, factor, offset, shift, np.empty(out.shape[1] * factor, f"u{2 * image.itemsize}"), out)
        return out

    def enlarge(self, image: Array, factor: int, shape: tuple[int, int]) -> Array:
        out = np.empty(shape, np.uint16)
        colour_loops.enlarge(image, factor, out)
        return out

    def resample(self, image: Array, corner: tuple[int, int], step: int, shape: tuple[int, int]) -> Array:
        out = np.empty(shape, np.uint16)
        grid_loops.resample(image, *corner, step, out)
        return out

    def contrast(self, image: Array, base: Array, unit: Array, zero: int, planes: Array, plane: int) -> None:
        grid_loops.contrast(image, base, unit, zero, plane, planes.view(np.uint32).reshape(image.shape))

    def layer(self, maps: Array, layer: Layer, shortcut: Array | None = None, shortcut_shift: int = 0) -> Array:
        convolve = winograd.layer if winograd.repays(maps, layer) else layer_loops.layer
        return convolve(maps, layer, shortcut, shortcut_shift)

    def lookup(self, image: Array, table: Array) -> Array:
        out = np.empty_like(image)
        colour_loops.lookup(image.ravel(), table, out.ravel())
        return out

    def mix(self, images: Sequence[Array], weights: Sequence[int], offset: int) -> Array:
        out, (a, b, c, *_), (of_a, of_b, of_c, *_) = np.empty_like(images[0]), [*images] * 3, (*weights, 0, 0)
        colour_loops.mix(a.ravel(), b.ravel(), c.ravel(), of_a, of_b, of_c, offset, out.ravel())
        return out

    def convolve(self, image: Array, taps: Array) -> Array:
        out, taps = np.empty_like(image), taps.astype(np.uint16)
        near, far, width = tuple(taps[: loops.UNROLLED_TAPS]), taps[loops.UNROLLED_TAPS :], image.shape[1]
        scratch = np.zeros(width, np.uint32), np.empty(width + 2 * len(taps) - 2, np.uint16)
        loops.convolve(image.ravel(), near, far, *scratch, out)
        return out

    def box(self, image: Array, radius: int) -> Array:
        side = 2 * radius + 1
        sums = cv2.boxFilter(image, cv2.CV_32S, (side, side), normalize=False, borderType=cv2.BORDER_REPLICATE)
        out = np.empty_like(image)
        loops.divide(sums.ravel(), side * side, out.ravel())
        return out

    def median(self, image: Array, radius: int) -> Array:
        return np.asarray(cv2.medianBlur(image.astype(np.uint8), 2 * radius + 1), np.uint16)

    def mean_shift(self, colours: Sequence[Array], radius: int, spread: int, rounds: int) -> list[Array]:
        out = np.stack(colours)
        padded = np.pad(out, [(0, 0), (radius, radius), (radius, radius)], "edge")
        colour_loops.mean_shift(padded, radius, spread, rounds, out)
        return list(out)

    def rim_contrast(self, image: Array, pairs: Array, cap: int) -> Array:
        out, reach = np.empty_like(image), int(np.abs(pairs).max())
        padded = cv2.copyMakeBorder(image, reach, reach, reach, reach + LANES, cv2.BORDER_REPLICATE)
        starts = (pairs.reshape(-1, 2) + reach) @ (padded.shape[1], 1)
        colour_loops.rim_contrast(padded, starts.astype(np.uint64).reshape(-1, 8), cap, out)
        return out

    def roughness(self, image: Array) -> Array:
        out = np.empty(shrunk_shape(image.shape, NOISE_BLOCK), np.uint16)
        loops.roughness(image, out)
        return out

    def extreme(self, image: Array, radius: int, *, largest: bool) -> Array:
        square = np.ones((2 * radius + 1,) * 2, np.uint8)
        return np.asarray((cv2.dilate if largest else cv2.erode)(image, square, borderType=cv2.BORDER_REPLICATE))

    def peaks(self, levels: Sequence[Array], floors: Sequence[Array], reach: int, gains: Sequence[int] = ()) -> Array:
        depth, (height, width) = len(levels), levels[0].shape
        found = np.empty((1 + depth * -(-height // 2) * -(-width // 2), 4), np.int32)
        # A tuple of one length is compiled once.
        padded = (*levels, *[levels[0]] * (MOST_LEVELS - depth))
        arguments = np.array(gains or [0] * depth), np.array(floors), reach, peak_loops.scratch_arrays(depth, width)
        return found[: peak_loops.peaks(padded, *arguments, found)].astype(np.int64).view(PEAK)[:, 0]

    def histogram(self, image: Array, shift: int) -> Array:
        counts = np.zeros(65536 >> shift, np.int64)
        loops.histogram(image.ravel(), shift, counts)
        return counts

    def label(self, mask: Array) -> tuple[Array, int]:
        # OpenCV's default algorithm scans two rows at once, and so numbers in another order.
        count, labels = cv2.connectedComponentsWithAlgorithm(mask.view(np.uint8), 8, cv2.CV_32S, cv2.CCL_SAUF)
        return labels, count - 1

    def object_sums(self, labels: Array, count: int, image: Array) -> Array:
        sums = np.zeros((count, 4), np.int64)
        loops.object_sums(labels, image, sums)
        return sums

    def propagate(self, seeds: Array, cost: Array, budget: int) -> Array:
        # A key is a distance above a label, so that one comparison settles ties.
        bits = int(seeds.max()).bit_length()
        key = np.uint32 if budget + 3 * 256 << bits < 2**32 else np.uint64
        keys: Array = np.full(np.add(seeds.shape, 2), budget + 1 << bits, key)
        np.copyto(keys[1:-1, 1:-1], seeds, "unsafe", seeds > 0)
        loops.relax(keys, np.left_shift(cost, bits, dtype=key))
        return np.asarray(keys[1:-1, 1:-1] & (1 << bits) - 1, np.int32)
