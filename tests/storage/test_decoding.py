"""Each file gives the pixels that a viewer shows, or fails its field."""

import json
import os
import struct
import tracemalloc
import zlib
from io import BytesIO
from pathlib import Path

import fsspec
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tifffile
import zarr
from fsspec.implementations.local import LocalFileSystem
from helpers import assert_same_tables

import paracount
from paracount_storage.errors import InputError, reading
from paracount_storage.images import versions
from paracount_storage.images.discovery import find_fields
from paracount_storage.images.fields import COLOURS
from paracount_storage.images.files.opening import ImageFile
from paracount_storage.images.sources import whole

JPEG_KINDS = {
    "baseline": {},
    "optimized": {"optimize": True},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_blocks": 4},
    "progressive with restarts": {"progressive": True, "restart_marker_rows": 1},
}


def picture(shape=(40, 56)):
    rng = np.random.default_rng(0)
    coarse = PIL.Image.fromarray(rng.integers(30, 220, (shape[0] // 8, shape[1] // 8, 3), np.uint8))
    return np.asarray(coarse.resize(shape[::-1])) + rng.integers(0, 12, (*shape, 3), np.uint8)


def encoded(pixels, kind="JPEG", mode=None, **options):
    PIL.Image.fromarray(pixels).convert(mode).save(file := BytesIO(), kind, **options)
    return file.getvalue()


def read(path, data=None):
    if data is not None:
        path.write_bytes(data)
    source = ImageFile(path).source
    return source.read({}, whole(source.header.shape))


def shown(data):
    with PIL.Image.open(BytesIO(data)) as image:
        return np.asarray(image.convert("RGB"))


@pytest.mark.parametrize("suffix", ["bmp", "webp", "jfif", "jpe", "gif", "avif", "jp2", "ppm"])
def test_everyday_formats_are_read_unless_cut(tmp_path, suffix):
    PIL.Image.fromarray(picture()).save(path := tmp_path / f"smear.{suffix}")
    data = path.read_bytes()
    (field,) = find_fields([tmp_path])
    np.testing.assert_array_equal(np.dstack(field.read(COLOURS, whole((40, 56)))), shown(data))
    with pytest.raises(InputError, match=path.name):
        read(path, data[: len(data) * 3 // 4])


def test_an_animation_is_not_taken_for_its_first_frame(tmp_path):
    frames = [PIL.Image.fromarray(picture()[::-1])]
    with pytest.raises(InputError, match="several frames"):
        read(tmp_path / "a.gif", encoded(picture(), "GIF", save_all=True, append_images=frames))


@pytest.mark.parametrize("options", JPEG_KINDS.values(), ids=JPEG_KINDS)
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_jpeg_with_a_part_lost_or_zeroed_fails(tmp_path, options, mode):
    data, rng = encoded(picture((480, 640)), mode=mode, quality=97, **options), np.random.default_rng(1)
    for size in (4096, 65536, len(data) // 3):
        for start in [*rng.integers(1000, len(data) - size, 2), len(data) - size - 2]:
            for filler in (b"", bytes(size)):
                with pytest.raises(InputError, match=r"a\.jpg"):
                    read(tmp_path / "a.jpg", data[:start] + filler + data[start + size :])


def with_wrong_scan_parameters(data):
    place = data.index(b"\xff\xda") + 12
    return data[:place] + b"\x00" + data[place + 1 :]


QUIRKS = {
    "a video after the end": lambda data: data + np.random.default_rng(0).bytes(5000),
    "a second picture": lambda data: data + encoded(picture()),
    "bytes between segments": lambda data: data.replace(b"\xff\xdb", b"\x00\x01\x02\xff\xdb", 1),
    "spare bytes at the end": lambda data: data[:-2] + b"spare bytes of a camera" + data[-2:],
    "padding at the end": lambda data: data[:-2] + bytes(3000) + data[-2:],
    "an unknown JFIF version": lambda data: data.replace(b"JFIF\x00\x01", b"JFIF\x00\x03", 1),
    "wrong scan parameters": with_wrong_scan_parameters,
}


@pytest.mark.parametrize("quirk", QUIRKS.values(), ids=QUIRKS)
def test_a_harmless_quirk_neither_fails_a_jpeg_nor_hides_damage(tmp_path, quirk):
    data = encoded(picture((240, 320)), quality=95)
    np.testing.assert_array_equal(read(tmp_path / "a.jpg", quirk(data)), shown(data))
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / "a.jpg", quirk(data[: len(data) // 3] + data[-len(data) // 3 :]))


def test_spare_bytes_before_a_restart_neither_fail_a_jpeg_nor_hide_a_loss(tmp_path):
    data = encoded(picture((240, 320)), quality=95, restart_marker_rows=1)
    padded = data.replace(b"\xff\xd1", b"\x00\x00\xff\xd1")
    np.testing.assert_array_equal(read(tmp_path / "a.jpg", padded), shown(data))
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / "a.jpg", padded[: len(data) // 3] + padded[-len(data) // 3 :])


def test_cmyk_mpo_and_plain_grey_jpegs_are_read(tmp_path):
    second = [PIL.Image.fromarray(picture()[::-1])]
    for data in (
        encoded(picture(), mode="CMYK"),
        encoded(picture(), "MPO", save_all=True, append_images=second),
        encoded(np.zeros((400, 400, 3), np.uint8), optimize=True),
    ):
        np.testing.assert_array_equal(read(tmp_path / "a.jpg", data), shown(data))


@pytest.mark.parametrize("writer", ["tifffile", "libtiff"])
@pytest.mark.parametrize("colour", [True, False])
def test_a_damaged_jpeg_tile_or_strip_fails(tmp_path, writer, colour):
    path, pixels = tmp_path / "a.tif", picture((200, 296))[..., slice(3) if colour else 0]
    if writer == "tifffile":
        tifffile.imwrite(path, pixels, tile=(128, 128), compression="jpeg")
    else:
        path.write_bytes(encoded(pixels, "TIFF", compression="jpeg"))
    np.testing.assert_array_equal(read(path), tifffile.imread(path))
    with tifffile.TiffFile(path) as tiff:
        start, size = tiff.pages[0].dataoffsets[0], tiff.pages[0].databytecounts[0] // 3
    data = path.read_bytes()
    with pytest.raises(InputError, match="damaged"):
        read(path, data[: start + size] + bytes(size) + data[start + 2 * size :])


def test_a_png_with_a_wrong_checksum_fails(tmp_path):
    data = bytearray(encoded(picture(), "PNG", compress_level=0))
    data[-13] ^= 1
    with pytest.raises(InputError, match="checksum"):
        read(tmp_path / "a.png", data)


def test_a_palette_tiff_is_its_colours(tmp_path):
    image = PIL.Image.fromarray(picture()).quantize(64)
    image.save(tmp_path / "a.tif")
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), image.convert("RGB"))
    order = np.random.default_rng(0).permutation(256).astype(np.uint16)
    tifffile.imwrite(tmp_path / "b.tif", picture()[..., 0], colormap=np.tile(order * 257, (3, 1)))
    np.testing.assert_array_equal(read(tmp_path / "b.tif"), order[picture()[..., 0]])


@pytest.mark.parametrize(("dtype", "bits"), [("uint8", 8), ("uint16", 16), ("uint16", 12)])
def test_a_tiff_whose_zero_is_white_is_inverted(tmp_path, dtype, bits):
    pixels = picture()[..., 0].astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", 2**bits - 1 - pixels, photometric="miniswhite", bitspersample=bits)
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), pixels)


def test_tones_that_are_only_for_display_leave_the_values(tmp_path):
    pixels, any_colours = picture()[..., 0], np.random.default_rng(0).integers(0, 65536, (3, 256), np.uint16)
    for options in (
        {"imagej": True, "photometric": "miniswhite"},
        {"imagej": True, "colormap": any_colours},
        {"ome": True, "colormap": any_colours},
        {"colormap": np.outer([0, 0, 257], range(256)).astype(np.uint16)},
    ):
        tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
        np.testing.assert_array_equal(read(tmp_path / "a.tif"), pixels)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("colour", [True, False])
def test_a_tiff_is_turned_like_a_png(tmp_path, orientation, colour):
    pixels, exif = picture()[..., slice(3) if colour else 0], PIL.Image.Exif()
    exif[274] = orientation
    data = encoded(pixels, "PNG", exif=exif)
    expected = np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(BytesIO(data))))
    np.testing.assert_array_equal(read(tmp_path / "a.png", data), expected)
    tifffile.imwrite(tmp_path / "a.tif", pixels, tile=(16, 16), extratags=[(274, "H", 1, orientation)])
    source, window = ImageFile(tmp_path / "a.tif").source, np.s_[3:20, 9:38]
    assert source.header == type(source.header)(
        expected.shape[:2], {}, colour, dtype="uint8", tiled=True, orientation=orientation % 9 or 1
    )
    np.testing.assert_array_equal(source.read({}, window), expected[window])


def write_store(path, channels, colours=("FF0000", "00FF00", "0000FF"), zarr_format=2):
    """As bioformats2raw does."""
    root = zarr.open_group(path, zarr_format=zarr_format, attributes={"bioformats2raw.layout": 3})
    scales = {
        "axes": [{"name": name} for name in "tczyx"],
        "datasets": [{"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1] * 5}]}],
    }
    omero = {"channels": [{"label": f"Channel {number}", "color": text} for number, text in enumerate(colours)]}
    image = root.create_group("0", attributes={"multiscales": [scales], "omero": omero})
    image.create_array("0", data=channels[None, :, None], chunks=(1, 1, 1, *channels.shape[1:]))
    return path


def test_three_channels_displayed_red_green_and_blue_are_a_smear(tmp_path):
    paracount.simulate("malaria", tmp_path / "made", slides=1, fields=1)
    pixels = shown(next((tmp_path / "made").rglob("*.jpg")).read_bytes())[:500, :600]
    planes = np.moveaxis(pixels, -1, 0)
    tifffile.imwrite(tmp_path / "rgb.tif", pixels)
    tifffile.imwrite(tmp_path / "composite.tif", planes, imagej=True, metadata={"axes": "CYX", "mode": "composite"})
    tables = [np.outer(levels, range(256)).astype(np.uint8) for levels in np.eye(3)[::-1]]
    tifffile.imwrite(tmp_path / "bgr.tif", planes[::-1], imagej=True, metadata={"axes": "CYX", "LUTs": tables})
    metadata = {"axes": "CYX", "Channel": {"Color": [-16776961, 16711935, 65535]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", planes, photometric="minisblack", metadata=metadata)
    paracount.ingest(write_store(tmp_path / "slide.zarr", planes), tmp_path / "copy.zarr")
    expected = paracount.malaria(tmp_path / "rgb.tif", workers=1).tables["cells"][["x", "y"]]
    assert len(expected) > 10
    for name in ("composite.tif", "bgr.tif", "a.ome.tif", "slide.zarr", "copy.zarr"):
        assert paracount.malaria(tmp_path / name, workers=1).tables["cells"][["x", "y"]].equals(expected), name
    # As fluorescence, they keep their names.
    assert list(find_fields([tmp_path / "slide.zarr"])[0].channels) == ["Channel 0", "Channel 1", "Channel 2"]
    (other,) = find_fields([write_store(tmp_path / "other.zarr", planes, ("FF00FF", "00FF00", "0000FF"))])
    assert other.in_colour() is other


class UnlistedBucket(LocalFileSystem):
    """Answers as S3 does to someone who may read keys but not list them."""

    protocol = "unlisted"

    @classmethod
    def _strip_protocol(cls, path):
        return LocalFileSystem._strip_protocol(str(path).removeprefix("unlisted://"))

    def _allowed(self, path):
        if not Path(self._strip_protocol(path)).is_file():
            raise PermissionError("Forbidden")
        return path

    def ls(self, path, **options):
        raise PermissionError("Forbidden")

    def info(self, path, **options):
        return super().info(self._allowed(path), **options)

    def _open(self, path, *arguments, **options):
        return super()._open(self._allowed(path), *arguments, **options)


@pytest.mark.parametrize(("zarr_format", "chunk"), [(2, "0.1.0.0.0"), (3, "c/0/1/0/0/0")])
def test_a_bucket_that_cannot_be_listed_is_read(tmp_path, zarr_format, chunk):
    fsspec.register_implementation("unlisted", UnlistedBucket, clobber=True)
    store = write_store(tmp_path / "a.zarr", np.moveaxis(picture(), -1, 0), zarr_format=zarr_format)
    (store / "0/0" / chunk).unlink()
    (field,) = find_fields([f"unlisted://{store}"])
    np.testing.assert_array_equal(field.read(["Channel 2"], whole((40, 56)))[0], picture()[..., 2])
    with pytest.raises(InputError, match="absent or forbidden"):
        field.read(["Channel 1"], whole((40, 56)))
    assert field.version(["Channel 2"]) != find_fields([f"unlisted://{store}"])[0].version(["Channel 2"])


def rewrite_with_its_date(path, data):
    status = path.stat()
    assert len(data) == status.st_size
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_swapped_files_of_equal_size_and_date_are_counted_and_ingested_again(plates, tmp_path):
    (images := tmp_path / "images").mkdir()
    first, second = paths = [images / f"P1_{well}_s1.tif" for well in ("A01", "A02")]
    for path in paths:
        tifffile.imwrite(path, tifffile.imread(plates.images / f"a/{path.stem}_ch1.tif"))
        os.utime(path, (1e9, 1e9))
    options = {"pixel_size": 0.5, "workers": 1}
    paracount.leishmania(images, tmp_path / "out", **options)
    paracount.ingest(images, tmp_path / "a.zarr", workers=1)
    assert paracount.leishmania(images, tmp_path / "out", **options).run["fields_reused"] == 2
    spare = first.rename(tmp_path / "spare")
    second.rename(first)
    spare.rename(second)
    fresh = paracount.leishmania(images, **options)
    assert_same_tables(paracount.leishmania(images, tmp_path / "out", **options), fresh)
    paracount.ingest(images, tmp_path / "a.zarr", workers=1)
    assert_same_tables(paracount.leishmania(tmp_path / "a.zarr", **options), fresh)


@pytest.mark.parametrize("keeps_change_times", [True, False])
def test_a_file_or_chunk_rewritten_with_its_date_has_a_new_version(tmp_path, monkeypatch, keeps_change_times):
    if not keeps_change_times:
        status = versions.file_status
        monkeypatch.setattr(versions, "file_status", lambda path: status(path)[:2])
    planes = np.moveaxis(picture((400, 400)), -1, 0)
    tifffile.imwrite(tmp_path / "a.tif", planes[0])
    write_store(tmp_path / "a.zarr", planes)

    def version(name):
        (field,) = find_fields([tmp_path / name])
        return json.dumps(field.version(list(field.channels)))

    for name, path in (("a.tif", tmp_path / "a.tif"), ("a.zarr", tmp_path / "a.zarr/0/0/0.1.0.0.0")):
        before, data = version(name), bytearray(path.read_bytes())
        assert version(name) == before
        data[-1 if keeps_change_times and os.name == "posix" else len(data) // 2] ^= 1
        rewrite_with_its_date(path, data)
        assert version(name) != before


@pytest.mark.parametrize("writer", ["tifffile", "pillow"])
def test_keyence_gives_its_pixel_size_in_the_maker_note(tmp_path, writer):
    (bits,) = struct.unpack("q", struct.pack("d", 377.442))
    note = f'KmsFile\0<Data><Image><Calibration Type="System.Double">{bits}</Calibration></Image></Data>'.encode()
    pixels = picture((400, 400))
    if writer == "tifffile":
        tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(37500, 7, len(note), note)])
    else:
        PIL.Image.fromarray(pixels).save(tmp_path / "a.tif", tiffinfo={34665: {37500: note}}, dpi=(96, 96))
    assert ImageFile(tmp_path / "a.tif").source.header.pixel_um == 0.377442


@pytest.mark.parametrize("root_uuid", ["its own", "the first", "none"])
def test_each_image_of_an_ome_set_lists_only_its_file(tmp_path, root_uuid):
    paths = [tmp_path / f"P1_{well}.ome.tif" for well in ("B02", "B03")]
    images = "".join(
        f'<Image ID="Image:{number}"><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="56" SizeY="40" SizeC="1" '
        f'SizeZ="1" SizeT="1"><TiffData IFD="0"><UUID FileName="{path.name}">urn:uuid:{number}</UUID></TiffData>'
        "</Pixels></Image>"
        for number, path in enumerate(paths)
    )
    for number, path in enumerate(paths):
        uuid = {"its own": f'UUID="urn:uuid:{number}"', "the first": 'UUID="urn:uuid:0"', "none": ""}[root_uuid]
        tifffile.imwrite(path, picture()[..., number], description=f"<OME {uuid}>{images}</OME>", metadata=None)
    for path in paths:
        for number, image in enumerate(ImageFile(path).images()):
            assert image.source.files() == [paths[number]]
            np.testing.assert_array_equal(image.source.read({}, whole((40, 56))), picture()[..., number])


def test_limits_count_what_a_file_expands_to(tmp_path):
    png, jpeg = bytearray(encoded(picture(), "PNG")), bytearray(encoded(picture()))
    png[16:24] = struct.pack(">II", 60000, 60000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    frame = jpeg.index(b"\xff\xc0")
    jpeg[frame + 5 : frame + 9] = struct.pack(">HH", 60000, 60000)
    zeros = zlib.compress(bytes(50_000_000), 1)
    header = struct.pack("<4xii2xH8xi24x", 60000, 60000, 16, 0)
    for name, data in {"a.png": png, "a.jpg": jpeg, "a.c01": bytes(4) + zlib.compress(header)}.items():
        (tmp_path / name).write_bytes(data)
    for compression, tile in (("jpeg", bytes(jpeg)), ("zlib", zeros)):
        options = {"shape": (64, 64, 3), "dtype": "uint8", "tile": (64, 64), "compression": compression}
        tifffile.imwrite(tmp_path / f"{compression}.tif", iter([tile]), **options)
    tracemalloc.start()
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="damaged" if path.stem == "zlib" else "one piece"):
            read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000_000


@pytest.mark.parametrize(
    "folder", ["/data/Ali Khan/", "/data/O'Neil (Ali)/day 1/", "C:\\\\Users\\\\Ali\\\\", "\\\\nas\\Ali\\", "s3://Ali/"]
)
def test_an_error_names_no_folder(tmp_path, folder):
    for error in (OSError(f"cannot identify '{folder}a.jpg'"), RuntimeError(f"cannot identify '{folder}a.jpg'")):
        with (
            pytest.raises(InputError, match=r"^a\.jpg [a-z ]+: cannot identify 'a\.jpg'$"),
            reading(tmp_path / "a.jpg"),
        ):
            raise error


def test_an_unreadable_picture_does_not_name_the_patient(tmp_path):
    (folder := tmp_path / "Ali Khan").mkdir()
    with pytest.raises(InputError, match=r"a\.jpg") as failure:
        read(folder / "a.jpg", b"not a picture")
    assert "Khan" not in str(failure.value)
