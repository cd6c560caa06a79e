"""Boxes in three formats, and training both methods on them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import paracount
from paracount.assays import ASSAYS
from paracount.assays.malaria.training import classifiers
from paracount.assays.malaria.training import steps as smear_training
from paracount.assays.malaria.training.boxes import read_marks
from paracount.learning.figures import evaluation_text

KEYS, SHAPE = [("ward/p1", "a"), ("ward/p1", "b"), ("ward/p2", "a")], (400, 500)


def marks(path):
    return read_marks(path, KEYS, lambda key: SHAPE)


@given(st.lists(st.tuples(*[st.integers(0, 300)] * 2, *[st.integers(1, 90)] * 2), min_size=1, max_size=5, unique=True))
def test_every_format_gives_the_same_marks(tmp_path_factory, boxes):
    folder = tmp_path_factory.mktemp("boxes")
    rows = "".join(f"p2;A.JPG;{x},0;{y};{x + w};{y + h};Parasite;P. vivax;Troph\r\n" for x, y, w, h in boxes)
    (folder / "boxes.csv").write_text(f"Marks\n\nPatient;Image;xmin;ymin;xmax;ymax;Class;Species;Stage\n{rows};b.jpg\n")
    coco = {
        "images": [{"id": 7, "file_name": "p2/a.jpg"}, {"id": 8, "file_name": "b.jpg"}],
        "categories": [{"id": 1, "name": "vivax_trophozoite"}],
        "annotations": [{"image_id": 7, "category_id": 1, "bbox": box} for box in boxes],
    }
    (folder / "boxes.json").write_text(json.dumps(coco))
    (folder / "yolo/p2").mkdir(parents=True)
    (folder / "yolo/classes.txt").write_text("red blood cell\nPv trophozoite\n")
    (folder / "yolo/b.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    lines = (f"1 {(x + w / 2) / 500} {(y + h / 2) / 400} {w / 500} {h / 400}\n" for x, y, w, h in boxes)
    (folder / "yolo/p2/a.txt").write_text("".join(lines))
    for name in ("boxes.csv", "boxes.json", "yolo"):
        found = marks(folder / name)
        assert set(found) == set(KEYS[1:])
        assert not len(found[KEYS[1]].boxes)
        np.testing.assert_allclose(found[KEYS[2]].boxes, [(y, x, y + h, x + w) for x, y, w, h in boxes], atol=1e-9)
        assert set(zip(found[KEYS[2]].stages, found[KEYS[2]].species, strict=True)) == {("trophozoite", "vivax")}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,1,1,9,9,class 3", "line 2: 'class 3' is not a class"),
        ("b,9,1,1,9,ring", "no width"),
        ("b,1,1,9,,ring", "only some"),
        ("b,600,1,700,9,ring", "outside the image"),
        ("b,0.1,0.1,0.2,0.2,ring", "under a pixel"),
        ('b,"1,5",1,1.100,9,ring', "thousands or decimals"),
        ("a,1,1,9,9,ring", "several folders"),
        ("c,1,1,9,9,ring", "no field 'c'"),
    ],
)
def test_bad_boxes_are_refused_with_their_cause(tmp_path, row, message):
    (tmp_path / "boxes.csv").write_text(f"image,x_min,y_min,x_max,y_max,label\n{row}\n")
    with pytest.raises(paracount.InputError, match=message):
        marks(tmp_path / "boxes.csv")


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    """Two patients each of two species."""
    folder, tables = tmp_path_factory.mktemp("slides"), []
    for species in ("falciparum", "ovale"):
        scene = {"height_px": 560, "width_px": 700, "pixel_um": 0.16, "parasitaemia": 18, "mature_share": 0.5}
        scene |= {"species": species, "chromatin": 1.5, "cytoplasm": 1.0, "platelets": 40, "stain_blue": 0.15}
        truth = paracount.simulate("malaria", folder / species, settings=scene).points
        tables.append(truth.assign(slide=species + "/" + truth["slide"]).to_csv(index=False, header=not tables))
    (folder / "boxes.csv").write_text("".join(tables))
    return folder


@pytest.fixture
def quick_training(monkeypatch):
    monkeypatch.setattr(smear_training, "_SIMULATED_FIELDS", 12)
    monkeypatch.setattr(smear_training, "_MOST_COPIES", 1)
    for module, name in [
        (smear_training, "_SCHEDULE"),
        *((classifiers, n) for n in ("_FIRST_PASS", "_STAGES", "_SPECIES")),
    ]:
        monkeypatch.setattr(module, name, replace(getattr(module, name), steps=250, vectors=32))


@pytest.mark.slow
def test_one_folder_is_tested_by_field(quick_training, tmp_path):
    scene = {"height_px": 400, "width_px": 400, "pixel_um": 0.16, "parasitaemia": 25}
    paracount.simulate("malaria", tmp_path / "one", slides=1, fields=2, settings=scene)
    figures = paracount.train("malaria", tmp_path / "one", tmp_path / "m.npz", boxes=tmp_path / "one/truth.csv")
    assert figures.loc["fields", "new model, on other fields of the one folder"] == 2


@pytest.mark.slow
def test_the_default_method_learns_the_species_that_the_boxes_hold(quick_training, slides, tmp_path):
    figures = paracount.train("malaria", slides, tmp_path / "model.npz", boxes=slides / "boxes.csv")
    assert (figures.loc["f1"] > 70).all()
    results = paracount.malaria(slides, model=tmp_path / "model.npz")
    assert results.slides["species"].tolist() == ["falciparum", "falciparum", "ovale", "ovale"]
    assert "flatters" in evaluation_text(paracount.evaluate(results, slides / "boxes.csv"))


@pytest.mark.slow
def test_the_published_method_learns_one_svm_per_species_and_stage(slides, tmp_path):
    figures = paracount.train("malaria", slides, tmp_path / "model.npz", boxes=slides / "boxes.csv", method="published")
    names = {name for name in ASSAYS["malaria"].open_model(tmp_path / "model.npz").svms if name.startswith("published")}
    assert {"published_trophozoite_falciparum", "published_trophozoite_ovale"} <= names
    assert len(names) == len(figures.columns)
    assert figures["falciparum trophozoite"]["informedness"] > 40
    results = paracount.malaria(slides, model=tmp_path / "model.npz", method="published")
    assert paracount.evaluate(results, slides / "boxes.csv")["f1"].iloc[0] > 45


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--boxes"),
        ({"nuclei": "ch1"}, "--nuclei does not apply"),
        ({"boxes": "x", "schedule": "full"}, "goes with"),
    ],
)
def test_a_call_that_cannot_work(slides, tmp_path, options, message):
    with pytest.raises(paracount.InputError, match=message):
        paracount.train("malaria", slides, tmp_path / "model.npz", **options)
