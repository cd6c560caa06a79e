"""From counts and a map to decisions, through `paracount report`."""

import csv
import json
import math

import numpy as np
import pandas as pd
import pytest
from helpers import FILE_CHANNELS, run_command, write_plate
from screens import DOSES, POTENCIES, dose_plate, drawn_counts, save_map, save_run, save_screen

import paracount
from paracount.readouts.wells.controls import separation
from paracount.readouts.wells.readout import WellReadout
from paracount.readouts.wells.verdict import plate_verdict


@pytest.fixture
def judge(tmp_path):
    def judge(wells, fields_each=1, **options):
        folder, plate_map = save_screen(tmp_path / "out", wells, fields_each=fields_each)
        return paracount.report(folder, plate_map=plate_map, **options)

    return judge


def calls(results):
    return results.compounds.set_index("compound")["call"].to_dict()


def said(results):
    return WellReadout().printed_summary(results.tables, results.run)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def single_dose_plate():
    wells = pd.DataFrame({"well": [f"{row}{column:02}" for row in "ABCDEFGH" for column in range(1, 13)]})
    role = wells["well"].str[1:].map({"02": "infected control", "11": "uninfected control"}).fillna("sample")
    compound = ("C" + wells["well"]).where(role == "sample")
    left = (role != "uninfected control") * 1.0
    return wells.assign(plate="P1", role=role, compound=compound, parasites_left=left, hosts_left=1.0)


def test_separation_by_hand():
    figures = separation(np.array([90.0, 100, 110]), np.array([0.0, 0, 3]))
    assert figures == pytest.approx(
        {"z_prime": 1 - 3 * (10 + 3**0.5) / 99, "robust_z_prime": 1 - 3 * 14.826 / 100, "ssmd": 99 / 103**0.5}
    )
    assert math.isnan(separation(np.array([50.0, 50, 90]), np.zeros(3))["robust_z_prime"])
    assert np.isnan(list(separation(np.array([50.0]), np.zeros(3)).values())).all()


def test_each_plate_is_scaled_to_its_own_controls_and_compounds_pool_them(judge):
    weak = dose_plate("P2")
    weak = weak.assign(parasites_left=0.6 * weak["parasites_left"] + 0.02, hosts_left=2 * weak["hosts_left"])
    results = judge(pd.concat([dose_plate(), weak], ignore_index=True))
    means = results.wells.groupby(["role", "plate"])[["percent_inhibition", "percent_viability"]].mean()
    assert means.loc["infected control"].to_numpy() == pytest.approx(np.array([[0, 100]] * 2))
    assert means.loc["uninfected control", "percent_inhibition"].tolist() == pytest.approx([100, 100])
    assert results.plates["false_infection_percent"].tolist() == pytest.approx([0, 1.4], abs=0.4)
    assert calls(results) == {"active": "hit", "toxic": "toxic", "inactive": "inactive"}
    active, toxic, inactive = results.compounds.itertuples()
    assert (active.ec50, active.plates, active.wells, active.cc50_relation) == (pytest.approx(0.6, rel=0.2), 2, 32, ">")
    assert toxic.cc50 == pytest.approx(1.5, rel=0.15)
    assert (inactive.ec50, inactive.ec50_relation) == (30, ">")
    assert not (results.wells["toxic"] & results.wells["hit"]).any()


def test_a_narrow_window_is_not_a_hit(judge, tmp_path):
    assert calls(judge(dose_plate(potencies={"narrow": (1, 3), "wide": (0.1, 10)}))) == {
        "narrow": "toxic",
        "wide": "hit",
    }
    assert calls(paracount.report(tmp_path / "out", min_selectivity=1))["narrow"] == "hit"
    assert calls(paracount.report(tmp_path / "out"))["narrow"] == "hit"


def changed(wells, names, **values):
    wells = wells.copy()
    wells.loc[wells["well"].isin(names), list(values)] = list(values.values())
    return wells


