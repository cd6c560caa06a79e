"""Guards on real images. The bundled model trained on two of these sets: docs/accuracy.md has the fair figures."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_tables
from PIL import Image

import paracount


def host_f1(results, masks):
    hits = true = 0
    for mask_file in masks.iterdir():
        mask, hosts = np.array(Image.open(mask_file)), results.hosts[results.hosts["field"] == mask_file.stem]
        hits += len(set(mask[hosts["y"].round().astype(int), hosts["x"].round().astype(int)]) - {0})
        true += len(np.unique(mask)) - 1
    return 2 * hits / (true + len(results.hosts))


@pytest.mark.parametrize("stains", [{}, {"parasites": "ch01", "cytoplasm": "ch02"}], ids=["dna", "all"])
def test_confocal_fields_agree_with_manual_counts(real_data, stains):
    folder = real_data / "fluorescence/tcruzi-confocal"
    results = paracount.leishmania(folder / "images", nuclei="ch00", **stains, pixel_size=0.359, border="keep")
    errors = paracount.evaluate(results, folder / "counts.csv")["error"]
    assert errors["hosts"] < 7
    assert errors["parasites"] < 12
    assert errors["percent_infected"] < 7.5


@pytest.mark.slow
def test_hoechst_fields_agree_with_columbus_at_any_tile_size(real_data):
    options = {"pixel_size": 0.5, "min_parasites": 4, "border": "keep"}
    folder = real_data / "fluorescence/tcruzi-hoechst/images"
    results = paracount.leishmania(folder, **options)
    assert results.wells.loc[0, "hosts"] == pytest.approx(759, rel=0.15)
    assert results.wells.loc[0, "percent_infected"] == pytest.approx(23.8, abs=6)
    assert_same_tables(results, paracount.leishmania(folder, tile_size=400, **options))


def test_touching_uninfected_cells(real_data):
    folder = real_data / "fluorescence/touching-cells"
    results = paracount.leishmania(folder / "images", nuclei="w2", cytoplasm="w1", pixel_size=0.312, border="keep")
    assert host_f1(results, folder / "masks") >= 0.95
    assert results.hosts["infected"].mean() <= 0.02


@pytest.mark.slow
def test_fields_round_a_white_cell_are_thin_films_at_their_red_cells_scale(real_data):
    fields = paracount.malaria(sorted((real_data / "smears/leukocytes/images").glob("pbc*"))[:40]).fields
    assert (fields["status"] == "ok").all()
    assert 55 < fields["red_cell_px"].median() < 90


@pytest.mark.slow
def test_the_roundest_of_thousands_of_cells_do_not_set_their_colour(real_data):
    picture = Image.open(real_data / "smears/mpidb/images/1307210661-0004-R.jpg").reduce(3)
    one, many = (paracount.malaria(np.tile(picture, (n, n, 1)), axes="YXS").fields.iloc[0] for n in (1, 8))
    assert many["counted"]
    assert many["parasitaemia"] == pytest.approx(one["parasitaemia"], rel=0.15)


@pytest.mark.slow
def test_species_of_smears_from_a_source_that_the_model_never_saw(real_data):
    folder = real_data / "smears/species"
    truth = pd.read_csv(folder / "annotations.csv").groupby("image")["species"].first()
    calls = pd.Series({name: paracount.malaria(folder / "images" / name).slides["species"][0] for name in truth.index})
    called = calls[calls.isin(["falciparum", "non-falciparum"])]
    assert len(called) >= 0.45 * len(truth)
    assert ((called == "falciparum") != (truth[called.index] == "falciparum")).sum() <= 0.1 * len(truth)
