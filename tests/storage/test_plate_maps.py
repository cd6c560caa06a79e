"""Plate maps as people make them."""

import csv
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pytest
from helpers import cells, workbook
from hypothesis import given
from hypothesis import strategies as st

from paracount import InputError
from paracount_storage.plate_maps.reader import read_plate_map
from paracount_storage.wells import row_name, well_name

CLEAN = """well,role,compound,concentration,unit
A01,infected control,,,
A02,sample,007,0.3,uM
A03,sample,1E5,1250,uM
B01,uninfected control,,,
B02,sample,NA,2.5,uM
B03,drug control,AmB,1,uM
"""
GRIDS = """Role,1,2,3
A,infected,,
B,uninfected,,drug

Compound,1,2,3
A,,007,1E5
B,,NA,AmB

Conc. (µM),1,2,3
A,,0.3,1250
B,,2.5,1
"""


def laid(path, plates=("P1",)):
    return read_plate_map(path).laid_over([(plate, well) for plate in plates for well in ("A01", "A02")])


@pytest.fixture
def read(tmp_path):
    def read(text, plates=("P1",), encoding="utf-8"):
        (tmp_path / "map.csv").write_text(text, encoding, newline="")
        return laid(tmp_path / "map.csv", plates)

    return read


def test_a_clean_map(read):
    table = read(CLEAN)
    assert table["compound"].dropna().tolist() == ["007", "1E5", "NA", "AmB"]
    assert table["concentration"].dropna().tolist() == [0.3, 1250, 2.5, 1]
    assert table.loc[5, ["plate", "well", "role", "unit"]].tolist() == ["P1", "B03", "drug control", "uM"]


SAME = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "title, empty rows and footer": "Screen 12\nWells,96\n\n"
    + CLEAN.replace("\n", "\r\n,,,,\r\n")
    + "Checked on Monday\n",
    "case and spaces": CLEAN.replace("well,role", " WELL , Role")
    .replace("A0", "a")
    .replace("uM", "UM")
    .replace("sample", "Sample"),
    "mixed units": CLEAN.replace("0.3,uM", "300,nM").replace("1250,uM", "1.25,mM").replace("2.5,uM", "2.5,μM"),
    "units in cells": CLEAN.replace(",unit", ",").replace("0.3,uM", "300nM,").replace(",uM", " µM,"),
    "unit in the heading": CLEAN.replace("concentration,unit", "dose_uM,").replace(",uM", ","),
    "a row of sums": CLEAN + "Total,,,1253.8,\n",
    "unit typed once": CLEAN.replace(",uM", ",", 3),
    "row and column": CLEAN.replace("well,", "Row,Col,").replace("A0", "A,").replace("B0", "2,0"),
    "CellProfiler's headings": CLEAN.replace("well,role,compound", "Metadata_Well,Metadata_Well_Type,Metadata_Drug"),
    "roles under type": CLEAN.replace("role", "Type"),
    "a repeated header and row": CLEAN + "".join(CLEAN.splitlines(True)[:2]),
    "grids": GRIDS,
    "grids below captions": "Screen 12\n\n"
    + GRIDS.replace(",1,2,3", "\n,1,2,3").replace(",", ";").replace("0.3", "0,3").replace("2.5", "2,5"),
    "grids side by side": "\n".join(
        map(",,".join, zip(*(grid.splitlines() for grid in GRIDS.split("\n\n")), strict=True))
    ),
    "doses beside the names": "well,role,compound\nA1,infected,\nA2,,007 300 nM\nA3,,1E5 (1250µM)\n"
    'B1,uninfected,\nB2,,"2,5 uM NA"\nB3,drug,AmB_1uM',
    "grids with empty rows": GRIDS.replace("\n", "\n\n"),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_map_as_typed_equals_the_clean_one(read, variant):
    pd.testing.assert_frame_equal(read(SAME[variant]), read(CLEAN))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    pd.testing.assert_frame_equal(read(GRIDS, encoding=encoding), read(CLEAN))


@pytest.mark.parametrize(("name", "encoding"), [("β-lap", "utf-8"), ("µ°é", "utf-8"), ("µ°é", "cp1252")])
def test_a_short_file_keeps_its_letters(read, name, encoding):
    assert read(f"Well\tCompound\r\nA1\t{name}", encoding=encoding)["compound"].tolist() == [name]


def test_workbooks(read, tmp_path):
    role, compound, dose = ("," + grid.partition(",")[2] for grid in GRIDS.split("\n\n"))
    for sheets in (
        {"Notes": "Made on Monday", "Map": CLEAN},
        {"Sheet1": [[], *([None, None, *row] for row in cells(GRIDS))], "Copy": GRIDS},
        {"Role": role, "Compound": compound, "Dose (uM)": dose},
    ):
        pd.testing.assert_frame_equal(laid(workbook(tmp_path / "map.xlsx", **sheets)), read(CLEAN))


