"""Wells are pooled only if nothing in the map tells them apart."""

import io
import math
import zipfile
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import pytest
from helpers import run_command, workbook
from screens import drawn_counts, save_run

import paracount
from paracount.assays.leishmania.simulation.drugs import drug_plate
from paracount.readouts.wells.criteria import Criteria
from paracount.readouts.wells.infection import pool_wells
from paracount.readouts.wells.readout import WellReadout
from paracount.readouts.wells.screening import screen_tables
from paracount_storage.plate_maps.reader import read_plate_map

RIGHT = {"Active": "hit", "Toxic": "toxic", "Inactive": "inactive"}


def demo_plate(plate="P1"):
    """The wells of `paracount demo`: rows B and C hold a compound with an EC50 of 1.2 uM."""
    rows = [
        (well.name, well.role, well.compound, well.dose_um, well.scene.infected_share / 0.85, well.scene.hosts / 170)
        for well in drug_plate()
    ]
    columns = ["well", "role", "compound", "concentration", "parasites_left", "hosts_left"]
    return pd.DataFrame(rows, columns=columns).assign(plate=plate)


def one_compound(ec50s, plate="P1"):
    """The same wells, all of compound x. `ec50s` are by row."""
    wells = demo_plate(plate).assign(hosts_left=1.0)
    left = 1 / (1 + wells["concentration"] / wells["well"].str[0].map(dict(zip("BCDEFG", ec50s, strict=True))))
    return wells.assign(compound=np.where(left.notna(), "x", None), parasites_left=left.fillna(wells["parasites_left"]))


def halves(wells, first, second):
    return np.where(wells["well"] < "E", first, second)


def as_map(wells):
    return wells.drop(columns=["parasites_left", "hosts_left"])


@pytest.fixture
def judge(tmp_path):
    """The compounds of `wells`, given a map as a table or a file."""

    def judge(wells, plate_map=None, seed=0, **stated):
        if plate_map is None or isinstance(plate_map, pd.DataFrame):
            (as_map(wells) if plate_map is None else plate_map).to_csv(tmp_path / "map.csv", index=False)
            plate_map = tmp_path / "map.csv"
        read, counts = (
            read_plate_map(plate_map, stated),
            pool_wells(drawn_counts(wells, seed)["fields"].assign(excluded=False)),
        )
        layout = read.laid_over(zip(counts["plate"], counts["well"], strict=True))
        judge.tables, _ = screen_tables(counts, layout, Criteria(), read.meanings, {}, None)
        return judge.tables["compounds"].set_index("compound")

    return judge


def assert_right(compounds, unit="uM"):
    assert compounds["call"].to_dict() == RIGHT
    assert compounds.loc["Active", "ec50"] == pytest.approx(1.2, rel=0.2)
    assert compounds["unit"].fillna("")["Active"] == unit


@pytest.mark.parametrize(
    "heading",
    [
        "uM",
        "[drug] uM",
        "Concentração (µM)",
        "Concentración (µM)",
        "concentration \uff08uM\uff09",
        "concentation (uM)",
        "浓度 (μM)",
        "Menge_uM",
        "concentration u M",
    ],
)
def test_doses_under_any_heading(judge, heading):
    plate_map = as_map(demo_plate()).rename(columns={"concentration": heading})
    assert_right(judge(demo_plate(), plate_map.assign(**{"Stock (mM)": 10, "number": range(60)})))


@pytest.mark.parametrize("typed", [lambda doses: doses, lambda doses: np.log10(doses * 1e-6).round(2)])
def test_a_series_with_no_unit_is_named_and_the_option_settles_it(judge, typed):
    wells = demo_plate()
    plate_map = as_map(wells).drop(columns="concentration").assign(Menge=typed(wells["concentration"]))
    with pytest.raises(
        paracount.InputError, match=r"looks like doses.* Menge. If it does, add --map-column Menge=conc"
    ):
        judge(wells, plate_map)
    assert judge(wells, plate_map, menge="ignore").loc["Active", "doses"] == 0
    assert_right(judge(wells, plate_map.assign(Menge=wells["concentration"]), Menge="concentration"), unit="")


