"""Conditions, replicates and days: their statistics, their tables, and the ways in and out."""

import shutil
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
import tifffile
from browser import opened
from helpers import field, run_command, workbook
from playwright.sync_api import expect
from scipy import stats
from screens import DOSES, dose_plate, drawn_counts, save_run, save_screen

import paracount
from paracount.readouts.experiments.names import read_names
from paracount.readouts.experiments.statistics import compared, holm
from paracount.readouts.wells.estimates import Estimate
from paracount.readouts.wells.experiments import geometric_mean

# Cushny and Peebles's hours of extra sleep, which are R's `sleep`.
SLEEP = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0], [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]


def coverslips(path, levels, seed=0):
    """`levels` gives each folder's share of the usual infection."""
    wells = pd.DataFrame(
        {"plate": list(levels), "well": "A01", "parasites_left": list(levels.values()), "hosts_left": 1}
    )
    tables = drawn_counts(wells, seed, fields_each=3)
    return save_run(
        path, {name: table.assign(well=pd.array([None] * len(table), "string")) for name, table in tables.items()}
    )


def three_days(tmp_path, ec50s=(0.37, 1.1, 2.75)):
    days = [
        save_screen(tmp_path / f"day{n}", dose_plate(potencies={"drug": (ec50, np.inf)}, rows_each=4), seed=n)
        for n, ec50 in enumerate(ec50s)
    ]
    for out, plate_map in days:
        paracount.report(out, plate_map=plate_map)
    return [out for out, _ in days]


def test_the_tests_give_what_r_does():
    first, second = (pd.Series(np.exp(hours)) for hours in SLEEP)
    paired, welch = compared(first, second), compared(first, second.set_axis(range(10, 20)))
    assert (*np.log(paired[:3]), paired.p) == pytest.approx((-1.58, -2.4598858, -0.7001142, 0.002833), rel=1e-4)
    assert (*np.log(welch[:3]), welch.p) == pytest.approx((-1.58, -3.3654832, 0.2054832, 0.07939), rel=1e-4)
    assert compared(pd.Series([0, 2, 3.0]), pd.Series([5, 9, 7.0])).p == pytest.approx(
        stats.ttest_rel([0, 2, 3], [5, 9, 7]).pvalue
    )
    assert holm(pd.Series([0.01, 0.04, 0.03, np.nan, 0.005])).tolist() == pytest.approx(
        [0.03, 0.06, 0.06, np.nan, 0.02], nan_ok=True
    )


@pytest.mark.parametrize(("paired", "replicates"), [(True, 3), (True, 5), (False, 5)])
def test_intervals_cover_and_true_nulls_are_seldom_rejected(paired, replicates):
    rng, trials = np.random.default_rng(0), []
    for _ in range(1500):
        days = rng.normal(0, 0.4, (1 if paired else 2, replicates))
        first, second = rng.poisson(500 * np.exp(days + rng.normal(0, 0.15, (2, replicates)))) / 5
        ratio = compared(pd.Series(first), pd.Series(second, np.arange(replicates) + (0 if paired else 9)))
        mean = geometric_mean([Estimate(value / 100, "=", 0, 1e9) for value in first])
        trials.append((ratio.p < 0.05, ratio.ratio_low < 1 < ratio.ratio_high, mean.low < 1 < mean.high))
    rejected, *covered = np.mean(trials, axis=0)
    assert 0.035 <= rejected <= 0.06
    assert covered == pytest.approx([0.95, 0.95], abs=0.02)


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        (["WT_rep1", "KO_rep1"], [("WT", "rep1", ""), ("KO", "rep1", "")]),
        (["WT/1", "WT/2"], [("WT", "1", ""), ("WT", "2", "")]),
        (["Exp 2/d3 KO_48h", "Exp 2/d3 KO_24h"], [("d3 KO", "Exp 2", "48h"), ("d3 KO", "Exp 2", "24h")]),
        (["N2_cs1", "N2_cs2", "CB"], [("N2", "", ""), ("N2", "", ""), ("CB", "", "")]),
        (["ko-n1-day3", "ko-n2-day3"], [("ko", "n1", "day3"), ("ko", "n2", "day3")]),
    ],
)
def test_what_names_show(names, parts):
    assert list(read_names(names).values()) == parts


