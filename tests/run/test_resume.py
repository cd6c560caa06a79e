"""The same command redoes only what it must, and shards add up to one run."""

import json
import os
import pickle
import sqlite3
import zlib
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import tifffile
from campaigns import tables
from helpers import assert_same_tables, count, field, images, run_command

import paracount
from paracount.assays.leishmania.setup import Setup
from paracount.run import counting, results
from paracount.run.packing import pack, unpack
from paracount.run.workers import local_workers
from paracount.tiling import split
from paracount_storage.images.fields import Field
from paracount_storage.results import table_streams
from paracount_storage.results.claims import Shard, Workspace
from paracount_storage.results.folder import ResultsFolder


def record(out):
    return json.loads((out / "run.json").read_text())


def test_only_what_changed_is_counted_again(plates, tmp_path):
    own, out = plates.copied(tmp_path), tmp_path / "out"
    assert own.run(out) == own.run(out) == 0
    assert record(out)["fields_reused"] == 6
    own.assert_clean(out)
    path = own.images / "a/P1_A02_s1_ch2.tif"
    tifffile.imwrite(path, tifffile.imread(path)[::-1])
    assert own.run(out) == own.run(tmp_path / "fresh") == 0
    assert record(out)["fields_reused"] == 5
    assert tables(out) == tables(tmp_path / "fresh") != own.clean
    assert own.run(out, "--overwrite") == 0
    assert record(out)["fields_reused"] == 0
    assert len([path for path in (out / ".paracount").rglob("*") if path.is_file()]) <= 3


def test_a_missing_picture_is_drawn_again_and_a_foreign_one_never_replaced(plates, tmp_path, capsys):
    mine = tmp_path / "overlays/a/P1/P1_A01_s1.jpg"
    assert plates.run(tmp_path) == 0
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    assert plates.run(tmp_path, "--overlays", "--overwrite") == 2
    assert "did not write" in capsys.readouterr().err
    mine.unlink()
    assert plates.run(tmp_path, "--overlays") == 0
    mine.unlink()
    assert plates.run(tmp_path, "--overlays") == 0
    assert (record(tmp_path)["fields_reused"], mine.exists()) == (5, True)


def test_a_changed_chunk_of_a_store_is_noticed(plates, tmp_path):
    store, options = tmp_path / "a.ome.zarr", {"nuclei": "ch1", "pixel_size": 0.5}
    paracount.ingest(plates.images / "a", store)
    paracount.leishmania(store, tmp_path / "out", **options)
    os.utime(store / "B/1/0/0/c.0.0.0")
    assert paracount.leishmania(store, tmp_path / "out", **options).run["fields_reused"] == 2


def test_a_slide_resumes_at_the_tile(plates, tmp_path, monkeypatch, capsys):
    read, windows = Field.read, []

    def read_but_for_one_corner(own, channels, window):
        if own.plate == "b/P1" and own.well == "B01" and len(channels) == 3:
            windows.append(window)
            if len(windows) > 6 and window[1].stop < 1000 and None not in windows:
                windows.append(None)
                raise paracount.InputError("away")
        return read(own, channels, window)

    monkeypatch.setattr(Field, "read", read_but_for_one_corner)
    assert plates.run(tmp_path, "--workers", 1) == 3
    assert plates.run(tmp_path, "--workers", 1) == 0
    # Of the six tiles, all keep their first pass. The two that are far from that corner keep their second too.
    assert record(tmp_path)["tile_passes_reused"] == 8
    assert len(windows[13:]) == 6
    plates.assert_clean(tmp_path)


def test_unfinished_work_is_kept_from_other_settings(plates, tmp_path, capsys):
    assert plates.run(tmp_path, "--shard", "1/2") == 0
    assert plates.run(tmp_path, "--min-parasites", 2) == 2
    assert "other settings (min_parasites)" in capsys.readouterr().err


def test_exclusions_outlive_a_run_that_stops_among_its_tables(plates, tmp_path, monkeypatch):
    assert plates.run(tmp_path) == run_command("report", tmp_path, "--exclude", "B01") == 0
    before = paracount.load(tmp_path).wells
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(results.SavedTable, "moved", None)
        plates.run(tmp_path)
    assert not record(tmp_path)["complete"]
    assert plates.run(tmp_path) == 0
    pd.testing.assert_frame_equal(paracount.load(tmp_path).wells, before)


@pytest.mark.parametrize("shard", [[], ["--shard", "1/1"]])
def test_a_report_that_stops_half_way_can_be_run_again(plates, tmp_path, monkeypatch, shard):
    *unmapped, _, plate_map = plates.words(tmp_path)
    assert run_command(*unmapped, *shard) == 0
    write = ResultsFolder.write_table
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(ResultsFolder, "write_table", lambda *own: 1 / 0 if "compounds.csv" in own[:2] else write(*own))
        run_command("report", tmp_path, "--plate-map", plate_map)
    with pytest.raises(paracount.InputError, match="Run `paracount report` on it"):
        paracount.load(tmp_path)
    assert run_command("report", tmp_path, "--plate-map", plate_map) == 0
    plates.assert_clean(tmp_path)


