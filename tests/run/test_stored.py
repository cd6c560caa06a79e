"""What each format version wrote still opens. The files in stored/ are of simulated images, and are never rewritten."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import paracount
from paracount.assays import ASSAYS

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize(("name", "summary"), [("plate", "wells"), ("slide", "slides")])
def test_results_open_whole_and_can_be_reported_again(tmp_path, name, summary):
    folder = shutil.copytree(STORED / "version1" / name, tmp_path / name)
    before = paracount.load(folder)
    assert set(before.tables) == {file.stem for file in folder.iterdir()} - {"run"}
    assert len(before.parasites) >= before.fields["parasites"].sum() > 0
    paracount.report(folder)
    expected = before.tables[summary]
    pd.testing.assert_frame_equal(paracount.load(folder).tables[summary][expected.columns], expected)
    assert (folder / "report.html").exists()


def test_a_network_answers_as_it_did(cpu):
    network = ASSAYS["leishmania"].open_model(STORED / "version2/model.npz").networks["small"]
    # A quarter of the sum of eight inputs, plus 1. Then half of that, plus itself through the shortcut.
    features, answers = network.run(cpu, np.full((1, 3, 3, 8), 10, np.uint8))
    assert (np.unique(features).tolist(), np.unique(answers).tolist()) == ([21], [32])


@pytest.mark.parametrize("version", ["version1", "version2"])
def test_a_model_scores_as_it_did(cpu, version):
    svms = ASSAYS["leishmania"].open_model(STORED / version / "model.npz").svms
    # At the first of two support vectors, of weights 1 and -1, with a bias of 0.25.
    gap = 1 - np.exp(-(1 + 0.25**2))
    scores = {name: svm.score_matrix(cpu, np.float32([[0.5, 0]]))[0] for name, svm in svms.items()}
    assert scores == pytest.approx({"compact": gap + 0.25, "plain": (gap + 0.25) / np.sqrt(2 * gap)}, abs=0.01)
