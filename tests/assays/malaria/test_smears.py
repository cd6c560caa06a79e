"""The malaria assay on simulated smears."""

import io
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import paracount
from paracount.assays.malaria import analysis, masks
from paracount.assays.malaria.calibration import measure_red_cells
from paracount.assays.malaria.cells import CELL
from paracount.assays.malaria.default_method import DefaultMethod
from paracount.assays.malaria.exposure import Exposure
from paracount.assays.malaria.findings import PARASITE
from paracount.assays.malaria.gallery import gallery_crops
from paracount.assays.malaria.simulation.field import simulate_smear
from paracount.assays.malaria.simulation.scene import Smear
from paracount.assays.malaria.stains import Scale, Stains
from paracount.learning.metrics import match_boxes
from paracount.readouts.slides.parasitaemia import call_species
from paracount.run import devices

SCENE = Smear(height_px=600, width_px=800, pixel_um=0.17, parasitaemia=8)
TABLES = ("fields", "slides", "cells", "parasites", "gallery")


def count(*images, **options):
    return paracount.malaria(list(images), axes="YXS", device=options.pop("device", "cpu"), **options)


def f1(results, smear):
    points, radii = results.parasites[["y", "x"]].to_numpy(), smear.radii_px[:, None]
    matched = len(match_boxes(points, np.hstack([smear.parasites - radii, smear.parasites + radii]), 5)[0])
    return 2 * matched / (len(points) + len(smear.parasites))


def same_tables(first, second):
    for name in TABLES:
        pd.testing.assert_frame_equal(first.tables[name], second.tables[name], check_exact=True)


@pytest.fixture(scope="module")
def smear():
    return simulate_smear(SCENE, [1])


@pytest.fixture(scope="module")
def counted(smear):
    return count(smear.image)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"cell_red": 1.1, "cell_blue": 0.6, "lamp_blue": 0.55},
        {"cell_density": 0.16, "stain_red": 0.3, "lamp_green": 0.7},
        {"optical_circle": 1.1, "shading": 0.4},
        {"pixel_um": 0.07, "height_px": 1300, "width_px": 1500},
        {"cover": 0.7, "overlapping_share": 0.25},
    ],
)
def test_any_stain_scale_or_circle_needs_no_settings(changes):
    scene = replace(SCENE, **changes)
    smear = simulate_smear(scene, [2])
    results = count(smear.image)
    field = results.fields.iloc[0]
    assert field["counted"]
    assert field["red_cells"] == pytest.approx(len(smear.cells), rel=0.12)
    assert field["pixel_um"] == pytest.approx(scene.pixel_um, rel=0.1)
    assert f1(results, smear) > 0.75


def test_tables_agree_with_each_other(counted):
    field, slide, parasites = counted.fields.iloc[0], counted.slides.iloc[0], counted.parasites
    asexual = parasites[parasites["stage"] != "gametocyte"]
    assert field["red_cells"] == len(counted.cells)
    assert field["parasites"] == len(parasites) == field[["rings", "trophozoites", "schizonts", "gametocytes"]].sum()
    assert asexual["red_cell"].notna().all()
    assert field["infected_red_cells"] == asexual["red_cell"].nunique() > 0
    assert counted.cells["parasites"].sum() == parasites["red_cell"].count()
    assert slide["parasitaemia"] == pytest.approx(100 * field["infected_red_cells"] / field["red_cells"])
    assert slide["parasitaemia_low"] < slide["parasitaemia"] < slide["parasitaemia_high"]
    assert (~counted.gallery["doubtful"]).sum() == len(parasites)


def test_gametocytes_are_apart_from_parasitaemia():
    smear = simulate_smear(replace(SCENE, gametocyte_share=1, parasitaemia=4), [3])
    slide = count(smear.image).slides.iloc[0]
    assert slide["gametocytes"] == len(smear.stages) > 0
    assert slide["infected_red_cells"] <= slide["parasites"] - slide["gametocytes"]
    assert slide["species"] == "falciparum"
    assert slide["parasites_per_ul"] == round(5e6 * slide["infected_red_cells"] / slide["red_cells"])


