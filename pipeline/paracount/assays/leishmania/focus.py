"""How sharp the edges of nuclei are. Blur hides parasites long before it hides hosts, and so looks like a cure."""

import numpy as np

from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.parasites import ParasiteScale
from paracount_kernels.backend import Column, Table
from paracount_kernels.columns import backend_of
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.radial import Rings, rim_frames, sample_pattern

_DIRECTIONS = Rings((1.0,), 8).directions
# Three parallel lines across the edge, in units of the spacing of samples.
_HALF_LENGTH, _SIDE = 7, 3
_LINES = np.mgrid[-_HALF_LENGTH : _HALF_LENGTH + 1, -_SIDE : _SIDE + 1 : _SIDE].T.reshape(-1, 2).astype(np.int32)
_SPACING_UM = 0.5


def _spacing_px(scale: ParasiteScale) -> float:
    return max(_SPACING_UM / scale.pixel_um, 0.7)


def focus_reach_px(scale: ParasiteScale) -> float:
    return (_HALF_LENGTH + _SIDE) * _spacing_px(scale) + 2 * scale.step


def edge_widths_px(dna: Channel, nuclei: Table, scale: ParasiteScale) -> Column:
    """Each nucleus's brightness over the slope of its edge.

    The outer lines find the edge and the middle one measures it, so that noise cannot pass for sharpness.
    """
    spacing = _spacing_px(scale)
    rims, frames = rim_frames(nuclei, _DIRECTIONS, spacing)
    samples = sample_pattern(dna.backend, dna.shrunk(scale.step), scale.step, rims, frames, _LINES * SUBPIXELS)
    left, middle, right = samples.reshape(len(rims), 3, 2 * _HALF_LENGTH + 1).transpose(1, 0, 2).astype(np.int32)
    guide = (left + right)[:, :-1] + (left + right)[:, 1:]
    edge, rows = (guide[:, :-3] - guide[:, 3:]).argmax(axis=1) + 2, backend_of(rims).xp.arange(len(rims))
    falls = (middle[rows, edge - 1] - middle[rows, edge + 1]).reshape(-1, len(_DIRECTIONS))
    return 2 * spacing * nuclei["brightness"] / np.maximum(falls.sum(axis=1) / len(_DIRECTIONS), 1)
