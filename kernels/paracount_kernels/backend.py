"""The primitives that exist once per device.

Images are C-contiguous 2-D uint16 arrays on the device. Filters repeat the edge pixel outwards, and every
division rounds half up. Counts and sums come back as NumPy arrays.

On CUDA, a first axis can stack the images of a batch of fields. `shrink`, `resample`, `contrast`, `lookup`, the
separable filters, `roughness`, `peaks`, `at` and `sample` take stacks. Each field has an equal share of a table's rows.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Image = Any
"""A NumPy array on the CPU, a CuPy array on CUDA."""
type Column = Any
"""The same, with a row for each object."""
type Table = Any
"""Named columns: a structured array on the CPU, a `DeviceTable` on CUDA. columns.py says how to work with both."""

PEAK = np.dtype([("pixel", np.int64, 2), ("level", np.int64), ("response", np.int64)])

TAP_BITS = 15
SUBPIXEL_BITS = 8
GAIN_BITS = 4
NOISE_BLOCK = 8
MOST_LEVELS = 8
UNREACHED = 2**63 - 1
CONTRAST_BLOCK = 4
# A network's activations have 7 bits, which every processor's 8-bit dot product sums without saturating.
ACTIVATION_LIMIT = 127
# The inputs in a row of a layer's kernel, and its outputs, are multiples of these. The inputs of a pixel are one of 4.
CHANNEL_GROUP, OUTPUT_GROUP = 8, 16


class Statistic(IntEnum):
    """The last axis of `ring_statistics`. The first three are grey levels, and the rest are differences of them."""

    MEAN = 0
    MIN = 1
    MAX = 2
    DEVIATION = 3
    LOPSIDED = 4
    """The amplitude of the first harmonic round the ring."""
    ELONGATED = 5
    """The amplitude of the second harmonic."""


class DeviceError(RuntimeError):
    """The device that was asked for cannot be used."""


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution. `weights` are int8 by row, column, input and output. The other arrays are int32 by output."""

    weights: Array
    bias: Array
    shifts: Array
    shortcut_gains: Array
    stride: int

    @property
    def grouped_weights(self) -> Array:
        """By group of inputs and by output: the group's eight weights in one int64."""
        groups = self.weights.reshape(-1, CHANNEL_GROUP, len(self.bias)).transpose(0, 2, 1)
        return np.ascontiguousarray(groups).view(np.int64)[..., 0]


