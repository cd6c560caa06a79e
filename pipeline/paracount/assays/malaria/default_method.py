"""The default method: candidates, a prefilter, a first and a second look at each, then stage and species."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from paracount.assays.malaria.candidates import find_candidates
from paracount.assays.malaria.cells import LONGEST_CELL_UM, select_cells
from paracount.assays.malaria.features import FEATURE_REACH_UM, parasite_features, prefilter_features
from paracount.assays.malaria.findings import GAMETOCYTE, PARASITE, RING, SCHIZONT, TROPHOZOITE, UNDETERMINED
from paracount.assays.malaria.masks import (
    CHROMATIN,
    CYTOPLASM,
    MASK_REACH_UM,
    counted_once,
    outlines_of,
    parasite_masks,
    shape_features,
)
from paracount.assays.malaria.second_look import NETWORK, PATCH_REACH_UM, network_features
from paracount.assays.malaria.setup import (
    FIRST_LOOK_SVMS,
    LONE_DOT_SVM,
    MATURE_SVM,
    PREFILTER_SVM,
    RINGS_SVM,
    SPECIES_PREFIX,
    STAGE_PREFIX,
    TAUGHT_SUBJECT,
    Setup,
)
from paracount.assays.malaria.stains import Scale, Stains
from paracount.learning.candidates import NEAR_THRESHOLD, Candidates
from paracount.learning.features import Features
from paracount.learning.model import taught_names
from paracount.tiling import Tile
from paracount_kernels.backend import Array, Table
from paracount_kernels.points import close_pairs, in_order, suppress


class _Blend(NamedTuple):
    """What the first look adds to the second: `weight` times its score up to `most`, less `offset`."""

    weight: float
    most: float
    offset: float

    def of(self, first_look: Array) -> Array:
        return np.asarray(self.weight * np.minimum(first_look.astype(float), self.most) - self.offset)


_DOUBTFUL_CELL, _PREFILTER_THRESHOLD = -1.5, -0.5
# Finds this near to each other are one parasite.
_SPAN_UM = {RING: 2.3, TROPHOZOITE: 4.2, SCHIZONT: 5.8, GAMETOCYTE: 6.8}
_SUPPRESSION_ROUNDS = 2
# The network looks at candidates that score above this at the first look, and at one of any that lie this near.
_WORTH_A_LOOK, _SAME_PLACE_UM = -0.45, 1.6
# How far from a find another candidate can decide whether it is counted, or whether it shares its cell.
_RIVALS_UM = (2 * _SUPPRESSION_ROUNDS - 1) * (max(_SPAN_UM.values()) + _SAME_PLACE_UM) + _SPAN_UM[RING]
_RIVALS_UM += 2 * LONGEST_CELL_UM
# A network knows mature forms, but a ring is so small that its measured features say as much again.
_RING_BLEND, _MATURE_BLEND = _Blend(0.7, 3.0, 1.45), _Blend(0.3, 1.5, 0.75)
# A faint find is likelier to be a parasite among many plain ones than on a clean film. It gains up to the first figure,
# once the second share of a field's cells holds a plain one. The third keeps a few cells from swaying it.
_MOST_GAINED, _HEAVY_INFECTION, _PRIOR_CELLS = 1.1, 0.05, 60
# A dirty field can hold so many false finds, which must not make each other surer.
_BY_CHANCE = 2
_LONE_DOT = -0.3
_LEAST_EVIDENCE, _SURE_PARASITE = 0.15, 0.45


def parasite_candidates(
    stains: Stains, scored_cells: Table, cells: Table, setup: Setup, tile: Tile | None = None
) -> Candidates:
    """Those that pass the prefilter and any first look, with the features that decide. They are not yet scored.

    With a tile, only those that can be rivals of any in its core.
    """
    backend, model, table = stains.backend, setup.model, propose_candidates(stains, scored_cells)
    if tile:
        table = table.compress(tile.in_core(table, math.ceil(_RIVALS_UM * stains.scale.px_per_um)))
    scores = model.svms[PREFILTER_SVM].score(backend, prefilter_features(stains, table))
    table = backend.packed(table.compress(scores > _PREFILTER_THRESHOLD))
    measured = Candidates.of(table, parasite_features(stains, table, cells))
    if NETWORK not in model.networks:
        return measured
    table["first_look"] = np.maximum(*(measured.scores(model.svms[name], backend) for name in FIRST_LOOK_SVMS))
    table = table.compress(table["first_look"] > _WORTH_A_LOOK)
    rivals = close_pairs(table, table, stains.scale.subpixels(_SAME_PLACE_UM))
    table = backend.packed(table.compress(suppress(table["first_look"], *rivals, _SUPPRESSION_ROUNDS)))
    return Candidates.of(table, network_features(model.networks[NETWORK], stains, table["centre"]))


def propose_candidates(stains: Stains, scored_cells: Table) -> Table:
    return find_candidates(stains, select_cells(scored_cells, stains.scale, _DOUBTFUL_CELL))


@dataclass(frozen=True)
class DefaultMethod:
    setup: Setup

    def gain_among(self, parasites: int, cells: int) -> float:
        share = max(parasites - _BY_CHANCE, 0) / (cells + _PRIOR_CELLS)
        return _MOST_GAINED * min(share / _HEAVY_INFECTION, 1) * self.setup.has_network

    def reach_px(self, scale: Scale) -> float:
        """Beyond what decides the red cells."""
        return (_RIVALS_UM + max(FEATURE_REACH_UM, PATCH_REACH_UM, MASK_REACH_UM)) * scale.px_per_um

    def alignment_px(self, scale: Scale) -> int:
        return 1

    def detect(self, images: list[Array], stains: Stains, scored_cells: Table, cells: Table, tile: Tile) -> Candidates:
        return parasite_candidates(stains, scored_cells, cells, self.setup, tile)

    def score(self, candidates: Candidates, stains: Stains, cells: Array) -> tuple[Array, Candidates]:
        scored = self.scored(candidates)
        parasites, masks = self.with_masks(stains, scored)
        self._call_species(parasites, shape_features(stains, parasites, masks, cells))
        _outline(parasites, masks, stains.scale)
        # A network looks at few, so all of them can be kept.
        return parasites, scored if self.setup.has_network else scored.accepted_or_near()

    def with_masks(self, stains: Stains, scored: Candidates) -> tuple[Array, Array]:
        parasites = self.select(scored, stains.scale)
        masks = parasite_masks(stains, parasites)
        kept = counted_once(parasites, masks, stains.scale)
        return parasites[kept], masks[kept]

    def scored(self, candidates: Candidates) -> Candidates:
        """Each by the SVM for rings or that for mature forms, whichever puts it farther above its threshold."""
        backend, svms, parameters = self.setup.backend.host, self.setup.model.svms, self.setup.parameters
        as_ring = candidates.scores(svms[RINGS_SVM], backend) - parameters.ring_threshold
        as_mature = candidates.scores(svms[MATURE_SVM], backend) - parameters.mature_threshold
        if self.setup.has_network:
            as_ring += _RING_BLEND.of(candidates.table["first_look"])
            as_mature += _MATURE_BLEND.of(candidates.table["first_look"])
        taught = sum(candidates.scores(svms[name], backend) for name in taught_names(svms, TAUGHT_SUBJECT))
        return candidates.with_scores(np.maximum(as_ring, as_mature) + taught)

    def select(self, scored: Candidates, scale: Scale) -> Table:
        """Parasites and doubtful ones, with their stages, in order of position."""
        backend, margin = self.setup.backend.host, _MOST_GAINED if self.setup.has_network else NEAR_THRESHOLD
        likely = scored[scored.table["score"] > -margin]
        found, svms = np.zeros(len(likely), PARASITE), self.setup.model.svms
        found["lone_dot"] = likely.scores(svms[LONE_DOT_SVM], backend) > _LONE_DOT if LONE_DOT_SVM in svms else False
        found["centre"], found["score"] = likely.table["centre"], likely.table["score"]
        stages = self.setup.svms(STAGE_PREFIX)
        # Every find on a parasite has a vote on its stage, and the surer ones count for more.
        rows, voters = close_pairs(found["centre"], found["centre"], scale.subpixels(_SPAN_UM[RING]))
        weights = (found["score"] + margin)[voters]
        votes = (likely.taught_scores(svms, STAGE_PREFIX + stage, backend).clip(-1.5, 1.5) for stage in stages)
        best = np.argmax([np.bincount(rows, weights * vote[voters], len(found)) for vote in votes], axis=0)
        found["stage"] = np.array(list(stages))[best]

        spans = np.array([scale.subpixels(_SPAN_UM[stage]) for stage in stages])[best]
        first, second = close_pairs(found["centre"], found["centre"], scale.subpixels(max(_SPAN_UM.values())))
        apart = ((found["centre"][first] - found["centre"][second]) ** 2).sum(axis=1)
        # A doubtful large form does not swallow the rings in and around it.
        spans = np.where(found["score"] > 0, spans, scale.subpixels(_SPAN_UM[RING]))
        rivals = apart < np.maximum(spans[first], spans[second]) ** 2
        return in_order(found[suppress(found["score"], first, second, _SUPPRESSION_ROUNDS, rivals)])

    def _call_species(self, parasites: Array, features: Features) -> None:
        svms = self.setup.svms(SPECIES_PREFIX)
        scores = np.array([svm.score(self.setup.backend.host, features) for svm in svms.values()])
        runner_up, best = np.sort(scores, axis=0)[-2:]
        # A find that only just passed may be no parasite at all, and so says little about species.
        sureness = (parasites["score"] / _SURE_PARASITE).clip(0, 1)
        parasites["species_evidence"] = evidence = np.minimum((best - runner_up) / 2, 1.5) * sureness
        names = np.array(list(svms))[scores.argmax(axis=0)]
        parasites["species"] = np.where(evidence >= _LEAST_EVIDENCE, names, UNDETERMINED)


def _outline(parasites: Array, masks: Array, scale: Scale) -> None:
    for column, part in (("cytoplasm", CYTOPLASM), ("chromatin", CHROMATIN)):
        for row, outlines in enumerate(outlines_of(masks[:, part], scale.px_per_um)):
            parasites[column][row] = outlines
