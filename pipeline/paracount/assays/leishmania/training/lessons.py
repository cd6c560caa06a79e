"""A user's fields as lessons for the parasite SVM, and the cross-validation of what it learns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.parasites import parasite_candidates
from paracount.assays.leishmania.setup import MEASURE_RANGES, Setup, Staining
from paracount.assays.leishmania.training.examples import ParasiteCandidates
from paracount.imaging.tiles import rows_in_core
from paracount.learning.completeness import NEAR_MISS, Finds, nearest_rows
from paracount.learning.coordinates import MarkedField
from paracount.learning.fitting import Examples
from paracount.learning.metrics import MEASURES, match_points, measures
from paracount.learning.svm import AnySvm
from paracount.tiling import Pass, Tile
from paracount_kernels.backend import Array, Backend
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.points import position_keys

# Above the first score a model's own find can serve as a label; above the second it cannot be called wrong.
_SURE_SCORE, _DOUBTFUL_SCORE = 0.4, -0.4
_MATCH_UM = 2.5


@dataclass(frozen=True)
class Lesson:
    """A field's candidates. `parasites` and `doubtful` are points in 1/256 px; `parasites` is None if unknown."""

    candidates: ParasiteCandidates
    hosts: int
    parasites: Array | None = None
    doubtful: Array | None = None
    uninfected: bool = False

    def examples(self, start: AnySvm, backend: Backend) -> Examples:
        if self.parasites is not None:
            return self.candidates.examples(self.parasites, self.doubtful)
        # With no labels, what the starting model is sure of reminds the new one what a parasite looks like here.
        sure = self.candidates.accepted(self.candidates.scores(start, backend) - 2 * _SURE_SCORE)
        return self.candidates.examples(sure["centre"], self.candidates.table["centre"])

    def finds(self, name: str, shape: tuple[int, int], setup: Setup) -> Finds:
        """Of the starting model, in a field whose parasites were marked."""
        assert self.parasites is not None
        candidates, pixel_um = self.candidates, setup.calibration.pixel_um
        scores = candidates.scores(setup.model.svms[setup.parasite_svm], setup.backend)
        spots = candidates.accepted(scores - setup.parameters.parasite_threshold + NEAR_MISS)
        marked = np.zeros(len(spots), bool)
        marked[match_points(spots["centre"], self.parasites, candidates.scale.subpixels(_MATCH_UM))[0]] = True
        marks, found, everywhere = (
            points / SUBPIXELS for points in (self.parasites, spots["centre"], candidates.table["centre"])
        )
        field = MarkedField(name, shape, pixel_um, marks, _MATCH_UM / pixel_um, found)
        return Finds(
            field, spots["score"] - NEAR_MISS, nearest_rows(candidates.matrix, everywhere, found), marked, everywhere
        )


@dataclass(frozen=True)
class LessonAnalysis:
    """With `taught`, the parasite stain supplies the labels and the candidates are those of the DNA alone."""

    setup: Setup
    taught: bool

    @property
    def alignment_px(self) -> int:
        return self.setup.alignment_px

    @property
    def passes(self) -> Sequence[Pass]:
        halo_px = math.ceil(self.setup.parasite_scale.reach_px(self.setup.nucleus_scale))
        return MEASURE_RANGES, Pass(self._look, self._pool, halo_px)

    def _look(self, images: list[Array], tile: Tile, ranges: list[Range]) -> tuple[Array, Array, list[str], int, Array]:
        setup = self.setup
        channels = setup.upload(images, ranges)
        nuclei = setup.find_nuclei(channels.dna)
        stain = None if self.taught else channels.stain
        found = parasite_candidates(channels.dna, stain, nuclei, setup.parasite_scale, setup.nucleus_scale)
        lenient = replace(setup, parameters=replace(setup.parameters, parasite_threshold=_DOUBTFUL_SCORE))
        shown = lenient.find_parasites(channels, nuclei) if self.taught else found.table[:0]
        found = found.in_core(tile)
        return (
            found.table,
            found.matrix,
            found.feature_names,
            len(rows_in_core(nuclei, tile)),
            rows_in_core(shown, tile),
        )

    def _pool(self, reports: list[tuple[Array, Array, list[str], int, Array]], ranges: list[Range]) -> Lesson:
        tables, matrices, names, hosts, teachers = zip(*reports, strict=True)
        table, shown = np.concatenate(tables), np.concatenate(teachers)
        order = np.argsort(position_keys(table), kind="stable")
        candidates = ParasiteCandidates(
            table[order], names[0], np.concatenate(matrices)[order], self.setup.parasite_scale
        )
        if not self.taught:
            return Lesson(candidates, sum(hosts))
        sure = shown["score"] + _DOUBTFUL_SCORE > _SURE_SCORE
        return Lesson(candidates, sum(hosts), shown["centre"][sure], shown["centre"][~sure])

    @property
    def pupil(self) -> Setup:
        return replace(self.setup, staining=Staining()) if self.taught else self.setup


def examine(lessons: Sequence[Lesson], svm_for: Callable[[int], AnySvm], setup: Setup) -> dict[str, float]:
    """Figures for the candidates that `svm_for(number)` accepts in each lesson."""
    tallies, false, hosts, elsewhere = [np.zeros(3, int)], 0, 0, 0
    for number, lesson in enumerate(lessons):
        scores = lesson.candidates.scores(svm_for(number), setup.backend) - setup.parameters.parasite_threshold
        found = lesson.candidates.accepted(scores)["centre"]
        if lesson.uninfected:
            false, hosts = false + len(found), hosts + lesson.hosts
        elif lesson.parasites is None:
            elsewhere += len(found)
        else:
            radius = lesson.candidates.scale.subpixels(_MATCH_UM)
            matched = match_points(found, lesson.parasites, radius)[0]
            # A find that the teacher was unsure of is neither right nor wrong.
            excused = (
                0
                if lesson.doubtful is None
                else len(match_points(np.delete(found, matched, 0), lesson.doubtful, radius)[0])
            )
            tallies.append(np.array([len(matched), len(found) - excused, len(lesson.parasites)]))
    total = np.sum(tallies, axis=0)
    figures: dict[str, float] = {}
    if total[2]:
        figures |= dict(zip(MEASURES, measures(total).tolist(), strict=True))
        figures["count_error"] = 100 * float(np.abs(np.diff(np.array(tallies)[:, 1:])).sum() / total[2])
    if hosts:
        figures["false_per_100_uninfected_hosts"] = 100 * false / hosts
    return figures | ({"parasites_in_unlabelled_fields": elsewhere} if elsewhere else {})
