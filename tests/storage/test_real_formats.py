"""Real instrument files, against the answers of other readers in formats/expected.csv."""

import csv
import json
import re
from itertools import product

import numpy as np
import pytest

import paracount
from paracount_storage.errors import InputError
from paracount_storage.images.discovery import find_fields, find_images
from paracount_storage.images.fields import COLOURS
from paracount_storage.images.sources import whole


class Samples:
    def __init__(self, folder):
        self.folder = folder
        with (folder / "expected.csv").open(encoding="utf-8") as file:
            self.rows = list(csv.DictReader(file))

    def row(self, path, series=""):
        (row,) = (row for row in self.rows if (row["path"], row["series"]) == (path, series))
        return row


@pytest.fixture(scope="module")
def samples(real_data):
    return Samples(real_data / "formats")


def planes(plane):
    """Every plane behind a channel, along whichever axes it leaves open."""
    header = plane.source.header
    free = {axis: size for axis, size in header.sizes.items() if axis not in plane.index}
    indices = (dict(zip(free, steps, strict=True)) for steps in product(*map(range, free.values())))
    return [plane.source.read({**plane.index, **index}, whole(header.shape)) for index in indices]


def total(fields):
    return sum(int(np.sum(planes(plane))) for field in fields for plane in field.channels.values())


def numbers(row):
    return [float(text) for text in re.findall(r"[0-9.]*[0-9]", row["pixel_check"].partition("=")[2])]


def check_description(fields, row):
    """Shape, channels, wells, fields a well and pixel size."""
    axes = row["axes"].split(",") if "," in row["axes"] else row["axes"].split()[0]
    sizes = dict(zip(axes, map(int, row["shape"].split("x")), strict=True))
    colour = "S" in sizes or "BGR" in sizes
    for field in fields:
        header = next(iter(field.channels.values())).source.header
        assert (header.shape, header.colour) == ((sizes["Y"], sizes["X"]), colour)
        assert header.sizes.get("Z", 1) == sizes.get("Z", 1) or "per plane" in row["axes"]
        assert len(field.channels) == sizes.get("C", len(field.channels))
        if stated := row["channel_names"].replace("R|G|B", "|".join(COLOURS)):
            assert [re.sub(r"_w[0-9]$", "", name) for name in field.channels] == stated.split("|")
        pixel_um = float(row["pixel_size_um"] or 1)
        assert header.pixel_um == (None if pixel_um == 1 or pixel_um > 4 else pytest.approx(pixel_um, abs=1e-6))
    assert {field.well or "" for field in fields} == set(row["wells"].split("|"))
    if row["fields_per_well"]:
        places = [(field.plate, field.well) for field in fields]
        assert set(map(places.count, places)) == {int(row["fields_per_well"])}
    else:
        assert len(fields) == sizes.get("T", 1) * sizes.get("scene", 1)


def described(samples, path):
    row, fields = samples.row(path), find_fields([samples.folder / path])
    check_description(fields, row)
    if row["dtype"]:
        assert {plane.source.pixel_type() for field in fields for plane in field.channels.values()} == {row["dtype"]}
    return row, fields


SUMMED = [
    "imagexpress/9987_Plate_3420",
    "imagexpress/9987_Plate_3435",
    "yokogawa/cv8000",
    "nd2/cluster.nd2",
    "imagej/5channel.tif",
    "imagej/ball.tif",
    "ometiff/cells3d2ch.tiff",
    "ometiff/ome.tiff",
    "omezarr/plate_ones.zarr",
]
ARRAYSCAN = [f"cellomics/d1/MFGTMP_120628160001_C18f00d{number}.C01" for number in range(3)]
ARRAYSCAN += ["cellomics/d3/AS_09125_050116110001_A01f00d0.DIB"]
ZEISS = ["czi/0T-4C-0Z-7pos.czi", "czi/3T-4C-3Z-2pos.czi", "czi/RGB-multichannel.czi", "czi/tiles.czi"]
SLIDES = ["svs/boxes.tiff", "svs/cmu_small_region.svs", "svs/small.svs"]
PHOTOGRAPHS = [f"jpeg_exif/Portrait_{turn}.jpg" for turn in (1, 5, 6)]
MIXED_STACKS = ["imagexpress/9987_Plate_3434", "imagexpress/Projection-Mix"]
ABSENT = {
    "harmony/v5_index_only/images/Index.idx.xml": r"r01c01f01p01-ch\dsk1fk1fl1.tiff is absent",
    "harmony/v7_index_only/images/Index.xml": r"r01c01f01p01-ch\dsk1fk1fl1.tiff is absent",
    "yokogawa/cv_1536_index_only": r"B03.a1_T0001F00\dL01A01Z01C01.png is absent",
    "ometiff/c3_z33.companion.ome": r"c3_z33_w\dConf\d+.ome.tif is absent",
    "omezarr/v04_no_chunks/hcs_example.ome.zarr": "chunk 0/0/0/0 is absent",
}
HARMONY = "harmony/v1_complete/images/Index.idx.xml"
LEICA = "lif/LeicaLASX_wavelength-sweep_example.lif"
NO_ARRAYS = "omezarr/v05_metadata_only/76-45.ome.zarr"


