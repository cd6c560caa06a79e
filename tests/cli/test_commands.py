"""The commands and functions as users call them."""

import json
import subprocess
import sys

import dask.array
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from helpers import FILE_CHANNELS, assert_same_tables, count, field, images, run_command, write_plate
from PIL import Image

import paracount

TABLES = ("fields.csv", "wells.csv", "hosts.parquet", "parasites.parquet", "previews.parquet")


@pytest.fixture
def plate(tmp_path):
    return write_plate(tmp_path / "plate")


def analyse(plate, *options, out="out"):
    return run_command("leishmania", plate, "-o", plate.parent / out, *FILE_CHANNELS, "--pixel-size", 0.5, *options)


def test_help_imports_nothing_heavy():
    script = "import sys, paracount.cli; print({'numpy', 'pandas', 'numba', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_results_folder(plate, capsys):
    assert analyse(plate, "--workers", 2) == 0
    assert "fields/s" in capsys.readouterr().err
    results = paracount.load(plate.parent / "out")
    assert results.fields[["plate", "well", "field", "status"]].loc[2].tolist() == ["P1", "B01", "P1_B01_s1", "ok"]
    assert results.hosts.groupby("field").size().tolist() == results.fields["hosts"].tolist()
    held = results.parasites.dropna(subset="host").groupby(["field", "host"]).size()
    assert held.to_dict() == results.hosts.query("parasites > 0").set_index(["field", "host"])["parasites"].to_dict()
    assert 250 < results.hosts["area_um2"].median() < 550
    assert (results.run["format_version"], results.run["tiles"]) == (1, 3)
    assert results.run["device"] == "cpu"


def test_equal_runs_write_equal_bytes(plate):
    assert analyse(plate, "--workers", 1) == analyse(plate, "--workers", 3, "--tile-size", 200, out="again") == 0
    for name in TABLES:
        assert (plate.parent / "out" / name).read_bytes() == (plate.parent / "again" / name).read_bytes()


@pytest.mark.parametrize("tile_size", [3000, 200])
@pytest.mark.parametrize("channel", ["ch1", "ch3"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9000]), "is truncated"),
        (lambda path: path.write_text("not an image"), "is damaged"),
        (lambda path: tifffile.imwrite(path, np.ones((9, 9), np.uint8)), "differ in size"),
    ],
)
def test_a_bad_file_fails_its_own_field(plate, capsys, damage, cause, channel, tile_size):
    whole = paracount.leishmania(plate, nuclei="ch1", cytoplasm="ch2", parasites="ch3", pixel_size=0.5).fields
    damage(plate / f"P1_A02_s1_{channel}.tif")
    assert analyse(plate, "--tile-size", tile_size) == 3
    assert cause in capsys.readouterr().err
    results = paracount.load(plate.parent / "out")
    assert results.fields["status"].tolist() == ["ok", "failed", "ok"]
    assert cause in results.fields.loc[1, "error"]
    assert results.fields.loc[[0, 2], "parasites"].tolist() == whole.loc[[0, 2], "parasites"].tolist()
    assert results.wells.loc[1, ["hosts", "parasites", "percent_infected", "infection_index_high"]].isna().all()


def test_files_that_a_pattern_leaves_out_are_named(tmp_path, capsys):
    paracount.simulate("malaria", tmp_path / "in", slides=1, settings={"height_px": 400, "width_px": 400})
    picture = next(tmp_path.rglob("*.jpg"))
    picture.with_name("P7_IMG_0412.jpg").write_bytes(picture.read_bytes())
    assert run_command("malaria", tmp_path / "in", "-o", tmp_path / "out", "--pattern", "{plate}_IMG_{field}.jpg") == 0
    assert paracount.load(tmp_path / "out").slides["slide"].tolist() == ["P7"]
    assert f"leaves out {picture.name}" in capsys.readouterr().out


