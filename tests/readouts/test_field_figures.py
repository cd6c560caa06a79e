"""Intervals that allow for the differences between fields, and which fields go into them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from screens import dose_plate, drawn_counts, save_run

import paracount
from paracount.readouts.slides.parasitaemia import COUNTS as SMEAR_COUNTS
from paracount.readouts.slides.parasitaemia import pool_slides
from paracount.readouts.wells.infection import COUNTS, pool_wells

STORED = Path(__file__).parents[1] / "stored/version1"
MEAN_LOAD = 4
NO_PARASITES = pd.DataFrame(columns=["slide", "field", "score", "species", "species_evidence"])


def drawn_fields(fields=9, cells=150, share=0.4, sd=0.05, unequal=False, wells=4000):
    """Each field has its own share of infected cells, and their loads are geometric."""
    rng, size = np.random.default_rng(0), wells * fields
    hosts = rng.poisson(cells * (rng.lognormal(-0.18, 0.6, size) if unequal else 1), size)
    concentration = sd and share * (1 - share) / sd**2 - 1
    infected = rng.binomial(hosts, rng.beta(share * concentration, (1 - share) * concentration, size) if sd else share)
    loads, owners = rng.geometric(1 / MEAN_LOAD, infected.sum()), np.repeat(np.arange(size), infected)
    parasites, squares = (np.bincount(owners, each, size).astype(int) for each in (loads, loads**2))
    return wells_fields(np.arange(size) // fields, hosts, infected, parasites, squares)


def wells_fields(wells, hosts, infected, parasites, squares):
    counts = {"hosts": hosts, "infected_hosts": infected, "parasites_in_infected": parasites, "squared_loads": squares}
    usual = {"plate": "P1", "status": "ok", "flags": None, "excluded": False, **dict.fromkeys(COUNTS, 0)}
    return pd.DataFrame(usual | counts | {"well": wells, "field": np.arange(len(wells)).astype(str)})


def as_smears(fields):
    counts = {"red_cells": fields["hosts"], "infected_red_cells": fields["infected_hosts"]}
    counts |= {"parasites": fields["parasites_in_infected"]}
    return fields.assign(**dict.fromkeys(SMEAR_COUNTS, 0) | counts, slide=fields["well"], counted=True)


def coverage(table, measure, truth):
    return 100 * ((table[f"{measure}_low"] <= truth) & (truth <= table[f"{measure}_high"])).mean()


@pytest.mark.parametrize(("sd", "unequal"), [(0, False), (0.02, False), (0.05, False), (0.08, False), (0.05, True)])
def test_intervals_of_nine_fields_cover_the_truth(sd, unequal):
    fields = drawn_fields(sd=sd, unequal=unequal)
    wells = pool_wells(fields)
    assert 93 <= coverage(wells, "percent_infected", 40) <= 97
    assert 93 <= coverage(wells, "infection_index", 40 * MEAN_LOAD) <= 97
    assert (
        93
        <= coverage(
            pool_slides(as_smears(fields), NO_PARASITES, {"settings": {"method": "default"}}), "parasitaemia", 40
        )
        <= 97
    )


def test_no_infected_cell_gives_an_upper_bound_and_no_cell_gives_no_interval():
    wells = pool_wells(wells_fields(np.repeat([1, 2], 9), np.repeat([100, 0], 9), 0, 0, 0))
    bounds = wells[["percent_infected_low", "percent_infected_high", "infection_index_low", "infection_index_high"]]
    assert bounds.iloc[0].tolist() == pytest.approx([0, 0.425, 0, 0.427], abs=0.001)
    assert bounds.iloc[1].isna().all()


def test_fields_that_agree_or_are_left_out_leave_wilsons_interval():
    fields = wells_fields([1, 2, 2, 2, 2, None], [100, 50, 50, 0, 80, 100], [40, 20, 20, 0, 0, 40], 40, 40)
    wells = pool_wells(fields.assign(excluded=fields["hosts"] == 80))
    assert wells["percent_infected_low"].tolist() == pytest.approx([30.94] * 3, abs=0.01)
    assert wells["percent_infected_high"].tolist() == pytest.approx([49.80] * 3, abs=0.01)


def test_a_cell_with_several_parasites_counts_once_per_microlitre():
    slides = pool_slides(
        as_smears(wells_fields([1], 1000, 20, 35, 0)), NO_PARASITES, {"settings": {"method": "default"}}
    )
    assert slides["parasites_per_ul"].tolist() == [100_000]


@pytest.mark.slow
def test_counted_says_which_fields_went_into_their_wells(tmp_path):
    tables = drawn_counts(dose_plate()[:3], fields_each=3)
    fields = tables["fields"].assign(out_of_focus=False, edge_width_um=2.0).convert_dtypes()
    fields.loc[0, ["status", "error", *COUNTS]] = ["failed", "unread", *[None] * len(COUNTS)]
    fields.loc[1, ["flags", "out_of_focus", "edge_width_um"]] = ["out_of_focus", True, 5]
    folder = save_run(tmp_path / "run", tables | {"fields": fields})
    (tmp_path / "map.csv").write_text("well,role,exclude\nA01,sample,\nA02,sample,\nA03,sample,yes\n")

    def counted(**options):
        paracount.report(folder, **options)
        results = paracount.load(folder)
        used = results.fields[results.fields["counted"]]
        assert (len(used), used["hosts"].sum()) == (results.wells["fields"].sum(), results.wells["hosts"].sum())
        return "".join(str(int(flag)) for flag in results.fields["counted"])

    assert counted() == "001111111"
    assert counted(exclude="A02_s2") == "001101111"
    assert counted(plate_map=tmp_path / "map.csv") == "001101000"
    assert counted(include_all=True) == "001111000"


def test_an_excluded_smear_is_not_counted_until_it_is_included_again(tmp_path):
    folder = shutil.copytree(STORED / "slide", tmp_path / "slide")
    fields = pd.read_csv(folder / "fields.csv")
    pd.concat([fields, fields.assign(field="field2")]).to_csv(folder / "fields.csv", index=False)
    for options, counted, cells in (({"exclude": "field2"}, False, 22), ({"include_all": True}, True, 44)):
        paracount.report(folder, **options)
        results = paracount.load(folder)
        assert (results.fields["counted"].tolist(), results.slides["red_cells"][0]) == ([True, counted], cells)


def test_the_first_releases_results_gain_counted(tmp_path):
    assert paracount.report(shutil.copytree(STORED / "plate", tmp_path / "plate")).fields["counted"].all()
