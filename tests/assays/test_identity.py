"""Tiles, workers and devices change speed, never tables."""

from unittest.mock import Mock, patch

import numpy as np
import pytest
import tifffile
from helpers import STAININGS, Drawing, assert_same_tables, count, counts, field, images, write_plate
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import paracount
from paracount.assays.leishmania import glass
from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.default_method import DefaultMethod
from paracount.assays.leishmania.setup import Setup
from paracount.imaging.tiles import map_of_window
from paracount.learning.network import Network
from paracount.run import devices
from paracount.run import workers as running
from paracount.tiling import neighbours, split, spread_order
from paracount_storage.images.fields import Field


def wide_field(seed, pixel_um=0.7, nucleus_um=8.0):
    """Several halos long, so that windows really end inside it."""
    crowded = {"touching_share": 0.6, "infected_share": 0.6, "parasites_per_infected": 9, "debris": 5}
    hosts = round(70_000 * (pixel_um / nucleus_um) ** 2)
    return field(seed, height_px=301, width_px=1903, pixel_um=pixel_um, nucleus_um=nucleus_um, hosts=hosts, **crowded)


@given(
    st.tuples(st.integers(1, 900), st.integers(1, 900)), st.integers(32, 500), st.integers(0, 99), st.integers(1, 48)
)
def test_cores_cover_the_field_once(shape, tile_px, halo_px, alignment_px):
    covered = np.zeros(shape, int)
    for tile in split(shape, tile_px, halo_px, alignment_px):
        covered[tile.core] += 1
        for core, window, side in zip(tile.core, tile.window, shape, strict=True):
            assert window.start % alignment_px == core.start % alignment_px == 0
            assert 0 <= window.start <= max(core.start - halo_px, 0)
            assert min(core.stop + halo_px, side) <= window.stop <= side
    assert (covered == 1).all()


@given(st.tuples(st.integers(1, 300), st.integers(1, 300)), st.integers(32, 200), st.integers(0, 99), st.integers(1, 6))
def test_a_window_is_put_together_from_its_neighbours(shape, tile_px, halo_px, step):
    whole = np.random.default_rng(0).integers(1, 99, shape)
    tiles = split(shape, tile_px, halo_px, step)
    for tile, others in zip(tiles, neighbours(tiles), strict=True):
        owners = [tile, *(tiles[other] for other in others)]
        parts = [whole[owner.core][::step, ::step] for owner in owners]
        assert np.array_equal(map_of_window(parts, owners, tile, step), whole[tile.window][::step, ::step])
        assert all(map_of_window([part], [owner], tile, step).any() for part, owner in zip(parts, owners, strict=True))


