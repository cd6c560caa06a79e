"""Teach a model that has a network from marked smears. Its SVMs stay, and gain what the marks add."""

from collections.abc import Sequence

import numpy as np

from paracount.assays.malaria.default_method import DefaultMethod
from paracount.assays.malaria.findings import STAGES
from paracount.assays.malaria.setup import STAGE_PREFIX, TAUGHT_SUBJECT, Setup
from paracount.assays.malaria.training.classifiers import representatives
from paracount.assays.malaria.training.marks import MARGIN_UM
from paracount.assays.malaria.training.samples import SmearSample, centres_px, scored_in_field
from paracount.learning.svm import AnySvm
from paracount.learning.teaching import Answers, pool_of, taught_svm, with_taught


def taught_svms(setup: Setup, samples: Sequence[SmearSample]) -> dict[str, AnySvm]:
    """Every SVM of the model, with the new ones."""
    svms, method, parts = dict(setup.model.svms), DefaultMethod(setup), dict[str, list[Answers]]()
    for sample in samples:
        candidates, points, labels = sample.candidates, centres_px(sample), sample.labels
        scores = scored_in_field(method, sample).table["score"]
        accept, stages = np.zeros(len(points), bool), np.full(len(points), "", "U11")
        for box, stage, mature in zip(labels.marks.boxes, labels.marks.stages, labels.mature, strict=True):
            rows = representatives(candidates.table, points, box, mature, scores)
            accept[rows], stages[rows] = True, stage
        clear = accept | ~labels.marks.near(points, MARGIN_UM * labels.scale.px_per_um)
        groups = np.zeros(len(points), int)
        parts.setdefault(TAUGHT_SUBJECT, []).append(Answers(candidates.matrix, scores, accept, groups)[clear])
        for stage in STAGES:
            votes = candidates.taught_scores(svms, STAGE_PREFIX + stage, setup.backend)
            parts.setdefault(STAGE_PREFIX + stage, []).append(
                Answers(candidates.matrix, votes, stages == stage, groups)[stages != ""]
            )
    pool = pool_of(sample.candidates for sample in samples)
    for subject, by_sample in parts.items():
        if len(answers := Answers.joined(by_sample)):
            svm = taught_svm(samples[0].candidates.feature_names, answers, pool)
            svms = with_taught(svms, subject, svm)
    return svms