def headline(results):
    return plate_verdict(results.tables, results.run).detail


def test_a_missed_top_dose_is_still_a_hit(judge):
    wells = dose_plate(potencies={"x": (0.6, math.inf)}, rows_each=6)
    results = judge(changed(wells[wells["compound"].isna() | (wells["well"] < "B")], ["A02"], parasites_left=1))
    (x,) = results.compounds.itertuples()
    assert (x.call, x.ec50_relation, x.ec50, x.ec50_set_aside) == ("hit", "=", pytest.approx(0.6, rel=0.3), "P1:A02")
    assert (x.cc50_relation, x.cc50) == (">", 10)
    assert "1 well set aside for lying far from a rising curve: P1:A02 (x)" in said(results)


def test_a_bell_gives_the_ec50_of_its_rising_part(judge):
    wells = dose_plate(potencies=POTENCIES | {"active": (0.15, math.inf)})
    results = judge(changed(changed(wells, ["A02", "B02"], parasites_left=1), ["A03", "B03"], parasites_left=0.6))
    active = results.compounds.iloc[0]
    assert (active.call, active.ec50_quality, active.ec50) == ("hit", "irregular", pytest.approx(0.15, rel=0.3))
    assert active.ec50_set_aside == "P1:A02; P1:A03; P1:B02; P1:B03"
    assert "bell-shaped for active" in said(results)
    assert "irregular curve: bell-shaped" in headline(results)


def test_with_no_dose_on_the_slope_the_ec50_is_a_range(judge):
    results = judge(dose_plate(), exclude="A04:B07")
    active = results.compounds.iloc[0]
    assert (active.call, active.ec50_quality, active.ec50_relation) == ("hit", "undefined", "<")
    assert (active.ec50_low, active.ec50, active.ec50_high, active.selectivity_index) == (DOSES[6], 10, 10, 3)
    assert "EC50 0.0412 to 10 µM" in headline(results)
    assert "0.0412 to 10" in said(results)


def test_a_well_without_cells_does_not_make_a_compound_toxic(judge):
    inactive = judge(changed(dose_plate(), ["E07", "F07"], hosts_left=0.02)).compounds.iloc[2]
    assert (inactive.call, inactive.cc50_set_aside, inactive.cc50_quality) == (
        "inactive",
        "P1:E07; P1:F07",
        "irregular",
    )


def test_a_series_mapped_backwards_is_inconclusive(judge):
    wells = dose_plate()
    backwards = wells["concentration"].map(dict(zip(DOSES, DOSES[::-1], strict=True)))
    results = judge(wells.assign(concentration=backwards))
    assert calls(results) == {"active": "inconclusive", "toxic": "toxic", "inactive": "inactive"}
    assert "No hit among 3 compounds, with 1 inconclusive." in said(results)


def test_a_hit_from_one_well_of_a_series_is_noticed(judge):
    results = judge(changed(dose_plate(rows_each=1), ["C02"], parasites_left=0))
    assert "The hit rests on a single well for inactive." in said(results)


def test_hits_at_a_single_dose_exclude_toxic_and_empty_wells(judge):
    wells = single_dose_plate().set_index("well")
    wells.loc[["C05", "C06", "C07"], ["parasites_left", "hosts_left"]] = [(0.1, 1), (0.1, 0.3), (1, 0)]
    results = judge(wells.reset_index())
    assert {name: call for name, call in calls(results).items() if call != "inactive"} == {
        "CC05": "hit",
        "CC06": "toxic",
        "CC07": "toxic",
    }
    assert results.compounds["ec50"].isna().all()
    assert results.plates["patterns"].isna().all()


