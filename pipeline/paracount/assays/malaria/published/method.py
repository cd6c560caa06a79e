"""The published method on one tile: the cascade of gametocytes, schizonts and trophozoites of the paper's Figure 14."""

from dataclasses import dataclass

import cv2
import numpy as np

from paracount.assays.malaria.calibration import RedCellMeasures
from paracount.assays.malaria.candidates import CANDIDATE
from paracount.assays.malaria.findings import GAMETOCYTE, PARASITE, SCHIZONT, TROPHOZOITE, UNDETERMINED
from paracount.assays.malaria.published.features import describe
from paracount.assays.malaria.published.preparation import Grid, Prepared
from paracount.assays.malaria.published.segmentation import (
    LONGEST_SHARE,
    REACH_SHARE,
    Candidate,
    Region,
    find_candidates,
)
from paracount.assays.malaria.setup import PUBLISHED_PREFIX, Setup
from paracount.assays.malaria.stains import Scale, Stains
from paracount.learning.candidates import Candidates
from paracount.tiling import Tile
from paracount_kernels.backend import Array, Backend, Table
from paracount_kernels.grids import SUBPIXELS, block_centres
from paracount_kernels.points import in_order
from paracount_storage.errors import InputError

CASCADE = (GAMETOCYTE, SCHIZONT, TROPHOZOITE)
SAME_OBJECT = 0.75

# Candidates by stage, the 8-bit picture from which they are described, and its grid.
Segmented = tuple[dict[str, list[Candidate]], Array, Grid]


def segmented(backend: Backend, images: list[Array], red_cells: RedCellMeasures) -> Segmented:
    grid = Grid(Scale(red_cells.diameter_px))
    prepared = Prepared.of(backend, images, red_cells.exposure, red_cells.levels, grid)
    picture = np.dstack([backend.download(colour).astype(np.uint8) for colour in prepared.adjusted])
    return find_candidates(prepared), picture, grid


@dataclass(frozen=True)
class _Accepted:
    """`distance` is from the separating plane of the SVM for that species."""

    candidate: Candidate
    species: str
    distance: float


@dataclass(frozen=True)
class PublishedMethod:
    setup: Setup

    def __post_init__(self) -> None:
        if not any(self.setup.svms(f"{PUBLISHED_PREFIX}{stage}_") for stage in CASCADE):
            raise InputError(
                "the model has no SVM for the published method. Leave out --model, "
                "or use a model from `paracount train malaria --method published`"
            )

    def reach_px(self, scale: Scale) -> float:
        grid = Grid(scale)
        return grid.reach_px + (REACH_SHARE + len(CASCADE) * LONGEST_SHARE) * grid.circle_px * grid.step

    def alignment_px(self, scale: Scale) -> int:
        return Grid(scale).alignment_px

    def gain_among(self, parasites: int, cells: int) -> float:
        return 0.0

    def detect(self, images: list[Array], stains: Stains, scored_cells: Table, cells: Table, tile: Tile) -> Segmented:
        return segmented(self.setup.backend, images, stains.red_cells)

    def score(self, detected: Segmented, stains: Stains, cells: Array) -> tuple[Array, Candidates]:
        backend, (candidates, picture, grid) = self.setup.backend, detected
        found: list[_Accepted] = []
        for stage in CASCADE:
            if not (svms := self.setup.svms(f"{PUBLISHED_PREFIX}{stage}_")):
                continue
            free = [
                candidate
                for candidate in candidates[stage]
                if all(candidate.cytoplasm.overlap(earlier.candidate.cytoplasm) <= SAME_OBJECT for earlier in found)
            ]
            features = describe(stage, free, picture, grid.circle_px)
            distances = np.array([svm.score(backend, features) for svm in svms.values()])
            # Where several species accept a candidate, the one whose plane it lies farthest from has it.
            calls = map(_Accepted, free, np.array(list(svms))[distances.argmax(axis=0)], distances.max(axis=0))
            found += [call for call in calls if call.distance > 0]
        return in_order(_table(found, grid, stains.shape)), Candidates.empty(CANDIDATE)


def _table(found: list[_Accepted], grid: Grid, shape: tuple[int, ...]) -> Array:
    table = np.zeros(len(found), PARASITE)
    for row, call in zip(table, found, strict=True):
        cytoplasm, chromatin = call.candidate.cytoplasm, call.candidate.chromatin
        corner, middle = np.array([part.start for part in cytoplasm.window]), np.argwhere(cytoplasm.mask).mean(axis=0)
        centre = block_centres(corner, grid.step) + np.rint(middle * grid.step * SUBPIXELS).astype(np.int64)
        row["centre"], row["score"] = np.minimum(centre, (np.array(shape) - 1) * SUBPIXELS), call.distance
        row["stage"], row["species"] = call.candidate.stage, call.species
        row["species_evidence"] = call.species != UNDETERMINED
        row["cytoplasm"] = _outlines(cytoplasm, corner, middle, grid)
        row["chromatin"] = [outline for dot in chromatin for outline in _outlines(dot, corner, middle, grid)]
    return table


def _outlines(region: Region, corner: Array, middle: Array, grid: Grid) -> list[Array]:
    contours = cv2.findContours(region.mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    shift = np.array([part.start for part in region.window]) - corner - middle
    return [((contour[:, 0, ::-1] + shift) * grid.step).astype(np.float32) for contour in contours]
