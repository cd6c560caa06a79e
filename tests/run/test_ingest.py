import json
import os
import shutil
import socket
import subprocess
import threading
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import tensorstore
import tifffile
from helpers import assert_same_tables, run_command, write_plate
from hypothesis import given
from hypothesis import strategies as st
from instruments import write_harmony, write_images
from PIL import Image
from yaozarrs import validate_zarr_store

import paracount
from paracount_storage.errors import InputError
from paracount_storage.images.discovery import find_fields
from paracount_storage.images.fields import COLOURS
from paracount_storage.images.sources import whole
from paracount_storage.ome_zarr import pyramids
from paracount_storage.ome_zarr.shards import ShardedArray

STAINS = {"nuclei": "ch1", "cytoplasm": "ch2", "parasites": "ch3", "device": "cpu"}


def independent(path):
    """An array, as a reader that shares no code with paracount or zarr-python sees it."""
    return (
        tensorstore.open({"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}).result().read().result()
    )


def ome(path):
    return json.loads((path / "zarr.json").read_text())["attributes"].get("ome")


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small image a slide of many blocks and several stages."""
    monkeypatch.setattr(pyramids, "BLOCK_PX", 128)
    monkeypatch.setattr(pyramids, "_CHUNK_PX", 16)


def write_slide(path, shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    tifffile.imwrite(
        path, pixels, tile=(48, 48), compression="zlib", resolution=(4e4, 4e4), resolutionunit="CENTIMETER"
    )
    return np.moveaxis(pixels, 2, 0)


def test_a_plate_is_valid_and_exact(tmp_path):
    write_harmony(tmp_path / "in")
    before = snapshot(tmp_path / "in")
    store = tmp_path / "día [1].ome.zarr"
    assert run_command("ingest", tmp_path / "in", "-o", store) == 0
    assert snapshot(tmp_path / "in") == before
    assert "Images" not in (store / "zarr.json").read_text()
    shutil.move(store, store := tmp_path / "moved.ome.zarr")
    validate_zarr_store(store)
    assert [well["path"] for well in ome(store)["plate"]["wells"]] == ["A/1", "AF/48"]
    image = ome(store / "AF/48/0")
    assert [channel["label"] for channel in image["omero"]["channels"]] == ["HOECHST 33342", "Alexa 488"]
    assert image["multiscales"][0]["datasets"][0]["coordinateTransformations"][0]["scale"] == [1, 1, 0.5, 0.5]
    np.testing.assert_array_equal(
        independent(store / "AF/48/0/0"), np.tile([[[[11]], [[12]]], [[[21]], [[22]]]], (6, 8))
    )
    assert len([path for path in (store / "AF/48/0").rglob("*") if path.is_file()]) == 3
    assert find_fields([store], z_plane=1)[0].read(["Alexa 488"], whole((6, 8)))[0].max() == 21


@given(st.integers(1, 300), st.integers(1, 300), st.sampled_from(["uint8", "uint16", "int32", "float32"]))
def test_any_shape_reads_back_bit_for_bit(tmp_path, small_blocks, height, width, dtype):
    pixels = (np.random.default_rng(0).random((2, height, width)) * 250).astype(dtype)
    pixels[1, : height // 2] = 0
    paracount.ingest(pixels, store := tmp_path / "a.ome.zarr", axes="CYX", overwrite=True, workers=2)
    found = independent(store / "0")
    assert (found.dtype, found.tobytes()) == (pixels.dtype, pixels.tobytes())
    for level, _ in enumerate(ome(store)["multiscales"][0]["datasets"][1:], 1):
        even = np.pad(found, [(0, 0), (0, found.shape[1] % 2), (0, found.shape[2] % 2)], "edge").astype(float)
        means = even.reshape(2, even.shape[1] // 2, 2, -1, 2).mean(axis=(2, 4))
        found = independent(store / str(level))
        np.testing.assert_allclose(found, even[:, ::2, ::2] if dtype == "int32" else means, atol=0.51)
    assert max(found.shape) <= 16


def test_a_slide_keeps_its_colours_name_and_pixel_size(tmp_path, small_blocks):
    pixels = write_slide(tmp_path / "case 7.tif", (200, 300))
    paracount.ingest(tmp_path / "case 7.tif", store := tmp_path / "a.ome.zarr")
    validate_zarr_store(store)
    (field,) = find_fields([store])
    assert (field.plate, tuple(field.channels), field.pixel_um("red")) == ("case 7", COLOURS, 0.25)
    np.testing.assert_array_equal(field.read(COLOURS, (slice(90, 200), slice(100, 270))), pixels[:, 90:, 100:270])


def test_plates_time_points_and_loose_images_in_one_store(tmp_path):
    write_images(tmp_path / "in", "P1_A01_t1.tif", "P1_A01_t2.tif", "other/P2_H12.tif", "loose/a.tif")
    Image.fromarray(np.full((6, 8, 3), (9, 0, 200), np.uint8)).save(tmp_path / "in/loose/b.png")
    paths = paracount.ingest(tmp_path / "in", store := tmp_path / "a.ome.zarr").fields["path"]
    members = {path.partition("/")[0] for path in paths}
    assert len(members) == 3
    for member in members:
        validate_zarr_store(store / member)
    originals, copies = (paracount.inspect(path).fields for path in (tmp_path / "in", store))
    pd.testing.assert_frame_equal(originals, copies)
    assert len(ome(store / "1_P1.ome.zarr")["plate"]["acquisitions"]) == 2


def test_another_programs_plate_keeps_its_acquisitions_apart(tmp_path):
    paracount.ingest(write_images(tmp_path / "in", "P_A01_t1.tif", "P_A01_t2.tif"), store := tmp_path / "x.ome.zarr")
    (store / "zarr.json").write_text(json.dumps({"zarr_format": 3, "attributes": {"ome": ome(store)}}))
    found = [(field.plate, field.well, field.read(["ch1"], whole((6, 8)))[0].max()) for field in find_fields([store])]
    assert found == [("x_t1", "A01", 1), ("x_t2", "A01", 2)]


@pytest.fixture(scope="module")
def ingested(tmp_path_factory):
    """A plate whose pixel size must be estimated, its store, and the counts of its files."""
    folder = write_plate(tmp_path_factory.mktemp("ingest") / "plate", compression="zlib")
    paracount.ingest(folder, folder.parent / "bucket/plate.ome.zarr")
    return folder, folder.parent / "bucket/plate.ome.zarr", paracount.leishmania(folder, **STAINS)


def test_a_store_gives_the_counts_of_its_files(ingested):
    _, store, expected = ingested
    assert expected.fields["parasites"].min() > 0
    assert_same_tables(paracount.leishmania(store, **STAINS), expected)


def test_what_was_missing_or_damaged_still_fails_its_own_field(ingested, tmp_path):
    folder = shutil.copytree(ingested[0], tmp_path / "plate")
    (folder / "P1_A01_s1_ch2.tif").write_bytes(b"")
    data = bytearray((folder / "P1_A02_s1_ch1.tif").read_bytes())
    data[1000:1100] = bytes(100)
    (folder / "P1_A02_s1_ch1.tif").write_bytes(data)
    store = tmp_path / "a.ome.zarr"
    assert run_command("ingest", folder, "-o", store) == 3
    validate_zarr_store(store)
    assert len(independent(store / "A/2/0/0")) == 2
    for stains, statuses in ((STAINS, ["failed", "failed", "ok"]), ({"nuclei": "ch1"}, ["ok", "failed", "ok"])):
        results = paracount.leishmania(store, **stains)
        assert results.fields["status"].tolist() == statuses
        assert_same_tables(results, paracount.leishmania(folder, **stains))
    for name in ("P1_A01_s1_ch2.tif", "P1_A02_s1_ch1.tif"):
        shutil.copy(ingested[0] / name, folder)
    assert run_command("ingest", folder, "-o", store) == 0
    assert_same_tables(paracount.leishmania(store, **STAINS), ingested[2])


@pytest.mark.parametrize(("kept", "cause"), [(None, "absent"), (0, "truncated"), (0.9, "truncated|damaged")])
def test_a_lost_shard_is_never_zeros(tmp_path, small_blocks, kept, cause):
    pixels = write_slide(tmp_path / "a.tif", (200, 300))
    paracount.ingest(tmp_path / "a.tif", store := tmp_path / "a.ome.zarr")
    shard = store / "0/c.0.1.2"
    shard.unlink() if kept is None else os.truncate(shard, int(kept * shard.stat().st_size))
    with pytest.raises(InputError, match=cause):
        find_fields([store])[0].read(COLOURS, whole((200, 300)))
    paracount.ingest(tmp_path / "a.tif", store, overwrite=kept is not None)
    np.testing.assert_array_equal(independent(store / "0"), pixels)


@pytest.mark.parametrize("slides", [1, 2])
def test_an_interrupted_ingest_is_refused_and_then_resumed(tmp_path, small_blocks, monkeypatch, slides):
    (folder := tmp_path / "in").mkdir()
    for number in range(slides):
        write_slide(folder / f"{number}.tif", (200, 300))
    paracount.ingest(folder, reference := tmp_path / "reference.ome.zarr")
    writing, started = ShardedArray.writing, []

    def interrupted(array, place):
        started.append(place)
        if len(started) > 14:
            raise KeyboardInterrupt
        return writing(array, place)

    with monkeypatch.context() as patch:
        patch.setattr(ShardedArray, "writing", interrupted)
        with pytest.raises(KeyboardInterrupt):
            paracount.ingest(folder, store := tmp_path / "a.ome.zarr", workers=1)
        for thread in threading.enumerate():  # An interrupt does not wait for a task that has begun.
            if thread.name.startswith("paracount"):
                thread.join()
    assert ome(store) is None
    assert "did not finish" in find_fields([store])[0].problem
    early = {path: facts for path, facts in snapshot(store).items() if path.name.startswith("c.")}
    paracount.ingest(folder, store)
    assert len(early) == 12
    assert early.items() <= snapshot(store).items()
    resumed, direct = (
        {path.relative_to(root): data for path, (_, data) in snapshot(root).items()} for root in (store, reference)
    )
    assert resumed == direct


def test_nothing_is_lost_to_a_second_ingest(tmp_path):
    folder = write_images(tmp_path / "in", "P_A01.tif", "P_A02.tif")
    paracount.ingest(folder, store := tmp_path / "a.ome.zarr")
    (folder / "P_A02.tif").unlink()
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/notes.txt").write_text("mine")
    before = snapshot(tmp_path)
    for inputs, output, overwrite, cause in [
        (folder, store, False, "no longer in the input"),
        (folder, tmp_path / "theirs", True, "did not write"),
        (folder, tmp_path, True, "never modified"),
        (store, store, True, "never modified"),
        (store, store / "copy", True, "never modified"),
    ]:
        with pytest.raises(InputError, match=cause):
            paracount.ingest(inputs, output, overwrite=overwrite)
    assert snapshot(tmp_path) == before
    paracount.ingest(folder, store, overwrite=True)
    assert not (store / "A/2").exists()


def test_a_store_beside_its_originals_is_not_counted_twice(tmp_path):
    write_images(tmp_path, "P_A01.tif", "P_A02.tif")
    for _ in range(2):
        assert len(paracount.ingest(tmp_path, tmp_path / "a.ome.zarr").fields) == 2
    assert [field.problem for field in find_fields([tmp_path])] == [None, None]
    for path in tmp_path.glob("*.tif"):
        path.unlink()
    assert [field.name for field in find_fields([tmp_path])] == ["P_A01", "P_A02"]


def test_ten_times_the_pixels_need_the_same_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(pyramids, "BLOCK_PX", 512)
    monkeypatch.setattr(pyramids, "_CHUNK_PX", 64)
    peaks = []
    for number, shape in enumerate([(1024, 512), (1024, 512), (2560, 2048)]):
        tifffile.imwrite(tmp_path / f"{number}.tif", np.ones((*shape, 3), np.uint8), tile=(256, 256))
        tracemalloc.start()
        paracount.ingest(tmp_path / f"{number}.tif", tmp_path / f"{number}.zarr", workers=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.25 * peaks[1]


@pytest.fixture
def s3(ingested, tmp_path, monkeypatch):
    """rclone's S3 server on loopback, with the ingested plate in its one bucket. No client default leads elsewhere."""
    if not os.environ.get("CI"):
        pytest.importorskip("s3fs")
        if not shutil.which("rclone"):
            pytest.skip("the S3 server is rclone 1.65 or later")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    for name in [name for name in os.environ if name.upper().startswith("AWS_") or name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    settings = {"ACCESS_KEY_ID": "tester", "SECRET_ACCESS_KEY": "dummy-secret", "DEFAULT_REGION": "us-east-1"}
    settings |= {"ENDPOINT_URL": "http://{}:{}".format(*address), "EC2_METADATA_DISABLED": "true"}
    settings |= {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
    for name, text in settings.items():
        monkeypatch.setenv(f"AWS_{name}", text)
    served = shutil.copytree(ingested[1].parent, tmp_path / "served/bucket").parent
    (served / "bucket/plate.ome.zarr/B/1/0/0/c.0.0.0").rename(served / "lost")
    shutil.copytree(ingested[1], served / "bucket/whole.ome.zarr")
    command = ["rclone", "serve", "s3", served, "--addr", "{}:{}".format(*address), "--auth-key", "tester,dummy-secret"]
    with subprocess.Popen([*command, "--config", "", "--cache-dir", tmp_path / "cache", "--quiet"]) as server:
        for _ in range(200):
            with socket.socket() as client:
                if not client.connect_ex(address):
                    break
            time.sleep(0.05)
        yield "s3://bucket"
        server.terminate()


def test_object_storage_gives_the_same_counts(s3, ingested, tmp_path, capsys):
    assert_same_tables(paracount.leishmania(f"{s3}/whole.ome.zarr", **STAINS), ingested[2])
    assert run_command("leishmania", f"{s3}/plate.ome.zarr/", "-o", tmp_path / "out", "--nuclei", "ch1") == 3
    results = paracount.load(tmp_path / "out")
    assert results.run["settings"]["inputs"] == [f"{s3}/plate.ome.zarr"]
    assert results.fields["error"].iloc[2].endswith("chunk c.0.0.0 is absent")
    (image,) = find_fields([f"{s3}/whole.ome.zarr/A/1/0"])
    np.testing.assert_array_equal(
        image.read(["ch2"], whole((400, 500)))[0], tifffile.imread(ingested[0] / "P1_A01_s1_ch2.tif")
    )
    assert run_command("inspect", f"{s3}/none.ome.zarr") == 2
    assert "none.ome.zarr is absent" in capsys.readouterr().out


def test_a_secret_in_a_url_is_refused_and_not_repeated():
    for url in ("memory://me:hunter2@store/a.zarr", "memory://store/a.zarr?token=hunter2"):
        with pytest.raises(InputError, match="through the environment") as refusal:
            find_fields([url])
        assert "hunter2" not in str(refusal.value)