@pytest.mark.parametrize("shards", [2, 7])
def test_shards_give_the_tables_of_one_run(campaign, tmp_path, shards):
    for number in reversed(range(1, shards + 1)):
        assert campaign.run(tmp_path, "--shard", f"{number}/{shards}", "--overwrite") == 0
    with pytest.raises(paracount.InputError, match="have not been merged"):
        paracount.load(tmp_path)
    assert run_command("report", tmp_path) == 0
    campaign.assert_clean(tmp_path)


def test_the_report_names_missing_and_running_shards(plates, tmp_path, capsys):
    assert plates.run(tmp_path, "--shard", "2/5") == 0
    assert run_command("report", tmp_path) == 2
    assert "4 of the 5 shards" in (message := capsys.readouterr().err)
    assert "did not finish: 1,3-5." in message
    assert tables(tmp_path) == {}
    with Workspace(ResultsFolder(tmp_path), Shard(3, 5)).held():
        assert plates.run(tmp_path, "--shard", "1/5") == 0
        for rival in (["3/5"], ["1/4"], ["4/5", "--min-parasites", 2, "--overwrite"]):
            assert plates.run(tmp_path, "--shard", *rival) == 2
        assert run_command("report", tmp_path) == 2
    assert capsys.readouterr().err.count("shard 3/5 is still writing") == 4


def test_shards_that_saw_different_images_are_not_merged(plates, tmp_path, capsys):
    own, out = plates.copied(tmp_path), tmp_path / "out"
    away = (own.images / "b/P1_A01_s1_ch2.tif").rename(tmp_path / "away")
    assert [own.run(out, "--shard", f"{number}/3") for number in (1, 2)] == [0, 3]
    away.rename(own.images / "b/P1_A01_s1_ch2.tif")
    assert own.run(out, "--shard", "3/3") == 0
    assert run_command("report", out) == 2
    assert "shards 2-3 disagree about the calibration of b/P1" in capsys.readouterr().err
    assert own.run(out, "--shard", "2/3") == run_command("report", out) == 0
    own.assert_clean(out)
    assert own.run(out, "--shard", "1/3") == run_command("report", out, "--exclude", "B01") == 0
    assert (record(out)["excluded_fields"], record(out)["shards"]) == (2, 3)
    assert own.run(out) == own.run(out, "--shard", "1/3") == 0
    assert run_command("report", out) == 2


def test_batches_do_not_show_in_the_tables(campaign, tmp_path, monkeypatch):
    monkeypatch.setattr(table_streams, "_GROUP_ROWS", 50)
    assert campaign.run(tmp_path) == 0
    whole = tables(tmp_path)
    monkeypatch.setattr(counting, "_BATCH_FIELDS", 1)
    assert campaign.run(tmp_path) == 0
    assert tables(tmp_path) == whole


def test_a_large_table_is_read_on_demand_and_never_from_a_later_run(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "_SMALL_TABLE_ROWS", 0)
    first = count(images(field(0)), output=tmp_path)
    assert len(first.hosts) == first.fields.loc[0, "hosts"]
    count(images(field(1)), output=tmp_path, overwrite=True)
    with pytest.raises(paracount.InputError, match="has been replaced"):
        first.tables["parasites"]


def test_work_is_taken_a_batch_at_a_time():
    finished, ahead = [], []
    items = (ahead.append(number - len(finished)) for number in range(1000))
    with local_workers(2) as workers:
        workers.map("note", finished.append, items)
    assert len(finished) == 1000
    assert max(ahead) < workers.scheduler.batch_tasks < 200


def test_running_out_of_memory_retries_with_smaller_tiles(monkeypatch):
    channels, upload = images(field(3, height_px=300, width_px=2700, hosts=150)), Setup.upload
    whole = count(channels)

    def upload_within(room_px):
        def limited(setup, planes, ranges):
            if planes[0].size > room_px:
                raise MemoryError("the device is full")
            return upload(setup, planes, ranges)

        monkeypatch.setattr(Setup, "upload", limited)

    upload_within(300 * 2699)
    assert_same_tables(whole, count(channels))
    upload_within(0)
    assert "out of memory" in count(channels).fields.loc[0, "error"]


def test_findings_are_packed_without_loss():
    table = np.array([((1, 2), 0.1)], [("centre", np.int64, 2), ("score", np.float32)])
    table = np.array([((1, 2), 0.1, [np.eye(2), b"a"])], [*table.dtype.descr, ("outlines", object)])
    value = {
        "a": [table, table[:0], np.eye(2, dtype=bool).T, np.float32(0.1)],
        2: (None, b"\0", split((9, 9), 5), 1e-9),
    }
    assert repr(unpack(pack(value))) == repr(value)


@pytest.mark.parametrize(
    "outline",
    [
        ["data", "subprocess", "Popen"],
        ["data", "paracount.assays.leishmania.setup", "Model", 1, 2, 3],
        ["array", "|O", [1], False],
        None,
    ],
)
def test_saved_work_can_hold_nothing_but_findings(plates, tmp_path, capsys, outline):
    text = json.dumps(outline).encode()
    forged = zlib.compress(len(text).to_bytes(8) + text + bytes(8)) if outline else pickle.dumps(print)
    assert plates.run(tmp_path, "--shard", "1/6") == 0
    with closing(sqlite3.connect(tmp_path / ".paracount/1-of-6/journal.sqlite", isolation_level=None)) as journal:
        journal.execute("UPDATE fields SET result = ?", [forged])
    assert plates.run(tmp_path, "--shard", "1/6") == 2
    assert "the saved work is damaged" in capsys.readouterr().err