@pytest.mark.parametrize(
    ("column", "factor", "pattern", "words"),
    [
        ("hosts_left", lambda wells: 1 - 0.3 * wells.str.contains("^[AH]|01|12"), "hosts_edge", "edge effect"),
        (
            "parasites_left",
            lambda wells: 1 - 0.03 * wells.str[1:].astype(int),
            "infection_column_drift",
            "first column",
        ),
        ("parasites_left", lambda wells: 1 - 0.04 * (wells.str[0].map(ord) - 65), "infection_row_drift", "first row"),
    ],
)
def test_edge_effects_and_drift(judge, column, factor, pattern, words):
    wells = single_dose_plate()
    wells[column] *= factor(wells["well"])
    results = judge(wells)
    assert results.plates.loc[0, "patterns"] == pattern
    assert words in said(results)


def test_a_dilution_series_is_not_drift(judge):
    assert judge(dose_plate(potencies={"a": (1, 5)}, rows_each=8)).plates["patterns"].isna().all()


@pytest.mark.parametrize(
    ("roles", "quality", "judged", "words"),
    [
        (
            {"infected control": "uninfected control", "uninfected control": "infected control"},
            "failed",
            False,
            "roles",
        ),
        ({"infected control": "empty"}, "unchecked", False, "no well with the role 'infected control'"),
        ({"infected control": "sample"}, "unchecked", False, "Write `infected` in the untreated wells"),
        ({"uninfected control": "empty"}, "unchecked", True, "Z' needs two"),
        ({"uninfected control": "drug control"}, "good", True, "separate well"),
    ],
)
def test_missing_and_swapped_controls(judge, roles, quality, judged, words):
    wells = dose_plate()
    results = judge(wells.assign(role=wells["role"].replace(roles)))
    assert results.plates.loc[0, "quality"] == quality
    assert results.compounds["hit"].any() == results.wells["percent_inhibition"].notna().any() == judged
    assert words in said(results)


def test_a_failed_plate_gives_no_hits_until_its_faulty_wells_are_excluded(judge, tmp_path):
    wells = dose_plate()
    wells.loc[wells["well"].isin(["A01", "B01", "C01"]), "parasites_left"] = 0.05
    failed = judge(wells)
    assert (failed.plates.loc[0, "quality"], failed.compounds["call"].count()) == ("failed", 0)
    assert run_command("report", tmp_path / "out", "--exclude", "p1:a1:B1", "--exclude", "C1") == 0
    for results in (paracount.load(tmp_path / "out"), paracount.report(tmp_path / "out")):
        assert (results.plates.loc[0, "infected_wells"], calls(results)["active"]) == (3, "hit")
    assert "3 wells excluded in whole or in part (P1: A01, B01, C01)" in said(results)
    pd.testing.assert_frame_equal(paracount.report(tmp_path / "out", include_all=True).wells, failed.wells)


def test_a_well_that_lost_fields_is_not_toxic(judge):
    wells = dose_plate()
    wells = judge(wells.assign(exclude=wells["well"] == "A03"), fields_each=3, exclude="A02_s1,A02_s2").wells
    partial, absent = (wells.set_index("well").loc[well] for well in ("A02", "A03"))
    assert (partial["fields"], partial["percent_viability"]) == (1, pytest.approx(100, abs=15))
    assert absent[["hosts", "percent_viability", "toxic", "hit"]].isna().all()


def test_blur_is_no_cure(tmp_path):
    wells = single_dose_plate()
    tables = drawn_counts(wells, fields_each=2)
    fields = tables["fields"].assign(out_of_focus=tables["fields"]["field"].isin(["C05_s1", "C05_s2", "C06_s1"]))
    fields["edge_width_um"] = 2.5 + 2 * fields["out_of_focus"]
    fields.loc[fields["out_of_focus"], ["infected_hosts", "parasites", "parasites_in_infected", "squared_loads"]] = 0
    plate_map = save_map(wells, tmp_path / "map.csv")
    results = paracount.report(save_run(tmp_path / "some", tables | {"fields": fields}), plate_map=plate_map)
    whole, half = (results.wells.set_index("well").loc[well] for well in ("C05", "C06"))
    assert whole[["parasites", "percent_inhibition", "hit"]].isna().all()
    assert whole["percent_viability"] == pytest.approx(100, abs=15)
    assert (half["fields"], half["blurred_fields"], half["percent_inhibition"]) == (1, 1, pytest.approx(0, abs=20))
    assert pd.isna(calls(results)["CC05"])
    assert "2 wells whose blurred fields are left out" in said(results)
    for usual_um in (3.8, 5):  # Optics that put a whole plate near the flag's limit, or past it.
        edges = usual_um + np.linspace(-0.4, 0.4, len(fields))
        evenly = tables | {"fields": tables["fields"].assign(edge_width_um=edges, out_of_focus=edges > 3.8)}
        assert (paracount.report(save_run(tmp_path / str(usual_um), evenly)).wells["fields"] == 2).all()


