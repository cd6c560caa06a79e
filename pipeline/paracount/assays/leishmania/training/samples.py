"""A user's fields as training samples for the parasite SVM, and how well an SVM does on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from paracount.assays.leishmania.channels import Range
from paracount.assays.leishmania.exposure import exposure_pass
from paracount.assays.leishmania.parasites import ParasiteScale, select_parasites
from paracount.assays.leishmania.setup import Setup, Staining
from paracount.assays.leishmania.training.examples import parasite_examples
from paracount.imaging.tiles import rows_in_core
from paracount.learning.candidates import Candidates
from paracount.learning.completeness import NEAR_MISS, Finds, nearest_rows
from paracount.learning.coordinates import MarkedField
from paracount.learning.fitting import Examples
from paracount.learning.metrics import MEASURES, match_points, measures
from paracount.learning.trainer import Sample, Svms
from paracount.tiling import Pass, Tile
from paracount_kernels.backend import Array
from paracount_kernels.grids import SUBPIXELS

# Above the first score a model's find can serve as a label; above the second it cannot be called wrong.
_SURE_SCORE, _DOUBTFUL_SCORE = 0.4, -0.4
_MATCH_UM = 2.5


@dataclass(frozen=True)
class InfectionLabels:
    """`parasites` and `doubtful` are points in 1/256 px. `parasites` is None if nothing says where they are."""

    scale: ParasiteScale
    hosts: int
    parasites: Array | None = None
    doubtful: Array | None = None
    uninfected: bool = False


InfectionSample = Sample[InfectionLabels]


class _TileReport(NamedTuple):
    candidates: Candidates
    hosts: int
    stained_parasites: Array


@dataclass(frozen=True)
class SampleAnalysis:
    """With `labels_from_stain`, the candidates are those of the DNA alone."""

    setup: Setup
    labels_from_stain: bool

    @property
    def fitted_setup(self) -> Setup:
        """That of the runs which the new SVM is for."""
        return replace(self.setup, staining=Staining()) if self.labels_from_stain else self.setup

    @property
    def alignment_px(self) -> int:
        return self.setup.alignment_px

    @property
    def passes(self) -> Sequence[Pass]:
        halo_px = math.ceil(self.setup.parasite_reach_px)
        return exposure_pass(self.setup.staining), Pass(self._detect, self._resolve, halo_px)

    def _detect(self, images: list[Array], tile: Tile, ranges: list[Range]) -> _TileReport:
        setup = self.setup
        channels = setup.viewed(setup.upload(images, ranges), tile)
        fitted = setup.viewed(replace(channels, stain=None), tile) if self.labels_from_stain else channels
        nuclei = setup.find_nuclei(fitted)
        found = setup.parasite_candidates(fitted, nuclei)
        lenient = replace(setup, parameters=replace(setup.parameters, parasite_threshold=_DOUBTFUL_SCORE))
        stained = lenient.find_parasites(channels, nuclei) if self.labels_from_stain else found.table[:0]
        return _TileReport(found.in_core(tile), len(rows_in_core(nuclei, tile)), rows_in_core(stained, tile))

    def _resolve(self, reports: list[_TileReport], ranges: list[Range]) -> InfectionSample:
        labels = InfectionLabels(self.setup.parasite_scale, sum(report.hosts for report in reports))
        if self.labels_from_stain:
            stained = np.concatenate([report.stained_parasites for report in reports])
            sure = stained["score"] + _DOUBTFUL_SCORE > _SURE_SCORE
            labels = replace(labels, parasites=stained["centre"][sure], doubtful=stained["centre"][~sure])
        return Sample(Candidates.joined([report.candidates for report in reports]), labels)


def _selected(sample: InfectionSample, scores: Array) -> Array:
    return select_parasites(sample.candidates.with_scores(scores).table, sample.labels.scale)


def sample_examples(sample: InfectionSample, setup: Setup) -> Examples:
    candidates, labels = sample.candidates, sample.labels
    if labels.parasites is not None:
        return parasite_examples(candidates, labels.scale, labels.parasites, labels.doubtful)
    # With no labels, what the starting model is sure of reminds the new one what a parasite looks like here.
    sure = _selected(
        sample, candidates.taught_scores(setup.model.svms, setup.parasite_svm, setup.backend) - 2 * _SURE_SCORE
    )
    return parasite_examples(candidates, labels.scale, sure["centre"], candidates.table["centre"])


def starting_finds(sample: InfectionSample, name: str, shape: tuple[int, int], setup: Setup) -> Finds:
    """Of the starting model, in a field whose parasites were marked."""
    candidates, labels, pixel_um = sample.candidates, sample.labels, setup.calibration.pixel_um
    assert labels.parasites is not None
    scores = candidates.taught_scores(setup.model.svms, setup.parasite_svm, setup.backend)
    spots = _selected(sample, scores - setup.parameters.parasite_threshold + NEAR_MISS)
    marked = np.zeros(len(spots), bool)
    marked[match_points(spots["centre"], labels.parasites, labels.scale.subpixels(_MATCH_UM))[0]] = True
    marks, found, everywhere = (
        points / SUBPIXELS for points in (labels.parasites, spots["centre"], candidates.table["centre"])
    )
    field = MarkedField(name, shape, pixel_um, marks, _MATCH_UM / pixel_um, found)
    features = nearest_rows(candidates.matrix, everywhere, found)
    return Finds(field, spots["score"] - NEAR_MISS, features, marked, everywhere)


def sample_figures(
    setup: Setup, samples: Sequence[InfectionSample], svms_by_sample: Sequence[Svms]
) -> dict[str, float]:
    tally, miscounted, false, hosts, elsewhere = np.zeros(3, int), 0, 0, 0, 0
    for sample, svms in zip(samples, svms_by_sample, strict=True):
        scores = sample.candidates.taught_scores(svms, setup.parasite_svm, setup.backend)
        found, labels = _selected(sample, scores - setup.parameters.parasite_threshold)["centre"], sample.labels
        if labels.uninfected:
            false, hosts = false + len(found), hosts + labels.hosts
        elif labels.parasites is None:
            elsewhere += len(found)
        else:
            radius = labels.scale.subpixels(_MATCH_UM)
            matched, counted = match_points(found, labels.parasites, radius)[0], len(found)
            if labels.doubtful is not None:  # A find that the stain leaves in doubt is neither right nor wrong.
                counted -= len(match_points(np.delete(found, matched, 0), labels.doubtful, radius)[0])
            tally += len(matched), counted, len(labels.parasites)
            miscounted += abs(counted - len(labels.parasites))
    *_, true = tally
    figures: dict[str, float] = {}
    if true:
        figures |= dict(zip(MEASURES, measures(tally).tolist(), strict=True))
        figures["count_error"] = 100 * float(miscounted / true)
    if hosts:
        figures["false_per_100_uninfected_hosts"] = 100 * false / hosts
    return figures | ({"parasites_in_unlabelled_fields": elsewhere} if elsewhere else {})
