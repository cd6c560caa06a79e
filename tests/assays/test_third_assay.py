"""An assay of one package and one line gets all that the others share."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import tifffile
from helpers import run_command
from spots import Spots

import paracount
from paracount.assays import ASSAYS

SPOTS = {"P1_A01_s1": 3, "P1_A01_s2": 5, "P1_B02_s1": 0, "P1_B02_s2": 4}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(ASSAYS, "spots", Spots())


@pytest.fixture
def images(tmp_path):
    """Each spot has a dimmer neighbour across the edge between two tiles, which only the halo tells from a spot."""
    (folder := tmp_path / "images").mkdir()
    for name, count in SPOTS.items():
        image = np.zeros((512, 512), np.uint16)
        image[100 * np.arange(count), 255], image[100 * np.arange(count), 257] = 900, 500
        tifffile.imwrite(folder / f"{name}.tif", image)
    return folder


def test_its_tables_are_the_same_at_any_tile_size(images):
    whole, tiled = paracount.spots(images), paracount.spots(images, tile_size=256)
    assert (whole.run["tiles"], tiled.run["tiles"]) == (4, 16)
    assert whole.fields.set_index("field")["spots"].to_dict() == SPOTS
    assert whole.wells[["well", "fields", "spots"]].to_numpy().tolist() == [["A01", 2, 8], ["B02", 2, 4]]
    for name in ("fields", "wells", "spots"):
        pd.testing.assert_frame_equal(tiled.tables[name], whole.tables[name])


def test_its_command_takes_its_options_and_resumes(images, tmp_path, capsys):
    assert run_command("spots", images, "-o", tmp_path / "out", "--level", 200, "--overlays") == 0
    assert re.search(r"P1 +A01 +2 +8\n.*\n4 fields counted", capsys.readouterr().out)
    tifffile.imwrite(images / "P1_A01_s1.tif", np.zeros((512, 500), np.uint16))
    assert paracount.spots(images, tmp_path / "out", level=200).run["fields_reused"] == 3
    results = paracount.load(tmp_path / "out")
    assert (results.wells["spots"].tolist(), len(results.spots)) == ([5, 4], 9)


def test_its_report_takes_exclusions_and_tells_of_failures(images, tmp_path):
    (images / "P1_C03_s1.tif").write_bytes(b"")
    paracount.spots(images, out := tmp_path / "out")
    assert run_command("report", out, "--exclude", "P1_A01_s2") == 3
    page = (out / "report.html").read_text()
    wells = json.loads(re.search(r'id="tables"[^>]*>(.*?)</script>', page)[1])["wells"]
    assert (wells["well"], wells["spots"]) == (["A01", "B02", "C03"], [3, 4, None])
    assert "1 of 4 fields could not be counted (P1_C03_s1)" in page
    assert "1 field excluded (P1_A01_s2)" in page
    with pytest.raises(paracount.InputError, match="no plate map and no criteria"):
        paracount.report(out, min_inhibition=20)


def test_its_shards_join(images, tmp_path):
    for shard in ("1/2", "2/2"):
        paracount.spots(images, tmp_path / "out", shard=shard)
    assert paracount.report(tmp_path / "out").wells["spots"].tolist() == [8, 4]