def test_two_strains_do_not_share_a_curve(judge):
    sensitive = dose_plate("P1", {"x": (0.2, math.inf), "y": (1, math.inf)}).assign(Strain="LV9")
    resistant = dose_plate("P2", {"x": (4, math.inf)}, rows_each=3).assign(Strain="R40")
    ec50s = judge(pd.concat([sensitive, resistant], ignore_index=True)).compounds.set_index("compound")["ec50"]
    assert ec50s.to_dict() == pytest.approx({"x (LV9)": 0.2, "y": 1, "x (R40)": 4}, rel=0.3)


def test_names_stay_text_in_the_tables(judge, tmp_path):
    names = ["1E5", "007", "NA", "=1+1"]
    wells = dose_plate("007", dict.fromkeys(names, (1, math.inf)))
    wells[["@batch", "hosts", "self"]] = "0042", "THP-1", "1.0"
    judge(wells)
    for _ in range(2):
        results = paracount.load(tmp_path / "out")
        assert results.compounds["compound"].tolist() == names
        assert results.wells.loc[0, ["plate", "@batch", "map_hosts", "self"]].tolist() == [
            "007",
            "0042",
            "THP-1",
            "1.0",
        ]
        paracount.report(tmp_path / "out")
    written = {
        cell
        for file in (tmp_path / "out").glob("*.csv")
        for row in csv.reader(file.read_text().splitlines())
        for cell in row
    }
    assert {cell for cell in written if cell.startswith(("=", "@"))} == {"="}


@pytest.mark.slow
def test_runs_merge_as_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables, plate_map = drawn_counts(dose_plate()), save_map(dose_plate(), tmp_path / "map.csv")
    for name, rows in (("whole", "ABCDEF"), ("top", "ABC"), ("bottom", "DEF")):
        save_run(tmp_path / name, {key: table[table["well"].str[0].isin([*rows])] for key, table in tables.items()})
        paracount.report(name, plate_map=plate_map)
    assert run_command("report", "top", "bottom") == run_command("report", "top", "bottom") == 0
    for name in ("fields.csv", "wells.csv", "plates.csv", "compounds.csv"):
        assert contents(tmp_path / "merged")[name] == contents(tmp_path / "whole")[name]
    assert paracount.report("whole", "copy").compounds["hit"].sum() == 1
    assert len(paracount.load("copy").hosts) == len(paracount.load("merged").hosts) == len(tables["hosts"])