def test_steps_of_a_dilution_are_not_averaged(judge):
    wells = demo_plate().query("well.str[0] in ['B', 'F'] or role != 'sample'")
    plate_map = as_map(wells).drop(columns="concentration").assign(step=wells["well"].str[1:].astype(int) - 2)
    calls = judge(wells, plate_map)["call"]
    assert calls[["Active (step 1)", "Active (step 8)", "Inactive"]].tolist() == ["hit", "inactive", "inactive"]


ECHO = (
    "Source Plate Name,Source Well,Source Concentration,Source Concentration Units,Destination Plate Name,"
    "Destination Plate Barcode,Destination Well,Destination Concentration,Destination Concentration Units,"
    "Sample ID,Sample Name,Transfer Volume,Actual Volume,Transfer Status\n"
)


def echo_report(path, *, dosed=True):
    """With nameless backfills of DMSO, a transfer that failed, and a footer."""
    failed, made = [], []
    for well in demo_plate().query("role != 'uninfected control'").itertuples():
        place = f"Destination[1],,{well.well}"
        if well.role == "sample":
            dose, volume = f"{well.concentration * 1e-6:g},M" if dosed else "0,N/A", well.concentration * 5
            line = f"S[1],{well.well},0.01,M,{place},{dose},,{well.compound},{volume:g}"
            failed += [f"{line},0,MM0202007: no fluid\n"] * (well.well == "B03")
            made += [f"{line},{volume:g},\n"] * (well.well != "B03")
        made.append(f"S[1],P24,0,N/A,{place},0,N/A,,N/A,50,50,\n")
    parts = ["Run ID,7\n\n[EXCEPTIONS]\n", ECHO, *failed, "\n[DETAILS]\n", ECHO, *made, "\nInstrument Name,E5XX\n"]
    path.write_text("".join(parts))
    return path


def test_an_echo_report(judge, tmp_path):
    assert_right(judge(demo_plate(), echo_report(tmp_path / "echo.csv")))
    (wells,) = read_plate_map(tmp_path / "echo.csv").layouts.values()
    assert wells["well"][wells["exclude"]].tolist() == ["B03"]
    assert wells["well"][wells["role"] == "infected control"].tolist() == [f"{row}02" for row in "BCDEFG"]
    with pytest.raises(paracount.InputError, match=r"looks like doses.*Transfer Volume"):
        read_plate_map(echo_report(tmp_path / "echo.csv", dosed=False))


def d300_sheets(partnered=()):
    places = ["Plate", "Plate ID", "Dispensed\nwell", "Dispensed\nrow", "Dispensed\ncol", "Fluid name"]
    fluids = [*RIGHT, "Partner"]
    wide = [[*places, "Concentration", *(f"Conc. (µM)\n{name}" for name in fluids), "Volume (nL)\nDMSO normalization"]]
    long = [[*places, "Start time", "Dispensed conc.", "Conc. units"]]
    for number, well in enumerate(demo_plate().query("role != 'uninfected control'").itertuples()):
        place = [1, None, well.well, well.well[0], int(well.well[1:])]
        held = {well.compound: well.concentration} if well.role == "sample" else {}
        held |= {"Partner": 10} if held and well.well[0] in partnered else {}
        single = next(iter(held.items())) if len(held) == 1 else ("2 Fluids" if held else None, None)
        wide.append([*place, *single, *map(held.get, fluids), 30])
        long += [[*place, name, f"10:00:{number:02}", dose, "µM"] for name, dose in held.items()]
        long.append([*place, "DMSO normalization", "10:02:00", None, None])
    return {"Plate 1": [["Active", 1, 2], ["A", 1, 2]], "Tabular": wide, "Tabular detail": long}