def test_a_workbook_is_read_without_openpyxls_private_table_of_cells(tmp_path, monkeypatch):
    class PublicSheet:
        def __init__(self, sheet):
            self.sheet = sheet

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            return getattr(self.sheet, name)

    path = workbook(tmp_path / "map.xlsx", Sheet1=[[], *([None, *row] for row in cells(GRIDS))])
    expected = read_plate_map(path).layouts["Sheet1"]
    book = SimpleNamespace(worksheets=list(map(PublicSheet, openpyxl.load_workbook(path).worksheets)))
    monkeypatch.setattr(openpyxl, "load_workbook", lambda *_, **__: book)
    pd.testing.assert_frame_equal(read_plate_map(path).layouts["Sheet1"], expected)
    assert expected["compound"].dropna().tolist() == ["007", "1E5", "NA", "AmB"]


def test_merged_cells_and_padded_numbers_read_as_excel_shows_them(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path / "map.xlsx", Map=[["compound", 1, 2, 3], ["A", "x", None, 7]]))
    book.active.merge_cells("B2:C2")
    book.active["D2"].number_format = "000"
    book.save(tmp_path / "map.xlsx")
    assert laid(tmp_path / "map.xlsx")["compound"].tolist() == ["x", "x", "007"]


def test_controls_named_in_place_of_a_compound(read):
    roles = read(",1,2,3,4\nA,DMSO,Uninfected,drug,empty\n")["role"].tolist()
    assert roles == ["infected control", "uninfected control", "sample", "empty"]


@pytest.mark.parametrize(
    ("typed", "role"),
    [
        *((typed, "infected") for typed in ("DMSO 0.5%", "0.5 % DMSO", "Infected + DMSO", "No drug", "Vehicle only")),
        *((typed, "uninfected") for typed in ("Uninfected cells", "non-infected + 1% DMSO", "Macrophages only")),
    ],
)
def test_controls_in_a_biologists_words(read, typed, role):
    for heading in ("compound", "role"):
        assert read(f"well,{heading}\nA1,{typed}")["role"].tolist() == [f"{role} control"]


@pytest.mark.parametrize(
    ("typed", "name", "dose"),
    [
        ("Cpd 17 30 µM", "Cpd 17", 30),
        ("(R)-PZQ (5 ug/ml)", "(R)-PZQ", 5),
        ("AmB 1 uM + Milt 2 uM", "AmB 1 uM + Milt 2 uM", 0),
        ("AmB 1 uM washout", "AmB 1 uM washout", 0),
        ("Cpd 12m", "Cpd 12m", 0),
        ("GSK-3nM", "GSK-3nM", 0),
    ],
)
def test_a_dose_is_taken_from_a_name_only_where_it_is_plain(read, typed, name, dose):
    well = read(f"well,compound\nA1,{typed}").fillna({"concentration": 0}).iloc[0]
    assert (well["role"], well["compound"], well["concentration"]) == ("sample", name, dose)


@pytest.mark.parametrize(
    ("typed", "doses"), [("3,125 6,25", [3.125, 6.25]), ("3.125 25", [3.125, 25]), ("1.000 10.000", [1, 10])]
)
def test_three_decimals(read, typed, doses):
    assert read("well;compound;dose\nA1;x;{}\nA2;x;{}".format(*typed.split()))["concentration"].tolist() == doses


def test_the_vehicles_unit_is_not_lent_to_a_compound(read):
    assert read("well,compound,dose\nA1,DMSO,0.5%\nA2,x,10")["unit"].fillna("").tolist() == ["%", ""]


def test_one_unit_is_kept_and_one_spelling_of_a_compound(read):
    table = read("well,drug,dose,batch\nA1:A2,Milt,5 nM,007\nA3,MILT,50 nm,\n")
    assert table[["compound", "concentration", "unit"]].to_numpy().tolist() == [
        ["Milt", dose, "nM"] for dose in (5, 5, 50)
    ]
    assert table.loc[1, "batch"] == "007"


