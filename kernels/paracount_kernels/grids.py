"""Positions on images that were shrunk by a whole factor."""

from collections.abc import Sequence

from paracount_kernels.backend import SUBPIXEL_BITS, Column

SUBPIXELS = 1 << SUBPIXEL_BITS


def shrunk_shape(shape: Sequence[int], factor: int) -> tuple[int, int]:
    return -(-shape[0] // factor), -(-shape[1] // factor)


def block_centres(indices: Column, factor: int) -> Column:
    """Full-size positions, in 1/256 px, of the centres of a shrunk image's pixels."""
    return indices * (factor * SUBPIXELS) + (factor - 1) * SUBPIXELS // 2


def onto_grid(positions: Column, factor: int) -> Column:
    """Full-size positions on a shrunk image, both in 1/256 px."""
    return positions if factor == 1 else (positions - (factor - 1) * SUBPIXELS // 2) // factor


def containing_pixels(positions: Column, factor: int = 1) -> Column:
    """Indices of the pixels of a shrunk image that hold full-size positions in 1/256 px."""
    return (positions + SUBPIXELS // 2) // (factor * SUBPIXELS)
