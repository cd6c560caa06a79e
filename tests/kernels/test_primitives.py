"""Each primitive, on each back end, against a plain statement of what it computes."""

import os
import platform
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, sparse

from paracount_kernels.backend import MOST_LEVELS, Layer
from paracount_kernels.cuda import COMPILER_OPTIONS, kernel_source
from paracount_kernels.filters import gaussian_taps

seeds = st.integers(0, 2**32)


@st.composite
def pictures(draw, longest=70):
    rng = np.random.default_rng(draw(seeds))
    shape = draw(st.integers(1, longest)), draw(st.integers(1, longest))
    top = draw(st.sampled_from([2, 300, 65536]))
    return (rng.integers(0, top, shape) * draw(st.sampled_from([1, 65535 // (top - 1)]))).astype(np.uint16)


def run(backend, primitive, image, *arguments, **options):
    return backend.download(getattr(backend, primitive)(backend.upload(image), *arguments, **options))


def same(found, expected, dtype=np.uint16):
    assert found.dtype == dtype
    np.testing.assert_array_equal(found, expected)


def blocks(image, size, **padding):
    padded = np.pad(image, [(0, -side % size) for side in image.shape], **padding)
    return padded.reshape(len(padded) // size, size, -1, size).sum(axis=(1, 3), dtype=np.int64)


@given(pictures(), st.integers(0, 65535), st.integers(0, 15), st.sampled_from([np.uint8, np.uint16]))
def test_stretch(backend, image, offset, shift, dtype):
    image, offset = image.astype(dtype), offset % (int(image.astype(dtype).max()) + 1)
    same(run(backend, "stretch", image, offset, shift), ((image.astype(int) - offset) << shift).clip(0, 65535))


@given(pictures(), st.sampled_from([1, 2, 2, 3, 4, 7, 256]))
def test_shrink(backend, image, factor):
    def means(values):
        return (blocks(values, factor, mode="edge") + factor**2 // 2) // factor**2

    same(run(backend, "shrink", image, factor), means(image))
    for dim in (image // 16 + 900, (image // 257).astype(np.uint8)):
        offset, shift = int(dim.min()), 4 if dim.itemsize == 2 else 8
        same(run(backend, "shrink", dim, factor, offset, shift), means(dim.astype(int) - offset << shift))


def bilinear(image, rows, columns):
    return ndimage.map_coordinates(1.0 * image, np.meshgrid(rows, columns, indexing="ij"), order=1, mode="nearest")


@given(pictures(), st.integers(-300, 3000), st.integers(-300, 3000), st.integers(90, 460), seeds)
def test_resample(backend, image, top, left, step, seed):
    shape = tuple(np.random.default_rng(seed).integers(1, 60, 2))
    places = ((first + step * np.arange(side)) / 256 for first, side in zip((top, left), shape, strict=True))
    same(run(backend, "resample", image, (top, left), step, shape), np.floor(bilinear(image, *places) + 0.5))


@given(pictures(), st.integers(0, 126), st.integers(0, 3), st.sampled_from([2, 500, 65536]), seeds)
def test_contrast(backend, image, zero, plane, largest_unit, seed):
    rng, coarse = np.random.default_rng(seed), blocks(image, 4).shape
    base, unit = rng.integers(0, 65536, coarse, np.uint16), rng.integers(1, largest_unit, coarse, np.uint16)
    places = [(np.arange(side) - 1.5) / 4 for side in image.shape]
    above, divisor = np.float32(image - np.floor(bilinear(base, *places))), np.float32(bilinear(unit, *places) // 1)
    expected = rng.integers(0, 128, (*image.shape, 4), np.uint8) * (np.arange(4) != plane)
    planes = backend.upload(expected.copy())
    backend.contrast(*map(backend.upload, (image, base, unit)), zero, planes, plane)
    expected[..., plane] = (zero + np.trunc((127 - zero) * above / (abs(above) + divisor))).clip(0)
    same(backend.download(planes), expected, np.uint8)


@given(st.sampled_from([(1, 8), (2, 4), (3, 16), (4, 4), (5, 8), (3, 48)]), st.sampled_from([None, 0, 1, 2]), seeds)
def test_layer(backend, kernel, shortcut_shift, seed):
    rng, (side, inputs) = np.random.default_rng(seed), kernel
    stride, outputs = rng.choice([1, 1, 2, 3]), 16 * rng.integers(1, 4)
    # The widest need more than one strip of the CPU's, and the extremes would saturate an 8-bit instruction.
    shape = rng.integers(1, 4), rng.integers(1, 20), rng.choice([1, 7, 30, 900]), inputs
    maps = rng.integers(-60, 300, shape).clip(0, 127).astype(np.uint8)
    weights = rng.integers(-200, 200, (side, side, inputs, outputs)).clip(-127, 127).astype(np.int8)
    bias, shifts, gains = (rng.integers(*span, outputs, np.int32) for span in ((-9999, 9999), (7, 13), (0, 999)))
    margins = (side - 1) // 2, side
    squares = sliding_window_view(np.pad(1.0 * maps, [(0, 0), margins, margins, (0, 0)]), (side, side), (1, 2))
    sums = np.tensordot(squares[:, : shape[1] : stride, : shape[2] : stride], weights, ((4, 5, 3), (0, 1, 2))) + bias
    added = ()
    if shortcut_shift is not None:
        rows, columns = (np.arange(length) >> shortcut_shift for length in sums.shape[1:3])
        shortcut = rng.integers(0, 128, (len(maps), rows[-1] + 1, columns[-1] + 1, outputs), np.uint8)
        sums, added = sums + shortcut[:, rows][:, :, columns] * gains, (backend.upload(shortcut), shortcut_shift)
    found = run(backend, "layer", maps, Layer(weights, bias, shifts, gains, int(stride)), *added)
    same(found, (sums.astype(int) >> shifts).clip(0, 127), np.uint8)


@pytest.mark.parametrize("inputs", [224, 240])
def test_layer_of_the_largest_sums(backend, inputs):
    """With 240 inputs they have more bits than Winograd's way can keep."""
    maps, shifts = np.full((2, 9, 10, inputs), 127, np.uint8), np.full(16, 18, np.int32)
    weights = np.full((3, 3, inputs, 16), np.int8([127, -128] * 8))
    bias = np.int32([0, 1 << 25] * 8)
    found = run(backend, "layer", maps, Layer(weights, bias, shifts, 0 * bias, 1))
    pixels_in_reach = np.outer([2, *[3] * 7, 2], [2, *[3] * 8, 2])[None, :, :, None].repeat(2, 0)
    same(found, (pixels_in_reach * 127 * inputs * weights[0, 0, 0] + bias >> 18).clip(0, 127), np.uint8)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 processors")
@pytest.mark.parametrize(("processor", "features"), [("haswell", "+avx,+avx2"), ("x86-64", "")])
def test_layers_are_the_same_without_dot_product_instructions(tmp_path, processor, features):
    older = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", __file__, "-k", "test_layer and cpu", "-p", "no:cacheprovider"]
    subprocess.run(command, env=os.environ | older, check=True)


def squares(image, radius):
    """The square around each pixel, along a last axis."""
    side = 2 * radius + 1
    return sliding_window_view(np.pad(image, radius, "edge"), (side, side)).reshape(*image.shape, -1).astype(int)


@given(pictures(20), st.sampled_from([1, 2, 3, 7, 64]), st.integers(0, 63))
def test_enlarge(backend, image, factor, overhang):
    shape = tuple(side * factor - overhang % factor for side in image.shape)
    expected = image.astype(float)
    for axis, side in enumerate(shape):
        centres = np.arange(image.shape[axis]) * factor + (factor - 1) / 2
        expected = np.apply_along_axis(partial(np.interp, np.arange(side), centres), axis, expected)
    same(run(backend, "enlarge", image, factor, shape), np.floor(expected + 0.5 + 1e-7))


@given(pictures(), seeds)
def test_lookup(backend, image, seed):
    table = np.random.default_rng(seed).integers(0, 65536, 65536, np.uint16)
    same(run(backend, "lookup", image, table), table[image])


@given(pictures(), st.lists(st.integers(-8191, 8191), min_size=1, max_size=3), st.integers(-200_000, 200_000))
def test_mix(backend, image, weights, offset):
    images = [np.roll(image, shift) for shift in range(len(weights))]
    total = sum(weight * part.astype(int) for weight, part in zip(weights, images, strict=True))
    found = backend.mix(list(map(backend.upload, images)), weights, offset)
    same(backend.download(found), ((total + 128 >> 8) + offset).clip(0, 65535))


@given(pictures(30), st.integers(1, 7))
def test_median(backend, image, radius):
    same(run(backend, "median", image % 256, radius), np.median(squares(image % 256, radius), axis=2))


@given(pictures(30), st.integers(1, 4), st.sampled_from([0, 12, 90, 500]), st.integers(1, 3))
def test_mean_shift(backend, image, radius, spread, rounds):
    colours = [np.roll(image, shift) % 256 for shift in range(3)]
    around, means = np.array([squares(colour, radius) for colour in colours]), np.array(colours, int)
    for _ in range(rounds):
        near = ((around - means[..., None]) ** 2).sum(axis=0) <= spread**2
        count = near.sum(axis=2)
        means = np.where(count, ((around * near).sum(axis=3) + count // 2) // np.maximum(count, 1), means)
    found = backend.mean_shift(list(map(backend.upload, colours)), radius, spread, rounds)
    same(np.array(list(map(backend.download, found))), means)


@given(pictures(), seeds, st.sampled_from([1, 7, 1300]))
def test_rim_contrast(backend, image, seed, cap):
    image = image // 2
    pairs, around = np.random.default_rng(seed).integers(-5, 6, (24, 4), np.int32), squares(image, 5)
    inner, outer = (around[..., (pairs[:, k] + 5) * 11 + pairs[:, k + 1] + 5] for k in (0, 2))
    same(run(backend, "rim_contrast", image, pairs, cap), (inner - outer).clip(-cap // 4, cap).sum(axis=2).clip(0))


@given(pictures(), st.floats(0.2, 9))
def test_convolve(backend, image, sigma):
    taps, expected = gaussian_taps(sigma), image.astype(np.int64)
    for axis in (0, 1):
        expected = ndimage.correlate1d(expected, np.r_[taps[:0:-1], taps], axis, mode="nearest") + 2**14 >> 15
    same(run(backend, "convolve", image, taps), expected)


@given(pictures(), st.sampled_from([0, 1, 2, 9, 90]))
def test_box(backend, image, radius):
    side = 2 * radius + 1
    sums = image.astype(np.int64)
    for axis in (0, 1):
        sums = ndimage.correlate1d(sums, np.ones(side), axis, mode="nearest")
    same(run(backend, "box", image, radius), (sums + side**2 // 2) // side**2)


@given(pictures())
def test_roughness(backend, image):
    even = image[: image.shape[0] // 2 * 2, : image.shape[1] // 2 * 2].astype(np.int64)
    detail, cells = np.zeros((2, *image.shape), np.int64)
    corners = np.s_[: even.shape[0] : 2, : even.shape[1] : 2]
    detail[corners], cells[corners] = abs(even[::2, ::2] - even[::2, 1::2] - even[1::2, ::2] + even[1::2, 1::2]), 1
    total, count = blocks(detail, 8), blocks(cells, 8)
    expected = np.where(count, (total + count // 2) // count.clip(1), 65535).clip(0, 65535)
    same(run(backend, "roughness", image), expected)


@given(pictures(), st.integers(0, 40), st.booleans())
def test_extreme(backend, image, radius, largest):
    statement = ndimage.maximum_filter if largest else ndimage.minimum_filter
    same(run(backend, "extreme", image, radius, largest=largest), statement(image, 2 * radius + 1, mode="nearest"))


@given(pictures(), seeds, st.integers(1, MOST_LEVELS), st.integers(0, 3), st.sampled_from([0, 20, 3000]))
def test_peaks(backend, image, seed, depth, reach, most_gain):
    rng = np.random.default_rng(seed)
    levels = stack = rng.choice(image.ravel(), (depth, *image.shape))
    gains = rng.integers(1, most_gain, depth).tolist() if most_gain else []
    if gains:
        curvatures = -np.array([ndimage.laplace(level.astype(np.int64), mode="nearest") for level in levels])
        stack = (curvatures.clip(0, 65535) * np.reshape(gains, (-1, 1, 1)) // 16).clip(0, 65535)
    floors = rng.choice(image.ravel(), (depth, *blocks(image, 8).shape)) // 2
    ranks = stack.astype(np.int64) * stack.size - np.arange(stack.size).reshape(stack.shape)
    highest = ranks == ndimage.maximum_filter(ranks, (2 * reach + 1, 3, 3), mode="nearest")
    above = stack > floors.repeat(8, 1).repeat(8, 2)[:, : image.shape[0], : image.shape[1]]
    y, x, level = np.nonzero((highest & above).transpose(1, 2, 0))
    found = backend.peaks(list(map(backend.upload, levels)), list(map(backend.upload, floors)), reach, gains)
    found = backend.fetch(found)
    same(
        np.column_stack([found[name] for name in found.dtype.names]),
        np.column_stack([y, x, level, stack[level, y, x]]),
        np.int64,
    )


@given(pictures(), st.integers(0, 12))
def test_histogram(backend, image, shift):
    found = backend.histogram(backend.upload(image)[:, 1:], shift)
    same(found, np.bincount(image[:, 1:].ravel() >> shift, minlength=65536 >> shift), np.int64)


@given(pictures(), st.floats(0.3, 0.9))
def test_label_and_object_sums(backend, image, quantile):
    mask = image > np.quantile(image, quantile)
    expected, count = ndimage.label(mask, np.ones((3, 3)))
    labels, found = backend.label(backend.upload(mask))
    assert found == count
    same(backend.download(labels), expected, np.int32)
    columns = np.ones_like(image), *np.indices(image.shape), image
    sums = [np.bincount(expected.ravel(), column.ravel(), count + 1)[1:] for column in columns]
    same(backend.object_sums(labels, count, backend.upload(image)), np.column_stack(sums), np.int64)


def test_labels_pass_65535(cpu):
    mask = np.zeros((560, 500), bool)
    mask[::2, ::2] = True
    labels, count = cpu.label(mask)
    assert count == labels.max() == 70_000


@given(pictures(), seeds, st.integers(0, 70), st.sampled_from([1, 37, 1100]))
def test_sample(backend, image, seed, count, size):
    rng = np.random.default_rng(seed)
    frames = np.column_stack([rng.integers(-999, 19999, (count, 2)), rng.integers(-3000, 3000, (count, 4))])
    pattern = rng.integers(-600, 600, (size, 2))
    points = [frames[:, [k]] + (frames[:, 2 + 2 * k : 4 + 2 * k] @ pattern.T >> 8) for k in (0, 1)]
    expected = ndimage.map_coordinates(image.astype(float), np.array(points) / 256, order=1, mode="nearest")
    same(
        backend.sample(backend.upload(image), frames.astype(np.int32), pattern.astype(np.int32)),
        np.floor(expected + 0.5),
    )


@given(pictures(30), seeds, st.integers(0, 300))
def test_propagate(backend, image, seed, budget):
    rng = np.random.default_rng(seed)
    cost = (image % rng.choice([1, 4, 40]) + 1).astype(np.uint8)
    starts = (rng.integers(1, 9, image.shape) * (rng.random(image.shape) < 0.02)).astype(np.int32)
    y, x = (axis.ravel() for axis in np.indices(image.shape))
    dy, dx = abs(y[:, None] - y), abs(x[:, None] - x)
    graph = sparse.csr_array((np.maximum(dy, dx) == 1) * (1 + dy + dx) * cost.ravel())
    distances = np.full((9, image.size), np.inf)
    distances[0] = budget + 0.5
    for label in np.unique(starts[starts > 0]):
        distances[label] = sparse.csgraph.dijkstra(graph, indices=np.flatnonzero(starts == label), min_only=True)
    found = run(backend, "propagate", starts, backend.upload(cost), budget)
    same(found, distances.argmin(axis=0).reshape(image.shape), np.int32)
    same(run(backend, "propagate", starts << 26, backend.upload(cost), budget), found << 26, np.int32)


@given(seeds, st.sampled_from([0, 1, 300]), st.integers(1, 70), st.sampled_from([1, 32, 1000]), st.integers(0, 14))
def test_rbf_sums(backend, seed, count, size, features, shift):
    rng = np.random.default_rng(seed)
    points, vectors = (rng.integers(-127, 128, (rows, features)).astype(np.int8) for rows in (count, size))
    weights, table = (rng.integers(-32767, 32768, length).astype(np.int16) for length in (size, 3000))
    distances = ((points[:, None].astype(np.int64) - vectors) ** 2).sum(axis=2)
    expected = table[np.minimum(distances >> shift, len(table) - 1)].astype(np.int64) @ weights
    same(backend.rbf_sums(points, vectors, weights, table, shift), expected, np.int64)


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC is installed on Linux only")
def test_nvrtc_compiles_every_kernel():
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(kernel_source(), "primitives.cu", [], [])
    nvrtc.compileProgram(program, ["--gpu-architecture=sm_90", *COMPILER_OPTIONS])
    assert nvrtc.getProgramLog(program).strip("\0") == ""
    assert b"fma.rn" not in nvrtc.getPTX(program)  # It would round once where the CPU does twice.
    binary = nvrtc.getCUBIN(program)
    names = [line.split()[1].partition("(")[0] for line in kernel_source().splitlines() if line.startswith("KERNEL")]
    assert len(names) >= 14
    assert all(f".text.{name}".encode() in binary for name in names)
