"""What either method finds in a field, and the counts that follow from it."""

from dataclasses import dataclass

import cv2
import numpy as np

from paracount.assays.malaria.exposure import Exposure
from paracount.assays.malaria.quality import Quality
from paracount.learning.candidates import Candidates
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.outlines import paint_ellipses
from paracount_storage.images.sources import Window, shape_of

STAGES = RING, TROPHOZOITE, SCHIZONT, GAMETOCYTE = "ring", "trophozoite", "schizont", "gametocyte"
SPECIES_NAMES = ("falciparum", "vivax", "ovale", "malariae")
NON_FALCIPARUM, MIXED, UNDETERMINED = "non-falciparum", "mixed", "undetermined"

PARASITE = np.dtype(
    [
        ("centre", np.int64, 2),
        ("score", np.float64),  # above the threshold; the doubtful, which are not counted, are at or below 0
        ("stage", "U11"),
        ("lone_dot", bool),  # it shows no cytoplasm, and may be a Howell-Jolly body
        ("species", "U14"),
        ("species_evidence", np.float64),
        ("red_cell", np.int64),
        # Lists of outlines, which are rows of (y, x) in px from the centre.
        ("cytoplasm", object),
        ("chromatin", object),
    ]
)
CROP = np.dtype([("centre", np.int64, 2), ("score", np.float64), ("stage", "U11"), ("jpeg", object)])


@dataclass(frozen=True)
class Findings:
    """Rows are in order of position. Red cells are numbered by row from 1.

    `candidates` are the default method's parasite candidates that were accepted or nearly so, before any were merged.
    Their features stay float32, because each of the six SVMs that take them rounds them differently.
    A field that is judged whole has no `regions`. In one that has, only what lies in the monolayer is listed.
    """

    cells: Array
    parasites: Array
    gallery: Array
    quality: Quality
    candidates: Candidates
    regions: Array
    exposure: Exposure | None

    def loads(self, *, asexual: bool = False) -> Array:
        """Parasites per red cell."""
        held = self.parasites[self.parasites["stage"] != GAMETOCYTE] if asexual else self.parasites
        return np.bincount(held["red_cell"], minlength=len(self.cells) + 1)[1:]

    def counts(self) -> dict[str, int]:
        stages = {f"{stage}s": int((self.parasites["stage"] == stage).sum()) for stage in STAGES}
        infected = int(np.count_nonzero(self.loads(asexual=True)))
        return {"red_cells": len(self.cells), "infected_red_cells": infected, "parasites": len(self.parasites)} | stages

    def cell_labels(self, window: Window) -> Array:
        labels, corner = _blank(window)
        rows = _near(self.cells, window, self.quality.red_cell_px)
        paint_ellipses(labels, self.cells["centre"][rows] - corner * SUBPIXELS, self.cells["axes"][rows])
        return np.asarray(np.concatenate([[0], rows + 1]).astype(np.int32)[labels])

    def parasite_labels(self, window: Window, part: str = "cytoplasm") -> Array:
        labels, corner = _blank(window)
        for row in _near(self.parasites, window, self.quality.red_cell_px):
            centre = self.parasites["centre"][row] / SUBPIXELS
            for outline in self.parasites[part][row]:
                cv2.fillPoly(labels, [(np.rint(outline + centre) - corner)[:, ::-1].astype(np.int32)], int(row) + 1)
        return labels


def _blank(window: Window) -> tuple[Array, Array]:
    return np.zeros(shape_of(window), np.int32), np.array([part.start for part in window])


def _near(table: Array, window: Window, cell_px: float) -> Array:
    starts, stops = np.array([(part.start, part.stop) for part in window]).T
    points = table["centre"] / SUBPIXELS
    return np.flatnonzero(((points > starts - 3 * cell_px) & (points < stops + 3 * cell_px)).all(axis=1))
