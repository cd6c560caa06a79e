"""What a model learns from a few answers."""

import numpy as np
import pytest

from paracount.learning.teaching import Answers, earned_trust, held_out_scores, taught_svm

NAMES = [f"feature{number}" for number in range(6)]


def trust_and_change(cpu, seed, is_right):
    rng = np.random.default_rng(seed)
    matrix, scores = rng.normal(size=(40, len(NAMES))).astype(np.float32), rng.normal(0, 0.4, 40)
    answers = Answers(matrix, scores, is_right(matrix, scores), np.arange(40))
    trust = earned_trust(answers, held_out_scores(NAMES, answers, matrix, cpu))
    return trust, taught_svm(NAMES, answers, matrix, trust).score_matrix(cpu, matrix), matrix


@pytest.mark.parametrize("seed", range(3))
def test_a_mistake_that_recurs_is_learned_in_full(cpu, seed):
    trust, change, matrix = trust_and_change(cpu, seed, lambda matrix, scores: matrix[:, 0] > 0)
    assert trust == 1
    assert np.corrcoef(change, matrix[:, 0])[0, 1] > 0.7


def test_answers_that_hold_nothing_new_seldom_change_anything(cpu):
    trials = [trust_and_change(cpu, seed, lambda matrix, scores: scores > 0) for seed in range(20)]
    untrusted = [change for trust, change, _ in trials if trust == 0]
    assert len(untrusted) >= 14
    assert np.abs(untrusted).max() < 1e-6