@pytest.mark.parametrize(
    ("stage", "radii_away", "cells", "host"),
    [("ring", 1.25, 1, 1), ("schizont", 1.0, 1, 1), ("schizont", 1.25, 2, 2), ("gametocyte", 1.25, 1, 0)],
)
def test_a_grown_parasite_is_not_given_to_the_cell_beside_it(stage, radii_away, cells, host):
    found, parasites = np.zeros(1, CELL), np.zeros(1, PARASITE)
    found["centre"], found["axes"] = 100 * 256, 20 * np.eye(2)
    parasites["centre"], parasites["stage"] = found["centre"] + [0, round(radii_away * 20 * 256)], stage
    assert len(analysis._give_to_cells(parasites, found, Scale(40))) == cells
    assert parasites["red_cell"] == host


def test_faint_finds_gain_only_among_more_than_a_dirty_field_holds():
    gain_among = DefaultMethod(SimpleNamespace(has_network=True)).gain_among
    assert gain_among(2, 6) == 0 < gain_among(3, 200) < gain_among(20, 200) == gain_among(90, 200)


def test_platelets_leukocytes_and_deposit_seldom_pass_for_parasites():
    scene = replace(SCENE, parasitaemia=0, platelets=12, leukocytes=1.5, deposits=2, dust=4, specks=10)
    slide = count(*(simulate_smear(scene, [seed]).image for seed in range(6))).slides.iloc[0]
    assert slide["red_cells"] > 700
    assert slide["parasites"] <= 0.012 * slide["red_cells"]  # of about 0.3 distractions a cell


def test_each_picture_has_its_zoom_measured(smear):
    closer = cv2.resize(smear.image, None, fx=1.9, fy=1.9, interpolation=cv2.INTER_CUBIC)
    fields = count(smear.image, closer, smear.image).fields
    assert fields["red_cell_px"][1] == pytest.approx(1.9 * fields["red_cell_px"][0], rel=0.05)
    assert fields["red_cells"][1] == pytest.approx(fields["red_cells"][0], rel=0.04)


def test_a_picture_from_farther_away_than_the_rest_of_its_slide(cpu, smear):
    colours = list(np.moveaxis(smear.image, 2, 0))
    alone = measure_red_cells(cpu, colours, 256)
    for usual_px in (alone.diameter_px, 2.6 * alone.diameter_px):
        assert measure_red_cells(cpu, colours, 256, usual_px) == alone


def test_a_parasites_mask_does_not_depend_on_the_others(cpu, smear):
    colours = list(np.moveaxis(smear.image, 2, 0))
    stains = Stains.of(cpu, colours, measure_red_cells(cpu, colours, 256))
    parasites, cells = np.zeros(len(smear.cells), PARASITE), np.zeros(0, CELL)
    # Schizonts may fill their squares, and on rims they do.
    parasites["centre"], parasites["stage"] = 256 * (smear.cells + 15).clip(0, 590), "schizont"
    together = masks.parasite_masks(stains, parasites)
    assert together[:, masks.CYTOPLASM, [0, -1]].any()
    measures = masks.shape_features(stains, parasites, together, cells).matrix
    outlines = masks.outlines_of(together[:, masks.CYTOPLASM], 4)
    for row in range(len(parasites)):
        alone = masks.parasite_masks(stains, parasites[row : row + 1])
        assert (alone == together[row]).all()
        assert (masks.shape_features(stains, parasites[row : row + 1], alone, cells).matrix == measures[row]).all()
        y, x = np.nonzero(alone[0, masks.CYTOPLASM])
        assert np.ptp(np.concatenate(outlines[row]), axis=0).tolist() == [np.ptp(y), np.ptp(x)]


