"""The CUDA back end: the kernels of primitives.cu on CuPy arrays, and cuCIM for labelling."""

from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import numpy as np

from paracount_kernels.backend import (
    NOISE_BLOCK,
    OUTPUT_GROUP,
    PEAK,
    UNREACHED,
    Array,
    DeviceError,
    Image,
    Layer,
    needs_stretch,
)
from paracount_kernels.cuda.device import Download, Launch, fields_in
from paracount_kernels.cuda.objects import CudaObjects
from paracount_kernels.cuda.tables import DeviceTable
from paracount_kernels.grids import shrunk_shape

_BLOCK_THREADS = 256
# A multiplication and an addition round twice, as they do on the CPU.
COMPILER_OPTIONS = ("--fmad=false",)
# Asking the device whether anything changed costs as much as several rounds of relaxation.
_ROUNDS_PER_CHECK = 12


def kernel_source() -> str:
    return "".join(files(__package__).joinpath(name).read_text() for name in ("primitives.cu", "objects.cu"))


@cache
def open_device() -> "CudaBackend":
    try:
        import cupy
        import cupyx

        cupy.cuda.runtime.getDeviceCount()
        import cucim.skimage.measure  # noqa: F401

        module = cupy.RawModule(code=kernel_source(), options=COMPILER_OPTIONS)
        module.compile()
    except ImportError as error:
        raise DeviceError(
            f"no CUDA device can be used: {error.name or error} is not installed. "
            "Install paracount with its cuda12 or cuda13 extra, or use --device cpu"
        ) from error
    except Exception as error:  # CuPy's CompileException, as on a GPU too old for the toolkit, is no RuntimeError.
        raise DeviceError(f"no CUDA device can be used ({error}). Use --device cpu") from error
    kernel = cache(module.get_function)

    def launch(name: str, threads: int, fields: int, arguments: Sequence[Any]) -> None:
        typed = tuple(value if isinstance(value, cupy.ndarray) else np.int32(value) for value in arguments)
        kernel(name)((-(-threads // _BLOCK_THREADS), fields), (_BLOCK_THREADS,), typed)

    def download(images: Sequence[Image]) -> list[Array]:
        # Only into pinned memory does a copy not make the host wait.
        arrays = [image.get(out=cupyx.empty_pinned(image.shape, image.dtype), blocking=False) for image in images]
        cupy.cuda.get_current_stream().synchronize()
        return arrays

    return CudaBackend(cupy, launch, download)


class CudaBackend(CudaObjects):
    name = "cuda"
    patches_at_once = 1024

    def __init__(self, xp: Any, launch: Launch, download: Download) -> None:
        super().__init__(xp, launch, download)
        self._layer_constants = lru_cache(128)(self._uploaded_layer)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the device for itself."""
        return open_device, ()

    def _uploaded_layer(self, layer: Layer) -> list[Image]:
        return list(map(self.upload, (layer.grouped_weights, layer.bias, layer.shifts, layer.shortcut_gains)))

    def _map(self, name: str, image: Image, shape: Sequence[int], *arguments: Any, kind: type = np.uint16) -> Image:
        """One of that shape for each field."""
        out = self.xp.empty((*image.shape[:-2], *shape), kind)
        return self._fill(name, out, image, *image.shape[-2:], *arguments, fields=fields_in(image))

    def _filter(self, name: str, image: Image, *arguments: Any, factor: int = 1) -> Image:
        return self._map(name, image, shrunk_shape(image.shape[-2:], factor), *arguments)

    def _separable(self, name: str, image: Image, *arguments: Any) -> Image:
        return self._filter(name, self._filter(name, image, *arguments, 1, 0), *arguments, 0, 1)

    def stretch(self, image: Image, offset: int, shift: int) -> Image:
        wide = image.astype(np.uint16, copy=False)
        return self._fill("stretch", self.xp.empty_like(wide), wide, wide.size, offset, shift)

    def shrink(self, image: Image, factor: int, offset: int = 0, shift: int = 0) -> Image:
        image = self.stretch(image, offset, shift) if needs_stretch(image, offset, shift) else image
        return image if factor == 1 else self._filter("shrink", image, factor, factor=factor)

    def enlarge(self, image: Image, factor: int, shape: tuple[int, int]) -> Image:
        return self._map("enlarge", image, shape, factor, *shape)

    def resample(self, image: Image, corner: tuple[int, int], step: int, shape: tuple[int, int]) -> Image:
        return self._map("resample", image, shape, *corner, step, *shape)

    def contrast(self, image: Image, base: Image, unit: Image, zero: int, planes: Image, plane: int) -> None:
        arguments = image, *image.shape[-2:], base, unit, zero, plane
        self._fill("contrast", planes, *arguments, threads=image.size, fields=fields_in(image))

    def layer(self, maps: Image, layer: Layer, shortcut: Image | None = None, shortcut_shift: int = 0) -> Image:
        out = self.xp.empty((len(maps), *shrunk_shape(maps.shape[1:], layer.stride), len(layer.bias)), np.uint8)
        added = (maps, -1) if shortcut is None else (shortcut, shortcut_shift)
        sizes = len(layer.weights), layer.stride, len(layer.bias)
        arguments = maps, *maps.shape, *sizes, *self._layer_constants(layer), *added
        return self._fill("layer", out, *arguments, threads=out.size // OUTPUT_GROUP)

    def lookup(self, image: Image, table: Array) -> Image:
        return self._fill("lookup", self.xp.empty_like(image), image, image.size, self.constant(table))

    def mix(self, images: Sequence[Image], weights: Sequence[int], offset: int) -> Image:
        out = self.xp.empty_like(images[0])
        return self._fill("mix", out, *([*images] * 3)[:3], *(*weights, 0, 0)[:3], offset, out.size)

    def convolve(self, image: Image, taps: Array) -> Image:
        return self._separable("convolve", image, self.constant(taps.astype(np.int32)), len(taps) - 1)

    def box(self, image: Image, radius: int) -> Image:
        sums = self._map("box_columns", image, image.shape[-2:], radius, kind=np.uint32)
        return self._filter("box_rows", sums, radius)

    def median(self, image: Image, radius: int) -> Image:
        return self._filter("median", image, radius)

    def mean_shift(self, colours: Sequence[Image], radius: int, spread: int, rounds: int) -> list[Image]:
        stack, first = self.xp.stack(colours), colours[0]
        arguments = stack, *first.shape, radius, spread, rounds
        return list(self._fill("mean_shift", self.xp.empty_like(stack), *arguments, threads=first.size))

    def rim_contrast(self, image: Image, pairs: Array, cap: int) -> Image:
        return self._filter("rim_contrast", image, self.constant(pairs), len(pairs), -cap // 4, cap)

    def roughness(self, image: Image) -> Image:
        return self._filter("roughness", image, factor=NOISE_BLOCK)

    def extreme(self, image: Image, radius: int, *, largest: bool) -> Image:
        return self._separable("extreme", image, radius, int(largest))

    def peaks(
        self, levels: Sequence[Image], floors: Sequence[Image], reach: int, gains: Sequence[int] = ()
    ) -> DeviceTable:
        if gains:
            levels = [self._filter("laplacian", *pair) for pair in zip(levels, gains, strict=True)]
        xp, depth, fields, (height, width) = self.xp, len(levels), fields_in(levels[0]), levels[0].shape[-2:]
        most = depth * -(-height // 2) * -(-width // 2)
        found, counts = xp.full((fields, most), UNREACHED, np.int64), xp.zeros(fields, np.int64)
        arguments = xp.stack(levels, axis=-3), xp.stack(floors, axis=-3), depth, height, width, reach, most, counts
        self._fill("peaks", found, *arguments, threads=levels[0].size, fields=fields)
        keys = xp.sort(found[:, : self._room_for(counts)], axis=1).ravel()
        places = keys >> 16
        pixels = xp.stack([places // (depth * width) % height, places // depth % width], axis=1)
        columns = {"pixel": pixels, "level": places % depth, "response": keys & 0xFFFF}
        return DeviceTable(xp, PEAK, keys != UNREACHED, columns, fields)

    def histogram(self, image: Image, shift: int) -> Array:
        copies, pixels = 16 << min(shift, 4), self.xp.ascontiguousarray(image)
        counts = self.xp.zeros((copies, 65536 >> shift), np.uint32)
        self._fill("histogram", counts, pixels, pixels.size, shift, copies, threads=pixels.size)
        return self.download(counts.sum(axis=0, dtype=np.int64))

    def label(self, mask: Image) -> tuple[Image, int]:
        from cucim.skimage.measure import label

        labels, count = label(mask, connectivity=2, return_num=True)
        return labels.astype(np.int32, copy=False), int(count)

    def object_sums(self, labels: Image, count: int, image: Image) -> Array:
        sums = self.xp.zeros((count, 4), np.int64)
        return self.download(self._fill("object_sums", sums, labels, image, *image.shape, threads=image.size))

    def propagate(self, seeds: Image, cost: Image, budget: int) -> Image:
        keys = self.xp.where(seeds > 0, seeds.astype(np.int64), UNREACHED)
        changed = self.xp.ones(1, np.int32)
        while self.download(changed)[0]:
            for round_number in range(_ROUNDS_PER_CHECK):
                if round_number == _ROUNDS_PER_CHECK - 1:
                    changed.fill(0)
                self._fill("relax", changed, keys, cost, *seeds.shape, budget, threads=seeds.size)
        return self.xp.where(keys == UNREACHED, 0, keys & 0xFFFFFFFF).astype(np.int32)