def test_the_ways_to_give_each_plate_its_own_map(read, tmp_path):
    def compounds(table):
        return table[["plate", "compound"]].to_numpy().tolist()

    plates, expected = ("week1/p1", "007"), [["week1/p1", "x"], ["007", "y"]]
    first, second, barcodes = "well,compound\nA1,x", "compound,1,2\nA,y,", "barcode,map\nP1,first\n007,second"
    assert compounds(read("barcode,well,compound\n007,A1,y\nP1,A1,x", plates)) == expected
    assert compounds(read(f"Plate: P1\n{second.replace('y', 'x')}\n\nBarcode,007\n{second}", plates)) == expected
    assert compounds(laid(workbook(tmp_path / "a.xlsx", **{"P1": first, "007": second}), plates)) == expected
    assert compounds(laid(workbook(tmp_path / "b.xlsx", key=barcodes, first=first, second=second), plates)) == expected
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps/first.csv").write_text(first)
    workbook(tmp_path / "second.xlsx", Sheet1=second)
    assert compounds(read(barcodes, plates)) == expected
    assert compounds(read(first, plates)) == [["week1/p1", "x"], ["007", "x"]]
    assert compounds(laid(workbook(tmp_path / "c.xlsx", P1=first), plates)) == expected[:1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no wells"),
        ("well,compound\n", "lists no wells"),
        (CLEAN.replace("A02", "A0Z"), "line 3, cell A3 is 'A0Z', which is not a well"),
        (CLEAN.replace("A02", ""), "cell A3 is empty"),
        (CLEAN.replace("A02", "A1"), "cell C2 and .*cell C3 say different things of well A01"),
        (CLEAN.replace("1250", '"1,250"'), "cell D4: the concentration is 1,250, which could be thousands or decimals"),
        (SAME["semicolons and decimal commas"].replace("1250", "1.250"), "1.250, which could be thousands"),
        ("well;compound;dose\nA1;x;100\nA2;x;1.000", "1.000, which could be thousands"),
        (CLEAN.replace("0.3", "0,3"), "cell F3 lies beyond the last heading"),
        (CLEAN.replace("0.3", "high"), "cell D3: the concentration is 'high', which is not a number"),
        (CLEAN.replace("0.3", "-6.5"), "neither a logarithm"),
        (CLEAN.replace("0.3", "3 nM"), "cell D3 is in nM, but its unit is given as uM"),
        (CLEAN.replace("0.3,uM", "3,nM").replace("2.5,uM", "2.5,"), "cell D6 has no unit, and the map uses nM and uM"),
        (CLEAN.replace("1E5,1250,uM", "007,5,ug/ml"), "both of 007, with units that do not convert"),
        (CLEAN.replace("1E5,1250", "007,"), "both of 007, with a concentration in only one"),
        (CLEAN.replace("1E5", ""), "cell D4 gives a concentration, but its row names no compound"),
        (CLEAN.replace("1E5", "#REF!"), "spreadsheet error"),
        (CLEAN.replace("1E5", '"1E5'), "cell C4 opens a quote that never ends"),
        (CLEAN.replace("drug control", "positive control"), "cell B7 is 'positive control', which laboratories use"),
        (CLEAN.replace("unit", "Compound"), "cell E1 is a second column"),
        ("plate,well,compound\nP1,A1,x\n,A2,y", "cell A3 names no plate"),
        (",1,2\nA,x,Positive ctrl", "cell C2 is 'Positive ctrl', which laboratories use for opposite things"),
        (",1,2\nA,x,Uninfected + AmB", "cell C2 is 'Uninfected . AmB', which would pass for a cure"),
        (",1,2\nA,DMSO 0.5%,DMSO 5%", "cell B2 and .*cell C2 hold the vehicle at different strengths"),
        ("well,compound,Strain\nA1,DMSO,LV9\nA2,x,Dd8", r"more than one Strain \(LV9, Dd8\)"),
        ("well,exclude\nA1,perhaps", "cell B2 is 'perhaps'"),
        (GRIDS.replace("B,,NA", "C,,NA"), "cell A7 is 'C' where row B is due"),
        (GRIDS.replace("B,,NA", ",,NA"), "cell A7 is empty where row B is due"),
        (GRIDS.replace("AmB", "AmB,x"), "cell E7 holds 'x', in a column that has no number"),
        (GRIDS.replace("Role", "compound"), "cell A5 starts a second grid"),
        ("plate,well\nP2,A1", "is for plates P2, but the images are of plates P1"),
        ("well,compound\nH12,x", "is for wells H12, but the images are of wells A01, A02"),
        ("plate,layout\nP1,absent", "cell B2 names the map absent, but no sheet or file"),
        ("plate,layout\nP1,map", "must hold the wells of just one map"),
    ],
)
def test_a_doubtful_map_is_refused_with_its_cell_and_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_unusable_workbooks(tmp_path):
    (tmp_path / "text.xlsx").write_text(CLEAN)
    vast = workbook(tmp_path / "vast.xlsx", Map=[*[[]] * 1000, {16_000: "stray"}])
    for path, message in (
        (tmp_path / "text.xlsx", "damaged"),
        (vast, "limit of 10,000,000"),
        (tmp_path / "a.xls", "save it"),
    ):
        with pytest.raises(InputError, match=message):
            read_plate_map(path)


NAMES = st.sampled_from(["007", "1E5", "NA", "=1+1", "a,b;c", 'say "x"', "<b>", "β-lap", "A", "1", "2"])