def xml_workbook(path, **sheets):
    def row(values):
        cells = (
            f'<Cell ss:Index="{column}"><Data>{escape(str(value))}</Data></Cell>'
            for column, value in enumerate(values, 1)
            if value is not None
        )
        return f"<Row>{''.join(cells)}</Row>"

    space = "urn:schemas-microsoft-com:office:spreadsheet"
    parts = (
        f'<Worksheet ss:Name="{name}"><Table>{"".join(map(row, rows))}</Table></Worksheet>'
        for name, rows in sheets.items()
    )
    path.write_text(f'<Workbook xmlns="{space}" xmlns:ss="{space}">{"".join(parts)}</Workbook>', "utf-8")
    return path


@pytest.mark.parametrize("detail", [True, False])
@pytest.mark.parametrize(("save", "name"), [(workbook, "d300.xlsx"), (xml_workbook, "d300.xml")])
def test_a_d300_report(judge, tmp_path, save, name, detail):
    def report(partnered):
        sheets = {key: rows for key, rows in d300_sheets(partnered).items() if detail or key != "Tabular detail"}
        return save(tmp_path / name, **sheets)

    assert_right(judge(demo_plate("monday"), report(())))
    assert judge(demo_plate(), report("C"))["doses"].to_dict() == dict.fromkeys([*RIGHT, "Active + Partner 10 uM"], 8)


@pytest.mark.parametrize("headings", [("compound_2", "concentration_2"), ("Drug B", "Drug B conc (µM)")])
def test_a_compound_is_inactive_alone_and_active_with_its_partner(judge, headings):
    wells = one_compound([1.2] * 3 + [math.inf] * 3).assign(unit="uM")
    partnered = (wells["well"] < "E") & (wells["role"] == "sample")
    wells[headings[0]], wells[headings[1]] = np.where(partnered, "y", "none"), 10 * partnered
    compounds = judge(wells)
    assert compounds["call"].to_dict() == {"x + y 10 uM": "hit", "x": "inactive"}
    assert compounds["ec50"].iloc[0] == pytest.approx(1.2, rel=0.25)


def test_compounds_diluted_together_make_one_curve(judge):
    wells = one_compound([1.2] * 6)
    wells["drug 2"] = wells["compound"].replace("x", "y")
    wells["dose 2"] = wells["concentration"] * halves(wells, 2, 0.5)
    assert judge(wells)["doses"].to_dict() == {"x + y (1:2)": 8, "x + y (1:0.5)": 8}


@pytest.mark.parametrize(
    ("heading", "values", "label"),
    [
        ("time", ("24h", "48h", "72h"), "{}"),
        ("time", (24, 48, 72), "time {}"),
        ("Zeit", ("früh", "mittel", "spät"), "{}"),
    ],
)
def test_plates_of_three_times_give_three_ec50s(judge, heading, values, label):
    ec50s = dict(zip(values, (4, 1.2, 0.4), strict=True))
    plates = [one_compound([ec50] * 6, f"P1_{value}").assign(**{heading: value}) for value, ec50 in ec50s.items()]
    found = judge(pd.concat(plates, ignore_index=True))["ec50"].to_dict()
    assert found == pytest.approx({f"x ({label.format(value)})": ec50 for value, ec50 in ec50s.items()}, rel=0.25)


@pytest.mark.parametrize("heading", ["genotype", "line", "parasite line", "condition", "strain", "cepa", "系统"])
def test_two_lines_on_a_plate_each_have_their_own_controls(judge, heading):
    wells = one_compound([1.2] * 3 + [math.inf] * 3)
    wells[heading] = halves(wells, "WT", "KO")
    wells["parasites_left"] *= halves(wells, 1, 0.45)
    compounds = judge(wells)
    assert compounds["call"].to_dict() == {"x (WT)": "hit", "x (KO)": "inactive"}
    assert compounds["ec50"].iloc[0] == pytest.approx(1.2, rel=0.25)
    assert judge.tables["plates"].loc[0, ["wells", "infected_wells"]].tolist() == [60, 3]