def test_an_iphones_pictures_fail_until_they_are_converted(tmp_path, capsys):
    paracount.simulate("malaria", tmp_path / "in", slides=1, settings={"height_px": 400, "width_px": 400})
    picture = next(tmp_path.rglob("*.jpg"))
    (tmp_path / "in/other").mkdir()
    for path in (picture.with_suffix(".HEIC"), tmp_path / "in/other/IMG_0001.HEIC"):
        path.write_bytes(b"\0\0\0\x18ftypheic")
    assert run_command("malaria", tmp_path / "in", "-o", tmp_path / "out") == 3
    assert "IMG_0001.HEIC is left out" in capsys.readouterr().err
    slides = paracount.load(tmp_path / "out").slides.set_index("slide")
    assert slides["failed_fields"].to_dict() == {"other": 1, picture.parent.name: 0}
    assert slides["parasitaemia"].isna()["other"]


def test_a_run_in_which_every_field_fails(tmp_path, capsys):
    (tmp_path / "a.tif").touch()
    assert run_command("leishmania", tmp_path, "-o", tmp_path / "out") == 2
    assert "a.tif is empty" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--nuclei", "dapi"], "no channel dapi. The channels are ch1, ch2, ch3"),
        (["--border", "cut"], "border must be drop or keep"),
        (["--method", "best"], "method must be default or published"),
        (["--pixel-size", "-1"], "pixel_size_um must be a number from"),
        (["--pixel-size", "nan"], "pixel_size_um must be a number from"),
        (["--min-parasites", "0"], "min_parasites must be a whole number"),
        (["--workers", "0"], "at least 1"),
        (["--tile-size", "2"], "at least 32"),
        (["--device", "tpu"], "choose auto, cpu or cuda"),
        (["--set", "cell_rech=2"], "Did you mean cell_reach?"),
        (["--set", "cell_reach"], "KEY=VALUE"),
        (["--set", "published=2"], "is a group"),
        (["--set", "published.clusters=2.5"], "clusters must be a whole number"),
        (["--config", "absent.toml"], "absent.toml cannot be read"),
        (["--config", __file__], "cannot be read as TOML"),
        (["--model", "absent.npz"], "absent.npz cannot be read"),
        (["--model", __file__], "not a usable leishmania model"),
        (["absent"], "absent does not exist"),
        ([__file__], "not a kind of image"),
        (["-o", __file__], "cannot be written"),
    ],
)
def test_a_mistake_gets_a_message(plate, capsys, options, message):
    assert analyse(plate, *options) == 2
    assert message in capsys.readouterr().err
    assert not (plate.parent / "out").exists()


def test_several_channels_need_a_choice(plate, tmp_path, capsys):
    assert run_command("leishmania", plate, "-o", tmp_path / "out") == 2
    assert "--nuclei. The channels are ch1, ch2, ch3" in capsys.readouterr().err