def test_the_replicate_is_the_unit(tmp_path):
    levels = {
        f"{name}_rep{n}": level * day
        for name, level in (("KO", 0.5), ("WT", 1))
        for n, day in enumerate((0.6, 1, 1.3), 1)
    }
    results = paracount.report(coverslips(tmp_path / "out", levels | {"addback_rep1": 1}))
    values = results.replicates.set_index(["condition", "replicate"])["infection_index"]
    assert results.conditions[["condition", "replicates"]].to_numpy().tolist() == [["WT", 3], ["KO", 3], ["addback", 1]]
    assert results.conditions["infection_index_sd"][0] == pytest.approx(values["WT"].std())
    knockout, addback = results.comparisons.query("measure == 'infection_index'").itertuples()
    assert knockout.p == pytest.approx(stats.ttest_rel(np.log(values["KO"]), np.log(values["WT"])).pvalue)
    assert knockout.ratio_low < 0.5 < knockout.ratio_high < 1
    assert np.isnan([addback.p, addback.ratio_low]).all()
    assert results.loads.groupby("condition")["percent_of_hosts"].sum().tolist() == pytest.approx([100] * 3)
    paracount.report(tmp_path / "out", reference="ko")
    assert set(paracount.report(tmp_path / "out").comparisons["reference"]) == {"KO"}
    with pytest.raises(paracount.InputError, match="The conditions are KO, WT, addback"):
        paracount.report(tmp_path / "out", reference="wild")
    with pytest.warns(paracount.ResultWarning, match="only one replicate of addback"):
        assert "<table" in paracount.report(tmp_path / "out")._repr_html_()


@pytest.mark.slow
def test_one_command_from_files_to_the_comparison(tmp_path, capsys):
    (images := tmp_path / "images").mkdir()
    for seed, (name, replicate) in enumerate((name, n) for name in ("WT", "d_gene") for n in (1, 2, 3)):
        drawn = field(seed, infected_share=0.7 if name == "WT" else 0.2)
        for channel, image in enumerate((drawn.dna, drawn.stain)):
            tifffile.imwrite(images / f"{name}_rep{replicate}_field1_ch0{channel}.tif", image)
    assert "--reference WT" in paracount.inspect(images).command
    for pattern in ([], ["--pattern", "{condition}_rep{replicate}_{field}_{channel}.tif", "--overwrite"]):
        assert (
            run_command("leishmania", images, "-o", tmp_path / "out", "--nuclei=ch00", "--parasites=ch01", *pattern)
            == 0
        )
        assert "d_gene has 0." in capsys.readouterr().out
        assert paracount.load(tmp_path / "out").comparisons["p"].notna().all()


def test_a_sample_sheet_as_typed_and_its_faults(tmp_path):
    out = coverslips(tmp_path / "out", dict.fromkeys("abcde", 1))
    rows = "My samples\n\nFolder,Genotype,Bio rep\nA,wt,1\nb,WT,2\nc,=A1,1\nd,=A1,2\n"
    results = paracount.report(out, samples=workbook(tmp_path / "samples.xlsx", one=rows.replace("=A1", "007")))
    assert results.conditions[["condition", "replicates"]].to_numpy().tolist() == [["wt", 2], ["007", 2]]
    assert (
        paracount.load(out).conditions["condition"].tolist() == paracount.report(out).conditions["condition"].tolist()
    )
    assert "gives no condition to 3 fields" in (out / "report.html").read_text()
    for row, message in (("f,WT,3", "there is no f"), ("a,KO,1", "disagree"), ("e,,1", "condition is empty")):
        (tmp_path / "bad.csv").write_text(f"{rows}{row}\n")
        with pytest.raises(paracount.InputError, match=message):
            paracount.report(out, samples=tmp_path / "bad.csv")


def time_course(path):
    courses = {"start": {0: 0.4}, "DMSO": {24: 0.7, 72: 1.3}, "static": {72: 0.4}, "cidal": {24: 0.2, 72: 0.05}}
    levels = {
        f"{name}_{hours}h_rep{n}": level
        for name, course in courses.items()
        for hours, level in course.items()
        for n in (1, 2, 3, 4)
    }
    return coverslips(path, levels)


def test_a_baseline_tells_killing_from_stasis(tmp_path):
    last = paracount.report(time_course(tmp_path / "out")).conditions.query("time == 72").set_index("condition")
    assert last["course"].to_dict() == {"DMSO": "growth", "static": "stasis", "cidal": "killing"}


