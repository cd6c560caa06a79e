"""The default method: candidates, a sieve, an SVM each for rings and mature forms, then stage and species."""

from dataclasses import dataclass

import numpy as np

from paracount.assays.malaria.bodies import (
    BODY_REACH_UM,
    CHROMATIN,
    CYTOPLASM,
    counted_once,
    find_bodies,
    outlines_of,
    shape_features,
)
from paracount.assays.malaria.candidates import find_candidates
from paracount.assays.malaria.cells import LONGEST_CELL_UM, select_cells
from paracount.assays.malaria.descriptions import DESCRIPTION_REACH_UM, describe, glance
from paracount.assays.malaria.findings import GAMETOCYTE, PARASITE, RING, SCHIZONT, TROPHOZOITE, UNDETERMINED
from paracount.assays.malaria.setup import MATURE_SVM, RINGS_SVM, SIEVE_SVM, SPECIES, STAGE, Setup
from paracount.assays.malaria.stains import Scale, Stains
from paracount.learning.features import Features
from paracount.learning.model import Model
from paracount_kernels.backend import Array
from paracount_kernels.points import close_pairs, in_order, suppress

_DOUBTFUL_CELL, _SIEVE_THRESHOLD, _DOUBTFUL_PARASITE = -1.5, -0.5, -0.35
# Finds this near to each other are one parasite.
_SPAN_UM = {RING: 2.3, TROPHOZOITE: 4.2, SCHIZONT: 5.8, GAMETOCYTE: 6.8}
_SUPPRESSION_ROUNDS = 2
_LEAST_EVIDENCE, _SURE_PARASITE = 0.15, 1.0


def sifted(stains: Stains, scored_cells: Array, model: Model) -> Array:
    candidates = all_candidates(stains, scored_cells)
    return np.asarray(
        candidates[model.svms[SIEVE_SVM].score(stains.backend, glance(stains, candidates)) > _SIEVE_THRESHOLD]
    )


def all_candidates(stains: Stains, scored_cells: Array) -> Array:
    return find_candidates(stains, select_cells(scored_cells, stains.scale, _DOUBTFUL_CELL))


@dataclass(frozen=True)
class DefaultMethod:
    setup: Setup

    def reach_px(self, scale: Scale) -> float:
        """Beyond what decides the red cells."""
        rivals = (2 * _SUPPRESSION_ROUNDS - 1) * max(_SPAN_UM.values()) + _SPAN_UM[RING]
        return (rivals + max(DESCRIPTION_REACH_UM, BODY_REACH_UM) + 2 * LONGEST_CELL_UM) * scale.px_per_um

    def alignment_px(self, scale: Scale) -> int:
        return 1

    def find(self, images: list[Array], stains: Stains, scored_cells: Array, cells: Array) -> Array:
        candidates = sifted(stains, scored_cells, self.setup.model)
        parasites, bodies = self.with_bodies(stains, candidates, describe(stains, candidates, cells))
        self._call_species(parasites, shape_features(stains, parasites, bodies, cells))
        _outline(parasites, bodies, stains.scale)
        return parasites

    def with_bodies(self, stains: Stains, candidates: Array, features: Features) -> tuple[Array, Array]:
        parasites = self.select(candidates, features, stains.scale)
        bodies = find_bodies(stains, parasites)
        kept = counted_once(parasites, bodies, stains.scale)
        return parasites[kept], bodies[kept]

    def select(self, candidates: Array, features: Features, scale: Scale) -> Array:
        """Parasites and doubtful ones, with their stages, in order of position."""
        backend, svms, parameters = self.setup.backend, self.setup.model.svms, self.setup.parameters
        as_ring = svms[RINGS_SVM].score(backend, features) - parameters.ring_threshold
        scores = np.maximum(as_ring, svms[MATURE_SVM].score(backend, features) - parameters.mature_threshold)
        likely = scores > _DOUBTFUL_PARASITE
        found, matrix = np.zeros(likely.sum(), PARASITE), features.matrix[likely]
        found["centre"], found["score"] = candidates["centre"][likely], scores[likely]
        stages = self.setup.svms(STAGE)
        # Every find on a parasite has a view of its stage, and the surer ones count for more.
        own, other = close_pairs(found["centre"], found["centre"], scale.subpixels(_SPAN_UM[RING]))
        weights = (found["score"] - _DOUBTFUL_PARASITE)[other]
        views = (svm.score_matrix(backend, matrix).clip(-1.5, 1.5) for svm in stages.values())
        best = np.argmax([np.bincount(own, weights * view[other], len(found)) for view in views], axis=0)
        found["stage"] = np.array(list(stages))[best]

        spans = np.array([scale.subpixels(_SPAN_UM[stage]) for stage in stages])[best]
        first, second = close_pairs(found["centre"], found["centre"], scale.subpixels(max(_SPAN_UM.values())))
        apart = ((found["centre"][first] - found["centre"][second]) ** 2).sum(axis=1)
        # A doubtful large form does not swallow the rings in and around it.
        spans = np.where(found["score"] > 0, spans, scale.subpixels(_SPAN_UM[RING]))
        rivals = apart < np.maximum(spans[first], spans[second]) ** 2
        return in_order(found[suppress(found["score"], first[rivals], second[rivals], _SUPPRESSION_ROUNDS)])

    def _call_species(self, parasites: Array, features: Features) -> None:
        svms = self.setup.svms(SPECIES)
        scores = np.array([svm.score(self.setup.backend, features) for svm in svms.values()])
        runner_up, best = np.sort(scores, axis=0)[-2:]
        # A find that only just passed may be no parasite at all, and so says little about species.
        sureness = (parasites["score"] / _SURE_PARASITE).clip(0, 1)
        parasites["species_evidence"] = evidence = np.minimum((best - runner_up) / 2, 1.5) * sureness
        names = np.array(list(svms))[scores.argmax(axis=0)]
        parasites["species"] = np.where(evidence >= _LEAST_EVIDENCE, names, UNDETERMINED)


def _outline(parasites: Array, bodies: Array, scale: Scale) -> None:
    for column, part in (("cytoplasm", CYTOPLASM), ("chromatin", CHROMATIN)):
        for row, outlines in enumerate(outlines_of(bodies[:, part], scale.px_per_um)):
            parasites[column][row] = outlines