@pytest.mark.parametrize("cell_px", [30, 150])
@pytest.mark.parametrize("place", [(200, 300), (3, 497)])
def test_a_gallery_crop_has_its_parasite_in_the_middle(cell_px, place):
    picture, parasite = np.full((400, 500, 3), 200, np.uint8), np.zeros(1, PARASITE)
    cv2.circle(picture, place[::-1], cell_px // 10, (200, 0, 0), -1)
    parasite["centre"] = 256 * np.array(place)
    jpeg = gallery_crops(list(np.moveaxis(picture, 2, 0)), np.zeros(2, int), parasite, Exposure(256), cell_px)["jpeg"][
        0
    ]
    shown = np.asarray(Image.open(io.BytesIO(jpeg)))
    np.testing.assert_allclose(shown[[48, 90], [47, 5]], [(200, 0, 0), (200, 200, 200)], atol=50)


@pytest.mark.parametrize(
    "convert", [lambda x: x.astype(np.uint16) * 16, lambda x: x.astype(np.uint16) * 257, lambda x: x / 255]
)
def test_the_pixel_type_does_not_matter(smear, counted, convert):
    field, expected = count(convert(smear.image)).fields.iloc[0], counted.fields.iloc[0]
    assert abs(field["red_cells"] - expected["red_cells"]) <= 2
    assert abs(field["parasites"] - expected["parasites"]) <= 1


def unreadable():
    rng = np.random.default_rng(0)
    yield "blurred", simulate_smear(replace(SCENE, blur_um=0.9), [1]).image
    yield "too_thick", simulate_smear(replace(SCENE, cover=2.5, overlapping_share=0.9), [1]).image
    yield "not_a_smear", np.full((500, 600, 3), 220, np.uint8)
    yield "not_a_smear", np.zeros((500, 600, 3), np.uint8)
    yield "not_a_smear", rng.integers(0, 256, (500, 600, 3), np.uint8)
    yield "not_a_smear", cv2.resize(rng.integers(0, 256, (12, 14, 3), np.uint8), (600, 500), interpolation=2)
    yield "not_a_smear", np.repeat(simulate_smear(SCENE, [1]).image[..., 1:2], 3, axis=2)
    yield "not_a_smear", 255 - simulate_smear(SCENE, [1]).image
    yield "not_a_smear", np.full((3, 2, 3), 100, np.uint8)


@pytest.mark.parametrize(("flag", "image"), list(unreadable()))
def test_an_unreadable_field_is_flagged_and_never_negative(smear, counted, flag, image):
    results = count(smear.image, image)
    field, slide = results.fields.iloc[1], results.slides.iloc[0]
    assert field[flag]
    assert not field["counted"]
    assert pd.isna(field["parasitaemia"])
    assert pd.isna(field["parasites"]) or field["parasites"] == slide["uncounted_parasites"] > 0
    assert slide["flagged_fields"] == 1
    assert slide["red_cells"] == results.fields["red_cells"][0]
    assert pd.isna(count(image).slides["parasitaemia"][0])


def test_a_grey_file_fails_with_its_cause(tmp_path, smear):
    Image.fromarray(smear.image[..., 1]).save(tmp_path / "grey.png")
    assert "must be in colour" in paracount.malaria(tmp_path).fields["error"][0]


@pytest.fixture(scope="module")
def strip():
    """Long enough that tiles see less than the whole of it."""
    return simulate_smear(replace(SCENE, height_px=260, width_px=3300, pixel_um=0.26, blur_um=0.1), [4]).image


@pytest.mark.slow
@pytest.mark.parametrize("method", ["default", "published"])
@pytest.mark.parametrize("as_scan", [False, True])
@settings(max_examples=2)
@given(tile=st.integers(300, 900), upright=st.booleans())
def test_tables_are_the_same_at_any_tile_size(monkeypatch, strip, method, as_scan, tile, upright):
    if as_scan:
        monkeypatch.setattr(analysis, "LARGEST_PICTURE_PX", 0)
    image = np.ascontiguousarray(strip.transpose(1, 0, 2)) if upright else strip
    whole = count(image, method=method, tile_size=4000)
    assert len(whole.parasites)
    same_tables(whole, count(image, method=method, tile_size=tile))


def test_empty_glass_on_a_scan_changes_nothing(monkeypatch, strip):
    monkeypatch.setattr(analysis, "LARGEST_PICTURE_PX", 0)
    image = strip.copy()
    image[:, 700:] = 230
    same_tables(count(image, tile_size=4000), count(image, tile_size=400))


@pytest.mark.parametrize("method", ["default", "published"])
def test_tables_are_the_same_on_each_back_end(monkeypatch, backend, smear, method):
    image = smear.image[:280, :330]
    expected = count(image, method=method)
    monkeypatch.setattr(devices, "select_backend", lambda *arguments: backend)
    same_tables(expected, count(image, method=method))


def test_a_smear_waits_for_the_device_once(monkeypatch, emulated, smear):
    expected = count(image := smear.image[:280, :330])
    monkeypatch.setattr(devices, "select_backend", lambda *arguments: emulated)
    for _ in range(2):  # The first field shows how long the tables are.
        emulated.traffic.clear()
        same_tables(expected, count(image))
    assert len(expected.parasites) and emulated.traffic["waits"] == 1
    assert emulated.traffic["launches"] <= 1100


@pytest.mark.parametrize(
    ("finds", "call"),
    [
        ([("falciparum", 0.4)], "undetermined"),
        ([("falciparum", 0.4)] * 9, "falciparum"),
        ([("falciparum", 1.2), ("non-falciparum", 1.1)], "undetermined"),
        ([("non-falciparum", 1.2)] * 3 + [("falciparum", 0.5)], "non-falciparum"),
        ([("vivax", 1.0)] * 3 + [("ovale", 1.0)] * 3, "non-falciparum"),
        ([("vivax", 1.0)] * 5 + [("ovale", 0.5)], "vivax"),
        ([("falciparum", 1.3)] * 8 + [("non-falciparum", 1.3)] * 6, "mixed"),
        ([("falciparum", 1.0)] + [("undetermined", 0.1)] * 20, "undetermined"),
    ],
)
def test_the_species_call_says_no_more_than_the_evidence(finds, call):
    assert call_species(pd.DataFrame(finds, columns=["species", "species_evidence"])) == call


@pytest.mark.slow
def test_the_demo_is_right_and_can_be_reported_again(tmp_path):
    slides = paracount.demo(tmp_path, assay="malaria").slides.set_index("slide")
    truth = pd.read_csv(tmp_path / "images/counts.csv").groupby("slide").sum(numeric_only=True)
    np.testing.assert_allclose(slides["red_cells"], truth["red_cells"][slides.index], rtol=0.05)
    np.testing.assert_allclose(slides["parasites"], truth["parasites"][slides.index], rtol=0.1, atol=6)
    assert slides["species"][["falciparum", "vivax"]].tolist() == ["falciparum", "non-falciparum"]
    assert (tmp_path / "overlays/vivax/field1.jpg").exists()
    assert "not for diagnosis" in (tmp_path / "report.html").read_text()

    figures = paracount.evaluate(tmp_path, tmp_path / "images/truth.csv").iloc[0]
    assert figures["true"] == truth["parasites"].sum()
    assert figures["f1"] > 85
    assert figures["informedness"] == pytest.approx(figures["sensitivity"] + figures["specificity"] - 100)

    fewer = paracount.report([tmp_path], exclude=["vivax:field2"]).slides.set_index("slide")
    assert fewer["fields"].to_dict() == {"falciparum": 4, "uninfected": 4, "vivax": 3}
    assert fewer["red_cells"]["vivax"] < slides["red_cells"]["vivax"]


def test_file_names_neither_merge_patients_nor_make_channels(tmp_path, smear):
    picture = Image.fromarray(smear.image[:300, :300])
    for name in ("p1/smear_A1", "p2/smear_A2", "p3/01_parasite", "p3/02_red", "p4/a_z1", "p4/a_z2"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        picture.save(tmp_path / f"{name}.png")
    for colour, plane in zip(("red", "green", "blue"), picture.split(), strict=True):
        plane.save(tmp_path / f"p3/03_{colour}.png")
    fields = paracount.malaria(tmp_path).fields.set_index(["slide", "field"])
    assert "--z-plane" in fields["error"]["p4", "a"]
    assert fields["red_cells"].dropna().nunique() == 1
    assert fields["red_cells"].dropna().index.tolist() == [
        *(("p1/smear", "smear_A1"), ("p2/smear", "smear_A2")),
        *(("p3", "01_parasite"), ("p3", "02_red"), ("p3", "03")),
    ]
    assert paracount.malaria(tmp_path / "p4", z_plane=2).fields["counted"].all()