def test_days_are_fitted_apart_unless_they_are_pooled(tmp_path):
    results = paracount.report(days := three_days(tmp_path), tmp_path / "all")
    (drug,), each = results.compounds.itertuples(), results.potency["ec50"]
    assert each.tolist() == pytest.approx([0.37, 1.1, 2.75], rel=0.2)
    assert (drug.experiments, drug.hit, drug.ec50) == (3, True, pytest.approx(stats.gmean(each)))
    assert np.log([drug.ec50_low, drug.ec50_high]) == pytest.approx(
        stats.ttest_1samp(np.log(each), 0).confidence_interval()
    )
    assert (drug.pec50, drug.pec50_sd) == pytest.approx((6 - np.log10(drug.ec50), np.log10(each).std()))
    assert "differs between experiments" in (tmp_path / "all/report.html").read_text()
    pooled = paracount.report(days, tmp_path / "pooled", experiments="pooled").compounds.iloc[0]
    assert pooled["ec50_high"] / pooled["ec50_low"] < 5 < drug.ec50_high / drug.ec50_low
    sheet = list(openpyxl.load_workbook(tmp_path / "all/results.xlsx")["Prism inhibition"].values)
    assert sheet[2] == ("concentration", *np.repeat(["day0", "day1", "day2"], 4))
    assert [row[0] for row in sheet[3:11]] == sorted(DOSES)


def test_a_day_with_no_effect_makes_the_mean_a_bound(tmp_path):
    drug = paracount.report(three_days(tmp_path, (1, 1, np.inf)), tmp_path / "all").compounds.iloc[0]
    assert (drug["ec50_relation"], drug["ec50"]) == (">", pytest.approx(30 ** (1 / 3), rel=0.15))


def test_strains_shift_and_the_reference_drug_is_followed(tmp_path):
    plates = [
        dose_plate(plate, {"x": (ec50, np.inf), "amb": (drug, np.inf)}, 4).assign(strain=strain)
        for plate, strain, ec50, drug in (("P1", "R9", 4, 0.5), ("P2", "WT", 0.4, 0.5))
    ]
    wells = pd.concat(plates, ignore_index=True)
    out, plate_map = save_screen(
        tmp_path / "out", wells.assign(role=wells["role"].mask(wells["compound"] == "amb", "drug control"))
    )
    results = paracount.report(out, plate_map=plate_map)
    resistant = results.compounds.set_index("compound").loc["x (R9)"]
    assert (resistant["shift_from"], resistant["shift"]) == ("WT", pytest.approx(10, rel=0.25))
    assert results.reference_drug["ec50"].tolist() == pytest.approx([0.5, 0.5], rel=0.25)
    assert "1 hit among 1 compound" in (out / "report.html").read_text()


def primary_screen(path):
    """Row C has too few parasites throughout, and two wells are active."""
    wells = pd.DataFrame(
        [(f"{row}{column:02}", column) for row in "ABCDEFGHIJKLMNOP" for column in range(1, 25)],
        columns=["well", "role"],
    )
    wells["role"] = wells["role"].map({1: "infected control", 24: "uninfected control"}).fillna("sample")
    is_sample = wells["role"] == "sample"
    left = np.select(
        [
            wells["role"] == "uninfected control",
            wells["well"].isin(["E05", "K17"]),
            is_sample & (wells["well"].str[0] == "C"),
        ],
        [0, 0.1, 0.42],
        1,
    )
    wells = wells.assign(
        plate="P1",
        compound=("c" + wells["well"]).where(is_sample),
        concentration=np.where(is_sample, 10, np.nan),
        unit="uM",
    )
    out, plate_map = save_screen(path, wells.assign(parasites_left=left, hosts_left=1))
    return paracount.report(out, plate_map=plate_map)


def test_a_row_effect_is_not_picked_first(tmp_path):
    picks = primary_screen(tmp_path / "out").cherry_picks
    assert len(picks) > 15
    assert set(picks["well"][picks["stands_out"]]) == set(picks["well"][:2]) == {"E05", "K17"}


@pytest.mark.slow
def test_the_workbook_keeps_text_as_typed_in_libreoffice(tmp_path):
    names = ["=A1", "007", "1E5"]
    out, plate_map = save_screen(tmp_path / "out", dose_plate(potencies=dict.fromkeys(names, (1, np.inf))))
    paracount.report(out, plate_map=plate_map)
    assert shutil.which("soffice"), "install LibreOffice Calc"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(
        ["soffice", profile, "--headless", "--convert-to", "csv", out / "results.xlsx"], cwd=tmp_path, check=True
    )
    assert pd.read_csv(tmp_path / "results.csv", dtype=str)["compound"].dropna().unique().tolist() == names


def test_a_users_own_files_are_not_replaced(tmp_path):
    out = coverslips(tmp_path / "out", {"WT": 1, "KO": 0.5})
    for name in ("results.xlsx", "conditions.csv"):
        (out / name).write_text("mine")
    with pytest.raises(paracount.InputError, match=r"conditions\.csv, which paracount did not write"):
        paracount.report(out)
    (out / "conditions.csv").unlink()
    paracount.report(out)
    assert (out / "results.xlsx").read_text() == "mine"


