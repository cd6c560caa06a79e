"""A results folder stays right under odd names, replaced images and files that were edited since."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import tifffile
from helpers import field, run_command
from hypothesis import given
from hypothesis import strategies as st

import paracount
from paracount_storage.results.folder import picture_name

STORED = Path(__file__).parents[1] / "stored/version1"
PICTURES = {"overlays": True, "labels": True, "geojson": True}
LATIN_1 = os.fsdecode(b"Jos\xe9")


def save_fields(folder, *names, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        tifffile.imwrite(folder / f"{name}.tif", field(seed, height_px=200, width_px=200, hosts=8).dna)
    return folder


def run(images, out, **options):
    return paracount.leishmania(images, out, pixel_size=0.5, device="cpu", **options)


def pictures(out):
    return sorted(f"{path.parts[-3]}/{path.name}" for path in out.glob("[!.]*/*/*"))


def page_tables(out):
    return json.loads(re.search(r'id="tables"[^>]*>(.*?)</script>', (out / "report.html").read_text())[1])


@pytest.mark.parametrize("shards", [[None], ["1/2", "2/2"]], ids=["whole", "shards"])
@pytest.mark.slow
def test_only_pictures_of_what_was_counted_stay(tmp_path, shards, monkeypatch):
    # Otherwise the changed fields would change the plate's calibration, and all would be counted again.
    monkeypatch.setattr("paracount.assays.leishmania.calibration._is_infected", lambda measurements: False)
    images, out = save_fields(tmp_path / "in", "kept", "replaced", "spoilt", "gone"), tmp_path / "out"
    # The first field has the well's preview, and so is counted again if another takes its place.
    save_fields(images, "first")
    for shard in shards:
        run(images, out, shard=shard, settings={"nucleus_diameter_um": 10}, **PICTURES)
    assert len(pictures(out)) == 15
    save_fields(images, "replaced", seed=1)
    (images / "spoilt.tif").write_bytes(b"")
    (images / "gone.tif").rename(images / "ice.tif")
    for shard in shards:
        run(images, out, shard=shard, settings={"nucleus_diameter_um": 10})
    files = paracount.report(out).run["files"]
    kinds = ("geojson/{}.geojson", "labels/{}.ome.zarr", "overlays/{}.jpg")
    assert pictures(out) == [kind.format(name) for kind in kinds for name in ("first", "kept")]
    assert sum("/" in file for file in files) == 6


def test_long_names_get_their_pictures(tmp_path):
    names = ["ж" * 52, "ж" * 120 + "а", "ж" * 120 + "б"]  # noqa: RUF001
    run(save_fields(tmp_path / ("щ" * 100), *names), tmp_path / "out", **PICTURES)
    assert len(pictures(tmp_path / "out")) == 9
    linked = [file for file in paracount.load(tmp_path / "out").run["files"] if file.startswith("overlays/")]
    assert [(tmp_path / "out" / file).is_file() for file in set(linked)] == [True] * 3


@pytest.mark.slow
@given(st.text(min_size=1, max_size=300), st.integers(1, 40))
def test_any_name_gives_a_file_name_that_fits(name, depth):
    plate = "/".join([name.replace("/", "_")] * depth)
    path = picture_name("labels", plate, name)
    assert max(len(part.encode()) for part in path.split("/")) <= 255
    assert len(path.encode()) < 2400
    assert ".." not in path.split("/")
    assert path != picture_name("labels", plate, name + "x")


def test_short_names_keep_the_pictures_of_the_first_release():
    assert picture_name("overlays", "a/é", "x y..z") == "overlays/a/%C3%A9/x y%2E%2Ez.jpg"


@pytest.mark.slow
def test_folders_named_in_latin_1_and_control_characters(tmp_path):
    images, out = save_fields(tmp_path / LATIN_1 / "in", LATIN_1, "c\x1b\x07", "d\re"), tmp_path / LATIN_1 / LATIN_1
    (images / f"bad {LATIN_1}.tif").write_bytes(b"")
    (plate_map := tmp_path / f"{LATIN_1}.csv").write_text("well,compound\nA01,x\n")
    words = ["leishmania", images, "-o", out, "--pixel-size", "0.5", "--overlays", "--labels", "--geojson"]
    strict = os.environ | {"PYTHONIOENCODING": "ascii:strict"}
    done = subprocess.run([sys.executable, "-m", "paracount", *words], env=strict, capture_output=True, check=False)
    assert done.returncode == 3, done.stderr
    again = run(images, out)
    assert again.run["fields_reused"] == 3
    assert "José.tif" in again.fields["error"].dropna().item()
    assert paracount.report(out).fields["field"].tolist() == again.fields["field"].tolist()
    assert paracount.load(out).fields["hosts"].sum() == len(paracount.load(out).hosts) > 0
    wells = save_fields(tmp_path / "wells", "P1_A01_s1")
    assert run_command("leishmania", wells, "-o", out / "2", "--plate-map", plate_map, "--shard", "1/1") == 0
    assert run_command("report", out / "2") == 0


@pytest.mark.slow
def test_nothing_to_be_shared_names_a_folder_above_the_input(tmp_path):
    private = tmp_path / "Jane Doe"
    images = save_fields(private / "in", "P1_A01_s1")
    (private / "map.csv").write_text("well,compound\nA01,x\n")
    model = shutil.copy(Path(paracount.__file__).parent / "models/leishmania.npz", private)
    run(images, private / "a", plate_map=private / "map.csv", model=model, overlays=True)
    run(save_fields(private / "other", "P2_A01_s1"), private / "b")
    paracount.report([private / "a", private / "b"], private / "merged")
    for out in (private / "a", private / "merged"):
        texts = [file.read_text() for file in (out / "report.html", *out.glob("*.csv"))]
        texts += [pd.read_parquet(file).to_csv() for file in out.glob("*.parquet")]
        assert not any("Jane" in text or tmp_path.name in text for text in texts)


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(STORED / "plate", tmp_path / "plate"))


def test_reporting_again_takes_the_first_releases_paths_out_of_errors(stored):
    fields = pd.read_csv(stored / "fields.csv", dtype=str)
    fields.loc[2, ["status", "error"]] = ["failed", "/images/plate/x.jpg is damaged"]
    fields.to_csv(stored / "fields.csv", index=False)
    assert paracount.report(stored).fields["error"][2] == "plate/x.jpg is damaged"
    assert "/images/" not in (stored / "fields.csv").read_text()


def save_again(path, change, delimiter=",", encoding="utf-8"):
    rows = list(csv.reader(path.read_text().splitlines()))
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([[*map(change, row)] for row in rows] + [[""] * len(rows[0])])


@pytest.mark.parametrize(("name", "summary"), [("plate", "wells"), ("slide", "slides")])
@pytest.mark.parametrize(("delimiter", "encoding"), [(";", "utf-8-sig"), (",", "cp1252"), ("\t", "utf-16")])
def test_fields_saved_by_a_spreadsheet_give_the_same_results(tmp_path, name, summary, delimiter, encoding):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    paracount.report(folder)
    before = paracount.load(folder)

    def localised(cell):
        return cell.upper() if cell in ("True", "False") else cell.replace(".", ",")

    save_again(folder / "fields.csv", localised, delimiter, encoding)
    pd.testing.assert_frame_equal(paracount.load(folder).fields, before.fields)
    paracount.report(folder)
    pd.testing.assert_frame_equal(paracount.load(folder).tables[summary], before.tables[summary])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("False", "FALSCH", "is FALSCH where True or False should be"),
        ("9", "nine", "hosts is nine where a count should be"),
        ("9", "", "hosts is empty where a count should be"),
        ("hosts", "cells", "no column hosts"),
        ("P1", "1", "no longer has the plate P1"),
        ("P1_A02_s1", "2 Jan", "no longer has the field P1_A02_s1"),
    ],
)
def test_fields_that_were_altered_get_a_message(stored, old, new, message):
    save_again(stored / "fields.csv", lambda cell: new if cell == old else cell)
    for read in (paracount.load, paracount.report):
        with pytest.raises(paracount.InputError, match=message):
            read(stored)


@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        '["format_version", "paracount_version", "settings", "files", "complete"]',
        (STORED / "plate/run.json").read_text().replace('"cpu"', "[" * 500 + "]" * 500),
        (STORED / "plate/run.json").read_text().replace('"min_z_prime"', '"unheard_of"'),
    ],
    ids=["deep", "list", "deep member", "criterion"],
)
def test_an_odd_record_gets_a_message(stored, text):
    (stored / "run.json").write_text(text)
    with pytest.raises(paracount.InputError, match=r"run\.json|no parameter unheard_of"):
        paracount.report(stored)


@pytest.mark.parametrize("key", ["format_version", "settings", "files", "calibration", "started", "text_columns"])
@pytest.mark.parametrize("value", [[5], {"a": 5}])
def test_a_record_with_a_wrong_value_names_it(stored, key, value):
    (stored / "run.json").write_text(json.dumps(json.loads((stored / "run.json").read_text()) | {key: value}))
    with pytest.raises(paracount.InputError, match=f"damaged: {key}"):
        paracount.report(stored)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("border" + ".a" * 990 + " = 1", "border must be|nested too deeply"),
        ("min_parasites = " + "9" * 400, "min_parasites must be"),
        ("min_parasites = " + "9" * 5000, "cannot be read as TOML"),
        ("#" * 70_000, "limit of 64 KiB"),
    ],
    ids=["arrays", "keys", "large", "larger", "long"],
)
def test_odd_toml_gets_a_message(tmp_path, text, message):
    (tmp_path / "odd.toml").write_text(text)
    with pytest.raises(paracount.InputError, match=message):
        paracount.leishmania(tmp_path, config=tmp_path / "odd.toml")
