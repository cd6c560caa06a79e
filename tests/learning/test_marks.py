"""Marks mean what the person meant, or are refused."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import run_command
from hypothesis import given
from hypothesis import strategies as st

import paracount
from paracount import InputError
from paracount.assays.leishmania.training.marks import marker_types
from paracount.assays.malaria.training.boxes import read_marks
from paracount.learning.metrics import match_boxes, match_points
from paracount_storage.annotations.boxes import Box, meaning, read_boxes
from paracount_storage.annotations.class_names import culture_role, smear_meaning
from paracount_storage.annotations.points import Annotation, read_annotations

OTHER, PARASITE, DOUBTFUL = ("other", "", ""), ("parasite", "", ""), ("doubtful", "", "")
CLASSES = {
    **dict.fromkeys(("red blood cell", "RBC", "red_cell", "WBC", "White_Blood_Cell", "leukocyte", "Platelets"), OTHER),
    **dict.fromkeys(("Uninfected", "non-infected cell", "schistocyte", "no parasite", "parasite-free"), OTHER),
    **dict.fromkeys(("malaria negative", "Cabot ring", "WhiteBloodCell", "0_artefact"), OTHER),
    **dict.fromkeys(("Parasitized", "Parasite", "infected red cell", "Plasmodium sp.", "non-falciparum"), PARASITE),
    **dict.fromkeys(("difficult", "ignore", "ring?", "possible schizont"), DOUBTFUL),
    **dict.fromkeys(("ring", "ring-stage trophozoite", "RBC with ring"), ("parasite", "ring", "")),
    **dict.fromkeys(("trophozoite", "tro", "late troph"), ("parasite", "trophozoite", "")),
    **dict.fromkeys(("schizont", "schi"), ("parasite", "schizont", "")),
    **dict.fromkeys(("gametocyte", "gam", "macrogametocyte"), ("parasite", "gametocyte", "")),
    **dict.fromkeys(("Pf ring", "P. falciparum (ring)", "Falciparum_R"), ("parasite", "ring", "falciparum")),
    "malariae schizont": ("parasite", "schizont", "malariae"),
}


def box_meaning(label, species="", stage="", classes=None):
    return meaning(Box("", "", label, {}, "", species=species, stage=stage), classes or {})


def test_the_usual_class_names():
    assert {name: box_meaning(name) for name in CLASSES} == CLASSES


@pytest.mark.parametrize(
    "name",
    [
        *("ring artefact", "not ring", "ring-like", "pseudo parasite", "infected leukocyte", "malaria pigment"),
        *("kein Parasit", "sin parasite", "не ring", "parasite-", "malaria (-)", "parasite 0", "not uninfected"),
        *("reddish dot", "Babesia ring", "vivax red cell", "cell", "R", "Schüffner"),
    ],
)
def test_a_name_that_is_half_understood_is_refused(name):
    with pytest.raises(InputError, match="--classes 'NAME=MEANING'"):
        box_meaning(name)
    assert box_meaning(name, classes={name.upper(): "vivax ring"}) == ("parasite", "ring", "vivax")


def test_columns_of_label_species_and_stage():
    assert box_meaning("red_cell", "falciparum") == box_meaning("", "falciparum", "uninfected") == OTHER
    assert box_meaning("red_cell", "Pv", "S") == box_meaning("", "vivax", "schi") == ("parasite", "schizont", "vivax")
    with pytest.raises(InputError, match="'platelet' and 'ring' contradict"):
        box_meaning("platelet", "", "ring")


@given(
    st.sampled_from([name for name in CLASSES if name.islower() and name[0].isalpha()]),
    st.sampled_from(" _-"),
    st.sampled_from([str.upper, str.title, str.lower]),
    st.text("jkqxzßжé", min_size=1, max_size=6),
    st.sampled_from(["{0} {1}", "{1}_{0}", "{0}{1}", "{1}{0}"]),
    st.sampled_from(["no {}", "non-{}", "not_{}", "{} free", "{} negative", "{} artefact", "without {}"]),
)
def test_spelling_keeps_a_meaning_and_an_added_word_never_keeps_a_parasite(name, gap, case, word, joined, denied):
    assert smear_meaning(case(name.replace(" ", gap))) == CLASSES[name]
    assert smear_meaning(joined.format(name, word)) is None
    assert culture_role(joined.format("amastigote", word)) is None
    assert (smear_meaning(denied.format(name)) or OTHER)[0] != "parasite"
    assert culture_role(denied.format("amastigote")) is None


def test_the_classes_of_the_public_sets(real_data):
    for path in (real_data / "smears").glob("*/annotations.csv"):
        table = pd.read_csv(path, dtype=str).dropna(subset="x_min").fillna("")
        for label, species, stage in table[["label", "species", "stage"]].drop_duplicates().to_numpy():
            expected = {"parasite": (label, stage, species), "ignore": DOUBTFUL}.get(label, OTHER)
            assert box_meaning(label, species, stage) == expected


def types_of(*kinds, **named):
    marks = [Annotation("", "a", kind, {"x": 1, "y": 1}, "") for kind in kinds]
    return marker_types(marks, named or {"hosts": None, "parasites": None})


def test_marker_types_are_read_whole():
    hosts = {"parasitized macrophage", "parasite-free cell", "cell without parasites", "host nuclei"}
    parasites = {"l. major amastigote", "parasite nucleus"}
    assert types_of(*hosts, *parasites, "debris") == {"hosts": hosts, "parasites": parasites}
    assert types_of("spot") == {"parasites": {"spot"}}
    assert types_of("1", parasites=None) == {"parasites": {"1"}}
    assert types_of("1", "2", "3", parasites=[2, "3"]) == {"parasites": {"2", "3"}}
    assert types_of("debris", parasites=None) == {}


@pytest.mark.parametrize(
    ("kinds", "named"),
    [
        (["no parasite"], {"parasites": None}),
        (["parasite", "ghost"], {}),
        (["host", "parasite-like"], {}),
        (["1", "parasite", "Parasiten"], {"hosts": "1", "parasites": None}),
    ],
)
def test_marker_types_that_are_not_understood(kinds, named):
    with pytest.raises(InputError, match=r"say which is which, with .*--parasite-type"):
        types_of(*kinds, **named)


def test_a_column_of_kinds_under_another_heading_is_never_overlooked(tmp_path):
    (tmp_path / "a.csv").write_text("image,x,y,label\na,1,2,macrophage\nb,1,2,b.tif:0002-0001")
    assert [mark.kind for mark in read_annotations(tmp_path / "a.csv")] == ["macrophage", ""]
    (tmp_path / "a.csv").write_text("image,x,y,Objekt\na,1,2,macrophage")
    with pytest.raises(InputError, match="'macrophage' in a column that is not read"):
        read_annotations(tmp_path / "a.csv")


def boxes_in(path, text):
    path.write_text(text)
    return read_marks(path, [("", "a")], lambda key: (400, 600))["", "a"].boxes.tolist()


def coco(width, height):
    image, box = {"id": 1, "file_name": "a.jpg", "width": width, "height": height}, {"bbox": [10, 20, 5, 6]}
    lists = {"images": [image], "categories": [{"id": 0, "name": "ring"}]}
    return json.dumps(lists | {"annotations": [box | {"image_id": 1, "category_id": 0}]})


def test_boxes_drawn_on_a_smaller_copy_are_scaled(tmp_path):
    table = "filename,width,height,xmin,ymin,xmax,ymax\na.jpg,{},{},10,20,15,26"
    doubled, as_given = [[40, 20, 52, 30]], [[20, 10, 26, 15]]
    assert (
        boxes_in(tmp_path / "a.json", coco(300, 200)) == boxes_in(tmp_path / "a.csv", table.format(300, 200)) == doubled
    )
    assert boxes_in(tmp_path / "a.json", coco(0, 0)) == boxes_in(tmp_path / "a.csv", table.format(5, 6)) == as_given


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", coco(400, 600), "upright by its EXIF tag"),
        ("a.json", coco(640, 640), "picture of 640 x 640 pixels, but a.jpg is 600 x 400"),
        ("a.json", "[" * 100_000, "a.json is damaged"),
        ("a.json", "[]", "not a COCO file"),
        ("a.json", "[" + "0," * (10**7 + 1) + "0]", "limit of 10,000,000 values"),
        ("a.csv", "image,x1,y1,x2,y2\n" + "a\n" * 10**6, "limit of 1,000,000 lines"),
        ("a.csv", "image,x1,y1,x2,y2\n,um,um,um,um\na,1,1,9,9", "in micrometres"),
        ("a.csv", "image,x1,y1,x2,y2,Klasse\na,1,1,9,9,RBC", "'RBC' in a column that is not read"),
        ("a.csv", "image,x1,y1,x2,y2,label\na,1,1,9,9,ring\na,1,1,8,8,", "line 3: the box has no class"),
        ("a.csv", "image,x1,y1,x2,y2,label,stage\na,,,,,image,ring", "stage in each image, but no boxes"),
    ],
    ids=range(10),
)
def test_boxes_that_cannot_be_placed_or_read(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        boxes_in(tmp_path / name, text)


def test_limits_count_a_whole_folder_and_what_xml_expands_to(tmp_path):
    for name in ("classes", "a", "b"):
        (tmp_path / f"{name}.txt").write_text("\n" * 400_000)
    with pytest.raises(InputError, match="limit of 1,000,000 lines"):
        read_boxes(tmp_path)
    (tmp_path / "a.xml").write_text('<!DOCTYPE a [<!ENTITY b "bbbb">]><a>&b;&b;</a>')
    with pytest.raises(InputError, match="declares a document type"):
        read_annotations(tmp_path)


def simulated_plate(folder, **settings):
    scene = {"height_px": 500, "width_px": 600, "hosts": 55, "debris": 0, **settings}
    return paracount.simulate("leishmania", folder, wells=2, settings=scene).points


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plate")
    truth = simulated_plate(folder / "images")
    return folder, truth, paracount.leishmania(folder / "images", output=folder / "out", nuclei="ch1", border="keep")


@pytest.fixture(scope="module")
def slides(tmp_path_factory):
    folder, scene = tmp_path_factory.mktemp("slides"), {"height_px": 700, "width_px": 800, "pixel_um": 0.16}
    scene |= {"parasitaemia": 18, "chromatin": 0.35, "cytoplasm": 0.2}
    truth = paracount.simulate("malaria", folder / "images", fields=2, settings=scene).points
    return folder, truth[truth["label"] == "parasite"], paracount.malaria(folder / "images", output=folder / "out")


def saved(table, folder):
    table.to_csv(folder / "marks.csv", index=False)
    return folder / "marks.csv"


def test_a_repeated_type_means_both(plate, tmp_path, capsys):
    folder, truth, results = plate
    numbered = saved(truth.assign(kind=np.where(truth["kind"] == "host", 1, 3) + np.arange(len(truth)) % 2), tmp_path)
    expected = paracount.evaluate(results, folder / "images/truth.csv")
    assert paracount.evaluate(results, numbered, host_type=[1, 2], parasite_type=["3", "4"]).equals(expected)
    assert run_command("evaluate", folder / "out", "--truth", numbered, "--host-type", 1, "--host-type", 2) == 0
    assert ["true", str((truth["kind"] == "host").sum())] in map(str.split, capsys.readouterr().out.splitlines())


def test_classes_are_given_on_the_command_line(slides, tmp_path, capsys):
    folder, truth, _ = slides
    command = "evaluate", folder / "out", "--truth", saved(truth.assign(label="parásito"), tmp_path)
    assert (run_command(*command), run_command(*command, "--classes", "Parásito=parasite")) == (2, 0)
    assert ["true", str(len(truth))] in map(str.split, capsys.readouterr().out.splitlines())


def test_points_in_micrometres_are_scaled_if_the_file_says_so(plate, tmp_path):
    folder, truth, results = plate
    expected, in_um = (
        paracount.evaluate(results, folder / "images/truth.csv"),
        truth.assign(x=truth.x / 2, y=truth.y / 2),
    )
    with_units = pd.concat([pd.DataFrame({"x": ["µm"], "y": ["µm"]}), in_um])
    for table in (in_um.rename(columns={"x": "X (µm)", "y": "Y (µm)"}), with_units):
        assert paracount.evaluate(results, saved(table, tmp_path)).equals(expected)


@pytest.mark.parametrize(
    ("moved", "message"),
    [
        ("x = x / 2\ny = y / 2", "seem to be in micrometres"),
        ("x = x / 4\ny = y / 4", "4 times smaller"),
        ("x = x / 600\ny = y / 500", "shares of the image's sides"),
        ("x = 599 - x\ny = 499 - y", "seem to be upside down"),
        ("y = 499 - y", "seem to be mirrored"),
    ],
)
def test_points_in_another_frame_are_refused(plate, tmp_path, moved, message):
    _, truth, results = plate
    with pytest.raises(InputError, match=message):
        paracount.evaluate(results, saved(truth.eval(moved), tmp_path))


def test_boxes_of_one_picture_that_was_not_turned_upright_are_refused(slides, tmp_path):
    folder, truth, results = slides
    truth, one = truth.copy(), (truth["slide"] == "slide1") & (truth["field"] == "field2")
    opposite = truth.loc[one, ["x_max", "y_max", "x_min", "y_min"]].to_numpy()
    truth.loc[one, ["x_min", "y_min", "x_max", "y_max"]] = np.array([800, 700] * 2) - opposite
    with pytest.raises(InputError, match="field2 seem to be upside down"):
        paracount.evaluate(results, saved(truth, tmp_path))
    with pytest.raises(InputError, match="field2 seem to be upside down"):
        paracount.train("malaria", folder / "images", tmp_path / "m.npz", boxes=saved(truth, tmp_path))


class FittingBeganError(Exception):
    pass


@pytest.fixture
def outcome(monkeypatch, tmp_path):
    """What `train` says of some marks, short of fitting."""

    def stop(options):
        raise FittingBeganError("accepted")

    def train(assay, images, table, **options):
        options |= (
            {"boxes": saved(table, tmp_path)}
            if assay == "malaria"
            else {"points": saved(table, tmp_path), "nuclei": "ch1"}
        )
        with pytest.raises((FittingBeganError, InputError)) as stopped:
            paracount.train(assay, images, tmp_path / "model.npz", **options)
        return str(stopped.value)

    monkeypatch.setattr("paracount.learning.trainer._announce_fitting", stop)
    monkeypatch.setattr("paracount.assays.malaria.training.steps._MOST_COPIES", 0)
    return train


def test_incomplete_points_are_refused(plate, outcome):
    folder, truth, results = plate
    images, truth = folder / "images", truth[truth["kind"] == "parasite"]

    def missed(marks):
        finds = results.parasites[results.parasites["field"] == marks["field"].iloc[0]]
        points = (np.rint(256 * table[["y", "x"]].to_numpy()).astype(int) for table in (finds, marks))
        return marks.drop(marks.index[match_points(*points, 5 * 256)[1]])

    misses = pd.concat(missed(marks) for _, marks in truth.groupby("field"))
    assert "incomplete: they are on what the starting model misses" in outcome("leishmania", images, misses)
    assert "incomplete: they cover only a part" in outcome("leishmania", images, truth.query("x < 300 and y < 250"))
    assert "incomplete: many spots" in outcome("leishmania", images, truth[::3])
    assert outcome("leishmania", images, misses, marks_are_complete=True) == "accepted"


def test_incomplete_boxes_are_refused(slides, outcome):
    folder, truth, results = slides
    images, finds = folder / "images", results.parasites.set_index(["slide", "field"]).sort_index()

    def missed(key, marks):
        boxes = marks[["y_min", "x_min", "y_max", "x_max"]].to_numpy()
        return marks.drop(marks.index[match_boxes(finds.loc[[key], ["y", "x"]].to_numpy(), boxes, 6)[1]])

    misses = pd.concat(missed(*group) for group in truth.groupby(["slide", "field"]))
    assert "incomplete: they are on what the starting model misses" in outcome("malaria", images, misses)
    assert "incomplete: they cover only a part" in outcome(
        "malaria", images, truth.query("x_max < 400 and y_max < 350")
    )
    assert outcome("malaria", images, truth) == "accepted"


def test_complete_points_are_accepted_where_the_model_does_badly(tmp_path, outcome):
    truth = simulated_plate(
        tmp_path / "images", kinetoplast=0.5, parasite_nucleus=0.2, dna_specks=2, infected_share=0.3
    )
    figures = paracount.evaluate(paracount.leishmania(tmp_path / "images", nuclei="ch1"), tmp_path / "images/truth.csv")
    assert figures.loc["parasites", "f_measure"] < 40
    assert outcome("leishmania", tmp_path / "images", truth) == "accepted"
