"""Models, training and evaluation."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers import Drawing, count, run_command
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

import paracount
from paracount.assays import ASSAYS
from paracount.assays.leishmania.training import steps as training
from paracount.learning.figures import evaluation_text, training_text
from paracount.learning.fitting import Examples, Schedule, fit_svm
from paracount.learning.metrics import match_points, measures_with_intervals
from paracount.learning.model import Model
from paracount_storage.annotations.points import read_annotations

SMALL = {"height_px": 500, "width_px": 600, "hosts": 55, "debris": 0}


def test_an_svm_learns_a_curved_boundary_and_survives_saving(cpu):
    points = np.random.default_rng(0).normal(size=(6000, 4)).astype(np.float32)
    inside = np.hypot(points[:, 0], points[:, 1]) < 1.1
    svm = fit_svm(list("abcd"), Examples(points[:4000], inside[:4000], np.ones(4000)), Schedule(steps=600, jitter=0))
    scores = svm.score_matrix(cpu, points[4000:])
    assert ((scores > 0) == inside[4000:]).mean() > 0.97
    Model("x", {"one": svm}, {"note": "é"}).save(file := io.BytesIO())
    loaded = Model.load(file, "file", "x")
    assert (loaded.svms["one"].score_matrix(cpu, points[4000:]) == scores).all()
    assert loaded.card == {"note": "é"}
    with pytest.raises(paracount.InputError, match="it is for x"):
        Model.load(file, "file", "leishmania")


def test_a_pickle_is_never_loaded():
    np.savez(file := io.BytesIO(), about=np.array({}, object))
    with pytest.raises(paracount.InputError, match="allow_pickle"):
        Model.load(file, "file", "leishmania")


def changed_model(path, about=None, **arrays):
    ASSAYS["leishmania"].open_model().save(file := io.BytesIO())
    file.seek(0)
    saved = dict(np.load(file))
    saved["about"] = np.array(json.dumps(json.loads(str(saved["about"])) | (about or {})))
    np.savez_compressed(path, **saved | {f"nuclei.{name}": array for name, array in arrays.items()})
    return path


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"about": {"svms": []}}, "holds no SVM"),
        ({"about": {"svms": ["parasites_in_dna"]}}, "no SVM named nuclei"),
        ({"about": {"card": [1]}}, "card is not"),
        ({"about": {"card": {"note": json.loads("[" * 99 + "]" * 99)}}}, "card is not"),
        ({"about": {"card": {"taught_marks": 3}}}, "does not list its trainings"),
        ({"about": {"card": {"retrained": "twice"}}}, "does not list its trainings"),
        ({"bias": np.zeros(3)}, "do not fit together"),
        ({"means": np.full(96, "a")}, "do not fit together"),
        ({"vectors": np.zeros((0, 32), np.int8), "weights": np.zeros(0, np.int16)}, "do not fit together"),
        ({"bias": np.array(np.nan)}, "not numbers"),
        ({"deviations": np.zeros(96, np.float32)}, "not above 0"),
        ({"padding": np.zeros(2**26, np.int8)}, "unpacks to more than 64 MiB"),
    ],
)
def test_an_odd_model_gets_a_message(tmp_path, changes, message):
    with pytest.raises(paracount.InputError, match=message):
        count(Drawing().cell(60, 60).images(), model=changed_model(tmp_path / "model.npz", **changes))


@given(st.integers(0, 999), st.integers(0, 25))
def test_matching_equals_one_big_assignment(seed, count):
    rng = np.random.default_rng(seed)
    found, true = rng.integers(0, 1000, (count, 2)), rng.integers(0, 1000, (20, 2))
    distances = np.linalg.norm(found[:, None] - true, axis=2)
    best = distances[linear_sum_assignment(np.where(distances <= 170, distances, 1e6))]
    matched = distances[match_points(found, true, 170)]
    assert (len(matched), matched.sum()) == ((best <= 170).sum(), pytest.approx(best[best <= 170].sum()))


@pytest.mark.parametrize("fields", [1, 20])
def test_intervals_cover_the_true_recall(fields):
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        matched = rng.binomial(100, 0.8, fields)
        figures = measures_with_intervals(np.column_stack([matched, matched + 5, np.full(fields, 100)]))
        covered.append(figures["recall_low"] < 80 < figures["recall_high"])
    assert np.mean(covered) >= 0.9


@pytest.fixture(scope="module")
def drawn():
    return count(Drawing().cell(60, 60).cell(61, 140, 1).cell(62, 220, 2).images())


def cell_counter(image, types):
    groups = "".join(
        f"<Marker_Type><Type>{kind}</Type><Name>Type {kind}</Name>"
        + "".join(f"<Marker><MarkerX>{x:.0f}</MarkerX><MarkerY>{y:.0f}</MarkerY></Marker>" for x, y in points)
        + "</Marker_Type>"
        for kind, points in types.items()
    )
    properties = f"<Image_Properties><Image_Filename>{image}</Image_Filename></Image_Properties>"
    return f"<CellCounter_Marker_File>{properties}<Marker_Data>{groups}</Marker_Data></CellCounter_Marker_File>"


def test_evaluating_against_cell_counter_marks(drawn, tmp_path):
    marks = {1: [(62, 58), (140, 60), (220, 60), (90, 200)], 2: [(158, 61), (238, 62)]}
    (tmp_path / "marks.xml").write_text(cell_counter("array1_ch1.tif", marks))
    with pytest.raises(paracount.InputError, match="types 1, 2: say which"):
        paracount.evaluate(drawn, tmp_path)
    figures = paracount.evaluate(drawn, tmp_path, host_type="1", parasite_type="2")
    np.testing.assert_allclose(figures[["precision", "recall", "f_measure"]], [[100, 75, 600 / 7], [200 / 3, 100, 80]])
    assert (figures["recall_low"] < figures["recall"]).all()


def test_evaluating_against_counts(drawn, tmp_path):
    (tmp_path / "counts.csv").write_text("Image;Macrophages;Infected;Amastigotes\narray1.tif;4;2;\n")
    figures = paracount.evaluate(drawn, tmp_path / "counts.csv")
    assert figures["bias"].to_dict() == pytest.approx({"hosts": -25, "infected_hosts": 0, "percent_infected": 50 / 3})


@pytest.mark.parametrize(("manual", "advised"), [(3, True), (2, False)])
def test_counts_that_include_the_edge_are_not_taken_for_misses(tmp_path, manual, advised):
    images = Drawing().cell(60, 60).cell(61, 140, 1).cell(130, 8).images()
    (tmp_path / "counts.csv").write_text(f"field,hosts\narray1,{manual}\n")
    figures = paracount.evaluate(count(images, border="drop"), tmp_path / "counts.csv")
    assert figures["found"].to_dict() == {"hosts": 2, "hosts_with_border": 3}
    assert ("--border keep" in evaluation_text(figures)) == advised


@pytest.mark.parametrize(
    ("name", "after", "verdict"),
    [
        ("f_measure", 95, "is better"),
        ("f_measure", 91, "Keep the starting model"),
        ("false_per_100_uninfected_hosts", 91, "is better"),
        ("f_measure", 40, "too poorly to be used"),
        ("f_measure", np.nan, "too little to test"),
    ],
)
def test_training_says_which_model_to_use(name, after, verdict):
    assert verdict in training_text(pd.DataFrame({"starting model": 93.0, "new": after}, [name]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("field,x,y\nother,1,2", "line 2: there is no field 'other'"),
        ("field,x,y\narray1,1,", "only one of x and y"),
        ("field,x,y\narray1,one,2", "x is 'one'"),
        ("field,x,y\narray1,1,5,2,5", "more cells than the header"),
        ("field,x,y\narray1,900,2", "outside the image"),
        ("field;hosts\narray1;1.200", "thousands or decimals"),
        ("field,hosts\narray1,3\narray1,4", "a second time"),
        ("field,kind,x,y\narray1,host,1,2\narray1,hots,3,4", "types host, hots: say which"),
        ("a,b\n1,2", "no header"),
    ],
)
def test_a_bad_truth_names_the_cause(drawn, tmp_path, text, message):
    (tmp_path / "truth.csv").write_text(text)
    with pytest.raises(paracount.InputError, match=message):
        paracount.evaluate(drawn, tmp_path / "truth.csv")


@given(
    st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), st.booleans(), st.booleans()
)
def test_a_table_as_people_save_it(tmp_path, delimiter, encoding, title, decimal_comma):
    table = pd.DataFrame({" Image": ["día_007", "NA"], "X ": [1.5, 1200], "Y": [0.25, 3]})
    text = table.to_csv(sep=delimiter, decimal="," if decimal_comma else ".", index=False, lineterminator="\r\n")
    (tmp_path / "t.csv").write_bytes(("Marks, by hand\r\n\r\n" * title + text + delimiter * 2).encode(encoding))
    read = [(mark.field, mark.values) for mark in read_annotations(tmp_path / "t.csv")]
    assert read == [("día_007", {"x": 1.5, "y": 0.25}), ("NA", {"x": 1200, "y": 3})]


@pytest.fixture
def quick_training(monkeypatch):
    monkeypatch.setattr(training, "_SIMULATED_FIELDS", 16)
    monkeypatch.setattr(training, "_SCHEDULE", Schedule(vectors=64, steps=1200))


@pytest.mark.parametrize("source", ["teacher", "points"])
@pytest.mark.slow
def test_training_finds_parasites_too_faint_for_the_bundled_model(tmp_path, quick_training, source):
    faint = {**SMALL, "kinetoplast": 0.9, "parasite_nucleus": 0.3, "infected_share": 0.7, "dna_specks": 0}
    for folder, seed in (("train", 0), ("test", 1)):
        paracount.simulate("leishmania", tmp_path / folder, seed=seed, settings=faint)
    option = {"teacher": "ch3", "points": tmp_path / "train/truth.csv"}[source]
    assert (
        run_command(
            "train", "leishmania", tmp_path / "train", "-o", tmp_path / "m.npz", "--nuclei=ch1", f"--{source}", option
        )
        == 0
    )
    scores = [
        paracount.evaluate(
            paracount.leishmania(tmp_path / "test", nuclei="ch1", model=model), tmp_path / "test/truth.csv"
        )
        for model in (None, tmp_path / "m.npz")
    ]
    before, after = (figures.loc["parasites", "f_measure"] for figures in scores)
    assert after > max(before + 2, 85)
    card = ASSAYS["leishmania"].open_model(tmp_path / "m.npz").card["retrained"][0]
    assert card["figures"]["new model, cross-validated"]["f_measure"] > 80
    assert "taught_fields" not in scores[1]
    if source == "points":
        both = paracount.leishmania([tmp_path / "train", tmp_path / "test"], nuclei="ch1", model=tmp_path / "m.npz")
        plates = both.fields["plate"].unique()
        marks = [pd.read_csv(tmp_path / plate.split("/")[0] / "truth.csv").assign(plate=plate) for plate in plates]
        pd.concat(marks).to_csv(tmp_path / "both.csv", index=False)
        fair = paracount.evaluate(both, tmp_path / "both.csv").loc["parasites"]
        assert fair[["fields", "taught_fields_left_out", "f_measure"]].tolist() == [4, 4, after]


@pytest.mark.slow
def test_uninfected_wells_remove_false_parasites(tmp_path, quick_training):
    specks = {**SMALL, "infected_share": 0, "free_parasites": 0, "dna_specks": 0.9}
    paracount.simulate("leishmania", tmp_path / "plate", settings=specks)
    figures = paracount.train("leishmania", tmp_path / "plate", tmp_path / "m.npz", nuclei="ch1", uninfected="A1:A4")
    before, after = figures.loc["false_per_100_uninfected_hosts"]
    assert after < before / 4
    with pytest.raises(paracount.InputError, match="exists"):
        paracount.train("leishmania", tmp_path / "plate", tmp_path / "m.npz", nuclei="ch1", uninfected="A1")
    with pytest.raises(paracount.InputError, match="H12 is no well"):
        paracount.train("leishmania", tmp_path / "plate", tmp_path / "n.npz", nuclei="ch1", uninfected="H12")
