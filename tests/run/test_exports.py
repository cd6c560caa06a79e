import json

import numpy as np
import pytest
import tifffile
import zarr
from helpers import FILE_CHANNELS, run_command, write_plate
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter, label
from skimage.measure import points_in_poly
from yaozarrs import validate_zarr_store

import paracount
from paracount_storage.annotations.geojson import outlines, write_geojson
from paracount_storage.images.discovery import find_fields
from paracount_storage.images.sources import whole
from paracount_storage.ome_zarr.labels import write_labels


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = write_plate(tmp_path_factory.mktemp("exports") / "plate", wells=["A01"])
    assert run_command("leishmania", folder, "-o", folder / "out", *FILE_CHANNELS, "--labels", "--geojson") == 0
    return folder, zarr.open_group(folder / "out/labels/P1/P1_A01_s1.ome.zarr", mode="r")


def filled(geometry, shape):
    """The pixels whose centres the geometry holds."""
    centres = np.indices(shape)[::-1].reshape(2, -1).T + 0.5
    polygons = geometry["coordinates"] if geometry["type"] == "MultiPolygon" else [geometry["coordinates"]]
    assert all(ring[0] == ring[-1] and len(ring) > 4 for rings in polygons for ring in rings)
    inside = sum(points_in_poly(centres, ring) * (-1 if k else 1) for rings in polygons for k, ring in enumerate(rings))
    return inside.reshape(shape)


def test_labels_lie_within_their_image(exported):
    folder, image = exported
    validate_zarr_store(folder / "out/labels/P1/P1_A01_s1.ome.zarr")
    assert image["labels"].attrs["ome"]["labels"] == ["hosts", "parasites"]
    for stored, channel in zip(image["0"][:], image.attrs["ome"]["omero"]["channels"], strict=True):
        np.testing.assert_array_equal(stored, tifffile.imread(folder / f"P1_A01_s1_{channel['label']}.tif"))
    assert len(find_fields([folder])) == 1


def test_labels_have_their_images_levels_and_pass_65535(tmp_path):
    numbers = np.arange(1, 70_001, dtype=np.uint32).reshape(100, 700).repeat(2, axis=0).repeat(2, axis=1)
    (field,) = find_fields([np.ones(numbers.shape, np.uint8)])
    write_labels(tmp_path / "a.ome.zarr", field, ["ch1"], 0.5, {"cells": numbers.__getitem__})
    validate_zarr_store(tmp_path / "a.ome.zarr")
    image = zarr.open_group(tmp_path / "a.ome.zarr", mode="r")
    for level in range(3):
        np.testing.assert_array_equal(image[f"labels/cells/{level}"], numbers[:: 2**level, :: 2**level])
        assert image[str(level)].shape[1:] == image[f"labels/cells/{level}"].shape
    scales = [group.attrs["ome"]["multiscales"][0]["datasets"] for group in (image, image["labels/cells"])]
    assert [[level["coordinateTransformations"][0]["scale"][-1] for level in own] for own in scales] == [
        [0.5, 1, 2]
    ] * 2


def test_geojson_outlines_each_object_of_the_tables(exported):
    folder, image = exported
    results = paracount.load(folder / "out")
    features = json.loads((folder / "out/geojson/P1/P1_A01_s1.geojson").read_text())["features"]
    for kind, table, column in (("hosts", results.hosts, "host"), ("parasites", results.parasites, "parasite")):
        own = [feature for feature in features if feature["properties"]["classification"]["name"] == kind]
        assert [feature["properties"]["measurements"]["number"] for feature in own] == table[column].tolist()
        np.testing.assert_array_equal(filled(own[2]["geometry"], (400, 500)), image[f"labels/{kind}/0"][:] == 3)


@given(st.integers(0, 1000), st.integers(4, 50), st.sampled_from([0.5, 1.5]))
def test_outlines_are_exact_and_whole_at_any_block_size(seed, block_px, smoothness):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(30, 40)), smoothness)
    labels = label(noise > 0, np.ones((3, 3)))[0].astype(np.uint32)
    labels[labels > 0] += 70_000
    found = list(outlines(labels.__getitem__, labels.shape, block_px))
    assert sorted(number for number, _ in found) == np.unique(labels)[1:].tolist()
    for number, geometry in found:
        np.testing.assert_array_equal(filled(geometry, labels.shape), labels == number)


def bright_parts(field, path):
    """The geometry that is exported for the bright pixels of a field."""
    channel = next(iter(field.channels))
    (pixels,) = field.read([channel], whole(field.shape([channel])))
    write_geojson(path, field.plane(channel), {"parasites": (pixels > 128).astype(np.uint32).__getitem__})
    return json.loads(path.read_text())["features"][0]["geometry"]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_geojson_lies_on_the_stored_pixels_of_a_turned_picture(tmp_path, orientation):
    stored = np.zeros((32, 48), np.uint8)
    stored[:16, 8:16] = stored[8:16, 8:32] = 255
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    geometry = bright_parts(*find_fields([tmp_path]), tmp_path / "a.geojson")
    np.testing.assert_array_equal(filled(geometry, stored.shape), stored > 0)
    x, y = np.transpose(geometry["coordinates"][0])
    assert x[:-1] @ y[1:] - x[1:] @ y[:-1] == 2 * (stored > 0).sum()


@pytest.mark.parametrize(("options", "depth"), [({}, 2), ({"z_plane": 4}, 3)])
def test_geojson_names_the_plane_of_a_series_of_stacks(tmp_path, options, depth):
    series = np.zeros((3, 5, 32, 48), np.uint8)
    series[..., 4:9, 4:9] = 255
    tifffile.imwrite(tmp_path / "a.tif", series, imagej=True, metadata={"axes": "TZYX"})
    planes = [bright_parts(field, tmp_path / "a.geojson")["plane"] for field in find_fields([tmp_path], **options)]
    assert planes == [{"c": -1, "z": depth, "t": time} for time in range(3)]


def test_geojson_of_planes_in_separate_files_lies_on_each_of_them(tmp_path):
    for depth in (1, 2, 3):
        tifffile.imwrite(tmp_path / f"P1_A01_s1_z{depth}.tif", np.pad(np.full((5, 5), 255, np.uint8), 15))
    assert "plane" not in bright_parts(*find_fields([tmp_path]), tmp_path / "a.geojson")
