import json
import struct
import sys
import zlib
from functools import partial
from io import BytesIO
from itertools import product

import dask.array as da
import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps, TiffImagePlugin
from zarr.codecs import ShardingCodec, TransposeCodec

from paracount_storage.errors import InputError
from paracount_storage.images.discovery import find_fields
from paracount_storage.images.fields import COLOURS, GREY
from paracount_storage.images.names import plate_and_well
from paracount_storage.images.sources import whole
from paracount_storage.ome_zarr.locations import Location
from paracount_storage.results.folder import ResultsFolder
from paracount_storage.wells import parse_well, well_name, wells_in

PLANES = np.random.default_rng(0).integers(1, 65536, (3, 70, 90)).astype(np.uint16)
RGB = np.moveaxis(PLANES, 0, 2)


def write_store(path, planes=PLANES, version=3, name="", **options):
    axes = [{"name": "c", "type": "channel"}, *({"name": n, "type": "space", "unit": "micrometer"} for n in "yx")]
    datasets = [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 0.4, 0.4]}]}]
    channels = [{"label": name} for name in ("DAPI", "GFP", "Cy5")]
    metadata = {"multiscales": [{"name": name, "axes": axes, "datasets": datasets}], "omero": {"channels": channels}}
    group = zarr.create_group(path, zarr_format=version, attributes={"ome": metadata} if version == 3 else metadata)
    group.create_array("0", data=planes, chunks=(1, 32, 32), **options)


def write_cellomics(path, plane, height=70):
    dib = struct.pack("<IiiHH8xi24x", 40, 90, height, 1, 16, 2_000_000) + plane.astype("<u2").tobytes()
    path.write_bytes(dib if path.suffix == ".dib" else bytes(4) + zlib.compress(dib))


def write_czi(path, boxes, planes=PLANES):
    """A header, a segment for each tile, their directory, and the metadata."""

    def segment(name, content):
        return struct.pack("<16sqq", name, len(content), len(content)) + content

    first, body, entries = 32 + 512, b"", []
    for (mosaic, (top, left, bottom, right)), (channel, plane) in product(enumerate(boxes), enumerate(planes)):
        tile, kind = plane[top:bottom, left:right], {2: 1, 3: 3}[plane.ndim]  # Gray16 or Bgr24
        axes = (b"X", left, right - left), (b"Y", top, bottom - top), (b"C", channel, 1), (b"M", mosaic, 1)
        entry = struct.pack("<2siqii6xi", b"DV", kind, first + len(body), 0, 0, len(axes))
        entries.append(entry + b"".join(struct.pack("<4siifi", *axis, 0, axis[2]) for axis in axes))
        sizes = struct.pack("<iiq", 0, 0, tile.nbytes)
        body += segment(b"ZISRAWSUBBLOCK", sizes + entries[-1].ljust(240, b"\0") + tile.tobytes())
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<i252x", 16) + b"<ImageDocument/>")
    header = struct.pack("<ii44xqq444x", 1, 0, first + len(body), first + len(body) + len(directory))
    path.write_bytes(segment(b"ZISRAWFILE", header) + body + directory + metadata)


def separate_files(suffix, write):
    return lambda folder: [write(folder / f"a_ch{k}{suffix}", plane) for k, plane in enumerate(PLANES)]


def tiff(data, name="a.tif", **options):
    return lambda folder: tifffile.imwrite(folder / name, data, **options)