def test_replicate_plates_of_one_name_stay_apart(tmp_path):
    runs = [save_screen(tmp_path / f"week{seed}", dose_plate(), seed=seed) for seed in (1, 2)]
    results = paracount.report([folder for folder, _ in runs], tmp_path / "both", plate_map=runs[0][1])
    assert results.plates["plate"].tolist() == ["week1/P1", "week2/P1"]
    assert results.compounds["plates"].tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a", "--exclude", "H12"], "cannot exclude H12: the results have no such plate, well or field"),
        (["a", "--exclude", "A1,H12"], "cannot exclude A1,H12"),
        (["a", "--plate-map", "absent.csv"], "absent.csv cannot be read"),
        (["a", "--plate-map", "a.csv"], "holds compounds.csv, which paracount did not write"),
        (["a", "--min-viability", "200"], "min_viability must be a number from 0 to 100"),
        (["a", "copy"], "counted the same images"),
        (["a", "strict"], "different settings (min_parasites)"),
        (["a", "strict", "-o", "a"], "one of the runs to merge"),
        (["."], "is not a folder of paracount results"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    folder, _ = save_screen(tmp_path / "a", dose_plate(), hosts_per_field=20)
    (folder / "compounds.csv").write_text("mine")
    tables = drawn_counts(dose_plate(), hosts_per_field=20)
    save_run(tmp_path / "copy", tables, inputs=[str(folder)])
    save_run(tmp_path / "strict", tables, min_parasites=3)
    before = contents(folder)
    assert run_command("report", *words) == 2
    assert message in capsys.readouterr().err
    assert contents(folder) == before
    assert not (tmp_path / "merged").exists()


@pytest.fixture
def count_plate(tmp_path):
    plate = write_plate(tmp_path / "plate")
    (tmp_path / "map.csv").write_text("well,compound\nA1,DMSO\nA2,x\nC3,y\n")
    return lambda *options: run_command(
        "leishmania", plate, "-o", tmp_path / "out", *FILE_CHANNELS, "--pixel-size", 0.5, *options
    )


def test_the_map_is_checked_before_any_image_is_read(count_plate, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("paracount.assays.leishmania.counter.InfectionCounter.planner", None)
    with pytest.raises(TypeError):
        count_plate("--plate-map", tmp_path / "map.csv")
    printed = capsys.readouterr().err
    assert "imaged but not in the plate map (P1: B01)" in printed
    assert "in the plate map but not imaged (P1: C03)" in printed
    (tmp_path / "map.csv").write_text("well,role\nA1,positive\n")
    assert count_plate("--plate-map", tmp_path / "map.csv") == 2


@pytest.mark.slow
def test_report_repeats_the_run_and_counting_again_keeps_its_decisions(count_plate, tmp_path):
    out = tmp_path / "out"
    (tmp_path / "plate/P1_B01_s1_ch2.tif").unlink()
    assert count_plate("--plate-map", tmp_path / "map.csv") == 3
    counted = contents(out)
    (tmp_path / "plate").rename(tmp_path / "away")
    assert run_command("report", out) == 3
    assert contents(out) == counted
    assert run_command("report", out, "--exclude", "B01", "--measure", "percent_infected") == 0
    reported = contents(out)
    (tmp_path / "away").rename(tmp_path / "plate")
    assert count_plate() == 0
    assert [name for name, data in contents(out).items() if data != reported[name]] in ([], ["run.json"])
    assert count_plate("--overwrite") == 3
    assert not (out / "compounds.csv").exists()


def test_counting_again_restores_deleted_tables(count_plate, tmp_path):
    assert count_plate("--plate-map", tmp_path / "map.csv") == 0
    for name in ("fields.csv", "layout.parquet"):
        (tmp_path / "out" / name).unlink()
    assert count_plate() == 0
    assert set(paracount.load(tmp_path / "out").tables) == {"fields", "wells", "hosts", "parasites", "previews"}


def test_a_folder_from_before_reports_existed(count_plate, tmp_path):
    out = tmp_path / "out"
    assert count_plate() == 0
    wells, run = (out / "wells.csv").read_bytes(), json.loads((out / "run.json").read_text())
    pd.read_csv(out / "fields.csv").drop(columns=["squared_loads", "excluded"]).to_csv(out / "fields.csv", index=False)
    for file in ("report.html", "previews.parquet"):
        (out / file).unlink()
        run["files"].remove(file)
    (out / "run.json").write_text(json.dumps({key: run[key] for key in run.keys() - {"criteria", "text_columns"}}))
    assert run_command("report", out) == 0
    assert (out / "wells.csv").read_bytes() == wells
    assert (out / "report.html").exists()