def test_every_row_is_checked(samples):
    checked = {*SUMMED, *ARRAYSCAN, *ZEISS, *SLIDES, *PHOTOGRAPHS, *MIXED_STACKS, *ABSENT, HARMONY, LEICA, NO_ARRAYS}
    assert checked == {row["path"] for row in samples.rows}


@pytest.mark.parametrize("path", SUMMED + ARRAYSCAN)
def test_sum_of_all_pixels(samples, path):
    row, fields = described(samples, path)
    assert total(fields) == numbers(row)[0]
    if path in ARRAYSCAN:
        (pixels,) = planes(*fields[0].channels.values())
        assert [pixels.max(), pixels[0, 0]] == [numbers(row)[1], numbers(row)[-1]]


def test_harmony_believes_its_index(samples):
    row, (field,) = described(samples, HARMONY)
    assert [pixels.sum() for pixels in field.read(list(field.channels), whole((1080, 1080)))] == numbers(row)
    (named,) = find_fields(list((samples.folder / HARMONY).parent.glob("*.tiff")))
    assert (named.well, len(named.channels), named.pixel_um("ch1")) == ("A01", 6, None)


@pytest.mark.parametrize("path", MIXED_STACKS)
def test_imagexpress_stacks_and_projections(samples, path):
    """The expected sum covers every file, though a field uses either its planes or their projection."""
    row, fields = described(samples, path)
    files = [
        file for file in (samples.folder / path).rglob("*") if re.search(r"_w\d(?!_thumb).*\.tif$", file.name, re.I)
    ]
    pixels = {file: planes(*find_fields([file])[0].channels.values())[0] for file in files}
    assert sum(int(plane.sum()) for plane in pixels.values()) == numbers(row)[0]
    for field, chosen in zip(fields, find_fields([samples.folder / path], z_plane=2), strict=True):
        name = next(iter(field.channels))
        by_step = {file.parent.name: plane for file, plane in pixels.items() if f"{field.name}_w1" in file.name}
        expected = by_step["ZStep_0"] if "ZStep_0" in by_step else np.maximum(by_step["ZStep_1"], by_step["ZStep_2"])
        np.testing.assert_array_equal(field.read([name], whole(expected.shape))[0], expected)
        np.testing.assert_array_equal(chosen.read([name], whole(expected.shape))[0], by_step["ZStep_2"])


@pytest.mark.parametrize(
    ("plate", "lost"), [("9987_Plate_3434", ["Cy5", "ZStep_3"]), ("9987_Plate_3435", ["Texas Red, Cy5", "TimePoint_6"])]
)
def test_imagexpress_reports_what_it_declares_and_lacks(samples, plate, lost):
    gaps = find_images([samples.folder / "imagexpress" / plate]).gaps
    assert [gap.endswith(ending) for gap, ending in zip(gaps, lost, strict=True)] == [True, True]


@pytest.mark.parametrize("path", ZEISS)
def test_zeiss_scenes(samples, path):
    row, fields = described(samples, path)
    first = planes(next(iter(fields[0].channels.values())))[0]
    assert first.sum() == numbers(row)[0]