WRITERS = {
    "tiffs": separate_files(".TIF", tifffile.imwrite),
    "big-endian": separate_files(".tif", lambda path, plane: tifffile.imwrite(path, plane, byteorder=">")),
    "strips": separate_files(
        ".tiff", lambda path, plane: tifffile.imwrite(path, plane, compression="lzw", rowsperstrip=9)
    ),
    "tiles": separate_files(
        ".tif", lambda path, plane: tifffile.imwrite(path, plane, compression="zlib", tile=(32, 48))
    ),
    "pngs": separate_files(".png", lambda path, plane: Image.fromarray(plane).save(path)),
    "rgb-png": lambda folder: (folder / "a.png").write_bytes(imagecodecs.png_encode(RGB.copy())),
    "rgb": tiff(RGB, photometric="rgb"),
    "planar-rgb": tiff(PLANES, photometric="rgb", planarconfig="separate"),
    "planar-tiles": tiff(PLANES, photometric="rgb", planarconfig="separate", tile=(16, 16), compression="zstd"),
    "imagej": tiff(PLANES, imagej=True, metadata={"axes": "CYX"}),
    "ome": tiff(PLANES, "a.ome.tif", metadata={"axes": "CYX"}, compression="zlib"),
    "ome-depth": tiff(np.stack([PLANES // 2, PLANES]), "a.ome.tif", metadata={"axes": "ZCYX"}),
    "ome-tiles": tiff(PLANES, "a.ome.tif", metadata={"axes": "CYX"}, tile=(32, 32), bigtiff=True),
    "ome-rgb": tiff(RGB, "a.ome.tif", photometric="rgb", compression="zlib"),
    "samples-as-channels": tiff(PLANES, metadata={"axes": "CYX"}, photometric="rgb", planarconfig="separate"),
    "c01": separate_files(".C01", write_cellomics),
    "dib": separate_files(".dib", write_cellomics),
    "czi": lambda folder: write_czi(folder / "a.CZI", [(0, 0, 70, 50), (0, 40, 70, 90)]),
    "zarr-0.4": lambda folder: write_store(folder / "a.zarr", version=2),
    "zarr-0.5": lambda folder: write_store(folder / "a.ome.zarr", shards=(1, 64, 64)),
}


def read_all(field):
    return field.read(
        list(field.channels), whole(field.shape(list(field.channels)) if field.channels else field.plane(""))
    )


@pytest.mark.parametrize("kind", WRITERS)
def test_any_window_of_any_format(tmp_path, kind):
    WRITERS[kind](tmp_path)
    (field,) = find_fields([tmp_path])
    np.testing.assert_array_equal(read_all(field), PLANES)

    @given(st.integers(0, 69), st.integers(1, 70), st.integers(0, 89), st.integers(1, 90))
    def check(top, height, left, width):
        window = slice(top, min(top + height, 70)), slice(left, min(left + width, 90))
        np.testing.assert_array_equal(field.read(list(field.channels), window), PLANES[:, *window])

    check()


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("kept", [0, 0.001, 0.3, 0.8])
def test_a_truncated_file_is_never_read(tmp_path, kind, kept):
    WRITERS[kind](tmp_path)
    victim = max((path for path in tmp_path.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
    victim.write_bytes(victim.read_bytes()[: int(kept * victim.stat().st_size)])
    (field,) = find_fields([tmp_path])
    with pytest.raises(InputError, match=r"empty|truncated|damaged|cannot be read|absent"):
        read_all(field)


def test_absent_chunks_and_tiles_are_not_zeros(tmp_path):
    write_store(tmp_path / "a.zarr")
    (tmp_path / "a.zarr/0/c/1/1/2").unlink()
    tiles = iter([PLANES[0, :32, :32], None])
    tifffile.imwrite(tmp_path / "b.tif", tiles, shape=(32, 64), dtype=np.uint16, tile=(32, 32), compression="zlib")
    write_store(tmp_path / "c.zarr", PLANES * np.uint16([[[1]], [[0]], [[1]]]), shards=(3, 64, 64))
    write_czi(tmp_path / "d.czi", [(0, 0, 70, 40), (0, 50, 70, 90)])
    causes = "chunk c/1/1/2 is absent", "lacks some", "has a chunk that is absent", "gaps between its tiles"
    for field, cause in zip(find_fields([tmp_path]), causes, strict=True):
        with pytest.raises(InputError, match=cause):
            read_all(field)


def test_a_strip_that_was_never_written_is_not_read_from_the_files_start(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PLANES[0])
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for tag in ("StripOffsets", "StripByteCounts"):
            file.pages.first.tags[tag].overwrite(0)
    with pytest.raises(InputError, match="lacks some"):
        read_all(*find_fields([tmp_path]))


@pytest.mark.filterwarnings("ignore:Combining a `sharding_indexed` codec")
@pytest.mark.parametrize("nested", [False, True])
def test_shards_that_zarr_does_not_report_cannot_hide_absent_chunks(nested):
    inner = ShardingCodec(chunk_shape=(16, 16))
    options = {"shards": (64, 64)} if nested else {"filters": [TransposeCodec(order=(1, 0))]}
    array = zarr.create_array({}, shape=(64, 64), dtype="u2", chunks=(32, 32), serializer=inner, **options)
    with pytest.raises(InputError, match="cannot be checked"):
        read_all(*find_fields([array]))


def test_dask_does_not_turn_absent_chunks_into_zeros(tmp_path):
    write_store(tmp_path / "a.zarr")
    (tmp_path / "a.zarr/0/c/1/1/2").unlink()
    lazy = da.from_zarr(str(tmp_path / "a.zarr/0"))
    np.testing.assert_array_equal(read_all(*find_fields([lazy[::2, ::-1]], axes="CYX")), PLANES[::2, ::-1])
    for array in (lazy[1], lazy.max(axis=0), lazy[[0, 1]].sum(axis=0)):
        with pytest.raises(InputError, match="chunk c/1/1/2 is absent"):
            read_all(*find_fields([array]))


@pytest.mark.parametrize("wrap", [np.ma.asarray, partial(da.from_array, asarray=False)])
def test_masked_pixels_are_absent(wrap):
    np.testing.assert_array_equal(read_all(*find_fields([wrap(np.ma.masked_equal(PLANES[0], 0))])), PLANES[:1])
    with pytest.raises(InputError, match="masked"):
        read_all(*find_fields([wrap(np.ma.masked_less(PLANES[0], 999))]))


def test_a_series_store_gives_its_listed_images_but_no_label(tmp_path):
    root = zarr.create_group(tmp_path / "a.zarr", attributes={"ome": {"bioformats2raw.layout": 3}})
    for path, name in (("0", ""), ("1", "label image"), ("2", "macro image"), ("4", "second scan")):
        write_store(tmp_path / "a.zarr" / path, name=name)
    assert [field.name for field in find_fields([tmp_path])] == ["a_0"]
    root.create_group("OME", attributes={"ome": {"series": list("01234")}})
    fields = find_fields([tmp_path])
    assert [(field.name, bool(field.problem)) for field in fields] == [("a_0", False), ("a_3", True), ("a_4", False)]


def test_a_plates_rows_need_not_be_letters(tmp_path):
    wells = [{"path": f"{row}/{column}", "rowIndex": row, "columnIndex": column} for row, column in ((1, 11), (11, 1))]
    zarr.create_group(tmp_path / "a.zarr", attributes={"ome": {"plate": {"wells": wells}}})
    for well in wells:
        zarr.create_group(tmp_path / "a.zarr" / well["path"], attributes={"ome": {"well": {"images": [{"path": "0"}]}}})
        write_store(tmp_path / "a.zarr" / well["path"] / "0")
    assert [(field.well, field.problem) for field in find_fields([tmp_path])] == [("B12", None), ("L02", None)]


@pytest.mark.parametrize("url", ["https://secret@host.invalid/a", "zip://a::ftp://me:secret@host.invalid/a.zip"])
def test_no_part_of_a_url_may_hold_a_secret(monkeypatch, url):
    monkeypatch.setattr("fsspec.url_to_fs", lambda url: pytest.fail("it would have connected"))
    with pytest.raises(InputError, match="through the environment") as error:
        Location.of(url)
    assert "secret" not in str(error.value)


def test_metadata_gives_names_and_pixel_sizes(tmp_path):
    write_store(tmp_path / "a.zarr")
    ome = {"axes": "CYX", "PhysicalSizeX": 325, "PhysicalSizeXUnit": "nm", "Channel": {"Name": ["DAPI", "GFP", "Cy5"]}}
    tifffile.imwrite(tmp_path / "b.ome.tif", PLANES, metadata=ome)
    tifffile.imwrite(tmp_path / "c.tif", PLANES[0], imagej=True, resolution=(2, 2), metadata={"unit": "micron"})
    tifffile.imwrite(tmp_path / "d.tif", PLANES[0], resolution=(72, 72), resolutionunit="INCH")
    tifffile.imwrite(tmp_path / "e.tif", PLANES[0], resolution=(1e4 / 6.45, 1e4 / 6.45), resolutionunit="CENTIMETER")
    fields = find_fields([tmp_path])
    assert [field.pixel_um(next(iter(field.channels))) for field in fields] == [0.4, 0.325, 0.5, None, None]
    assert list(fields[0].channels) == list(fields[1].channels) == ["DAPI", "GFP", "Cy5"]


def test_axes_are_never_guessed(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.concatenate([PLANES, PLANES]), metadata=None)
    with pytest.raises(InputError, match="6 planes, and does not say"):
        read_all(find_fields([tmp_path])[0])
    with pytest.raises(InputError, match="name each axis"):
        find_fields([PLANES])


def test_the_user_names_only_the_axes_that_a_file_does_not(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PLANES, metadata=None, photometric="minisblack")
    tifffile.imwrite(tmp_path / "b.tif", PLANES, imagej=True, metadata={"axes": "CYX"})
    for axes, expected in (("cyx", PLANES), ("Z", [PLANES.max(axis=0)])):
        unnamed, named = find_fields([tmp_path], axes=axes)
        np.testing.assert_array_equal(read_all(unnamed), expected)
        np.testing.assert_array_equal(read_all(named), PLANES)
    assert "does not fit" in find_fields([tmp_path], axes="CZYX")[0].problem


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("writes", ["one", "each stack", "each plane"])
def test_no_plane_of_a_tiff_is_passed_over(tmp_path, writes, compression):
    """tifffile calls every unnamed axis Q, and makes a series of each write."""
    stacks = np.stack([PLANES // 2, PLANES])
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for part in {"one": [stacks], "each stack": stacks, "each plane": stacks.reshape(6, 70, 90)}[writes]:
            file.write(part, photometric="minisblack", compression=compression)
        file.write(PLANES[0, ::4, ::4])
    with pytest.raises(InputError, match="does not say"):
        read_all(*find_fields([tmp_path]))
    axes, expected = ("C", stacks.reshape(6, 70, 90)) if writes == "each plane" else ("ZC", PLANES)
    np.testing.assert_array_equal(read_all(*find_fields([tmp_path], axes=axes)), expected)


def test_a_second_image_is_not_taken_for_a_thumbnail(tmp_path):
    for plane in (PLANES[0, :20, :20], PLANES[0]):
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    assert "images of several sizes or kinds" in find_fields([tmp_path])[0].problem


def test_each_page_has_its_own_jpeg_tables(tmp_path):
    plane = (PLANES[0] >> 8).astype(np.uint8)
    with TiffImagePlugin.AppendingTiffWriter(written := BytesIO()) as file:
        for quality in range(50, 95, 5):
            Image.fromarray(plane).save(file, "TIFF", compression="jpeg", quality=quality)
            file.newFrame()
    (tmp_path / "a.tif").write_bytes(written.getvalue())
    expected = [tifffile.imread(tmp_path / "a.tif", key=number) for number in range(9)]
    np.testing.assert_array_equal(read_all(*find_fields([tmp_path], axes="C")), expected)


def test_five_channels_are_not_a_stack(tmp_path):
    five = np.concatenate([PLANES, PLANES[:2] // 2])
    tifffile.imwrite(tmp_path / "cells_DAPI.tif", five, imagej=True, metadata={"axes": "CYX"})
    np.testing.assert_array_equal(read_all(*find_fields([tmp_path])), five)


def test_a_plane_can_be_chosen_in_place_of_the_projection(tmp_path):
    WRITERS["ome-depth"](tmp_path)
    np.testing.assert_array_equal(read_all(*find_fields([tmp_path], z_plane=1)), PLANES // 2)
    with pytest.raises(InputError, match="2 planes in depth, so there is no plane 3"):
        read_all(*find_fields([tmp_path], z_plane=3))


def test_time_points_stay_apart(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PLANES, imagej=True, metadata={"axes": "TYX"})
    fields = find_fields([tmp_path])
    assert [field.name for field in fields] == ["a_t1", "a_t2", "a_t3"]
    assert len({field.plate for field in fields}) == 3
    assert {field.physical_plate for field in fields} == {tmp_path.name}
    np.testing.assert_array_equal([read_all(field)[0] for field in fields], PLANES)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.JPG", "a.png"])
def test_exif_turns_a_picture_once(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray((RGB >> 8).astype(np.uint8)).save(tmp_path / name, exif=exif)
    with Image.open(tmp_path / name) as picture:
        np.testing.assert_array_equal(np.dstack(read_all(*find_fields([tmp_path]))), ImageOps.exif_transpose(picture))


@pytest.mark.parametrize("progressive", [False, True])
def test_a_cut_jpeg_is_not_filled_in(tmp_path, progressive):
    """The comment holds an end marker, as the thumbnail in a camera's file does."""
    picture = Image.fromarray((RGB >> 8).astype(np.uint8))
    picture.save(tmp_path / "a.jpg", progressive=progressive, comment=b"\xff\xd9")
    data = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "a.jpg").write_bytes(data + b"a phone's trailer")
    assert len(read_all(*find_fields([tmp_path]))) == 3
    (tmp_path / "a.jpg").write_bytes(data[:-200])
    with pytest.raises(InputError, match="truncated"):
        read_all(*find_fields([tmp_path]))


def test_every_reader_gives_red_green_blue(tmp_path):
    orange = np.full((64, 64, 3), (230, 120, 20), np.uint8)
    ycbcr = np.asarray(Image.fromarray(orange).convert("YCbCr"))
    Image.fromarray(orange).save(tmp_path / "a.jpg")
    Image.fromarray(orange).convert("CMYK").save(tmp_path / "b.jpg")
    tifffile.imwrite(tmp_path / "c.tif", orange, compression="jpeg", tile=(32, 32))
    tifffile.imwrite(tmp_path / "d.tif", ycbcr, photometric="ycbcr", subsampling=(1, 1))
    write_czi(tmp_path / "e.czi", [(0, 0, 64, 64)], [orange[..., ::-1]])
    means = [np.mean(field.read(COLOURS, whole((64, 64))), axis=(1, 2)) for field in find_fields([tmp_path])]
    np.testing.assert_allclose(means, [(230, 120, 20)] * 5, atol=3)


def test_a_missing_reader_is_named_with_its_install_command(tmp_path, monkeypatch):
    (tmp_path / "a.nd2").write_bytes(b"anything")
    monkeypatch.delitem(sys.modules, "paracount_storage.images.files.nikon", raising=False)
    monkeypatch.setitem(sys.modules, "nd2", None)
    assert "pip install nd2" in find_fields([tmp_path])[0].problem


def test_absurd_sizes_are_refused_before_any_pixel_is_read(tmp_path):
    for name, side, options in (("a", 2**31, {}), ("b", 900_000, {}), ("c", 900_000, {"tile": (16, 16)})):
        tifffile.imwrite(tmp_path / f"{name}.tif", PLANES[0], metadata=None, **options)
        with tifffile.TiffFile(tmp_path / f"{name}.tif", mode="r+") as file:
            for tag in ("ImageWidth", "ImageLength", *["RowsPerStrip"] * (not options)):
                file.pages.first.tags[tag].overwrite(side, dtype="I")
    write_cellomics(tmp_path / "d.C01", PLANES[0], height=2**31 - 1)
    for name, sizes in (("e", 'SizeX="90" SizeT="999999"'), ("f", 'SizeX="900000" SizeT="1"')):
        pixels = f'<Pixels DimensionOrder="XYCZT" Type="uint16" {sizes} SizeY="70" SizeC="1" SizeZ="1"/>'
        xml = f"<OME><Image>{pixels}</Image></OME>"
        tifffile.imwrite(tmp_path / f"{name}.tif", PLANES[0], description=xml, metadata=None)
    write_store(tmp_path / "g.zarr")
    node = json.loads((tmp_path / "g.zarr/0/zarr.json").read_text())
    (tmp_path / "g.zarr/0/zarr.json").write_text(json.dumps(node | {"shape": [3, 10**9, 10**9]}))
    causes = "a side can", "truncated|one piece", "too few", "a side can", "time points", "does not hold", "a side can"
    for field, cause in zip(sorted(find_fields([tmp_path]), key=lambda field: field.name), causes, strict=True):
        with pytest.raises(InputError, match=cause):
            field.shape(["ch1"])


def test_a_slide_is_read_by_tile_and_without_its_label(tmp_path):
    """Every tile but one is ruined, and that one can still be read."""
    with tifffile.TiffWriter(tmp_path / "case_B12_red.svs") as file:
        description = "Aperio Image Library\n90x70|AppMag = 40|MPP = 0.2527"
        file.write(RGB, tile=(32, 32), compression="zlib", description=description, metadata=None, photometric="rgb")
        file.write(RGB[:8, :8], description="Aperio\nlabel 8x8", metadata=None, subfiletype=1, photometric="rgb")
    with tifffile.TiffFile(tmp_path / "case_B12_red.svs", mode="r+") as file:
        for offset in file.pages.first.dataoffsets[1:]:
            file.filehandle.seek(offset)
            file.filehandle.write(bytes(8))
    (field,) = find_fields([tmp_path])
    assert (field.plate, field.well, field.pixel_um("red")) == ("case_B12_red", None, 0.2527)
    np.testing.assert_array_equal(field.read(COLOURS, whole((32, 32))), PLANES[:, :32, :32])
    with pytest.raises(InputError, match="damaged"):
        read_all(field)


def test_grey_or_tinted_pictures_are_one_channel(tmp_path):
    grey = (PLANES[0] >> 8).astype(np.uint8)
    pictures = {
        "a": np.dstack([grey] * 3),
        "b": np.dstack([0 * grey, grey // 2, grey]),
        "c": (RGB >> 8).astype(np.uint8),
    }
    for name, picture in pictures.items():
        Image.fromarray(picture).convert("RGBA").save(tmp_path / f"{name}.png")
    *single, mixed = find_fields([tmp_path])
    for field in single:
        assert tuple(field.channels) == COLOURS
        np.testing.assert_array_equal(field.read([GREY], whole(grey.shape))[0], grey)
    with pytest.raises(InputError, match="name one of red, green, blue"):
        mixed.read([GREY], whole(grey.shape))


def test_not_a_number_is_not_a_pixel():
    with pytest.raises(InputError, match="NaN"):
        read_all(find_fields([np.full((9, 9), np.nan)])[0])


def layout(folder, *names, inputs=(".",), **options):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / name, PLANES[0])
    fields = find_fields([folder / name for name in inputs], **options)
    return [(field.plate, field.well, field.name, *field.channels) for field in fields]


def test_folders_and_names_give_plates_wells_and_channels(tmp_path):
    names = "P1_A01_s10_ch2.tif", "P1_A01_s2_ch1.tif", "día [1]/x/B3_DAPI.tif", "día [1]/x/B3_weird.tif", "cells.tif"
    strays = "._cells.tif", "cells_thumb.tif", "Thumbs.db", ".trash/old.tif"
    assert layout(tmp_path / "run", *names, *strays) == [
        ("P1", "A01", "P1_A01_s2", "ch1"),
        ("P1", "A01", "P1_A01_s10", "ch2"),
        ("día [1]/x", "B03", "B3", "DAPI", "weird"),
        ("run", None, "cells", "ch1"),
    ]


def test_instruments_channel_tokens(tmp_path):
    guid = "0A1B2C3D-1111-2222-3333-444455556666"
    names = "r01c02f01p01-ch1sk1fk1fl1.tiff", "r01c02f01p01-ch2sk1fk1fl1.tiff", f"x_B02_s1_w1{guid}.tif", "F01_12w2.TIF"
    found = {row[2]: row[3:] for row in layout(tmp_path, *names)}
    assert found == {"r01c02f01": ("ch1", "ch2"), "x_B02_s1": ("w1",), "F01_12": ("w2",)}


def test_an_ome_image_spread_over_files_is_one_field(tmp_path):
    planes = "".join(
        f'<TiffData FirstC="{k}" PlaneCount="1"><UUID FileName="part{k}.ome.tif">urn:uuid:{k}</UUID></TiffData>'
        for k in range(3)
    )
    sizes = 'DimensionOrder="XYCZT" Type="uint16" SizeX="90" SizeY="70" SizeC="3" SizeZ="1" SizeT="1"'
    for k, plane in enumerate(PLANES):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{k}"><Image><Pixels {sizes}>{planes}</Pixels></Image></OME>'
        tifffile.imwrite(tmp_path / f"part{k}.ome.tif", plane, description=xml, metadata=None)
    (field,) = find_fields([tmp_path])
    np.testing.assert_array_equal(read_all(field), PLANES)
    (tmp_path / "part2.ome.tif").unlink()
    with pytest.raises(InputError, match="absent"):
        read_all(*find_fields([tmp_path]))


def test_a_file_of_an_ome_set_can_be_one_channel(tmp_path):
    runs = "".join(
        f'<TiffData FirstC="{k}" PlaneCount="2"><UUID FileName="a_ch{k}.ome.tif">urn:uuid:{k}</UUID></TiffData>'
        for k in range(3)
    )
    sizes = 'DimensionOrder="XYZCT" Type="uint16" SizeX="90" SizeY="70" SizeC="3" SizeZ="2" SizeT="1"'
    for k, plane in enumerate(PLANES):
        xml = f'<OME UUID="urn:uuid:{k}"><Image><Pixels {sizes}>{runs}</Pixels></Image></OME>'
        tifffile.imwrite(tmp_path / f"a_ch{k}.ome.tif", np.stack([plane // 2, plane]), description=xml, metadata=None)
    np.testing.assert_array_equal(read_all(*find_fields([tmp_path])), PLANES)


def test_an_ome_files_images_are_fields_but_its_label_is_not(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for name, plane in zip(("left", "label image", "right"), PLANES, strict=True):
            file.write(plane, metadata={"Name": name})
    np.testing.assert_array_equal([read_all(field)[0] for field in find_fields([tmp_path])], PLANES[::2])


def test_a_named_channel_becomes_a_token(tmp_path):
    assert layout(tmp_path, "f_405.tif", "f_488.tif", channels=["405"]) == [(tmp_path.name, None, "f", "405", "488")]


def test_plates_of_one_name_are_not_pooled(tmp_path):
    found = layout(tmp_path, "mon/P1_A01_s1.tif", "tue/P1_A01_s1.tif", "a/P2_A01.tif", "b/P2_A02.tif")
    assert [row[0] for row in found] == ["P2", "P2", "mon/P1", "tue/P1"]
    found = layout(
        tmp_path, "x/images/A01.tif", "y/images/A02.tif", inputs=["x/images", "y/images", "y/images/A02.tif"]
    )
    assert [row[0] for row in found] == ["x/images", "y/images"]


@pytest.mark.parametrize("names", [("a_ch1.tif", "a_CH1.tiff"), ("a.tif", "a.tiff")])
def test_two_files_with_one_key_are_an_error(tmp_path, names):
    layout(tmp_path, *names)
    with pytest.raises(InputError, match="claim"):
        read_all(*find_fields([tmp_path]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("P1_A01_s1", ("P1", "A01")),
        ("P01_B02_F03", ("P01", "B02")),
        ("my plate_P24_s01", ("my plate", "P24")),
        ("x_a01_f01", ("x", "A01")),
        ("x_f02_s1", ("x", "F02")),
        ("exp-C7-s1", (None, None)),
        ("r02c03f01p01", (None, "B03")),
        ("big_AF48_s1", ("big", "AF48")),
        ("Dm-AC16-1", (None, None)),
        ("image-0001", (None, None)),
        ("c3_z33", (None, None)),
        ("screen_WellB02_Seq0001", ("screen", "B02")),
        ("P1_s1_t01", (None, None)),
    ],
)
def test_wells_in_names(name, expected):
    assert plate_and_well(name) == expected


@given(st.integers(1, 32), st.integers(1, 48))
def test_every_spelling_of_a_well(row, column):
    name = well_name(row, column)
    assert {parse_well(text) for text in (name, name.lower(), f" {name[:-2]}{column}", f"r{row:02}c{column:02}")} == {
        name
    }


def test_blocks_of_wells():
    assert wells_in("a1:B2") == wells_in("B02-A01") == {"A01", "A02", "B01", "B02"}
    assert wells_in("plate") == wells_in("A49") == set()


def test_names_stay_text_in_a_csv(tmp_path):
    names = ["=1+1", "@x", "-2", "'=a", "007", "1E5", "NA", 'a,"b"\nc']
    folder = ResultsFolder(tmp_path)
    folder.write_table("names.csv", pd.DataFrame({"field": pd.array(names, "string"), "hosts": -1}))
    folder.write_record({"paracount_version": "0", "settings": {}, "files": [], "complete": False})
    assert (tmp_path / "names.csv").read_text().splitlines()[1:4] == ["'=1+1,-1", "'@x,-1", "'-2,-1"]
    assert folder.read_table("names.csv")["field"].tolist() == names
    assert json.loads((tmp_path / "run.json").read_text())["format_version"] == 1