@pytest.mark.slow
def test_another_least_load_needs_no_recount(tmp_path):
    images = {"dna": field().dna}
    paracount.leishmania(images, tmp_path / "out", pixel_size=0.5)
    paracount.report(tmp_path / "out", min_parasites=3, csv=True)
    found, expected = paracount.load(tmp_path / "out"), paracount.leishmania(images, pixel_size=0.5, min_parasites=3)
    columns = ["infected_hosts", "infection_index", "infection_index_low"]
    np.testing.assert_allclose(found.wells[columns].to_numpy(float), expected.wells[columns].to_numpy(float), rtol=1e-5)
    assert pd.read_csv(tmp_path / "out/csv/hosts.csv")["infected"].tolist() == expected.hosts["infected"].tolist()


EXPORTS = {
    "hand": ("Well;Macrophages;Infected;Amastigotes", "{well};{hosts};{infected_hosts};{parasites}"),
    "percent": ("Well,Cells,% infected", "{well},{hosts},{percent_infected:.2f}"),
    "harmony": (
        "Plate Name\tP1\n\n[Data]\nRow\tColumn\tPlane\tNuclei - Number of Objects\t"
        "Infected Cells - Number of Objects\tSpots - Number of Objects",
        "{row}\t{column}\t1\t{hosts}\t{infected_hosts}\t{parasites}",
    ),
    "columbus": (
        "PlateName,WellName,Row,Column,Cells Selected - Number of Objects,Infected - Number of Objects",
        "P1,{well},{row},{column},{hosts},{infected_hosts}",
    ),
    "cellprofiler": (
        "Count_Nuclei,Count_Parasites,ImageNumber,Metadata_Plate,Metadata_Site,Metadata_Well",
        "{hosts}.0,{parasites}.0,1,P1,1,{well}",
    ),
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_counts_from_elsewhere_are_fitted_and_compared(tmp_path, kind, capsys):
    out, plate_map = save_screen(tmp_path / "out", dose_plate())
    own, (header, line) = paracount.report(out, plate_map=plate_map), EXPORTS[kind]
    wells = own.wells.assign(
        row=own.wells["well"].map(lambda well: ord(well[0]) - 64), column=own.wells["well"].str[1:]
    )
    wells.loc[0, "hosts"] += 300
    (tmp_path / "P1.txt").write_text("\n".join([header, *(line.format(**row) for row in wells.to_dict("records"))]))
    paracount.report(tmp_path / "P1.txt", tmp_path / "old", plate_map=plate_map)
    fitted = paracount.report(tmp_path / "old")
    assert fitted.compounds["ec50"][0] == pytest.approx(own.compounds["ec50"][0], rel=0.3)
    assert fitted.wells["infection_index_low"].isna().all()
    assert run_command("evaluate", out, "--truth", tmp_path / "P1.txt") == 0
    assert "The largest differences: P1 A01" in capsys.readouterr().out
    assert (out / "agreement.html").exists()


def test_columns_that_could_be_the_same_count_are_asked_about(tmp_path):
    (tmp_path / "a.csv").write_text("Well,Count_Cells,Count_Nuclei,Count_Spots\nA1,5,6,7\n")
    with pytest.raises(paracount.InputError, match="--count-column 'Count_Cells=hosts'"):
        paracount.report(tmp_path / "a.csv", tmp_path / "out")
    assert (
        paracount.report(tmp_path / "a.csv", tmp_path / "out", count_column={"Count_Nuclei": "hosts"}).wells["hosts"][0]
        == 6
    )


@pytest.mark.slow
def test_each_kind_of_experiment_in_a_browser(browser, tmp_path):
    paracount.report(time_course(tmp_path / "course"))
    with opened(browser, tmp_path / "course") as page:
        for figure in ("super-plot", "time-course", "loads"):
            expect(page.locator(f"#{figure} .gtitle")).to_be_visible()
        page.locator("#condition-measure").select_option("percent_infected")
        expect(page.locator("#condition-table")).to_contain_text("killing")
    paracount.report(three_days(tmp_path), tmp_path / "days")
    with opened(browser, tmp_path / "days") as page:
        expect(page.locator("#curve-0 .legendtext").filter(has_text="day")).to_have_count(3)
    primary_screen(tmp_path / "screen")
    with opened(browser, tmp_path / "screen") as page:
        page.locator("#measure").select_option("b_score")
        expect(page.locator("#heat-map .gtitle")).to_contain_text("B-score")