def test_an_unknown_column_divides_series_of_other_doses_and_single_wells(judge):
    wells = one_compound([0.3] * 3 + [9] * 3)
    wells["concentration"] *= halves(wells, 1, 1.5)
    assert list(judge(wells.assign(cepa=halves(wells, "a1", "b7"))).index) == ["x (a1)", "x (b7)"]
    wells = demo_plate().assign(concentration=10, hosts_left=1.0).query("well.str[0] < 'D' or role != 'sample'")
    wells["compound"] = ("c" + wells["well"].str[1:]).where(wells["role"] == "sample")
    wells["parasites_left"] = 1.0 * ((wells["role"] != "uninfected control") & (wells["well"] != "B05"))
    calls = judge(wells.assign(cepa=wells["well"].str[0].map({"B": "WT", "C": "KO"})))["call"]
    assert calls[calls == "hit"].index.tolist() == ["c05 (WT)"]


def test_a_condition_that_restates_the_treatment_leaves_curves_whole(judge):
    wells = demo_plate().assign(unit="uM")
    assert_right(judge(wells.assign(condition=np.where(wells["concentration"] > 1, "high", "low"))))


def idle_columns(wells, rng):
    """What people keep in a map besides what the wells hold."""
    size, rows = len(wells), wells["well"].str[0].map(ord)
    return {
        "notes": rng.choice(["", "", "", "", "bubble", "edge"], size),
        "operator": wells["plate"].map({"P1": "Ana", "P2": "Ben"}),
        "Bearbeiter": rng.choice(["Ana", "Ben"], size),
        "replicate": rows % 2 + 1,
        "réplica": (rows % 2).map({0: "a", 1: "b"}),
        "tube barcode": rng.integers(10**7, 10**8, size),
        "from": rng.permutation(wells["well"]),
        "volume (nL)": rng.choice([25, 50, 100], size),
        "line": range(size),
        "time": [f"10:{minute % 60:02}" for minute in range(size)],
        "Stock (mM)": rng.choice([1, 10], size),
        "lote": wells["plate"].map({"P1": "k4", "P2": "k9"}),
    }


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.slow
def test_any_map_is_read_rightly_or_refused_for_its_doses(judge, seed):
    rng = np.random.default_rng(seed)
    matters, dose, factor = seed % 2, *("".join(rng.choice(list("bfgjkwzñж"), 6)) for _ in range(2))
    ec50s = [1.2] * 3 + [12 if matters else 1.2] * 3
    wells = pd.concat([one_compound(ec50s, plate) for plate in ("P1", "P2")[: rng.integers(1, 3)]], ignore_index=True)
    wells.loc[rng.choice(wells.index[wells["role"] == "sample"]), "parasites_left"] = 1  # A well that missed its dose.
    heading = ["dose", f"{dose} (µM)", f"{dose}_uM", dose, "Konzentration"][seed // 2]
    plate_map = as_map(wells).rename(columns={"concentration": heading})
    plate_map = plate_map.assign(**idle_columns(wells, rng), **{factor: halves(wells, "uno", "dos")})
    plate_map = plate_map[rng.permutation(plate_map.columns)]
    if heading == dose:
        with pytest.raises(paracount.InputError, match=dose):
            judge(wells, plate_map, seed)
    else:
        right = {"x (uno)": 1.2, "x (dos)": 12} if matters else {"x": 1.2}
        assert judge(wells, plate_map, seed)["ec50"].to_dict() == pytest.approx(right, rel=0.5)


def test_idle_columns_leave_a_map_with_no_doses_alone(judge):
    wells = one_compound([1.2] * 6)
    wells["parasites_left"] = wells["parasites_left"].mask(wells["role"] == "sample", 0.2)
    plate_map = as_map(wells).drop(columns="concentration").assign(**idle_columns(wells, np.random.default_rng(0)))
    assert judge(wells, plate_map)["wells"].to_dict() == {"x": 48}


def test_other_columns_where_controls_or_wells_are_missing(judge):
    wells = demo_plate().assign(unit="uM")
    plate_map = as_map(wells).assign(**idle_columns(wells, np.random.default_rng(0)))
    assert judge(wells, plate_map[plate_map["role"] == "sample"])["call"].isna().all()
    assert_right(judge(wells, plate_map[plate_map["well"] < "G"]))


@pytest.mark.slow
def test_the_summary_names_the_columns_and_the_option_stays_with_the_results(tmp_path, capsys):
    wells, plate_map = one_compound([0.3] * 3 + [9] * 3), tmp_path / "map.csv"
    out = save_run(tmp_path / "out", drawn_counts(wells))
    translated = as_map(wells).rename(columns={"well": "Poço", "compound": "Composto", "concentration": "uM"})
    translated.assign(cepa=halves(wells, "WT", "KO"), notes="ok").to_csv(plate_map, index=False)
    options = ["report", out, "--plate-map", plate_map]
    for advice, answer in (("HEADING=well", "poço=well"), ("HEADING=compound", "Composto=compound")):
        assert run_command(*options) == 2
        assert advice in capsys.readouterr().err
        options += ["--map-column", answer]
    assert run_command(*options) == 0
    printed = capsys.readouterr().out
    for words in (
        "Poço as well",
        "uM as concentration",
        "cepa as condition",
        "copied to wells.csv: notes",
        "cepa=ignore",
    ):
        assert words in printed
        assert words in (out / "report.html").read_text()
    for given, names in (({"Cepa": "ignore"}, ["x"]), (None, ["x"]), ("cepa=condition", ["x (WT)", "x (KO)"])):
        results = paracount.report(out, map_column=given)
        assert results.compounds["compound"].tolist() == names
        assert "Composto as compound" in WellReadout().printed_summary(results.tables, results.run)
    for given, message in (("notes=compound", "Give the map again"), ("notes", "takes HEADING=MEANING")):
        with pytest.raises(paracount.InputError, match=message):
            paracount.report(out, map_column=given)
    with pytest.raises(paracount.InputError, match="has no column typo"):
        paracount.report(out, plate_map=plate_map, map_column=["Poço=well", "typo=ignore"])


def test_limits_count_what_a_file_expands_to(tmp_path):
    texts = {
        "well,compound\n" + "A01:AF48,x\n" * 5000: "1,000,000 wells",
        f'well,compound\n"{"A01:AF48," * 5000}A1",x': "again and again",
        f"well,{','.join(f'c{n}' for n in range(5000))}\n" + "A1,x\n" * 5000: "10,000,000 cells",
    }
    for text, message in texts.items():
        (tmp_path / "map.csv").write_text(text)
        with pytest.raises(paracount.InputError, match=message):
            read_plate_map(tmp_path / "map.csv")
    barcodes = [["barcode", "layout"], *([f"P{n}", "all"] for n in range(700))]
    with pytest.raises(paracount.InputError, match="1,000,000 wells"):
        read_plate_map(workbook(tmp_path / "map.xlsx", key=barcodes, all="well,compound\nA01:AF48,x"))
    small = zipfile.ZipFile(io.BytesIO(workbook(tmp_path / "map.xlsx", Map="well,compound\nA1,x").read_bytes()))
    with zipfile.ZipFile(tmp_path / "map.xlsx", "w") as merged:
        for name in small.namelist():
            block = b'</sheetData><mergeCells><mergeCell ref="A3:XFD1048576"/></mergeCells>'
            merged.writestr(name, small.read(name).replace(b"</sheetData>", block))
    with pytest.raises(paracount.InputError, match="merged or linked cells"):
        read_plate_map(tmp_path / "map.xlsx")


def test_the_real_cases(judge, real_data):
    assert_right(judge(demo_plate(), real_data / "cases/echo-transfer-report.csv"))
    assert_right(judge(demo_plate(), real_data / "cases/d300-report.xlsx"), unit="")
    calls = judge(demo_plate(), real_data / "cases/two-drugs-a-well.csv")["call"]
    assert calls.to_dict() == {"drugA + partner 10 uM": "hit", "drugA": "inactive"}