def test_a_spread_sample_misses_no_part_of_a_plate():
    order = spread_order(384)
    assert sorted(order) == list(range(384))
    assert {number // 96 for number in order[:6]} == {0, 1, 2, 3}


@pytest.mark.slow
@settings(max_examples=14, phases=[Phase.generate])
@given(
    st.integers(0, 3),
    st.sampled_from([(0.7, 8.0), (0.5, 9.0), (0.27, 7.0)]),
    st.sampled_from(list(STAININGS)),
    st.sampled_from(["default", "default", "published"]),
    st.integers(120, 900),
    st.integers(1, 4),
    st.booleans(),
    st.sampled_from([0, glass.SCAN_PX]),
)
def test_any_tile_size_and_worker_count(seed, scale, staining, method, tile_size, workers, upright, scan_px):
    channels = {name: image.T if upright else image for name, image in images(wide_field(seed, *scale)).items()}
    options = {"staining": STAININGS[staining], "method": method, "pixel_size": scale[0], "border": "drop"}
    with patch.object(glass, "SCAN_PX", scan_px):
        whole = count(channels, workers=1, **options)
        tiled = count(channels, tile_size=tile_size, workers=workers, **options)
    assert whole.run["tiles"] == 1 < tiled.run["tiles"]
    assert len(whole.hosts) > 10
    assert_same_tables(whole, tiled)


@pytest.mark.slow
@pytest.mark.parametrize("tile_size", [None, 260])
def test_processes_give_the_same_tables_as_threads(tmp_path, monkeypatch, tile_size):
    options = {"nuclei": "ch1", "cytoplasm": "ch2", "parasites": "ch3", "workers": 2, "tile_size": tile_size}
    plate = write_plate(tmp_path / "plate")
    (plate / "P1_A02_s1_ch2.tif").write_bytes((plate / "P1_A02_s1_ch2.tif").read_bytes()[:-99])
    on_threads = paracount.leishmania(plate, **options)
    limits = {"_MOST_THREADS": 1, "_PIXELS_WORTH_PROCESSES": 0} if tile_size else {"_FIELDS_WORTH_PROCESSES": 2}
    for name, limit in limits.items():
        monkeypatch.setattr(running, name, limit)
    upload, counted_here = Setup.upload, []
    monkeypatch.setattr(Setup, "upload", lambda *arguments: counted_here.append(1) or upload(*arguments))
    assert_same_tables(on_threads, paracount.leishmania(plate, tmp_path / "out", overlays=True, **options))
    assert len(list((tmp_path / "out").rglob("*.jpg"))) == 2
    assert len(counted_here) == (not tile_size)  # The first whole field, which compiles for the processes.


def island(side_px=1500):
    """Cells at one end of a strip of noisy glass."""
    cells, rng = images(field(3, height_px=300, width_px=400, hosts=14)), np.random.default_rng(0)
    return {
        name: np.hstack([image, rng.normal(np.percentile(image, 5), 8, (300, 2 * side_px)).astype(image.dtype)])
        for name, image in cells.items()
    }


@pytest.mark.parametrize("pixel_size", [0.5, 0.4])
def test_glass_in_a_scan_is_skipped_and_nothing_is_lost(monkeypatch, pixel_size):
    searched, run, areas = count(island(), pixel_size=pixel_size), Network.run, []
    monkeypatch.setattr(glass, "SCAN_PX", 0)
    monkeypatch.setattr(Network, "run", lambda *arguments: areas.append(arguments[2].size) or run(*arguments))
    skipped = count(island(), pixel_size=pixel_size)
    assert areas[-1] < 300 * 3400  # A quarter of the four planes.
    assert counts(skipped) == counts(searched) and counts(skipped)[0] > 10
    read, starts = Field.read, []
    monkeypatch.setattr(Field, "read", lambda *arguments: starts.append(arguments[2][1].start) or read(*arguments))
    assert_same_tables(skipped, count(island(), pixel_size=pixel_size, tile_size=500, workers=1))
    assert starts[-1] < 1000 < max(starts)  # The last pass leaves the far tiles unread.


def test_a_scan_of_nothing_but_glass_has_no_cell(monkeypatch):
    monkeypatch.setattr(glass, "SCAN_PX", 0)
    monkeypatch.setattr(glass, "_mark_blocks", lambda *_: None)
    for tile_size in (None, 300):
        assert counts(count(island(200), pixel_size=0.5, tile_size=tile_size)) == [0, 0, 0]


@pytest.mark.parametrize("scan", [False, True])
def test_a_field_waits_for_the_device_once(monkeypatch, emulated, scan):
    channels, detect = island(200), DefaultMethod.detect
    monkeypatch.setattr(glass, "SCAN_PX", 0 if scan else glass.SCAN_PX)
    on_cpu = count(channels, staining=STAININGS["all"])
    monkeypatch.setattr(devices, "select_backend", lambda device: emulated)
    monkeypatch.setattr(DefaultMethod, "detect", lambda *arguments: emulated.traffic.clear() or detect(*arguments))
    for _ in range(2):  # The first field shows how long the tables are.
        assert_same_tables(on_cpu, count(channels, staining=STAININGS["all"]))
    traffic, pixels = emulated.traffic, 300 * 800
    assert traffic["waits"] == 1
    assert traffic["launches"] <= 840
    assert traffic["bytes_up"] <= 8 * pixels and traffic["bytes_down"] <= pixels


@pytest.fixture(scope="module")
def mixed_plate(tmp_path_factory):
    """Eight fields that differ in cells, in levels and in type. One is blank, and one has only noise in its stain."""
    folder, rng = tmp_path_factory.mktemp("plate"), np.random.default_rng(0)
    for number, hosts in enumerate((12, 0, 25, 6, 9, 14, 3, 18)):
        drawn = images(field(number, height_px=230, width_px=290, hosts=hosts))
        dna, stain, cells = (drawn[STAININGS["all"][role]] for role in ("nuclei", "parasites", "cytoplasm"))
        dna = [dna, dna, dna // 8 * 8, dna * 4 + 300, np.float32(dna / 7), 0 * dna, dna, dna // 16][number]
        stain = rng.normal(400, 9, dna.shape).astype(np.uint16) if number == 6 else stain >> number % 3
        for channel, image in enumerate((dna, cells, stain), 1):
            tifffile.imwrite(folder / f"P1_A0{number + 1}_s1_ch{channel}.tif", image)
    return folder


@pytest.mark.parametrize("options", [{"pixel_size": 0.5, "cytoplasm": "ch2", "parasites": "ch3"}, {"pixel_size": 0.42}])
@pytest.mark.parametrize("other", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_batch_of_fields_gives_each_its_own_tables(request, monkeypatch, mixed_plate, tmp_path, other, options):
    on_cpu = paracount.leishmania(mixed_plate, tmp_path / "cpu", nuclei="ch1", device="cpu", **options)
    monkeypatch.setattr(devices, "select_backend", lambda device: request.getfixturevalue(other))
    monkeypatch.setattr(DefaultMethod, "detect", None)
    on_cuda = paracount.leishmania(mixed_plate, tmp_path / "cuda", nuclei="ch1", device="cuda", workers=1, **options)
    assert on_cpu.fields["counted"].sum() >= 6 and len(on_cpu.parasites) > 20
    assert_same_tables(on_cpu, on_cuda)
    assert on_cpu.tables["previews"].equals(on_cuda.tables["previews"])


def test_a_batch_waits_for_the_device_once(monkeypatch, emulated, mixed_plate):
    detect = DefaultMethod.detect_together
    monkeypatch.setattr(devices, "select_backend", lambda device: emulated)
    monkeypatch.setattr(DefaultMethod, "detect_together", lambda *given: emulated.traffic.clear() or detect(*given))
    for _ in range(2):
        paracount.leishmania(mixed_plate, nuclei="ch1", pixel_size=0.5, device="cuda", workers=1)
    assert emulated.traffic["waits"] == 1 and emulated.traffic["launches"] <= 840


def test_a_batch_that_is_too_large_is_done_a_field_at_a_time(monkeypatch, emulated, mixed_plate):
    on_cpu = paracount.leishmania(mixed_plate, nuclei="ch1", pixel_size=0.5, device="cpu")
    monkeypatch.setattr(devices, "select_backend", lambda device: emulated)
    monkeypatch.setattr(Channel, "stacked", Mock(side_effect=MemoryError))
    assert_same_tables(on_cpu, paracount.leishmania(mixed_plate, nuclei="ch1", pixel_size=0.5, device="cuda"))
    assert Channel.stacked.called


@pytest.mark.parametrize("halo", ["halo_px", "shared_px"])
def test_a_halo_that_is_too_short_is_caught(monkeypatch, halo):
    channels = images(wide_field(0))
    whole = count(channels, pixel_size=0.7)
    monkeypatch.setattr(DefaultMethod, halo, 8)
    with pytest.raises((AssertionError, RuntimeError), match=r"halo is too short|are different"):
        assert_same_tables(whole, count(channels, pixel_size=0.7, tile_size=150))


def test_a_cell_on_a_corner_of_four_tiles_counts_once():
    results = count(Drawing((384, 384)).cell(191.5, 191.5, parasites=5).images(), tile_size=192)
    assert results.run["tiles"] == 4
    assert counts(results) == [1, 1, 5]


@pytest.mark.parametrize("method", ["default", "published"])
@pytest.mark.parametrize("staining", ["dna", "all"])
@pytest.mark.parametrize("other", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_cuda_gives_the_same_tables(request, monkeypatch, other, staining, method):
    channels, options = (
        images(field(1, debris=3)),
        {"staining": STAININGS[staining], "method": method, "tile_size": 300},
    )
    on_cpu = count(channels, **options)
    monkeypatch.setattr(devices, "select_backend", lambda device: request.getfixturevalue(other))
    on_cuda = count(channels, **options)
    assert (on_cpu.run["device"], on_cuda.run["device"]) == ("cpu", "cuda")
    assert_same_tables(on_cpu, on_cuda)


@pytest.mark.gpu
def test_cupy_arrays_are_accepted(cuda):
    channels = images(field())
    assert_same_tables(
        count(channels), count({name: cuda.upload(image) for name, image in channels.items()}, device="cuda")
    )


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["default", "published"])
@pytest.mark.parametrize("stains", [{}, {"parasites": "ch01", "cytoplasm": "ch02"}])
def test_real_images_give_the_same_files_on_a_gpu(cuda, real_data, tmp_path, stains, method):
    folder = real_data / "fluorescence/tcruzi-confocal/images"
    for device in ("cpu", "cuda"):
        paracount.leishmania(
            folder, tmp_path / device, nuclei="ch00", **stains, pixel_size=0.359, method=method, device=device
        )
    for name in ("fields.csv", "wells.csv", "hosts.parquet", "parasites.parquet"):
        assert (tmp_path / "cpu" / name).read_bytes() == (tmp_path / "cuda" / name).read_bytes()


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["default", "published"])
def test_real_smears_give_the_same_files_on_a_gpu(cuda, real_data, tmp_path, method):
    for device in ("cpu", "cuda"):
        paracount.malaria(real_data / "smears/mpidb/images", tmp_path / device, method=method, device=device)
    for name in ("fields.csv", "slides.csv", "cells.parquet", "parasites.parquet"):
        assert (tmp_path / "cpu" / name).read_bytes() == (tmp_path / "cuda" / name).read_bytes()