def test_cuda_without_a_gpu_is_a_clear_error(plate):
    command = [sys.executable, "-m", "paracount", "leishmania", plate, "-o", "out", "--nuclei=ch1", "--device=cuda"]
    done = subprocess.run(command, cwd=plate, env={"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("paracount: no CUDA device can be used")


def test_other_settings_need_overwrite_which_spares_other_files(plate, capsys):
    out = plate.parent / "out"
    assert analyse(plate, "--overlays") == analyse(plate, "--overlays", "--workers", 1) == 0
    (out / "overlays/notes.txt").write_text("mine")
    before = (out / "fields.csv").read_bytes()
    assert analyse(plate, "--min-parasites", 3) == 2
    assert "other settings (min_parasites)" in capsys.readouterr().err
    assert (out / "fields.csv").read_bytes() == before
    assert analyse(plate, "--min-parasites", 3, "--overwrite") == 0
    assert [path.name for path in (out / "overlays").rglob("*.*")] == ["notes.txt"]


def test_running_again_loses_nothing(plate, monkeypatch):
    out = plate.parent / "out"
    assert analyse(plate, "--overlays") == analyse(plate) == 0
    assert len(list(out.rglob("*.jpg"))) == 3
    monkeypatch.setattr("paracount.assays.leishmania.counter.InfectionCounter.planner", None)
    with pytest.raises(TypeError):
        analyse(plate)
    assert len(paracount.load(out).fields) == 3
    with pytest.raises(TypeError):
        analyse(plate, "--min-parasites", 2, "--overwrite")
    with pytest.raises(paracount.InputError, match="did not finish"):
        paracount.load(out)


def test_other_arrays_do_not_replace_saved_results(tmp_path):
    count(images(field(0)), output=tmp_path)
    with pytest.raises(paracount.InputError, match=r"other settings \(inputs\)"):
        count(images(field(1)), output=tmp_path)


def test_another_programs_tables_are_never_replaced(plate, capsys):
    (plate / "wells.csv").write_text("mine")
    assert analyse(plate, "--overwrite", out="plate") == 2
    assert "which paracount did not write" in capsys.readouterr().err


@pytest.mark.parametrize("out", ["plate", "plate/results"])
def test_output_beside_the_images_is_not_read_as_input(plate, out):
    for _ in range(2):
        assert analyse(plate, "--overlays", "--labels", out=out) == 0
        assert len(paracount.load(plate.parent / out).fields) == 3


def test_options_outrank_set_which_outranks_config(plate):
    config = plate.parent / "settings.toml"
    config.write_text('min_parasites = 2\ncell_reach = 3\nborder = "keep"\n[published]\nhost_gamma = 0.5\n')
    assert (
        analyse(plate, "--config", config, "--set", "cell_reach=1.5", "--set", "min_parasites=9", "--min-parasites", 4)
        == 0
    )
    used = json.loads((plate.parent / "out/run.json").read_text())["settings"]
    assert (used["min_parasites"], used["cell_reach"], used["border"], used["published"]["host_gamma"]) == (
        4,
        1.5,
        "keep",
        0.5,
    )


@pytest.mark.parametrize("method", ["default", "published"])
def test_labels_and_overlays_agree_with_the_tables(plate, method):
    assert analyse(plate, "--labels", "--overlays", "--method", method) == 0
    assert analyse(plate, "--labels", "--method", method, "--tile-size", 170, out="tiled") == 0
    results = paracount.load(plate.parent / "out")
    for name, number in (("hosts", "host"), ("parasites", "parasite")):
        table = getattr(results, name).query("well == 'A01'")
        labels, tiled = (
            zarr.open(plate.parent / out / f"labels/P1/P1_A01_s1.ome.zarr/labels/{name}/0")[:]
            for out in ("out", "tiled")
        )
        assert labels.dtype == np.uint32
        assert labels[(table["y"] + 0.5).astype(int), (table["x"] + 0.5).astype(int)].tolist() == table[number].tolist()
        assert set(np.unique(labels)) == {0, *table[number]}
        np.testing.assert_array_equal(labels, tiled)
    with Image.open(plate.parent / "out/overlays/P1/P1_A01_s1.jpg") as picture:
        assert picture.size == (500, 400)


@pytest.mark.parametrize("wrap", [np.asarray, dask.array.from_array, zarr.array], ids=["numpy", "dask", "zarr"])
def test_arrays_of_any_library(wrap):
    channels = images(field())
    staining = {"nuclei": "ch1", "cytoplasm": "ch2", "parasites": "ch3"}
    assert_same_tables(count(wrap(np.stack(list(channels.values()))), staining, axes="CYX"), count(channels))


def test_simulation_is_seeded_and_its_truth_adds_up(tmp_path, capsys):
    small = ["--wells", 2, "--set", "height_px=200", "--set", "width_px=300", "--set", "hosts=15"]
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert run_command("simulate", "leishmania", "-o", tmp_path / folder, "--seed", seed, *small) == 0
    a, b, c = ((tmp_path / folder / "P1_A02_s1_ch3.tif").read_bytes() for folder in "abc")
    assert a == b != c
    points, totals = (pd.read_csv(tmp_path / "a" / name) for name in ("truth.csv", "counts.csv"))
    held = points.query("kind == 'parasite'").dropna(subset="host").groupby("field")["host"]
    assert (held.size().tolist(), held.nunique().tolist()) == (
        totals["parasites"].tolist(),
        totals["infected_hosts"].tolist(),
    )
    assert run_command("simulate", "leishmania", "-o", tmp_path / "a", *small) == 2
    assert "--overwrite" in capsys.readouterr().err