class ObjectPrimitives(Protocol):
    """For tables and columns. A parameter of the type `Array` is a constant, and is given as a NumPy array.

    `at`, `sample` and `rbf_sums` also take the host's columns, and then wait and return a NumPy array.
    """

    def at_once[Value](self, work: Callable[[], Value], kind: Hashable, fields: int = 1) -> list[Value]:
        """`fetch(work())`, with no other wait while the tables are about as long as in the last work of that `kind`.

        If one turns out longer, the work is done again. The result is divided among the `fields` of the stacks.
        """

    def constant(self, array: Array) -> Column:
        """Uploaded only the first time. It must not be changed."""

    def table(self, columns: np.dtype[np.void], like: Table) -> Table:
        """Zeros, for the same objects as another table."""

    def joined(self, tables: Sequence[Table]) -> Table:
        """Tables of one type, end to end."""

    def sorted_by(self, table: Table, keys: Column) -> Table:
        """Rows with equal keys keep their order."""

    def packed(self, table: Table) -> Table:
        """With few spare rows, ahead of work that is costly for each."""

    def at(self, maps: Image, pixels: Column) -> Column:
        """Of maps by row, column and channel: the channels at rows of (y, x), which lie inside."""

    def frames(self, centres: Column, axes: Column, step: int) -> Column:
        """For `sample`, from centres on a grid and axes in px that are `step` times finer. One matrix can serve all."""

    def sample(self, image: Image, frames: Column, pattern: Array) -> Column:
        """Bilinear samples, one row per frame and one column per point (u, v) of the pattern.

        A frame (y, x, yu, yv, xu, xv) puts the point at `y + (yu * u + yv * v >> 8)`, and x likewise.
        Frames and pattern are int32 in 1/256 units.
        """

    def ring_statistics(self, rings: Column, harmonics: Array) -> Column:
        """A float32 row of `Statistic`s for each row of samples. `harmonics` are four int32 waves, in 1/256."""

    def shares(self, values: Column, levels: Array, base: Column, contrast: Column) -> Column:
        """`v / (|v| + contrast)`, where `v` is a row of values less `base * levels`. All are float32."""

    def blank_outside(
        self, samples: Column, pattern: Array, centres: Column, axes: Column, shape: Sequence[int]
    ) -> Column:
        """Set samples beyond the image to the object's lowest, so that its edge ends them. Gives the share per ring."""

    def trace_edges(self, samples: Column, prior: Array) -> tuple[Column, Column]:
        """Per object and spoke: the ring, with its fraction, where the outline crosses, and the fall in level there.

        The outline is the best smooth path round the spokes, by dynamic programming. `prior` weighs each ring.
        There are at most 16 rings and 16 spokes.
        """

    def fit_ellipses(self, radii: Column, directions: Array, axes: Column) -> tuple[Column, Column]:
        """The centroid's offset in px and the symmetric axes of the ellipse with the moments of each outline."""

    def close_pairs(self, points: Column | Table, others: Column | Table, distance: int) -> tuple[Column, Column]:
        """Indices (i, j), sorted, of every `points[i]` and `others[j]` that lie within `distance`.

        A table gives its `centre`s, without the spare ones. Each field's spare pairs come last, and are (-1, -1).
        """

    def pair_levels(self, points: Column, point_rows: Column, ellipses: Table, rows: Column) -> tuple[Column, Column]:
        """For each pair of a point and an ellipse: the level, and the distance from the centre in 1/256 px.

        The level is 0 at the centre, 1 on the outline, and so on.
        """

    def lowest(self, groups: Column, cost: Column, count: int) -> Column:
        """For each group below `count`, the index of its lowest cost, or -1. The first wins a tie.

        On a device, the groups are sorted as those of `close_pairs` are.
        """

    def leave_to_nearest(self, pixels: Column, pairs: tuple[Column, Column], offsets: Array, values: Column) -> None:
        """Clear each pixel's values at the offsets that are nearer to one that it is paired with. The earlier wins."""

    def product(self, rows: Column, matrix: Array) -> Column:
        """`rows @ matrix`, for float32 rows whose sums are exact in the matrix's type."""

    def rbf_sums(self, points: Column, vectors: Array, weights: Array, table: Array, shift: int) -> Column:
        """Per int8 point, the int64 sum of `weights * table[squared distance to each vector >> shift]`.

        Distances past the table's end take its last entry. Weights and table are int16.
        """


