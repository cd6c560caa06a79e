"""Section 5.4: 152 features of a gametocyte, 204 of a schizont and 314 of a trophozoite."""

from collections.abc import Sequence

import numpy as np

from paracount.assays.malaria.findings import GAMETOCYTE, SCHIZONT, TROPHOZOITE
from paracount.assays.malaria.published.geometry import GEOMETRY, Frame, geometry
from paracount.assays.malaria.published.segmentation import Candidate, Region
from paracount.assays.malaria.published.texture import COLOUR, TEXTURE, colour, texture
from paracount.learning.features import Features
from paracount_kernels.backend import Array

REGION = (*GEOMETRY, *COLOUR, *TEXTURE)
_SIZES = ("area", "max_diameter", "min_diameter", "perimeter", "hull_area", "box_area")
_CONTRASTS = ("chroma_difference", "hue_difference", "chroma_variation_difference", "hue_variation_difference")
NAMES = {
    GAMETOCYTE: REGION,
    SCHIZONT: (*REGION, *(f"chromatin_{name}" for name in COLOUR), *_CONTRASTS),
    TROPHOZOITE: (
        *REGION,
        *(f"chromatin_{name}" for name in REGION),
        *(f"{name}_ratio" for name in _SIZES),
        *_CONTRASTS,
    ),
}
_SIZE_PLACES = [REGION.index(name) for name in _SIZES]
_MEANS = np.array([COLOUR.index("chroma_mean"), COLOUR.index("hue_mean")])
_DEVIATIONS = np.array([COLOUR.index("chroma_deviation"), COLOUR.index("hue_deviation")])
_COLOURS = slice(len(GEOMETRY), len(GEOMETRY) + len(COLOUR))
TURNS = 8


def describe(stage: str, candidates: Sequence[Candidate], picture: Array, circle_px: float, turn: int = 0) -> Features:
    """`picture` is 8-bit RGB. `turn` picks one of the eight rotations and mirrorings, for training."""
    features, rows = Features(), [_row(stage, candidate, picture, circle_px, turn) for candidate in candidates]
    features.add_block(NAMES[stage], np.reshape(rows, (len(rows), len(NAMES[stage]))))
    return features


def _row(stage: str, candidate: Candidate, picture: Array, circle_px: float, turn: int) -> Array:
    def view(region: Region) -> tuple[Array, Frame]:
        pixels, mask = (
            np.rot90(part[::-1] if turn > 3 else part, turn) for part in (picture[region.window], region.mask)
        )
        return np.ascontiguousarray(pixels), Frame.of(np.ascontiguousarray(mask))

    def measured(pixels: Array, frame: Frame) -> Array:
        return np.concatenate([geometry(frame, circle_px), colour(pixels, frame), texture(pixels, frame.mask)])

    whole, dots = measured(*view(candidate.cytoplasm)), list(map(view, candidate.chromatin))
    if stage == GAMETOCYTE:
        return whole
    if stage == SCHIZONT:
        mean = np.mean([colour(*dot) for dot in dots], axis=0)
        return np.concatenate([whole, mean, _contrasts(whole[_COLOURS], mean)])
    # The paper wants the roundest dot. By its definition that has the highest elongation, not the lowest.
    roundness = [geometry(frame, circle_px)[GEOMETRY.index("elongation")] for _, frame in dots] if dots[1:] else [1.0]
    dot = measured(*dots[int(np.argmax(roundness))])
    return np.concatenate(
        [whole, dot, dot[_SIZE_PLACES] / whole[_SIZE_PLACES], _contrasts(whole[_COLOURS], dot[_COLOURS])]
    )


def _contrasts(cytoplasm: Array, chromatin: Array) -> Array:
    outer, inner = (np.maximum(features[_MEANS], 1e-3) for features in (cytoplasm, chromatin))
    variations = cytoplasm[_DEVIATIONS] / outer - chromatin[_DEVIATIONS] / inner
    return np.concatenate([(outer - inner) / (outer + inner), variations])