def test_leica_spectra_are_neither_channels_nor_depth(samples):
    fields = find_fields([samples.folder / LEICA])
    for number, series in enumerate(["x_y_lambdaEmi", "x_y_lambdaExc", "x_y_z_t_lambdaEmi"], 1):
        row, tiles = samples.row(LEICA, series), [field for field in fields if f"_s{number}" in field.name]
        check_description(tiles, row)
        assert total(tiles) == numbers(row)[0]
        with pytest.raises(InputError, match="spectrum"):
            tiles[0].shape(["ch1"])
    assert [len(field.channels) for field in find_fields([samples.folder / LEICA], axes="C")] == [20, 15, 10, 10]


def test_a_frame_that_an_nd2_file_lacks(samples, tmp_path):
    data = (samples.folder / "nd2/cluster.nd2").read_bytes()
    (tmp_path / "a.nd2").write_bytes(data.replace(b"ImageDataSeq|13!", b"ImageDataSeX|13!"))
    first, second, _ = find_fields([tmp_path])
    assert first.read(list(first.channels), whole((31, 38)))[0].any()
    with pytest.raises(InputError, match="frame 14 of 30 is absent"):
        second.read(list(second.channels), whole((31, 38)))


@pytest.mark.parametrize("path", SLIDES)
def test_slides_are_red_green_blue(samples, path):
    row, (field,) = described(samples, path)
    assert field.plate == field.name
    means = [colour.mean() for colour in field.read(COLOURS, whole(field.shape(COLOURS)))]
    assert means == pytest.approx(numbers(row), abs=0.006)


@pytest.mark.parametrize("path", PHOTOGRAPHS)
def test_photographs_are_upright(samples, path):
    row, (field,) = described(samples, path)
    assert np.mean(field.read(COLOURS, whole((100, 100)))) == pytest.approx(numbers(row)[0], abs=0.06)


@pytest.mark.parametrize("path", ABSENT)
def test_absent_pixels_are_named(samples, path):
    fields = find_fields([samples.folder / path])
    check_description(fields, samples.row(path))
    for field in fields:
        for channel in field.channels:
            with pytest.raises(InputError, match=ABSENT[path]):
                field.read([channel], whole((8, 8)))
            with pytest.raises(InputError, match=ABSENT[path]):
                field.shape([channel])


def test_a_plate_with_no_arrays(samples):
    fields = find_fields([samples.folder / NO_ARRAYS])
    assert len({field.well for field in fields}) == 384
    assert all("absent" in field.problem for field in fields)


@pytest.mark.parametrize("path", [ZEISS[1], "nd2/cluster.nd2", LEICA, ARRAYSCAN[0], ARRAYSCAN[3], SLIDES[1]])
@pytest.mark.parametrize("kept", [0.01, 0.2, 0.6])
def test_a_cut_file_gives_its_own_pixels_or_an_error(samples, tmp_path, path, kept):
    data = (samples.folder / path).read_bytes()
    (tmp_path / path.rpartition("/")[2]).write_bytes(data[: int(kept * len(data))])
    originals = {field.name: field for field in find_fields([samples.folder / path], axes="C")}
    failed = 0
    for field in find_fields([tmp_path], axes="C"):
        try:
            names = list(field.channels) or [""]
            pixels = field.read(names, window := whole(field.shape(names)))
        except InputError:
            failed += 1
        else:
            np.testing.assert_array_equal(pixels, originals[field.name].read(names, window))
    assert failed


@pytest.mark.parametrize(
    "path", [HARMONY, "imagexpress/9987_Plate_3435", MIXED_STACKS[1], "cellomics", "czi", "nd2", "svs"]
)
def test_ingest_keeps_every_plane(samples, tmp_path, path):
    from yaozarrs import validate_zarr_store

    store = tmp_path / "copy.ome.zarr"
    assert (paracount.ingest(samples.folder / path, store).fields["status"] == "ok").all()
    for member in json.loads((store / "zarr.json").read_text())["attributes"]["paracount"].get("members", [""]):
        validate_zarr_store(store / member)
    for original, copy in zip(find_fields([samples.folder / path]), find_fields([store]), strict=True):
        assert (original.plate, original.well, original.name) == (copy.plate, copy.well, copy.name)
        assert list(original.channels) == list(copy.channels)
        for name in original.channels:
            assert original.pixel_um(name) == copy.pixel_um(name)
            assert np.array_equal(planes(original.plane(name)), planes(copy.plane(name)))