class Backend(ObjectPrimitives, Protocol):
    name: str
    xp: Any
    """NumPy or CuPy, for element-wise integer arithmetic."""
    patches_at_once: int
    """How many of a network's small inputs to run together."""

    @property
    def host(self) -> "Backend":
        """The CPU's, for what has been fetched."""

    def upload(self, array: Array) -> Image: ...

    def download(self, image: Image) -> Array: ...

    def fetch[Value](self, value: Value) -> Value:
        """With all that is in its dataclasses and containers downloaded in one wait, and `host` as its back end.

        Tables lose their spare rows, and so do the other arrays of a dataclass that has a `table`.
        """

    def stretch(self, image: Image, offset: int, shift: int) -> Image:
        """`(image - offset) << shift` of uint8 or uint16 pixels, clipped to uint16."""

    def shrink(self, image: Image, factor: int, offset: int = 0, shift: int = 0) -> Image:
        """The mean of each `factor` x `factor` block; `factor` is at most 256.

        The image is first stretched, which must not clip it.
        """

    def enlarge(self, image: Image, factor: int, shape: tuple[int, int]) -> Image:
        """Undo `shrink` by bilinear interpolation between the blocks' centres; `factor` is at most 64."""

    def resample(self, image: Image, corner: tuple[int, int], step: int, shape: tuple[int, int]) -> Image:
        """Bilinear samples `step` apart, of which the first is at `corner`. Both are in 1/256 px."""

    def contrast(self, image: Image, base: Image, unit: Image, zero: int, planes: Image, plane: int) -> None:
        """Set a plane, which was 0, of four interleaved uint8 planes to `zero + (127 - zero) * v / (|v| + unit)`.

        `v` is `image - base`. `base` and `unit`, which is above 0, have a value for each 4 x 4 block, and are enlarged
        bilinearly and rounded down. The quotient is a float32, cut to a whole number. Results below 0 become 0.
        """

    def layer(self, maps: Image, layer: Layer, shortcut: Image | None = None, shortcut_shift: int = 0) -> Image:
        """`(convolution + bias + shortcut * gains) >> shifts`, clipped to activations.

        Maps are uint8 by image, row, column and channel. They are padded with 0, by `(side - 1) // 2` at the top and
        left, and their sides are divided by the stride, rounding up. Row y reads row `y >> shortcut_shift` of the
        shortcut, and columns likewise.
        """

    def lookup(self, image: Image, table: Array) -> Image:
        """`table[image]`, for a uint16 table of 65,536 entries."""

    def mix(self, images: Sequence[Image], weights: Sequence[int], offset: int) -> Image:
        """`offset` plus up to three images, weighted in 1/256 by less than 32 each, clipped to uint16."""

    def convolve(self, image: Image, taps: Array) -> Image:
        """Filter columns, round, then rows. `taps` is the centre and one side of a kernel that sums to 2**15."""

    def box(self, image: Image, radius: int) -> Image:
        """The mean of the square around each pixel; its sum must stay below 2**31, as it does up to radius 90."""

    def median(self, image: Image, radius: int) -> Image:
        """The median of the square around each pixel, for values below 256."""

    def mean_shift(self, colours: Sequence[Image], radius: int, spread: int, rounds: int) -> list[Image]:
        """Move each pixel's three values, all below 256, to the mean of those in its square that lie within `spread`.

        Each round starts from the last one's mean and reads the same, unfiltered pixels.
        """

    def rim_contrast(self, image: Image, pairs: Array, cap: int) -> Image:
        """The sum, over int32 rows of offsets (y, x, y, x), of the first pixel minus the second, or 0 if negative.

        Each difference is clipped between `-cap // 4` and `cap`. The pixels, and `cap` times the rows, are below
        32,768, and the rows are a multiple of four.
        """

    def roughness(self, image: Image) -> Image:
        """Per 8 x 8 block, the mean of `|a - b - c + d|` over its 2 x 2 cells, clipped to uint16."""

    def extreme(self, image: Image, radius: int, *, largest: bool) -> Image:
        """The maximum or the minimum of the square around each pixel."""

    def peaks(self, levels: Sequence[Image], floors: Sequence[Image], reach: int, gains: Sequence[int] = ()) -> Table:
        """`PEAK` rows, by pixel and level, for maxima over 3 x 3 pixels and `reach` levels either way.

        A peak exceeds its level's floor, which has one value per 8 x 8 block. Of equal neighbours the
        first in (level, y, x) order wins. With `gains`, each level is first replaced by its negated five-point
        Laplacian, clipped to uint16, times `gain / 16`, rounded down and clipped again.
        """

    def histogram(self, image: Image, shift: int) -> Array:
        """Counts of `image >> shift`, in `65536 >> shift` bins."""

    def label(self, mask: Image) -> tuple[Image, int]:
        """8-connected components as int32, numbered from 1 in raster order, and how many there are."""

    def object_sums(self, labels: Image, count: int, image: Image) -> Array:
        """Rows of (area, sum of y, sum of x, sum of `image`) for labels 1 to `count`."""

    def propagate(self, seeds: Image, cost: Image, budget: int) -> Image:
        """Give each pixel the int32 label of the seed with the cheapest path to it, or 0 beyond `budget`.

        Entering a pixel costs its uint8 `cost` (at least 1) times 2 from the side or 3 from a corner.
        Ties go to the lower label.
        """


def needs_stretch(image: Image, offset: int, shift: int) -> bool:
    """Whether `Backend.stretch` would change the image's values or type."""
    return bool(offset or shift or image.itemsize == 1)