@given(
    st.dictionaries(
        st.tuples(st.integers(1, 32), st.integers(1, 48)), st.tuples(NAMES, st.integers(1, 999)), min_size=1
    ),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_any_layout_survives_as_a_list_or_as_grids(tmp_path, wells, delimiter, as_grids):
    def typed(position, part):
        name, hundredths = wells.get(position, ("", 0))
        return name and (name, f"{hundredths / 100} uM".replace(".", "," if delimiter == ";" else "."))[part]

    rows = [
        ["Well", "Compound", "Dose"],
        *([f"{row_name(r)}{c}", typed((r, c), 0), typed((r, c), 1)] for r, c in wells),
    ]
    if as_grids:
        rows = [
            [row_name(r) if r else heading, *(typed((r, c), part) if r else c for c in range(1, 49))]
            for part, heading in enumerate(("Compound", "Dose"))
            for r in range(33)
        ]
    with (tmp_path / "map.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    table = read_plate_map(tmp_path / "map.csv").layouts[None]
    assert table[["well", "compound", "concentration"]].to_numpy().tolist() == [
        [well_name(*position), name, hundredths / 100] for position, (name, hundredths) in sorted(wells.items())
    ]


@given(
    st.sampled_from([CLEAN, GRIDS]),
    st.lists(st.tuples(st.integers(0, 170), st.sampled_from([*',;\n"19A:', ""])), max_size=5),
)
def test_a_mangled_map_is_read_or_refused(read, text, edits):
    for place, letter in edits:
        text = text[:place] + letter + text[place + 1 :]
    try:
        assert not read(text).duplicated(["plate", "well"]).any()
    except InputError as error:
        assert "map.csv" in str(error)


@pytest.fixture
def public(real_data):
    return lambda name: read_plate_map(real_data / "formats/platemaps" / name).layouts


@pytest.mark.parametrize(
    ("file", "wells", "others", "first"),
    [
        ("plater/example-1.csv", 96, 2, {"compound": "A", "concentration": 100, "Bacteria": "E. coli"}),
        ("plater/96/weirdCharacters.csv", 4, 1, {"values": "#a"}),
        ("tidyplate/96/weirdCharacters.xlsx", 4, 1, {"values": "#a"}),
        ("tidyplate/example_96_well.csv", 96, 7, {"coat_value": "0.1"}),
        ("tidyplate/example_96_well.xlsx", 96, 7, {"coat_value": "0.1"}),
        ("tidyplate/example_384_well.xlsx", 384, 3, {"coat_protein": "antigen"}),
        ("tidyplate/example_1536_well.xlsx", 1536, 3, {"coat_protein": "antigen"}),
        ("jump/JUMP-Target-1_compound_platemap.tsv", 384, 2, {"solvent": "DMSO"}),
        ("pycytominer/metadata/platemap_NF1_CP.csv", 8, 4, {"well": "C06", "genotype": "WT"}),
        ("cellprofiler/1049_Metadata.csv", 96, 3, {"well": "A01", "SBS_Controls": "-1"}),
        ("wellmap/std_curve.csv", 18, 1, {"Cq": "24.180858612060547"}),
    ],
)
def test_public_maps(public, file, wells, others, first):
    for table in public(file).values():
        assert table.shape == (wells, 6 + others)
        assert table.loc[0, list(first)].to_dict() == first


def test_particulars_of_public_maps(public):
    for file, wells in (
        ("plater/384/allWellIds.csv", 384),
        ("plater/1536/allWellIds.csv", 1536),
        ("tidyplate/1536/allWellIds.xlsx", 1536),
    ):
        table = public(file)[next(iter(public(file)))]
        assert (table["values"] == table["well"]).sum() == wells
    partial = public("plater/96/wellIdsAndEmptyWells.csv")[None]
    assert (partial["compound"] == partial["well"]).all()
    assert not partial["well"].str.match("C02|H").any()
    last = public("plater/example-1.csv")[None].query("well.str.endswith('12')")
    assert (last["compound"].count(), last["concentration"].tolist()) == (0, [0] * 8)
    assert public("jump/JUMP-Target-1_compound_platemap.tsv")[None]["broad_sample"].isna().sum() == 64
    assert list(public("tidyplate/example_96_well.xlsx")) == ["Sheet1", "Sheet2", "Sheet3"]
    for file, sizes in (
        ("tidyplate/multisheet_example.xlsx", {"data_1": 6, "data_2": 12, "data_3": 12}),
        ("pycytominer/barcode_platemap.csv", {"1": 8}),
    ):
        assert {name: len(table) for name, table in public(file).items()} == sizes
    for file, message in (
        ("plater/96/missingMiddleRow.csv", "row D is due"),
        ("plater/96/oneExtraColumn.csv", "a column that has no number"),
        ("tidyplate/96/badRowName.xlsx", "'x' where row D is due"),
    ):
        with pytest.raises(InputError, match=message):
            public(file)
