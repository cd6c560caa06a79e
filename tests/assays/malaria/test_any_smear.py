"""Smears as other laboratories bring them: other levels and sizes, scans, thick films, and slides to be called."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import paracount
from paracount.assays.malaria import analysis, regions
from paracount.assays.malaria.simulation.field import simulate_smear
from paracount.assays.malaria.simulation.scene import Smear
from paracount.readouts.slides.calls import call_slides, false_rates
from paracount_storage.images.fields import Field

SCENE = Smear(height_px=600, width_px=800, pixel_um=0.2, parasitaemia=8)
RUN = {"settings": {"method": "default"}, "networks": ["second_look"]}


def count(*images, **options):
    return paracount.malaria(list(images), axes="YXS", device="cpu", **options)


def picture(seed=1, **changes):
    return simulate_smear(replace(SCENE, **changes), [seed]).image


@pytest.fixture(scope="module")
def plain():
    return picture(), count(picture()).fields.iloc[0]


@pytest.mark.parametrize(("gain", "offset"), [(257, 0), (16, 32768), (16, 9000), (4, 100), (1 / 255, 3)])
def test_each_picture_has_its_own_levels(plain, gain, offset):
    image, expected = plain
    deep = (image * float(gain) + offset).astype(np.uint16 if gain > 1 else np.float32)
    for results in (count(deep), *([count(image, deep, image), count(deep, image)] if gain > 1 else [])):
        np.testing.assert_allclose(results.fields["red_cells"], expected["red_cells"], rtol=0.03)
        np.testing.assert_allclose(results.fields["parasites"], expected["parasites"], atol=2)


@pytest.mark.slow
def test_small_cells_in_a_large_picture(plain):
    image, expected = plain
    field = count(np.tile(image, (8, 7, 1))).fields.iloc[0]
    assert field["red_cell_px"] == pytest.approx(expected["red_cell_px"], rel=0.05)
    assert field["parasitaemia"] == pytest.approx(expected["parasitaemia"], rel=0.15)


def thick_film(seed, pixel_um):
    """By plain code: a pale haze, lobed nuclei, and platelets and parasites as specks."""
    rng, shape = np.random.default_rng(seed), (round(130 / pixel_um), round(170 / pixel_um))
    stain = np.zeros(shape, np.float32)
    for number, (low, high), depth in ((22, (2.2, 3.6), 1.2), (350, (0.4, 1.0), 0.5)):
        for place in rng.uniform(0, shape[::-1], (number, 2)):
            for lobe in place + rng.normal(0, 0.4 * low / pixel_um, (rng.integers(1, 4), 2)):
                cv2.circle(
                    stain,
                    lobe.astype(int).tolist(),
                    round(rng.uniform(low, high) / pixel_um),
                    depth * rng.uniform(0.6, 1.2),
                    -1,
                )
    haze = cv2.resize(rng.uniform(0.05, 0.2, (20, 26)).astype(np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)
    density = cv2.GaussianBlur(stain, (0, 0), 0.25 / pixel_um)[..., None] * (0.8, 1, 0.4) + haze[..., None] * (
        1,
        1,
        0.5,
    )
    return (235 * np.exp(-density) + rng.normal(0, 1.5, density.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(("seed", "pixel_um"), [(0, 0.1), (1, 0.2), (2, 0.14)])
def test_a_thick_film_is_refused_as_one(plain, seed, pixel_um):
    with pytest.raises(paracount.InputError, match="this is a thick film"):
        count(thick_film(seed, pixel_um))
    fields = count(plain[0], thick_film(seed, pixel_um), plain[0]).fields
    assert fields["status"].tolist() == ["ok", "failed", "ok"]


@pytest.fixture(scope="module")
def scan():
    """From left to right: bare glass, the monolayer, a blurred part and a thick one."""
    sides = {"height_px": 480, "width_px": 800, "pixel_um": 0.25, "blur_um": 0.12}
    thin = picture(**sides)
    parts = (
        np.full_like(thin, 228),
        thin,
        cv2.GaussianBlur(thin, (0, 0), 4),
        picture(cover=2.2, overlapping_share=0.9, **sides),
    )
    return np.hstack(parts), count(thin).fields.iloc[0]


@pytest.mark.slow
@settings(max_examples=2)
@given(tile=st.integers(300, 900), as_scan=st.booleans())
def test_a_scan_is_counted_in_its_monolayer_at_any_tile_size(monkeypatch, scan, tile, as_scan):
    monkeypatch.setattr(regions, "_SIDE_CELLS", 8.8)
    monkeypatch.setattr(analysis, "LARGEST_PICTURE_PX", 0 if as_scan else 10**8)
    whole, tiled = (count(scan[0], tile_size=size) for size in (4000, tile))
    for name in whole.tables:
        pd.testing.assert_frame_equal(whole.tables[name], tiled.tables[name], check_exact=True)
    field, kinds = whole.fields.iloc[0], whole.regions.groupby(whole.regions["x"] // 800)["kind"]
    assert kinds.agg(lambda names: names.mode()[0]).tolist()[:2] == ["bare", "monolayer"]
    assert whole.cells["x"].between(780, 1720).all()
    assert field["counted"]
    assert field["red_cells"] == pytest.approx(scan[1]["red_cells"], rel=0.15)
    assert field["parasitaemia"] == pytest.approx(scan[1]["parasitaemia"], rel=0.25)


def test_a_scans_dusty_glass_is_read_only_once(monkeypatch):
    monkeypatch.setattr(regions, "_SIDE_CELLS", 5)
    monkeypatch.setattr(analysis, "LARGEST_PICTURE_PX", 0)
    film = picture(0)
    glass = np.full((len(film), 4000, 3), np.percentile(film, 95, axis=(0, 1)), film.dtype)
    for left in range(300, 4000, 400):
        glass[100:112, left : left + 12] //= 3
    read, starts = Field.read, []
    monkeypatch.setattr(Field, "read", lambda *arguments: starts.append(arguments[2][1].start) or read(*arguments))
    whole, tiled = (count(np.hstack([film, glass]), tile_size=size, workers=1) for size in (9000, 900))
    for name in whole.tables:
        pd.testing.assert_frame_equal(whole.tables[name], tiled.tables[name], check_exact=True)
    assert whole.fields["red_cells"][0] == pytest.approx(count(film).fields["red_cells"][0], rel=0.1)
    assert starts[-1] < 1500 < max(starts)


@pytest.mark.slow
def test_howell_jolly_bodies_do_not_make_a_slide_positive():
    results = count(*(picture(seed, parasitaemia=0, howell_jolly_share=0.03) for seed in range(10)))
    assert results.slides["red_cells"][0] > 1500
    assert results.slides["call"][0] != "positive"
    assert results.slides["species"].fillna("undetermined")[0] == "undetermined"


@pytest.mark.parametrize(
    ("cells", "scores", "lone_dots", "call"),
    [
        (2000, [], 0, "negative"),
        (2000, [0.1], 0, "negative"),
        (900, [], 0, "unsure"),
        (2000, [1.5], 0, "unsure"),
        (2000, [1.5] * 4, 0, "positive"),
        (2000, [1.5] * 40, 40, "unsure"),
        (2000, [0.1] * 40, 0, "positive"),
        (40, [1.5], 0, "positive"),
        (200_000, [0.1] * 90 + [1.5] * 8, 0, "negative"),
    ],
)
def test_the_call_allows_for_false_finds(cells, scores, lone_dots, call):
    slides = pd.DataFrame({"slide": ["a"], "red_cells": cells, "parasites": len(scores), "uncounted_parasites": 0})
    parasites = pd.DataFrame(
        {"slide": "a", "score": np.array(scores, float), "lone_dot": np.arange(len(scores)) < lone_dots}
    )
    assert call_slides(slides, parasites, false_rates(RUN))[0] == call


def test_a_model_of_version_1_counts_with_its_own_svms(plain):
    results = count(plain[0], model=Path(__file__).parents[2] / "stored/version1/malaria.npz")
    assert results.run["networks"] == []
    assert results.fields["parasites"][0] == pytest.approx(plain[1]["parasites"], abs=3)
