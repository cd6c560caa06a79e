import json
import shlex
import shutil
from itertools import product

import numpy as np
import pytest
import tifffile
from helpers import run_command
from hypothesis import given
from hypothesis import strategies as st
from instruments import write_harmony, write_htd, write_images, write_yokogawa

import paracount
from paracount_storage.errors import InputError
from paracount_storage.images.discovery import find_fields, find_images
from paracount_storage.images.files.opening import ImageFile
from paracount_storage.images.indexes import LARGEST_INDEX_BYTES
from paracount_storage.images.layouts.schemes import INSTRUMENTS
from paracount_storage.images.sources import whole
from paracount_storage.wells import well_name


def value(field, channel):
    """What a channel is filled with, or why it cannot be read."""
    try:
        return int(field.read([channel], whole(field.shape([channel])))[0][0, 0])
    except InputError as error:
        return str(error)


def contents(folder, **options):
    return [
        (field.plate, field.well, field.name, field.problem or {name: value(field, name) for name in field.channels})
        for field in find_fields([folder], **options)
    ]


@pytest.mark.parametrize(("version", "images"), [(5, ""), (5, "Images"), (7, "images")])
def test_harmony_index(tmp_path, version, images):
    folder = tmp_path / "día [1] (b)"
    write_harmony(folder, version=version, images=images)
    for stray in ("Thumbs.db", "._Index.xml", "._r01c01f01p01-ch1sk1fk1fl1.tiff", "overview_thumb.jpg", ".DS_Store"):
        (folder / images / stray).write_bytes(b"\0")
    projected = {"HOECHST 33342": 12, "Alexa 488": 22}
    assert contents(folder) == [("007", "A01", "r01c01f01", projected), ("007", "AF48", "r32c48f01", projected)]
    assert contents(folder, z_plane=1)[0][3] == {"HOECHST 33342": 11, "Alexa 488": 21}
    assert find_fields([folder])[0].pixel_um("alexa 488") == 0.5


@pytest.mark.parametrize("indexed", [True, False])
def test_a_lost_file_fails_only_its_own_channel_and_field(tmp_path, indexed):
    index = write_harmony(tmp_path)
    (tmp_path / "Images/r01c01f01p02-ch1sk1fk1fl1.tiff").unlink()
    if not indexed:
        index.unlink()
        assert find_fields([tmp_path])[1].pixel_um("ch1") is None
    (lost, kept), others = (list(row[3].values()) for row in contents(tmp_path))
    assert ("absent" in lost, kept, others) == (True, 22, [12, 22])


def test_planes_that_harmony_did_not_record(tmp_path):
    """Channel 2 is imaged at the first depth alone, and the autofocus failed in the last well."""
    index = write_harmony(tmp_path)
    for path in [*tmp_path.glob("Images/*p02-ch2*"), *tmp_path.glob("Images/r32*")]:
        index.write_text(index.read_text().replace(path.name, ""))
        path.unlink(missing_ok=True)
    sound, failed = (list(row[3].values()) for row in contents(tmp_path))
    assert sound == [12, 21]
    assert all("did not record" in cause for cause in failed)


def test_a_file_unlike_its_index_is_refused(tmp_path):
    write_harmony(tmp_path)
    tifffile.imwrite(tmp_path / "Images/r01c01f01p02-ch1sk1fk1fl1.tiff", np.ones((12, 16), np.uint16))
    assert "is not one 8 x 6 plane" in contents(tmp_path)[0][3]["HOECHST 33342"]


def test_two_measurements_of_one_plate_are_not_pooled(tmp_path):
    for day in ("mon", "tue"):
        write_harmony(tmp_path / day, wells=[(1, 1)])
    assert [row[0] for row in contents(tmp_path)] == ["mon/007", "tue/007"]


def test_yokogawa_index_decides_the_well(tmp_path):
    names = [f"p_B03.a1_T0001F001L01A01Z0{depth}C01.tif" for depth in (1, 2)]
    write_images(tmp_path, *names, "DC_DCAM#1_CAM3.tif", "SC_BP445-45_20x_M01_CH01.tif")
    write_yokogawa(tmp_path, [("IMG", 5, 9, 1, names[0]), ("IMG", 5, 9, 2, names[1]), ("ERR", 5, 10, 1, "AF Error")])
    sound, failed = contents(tmp_path)
    assert sound[1:] == ("E09", "E09_F001", {"ch1": 2})
    assert (failed[1], "AF Error" in failed[3]) == ("E10", True)
    assert find_fields([tmp_path])[0].pixel_um("ch1") == 0.65


def test_imagexpress_steps_and_what_is_declared(tmp_path):
    """The projection is brightest, and is not a plane. Wave 2 is imaged at one depth."""
    steps = "ZStep_1/p_A01_w1.TIF", "ZStep_2/p_A01_w1.TIF", "ZStep_1/p_A01_w2.TIF", "ZStep_0/p_A01_w1.TIF"
    write_images(tmp_path, *(f"TimePoint_{time}/{name}" for time in (1, 2) for name in steps))
    write_htd(tmp_path / "p.HTD", depths=2)
    absent = "its files are absent, though the .HTD file declares it"
    assert contents(tmp_path) == [
        ("p_t1", "A01", "p_A01_t1", {"DAPI": 2, "FITC": 3}),
        ("p_t1", "A02", "p_A02_t1", absent),
        ("p_t2", "A01", "p_A01_t2", {"DAPI": 6, "FITC": 7}),
        ("p_t2", "A02", "p_A02_t2", absent),
    ]
    write_htd(tmp_path / "p.HTD", depths=3)
    assert contents(tmp_path)[0][3] == {"DAPI": "ZStep_3 of wave w1 is absent", "FITC": 3}
    assert find_images([tmp_path]).gaps == ["plate p lacks depths that its .HTD file declares: ZStep_3"]


def test_a_guid_that_starts_with_a_digit_is_not_part_of_the_wave(tmp_path):
    write_images(tmp_path, *(f"p_E07_s12_w{wave}27CCB2E4-1BF4-45E7-8BC7-264B48EF9C4A.tif" for wave in (1, 4)))
    assert contents(tmp_path) == [("p", "E07", "p_E07_s12", {"w1": 1, "w4": 2})]


NAMES = [
    ("Harmony", "r{row:02}c{column:02}f{field:02}p{z:02}-ch{channel}sk{time}fk1fl1", "ch{}"),
    ("Harmony", "r{row:02}c{column:02}f{field:02}p{z:02}-ch{channel:02}t{time:02}", "ch{}"),
    ("Columbus", "{row:03}{column:03}-{field}-{time:03}{z:03}{channel:03}", "ch{}"),
    ("Yokogawa", "my_plate_{well}_T{time:04}F{field:03}L01A0{channel}Z{z:02}C{channel:02}", "ch{}"),
    ("ArrayScan", "AS_09125_{well}f{field:02}d{channel}", "d{}"),
    ("IN Cell", "{letters} - {column}(fld {field} wv Red - Cy{channel})", "Red - Cy{}"),
    ("IN Cell", "{letters} - {column:02}(fld {field} wv UV - D{channel} z {z} time {time} - 500 ms)", "UV - D{}"),
    ("IN Cell, with underscores", "{letters}_{column}_fld_{field}_wv_40{channel}_Blue", "40{}_Blue"),
    ("Cytation", "{letters}{column}_02_{channel}_{field}Z{z}_Texas Red {channel}_{time:03}", "Texas Red {}"),
]


def spelt(template, row, column, **steps):
    well = well_name(row, column)
    return template.format(row=row, column=column, well=well, letters=well[:-2], **steps)


@pytest.mark.parametrize(("instrument", "template", "channel"), NAMES)
@given(st.integers(1, 32), st.integers(1, 48), st.integers(1, 99), st.integers(1, 9), st.integers(1, 99))
def test_any_name_of_an_instrument(tmp_path, instrument, template, channel, row, column, field, number, step):
    stem = spelt(template, row, column, field=field, channel=number, z=step, time=step)
    parts = {name: scheme.parts(stem) for name, scheme in INSTRUMENTS.items()}
    assert [name for name in parts if parts[name]] == [instrument]
    site, found, depth, _ = INSTRUMENTS[instrument].plane(parts[instrument], ImageFile(tmp_path), "x")
    assert (site.well, found) == (well_name(row, column), channel.format(number))
    assert depth == site.time == (step if "{z" in template else None)
    assert site.name.endswith(str(field))


@pytest.mark.parametrize(("template", "channel"), [row[1:] for row in NAMES])
def test_names_alone_make_a_plate(tmp_path, template, channel):
    keys = product((1, 2), repeat=3)
    write_images(tmp_path, *(spelt(template, 7, 8, field=f, channel=c, z=z, time=1) + ".TIF" for f, c, z in keys))
    expected = [("G08", {channel.format(1): first, channel.format(2): first + 2}) for first in (2, 6)]
    assert [(row[1], row[3]) for row in contents(tmp_path)] == expected


def test_loose_depths_are_projected_and_times_stay_apart(tmp_path):
    write_images(tmp_path, *(f"P_B02_t{t}_z{z}_ch{c}.tif" for t, z, c in product((0, 1), (0, 1, 2), (1,))))
    assert contents(tmp_path) == [("P_t0", "B02", "P_B02_t0", {"ch1": 3}), ("P_t1", "B02", "P_B02_t1", {"ch1": 6})]
    for time in (0, 1):
        shutil.copy(tmp_path / "P_B02_t0_z0_ch1.tif", tmp_path / f"P_B02_t{time}_z4_ch1.tif")
    assert contents(tmp_path)[0][3] == {"ch1": "depth 3 of channel ch1 is absent"}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a_DAPI_z1.tif", "a_DAPI_z2.tif"], [(None, "a", {"DAPI": 2})]),
        (["a_z1.tif", "a_z2.tif", "b_z1.tif"], [(None, "a", {"ch1": 2}), (None, "b", {"ch1": 3})]),
        (["a_GFP_t1.tif", "a_GFP_t2.tif"], [(None, "a_t1", {"GFP": 1}), (None, "a_t2", {"GFP": 2})]),
        (["a_z5.tif", "b_z7.tif"], [(None, "a_z5", {"ch1": 1}), (None, "b_z7", {"ch1": 2})]),
        (["p_Z01_s1.tif", "p_Z02_s1.tif"], [("Z01", "p_Z01_s1", {"ch1": 1}), ("Z02", "p_Z02_s1", {"ch1": 2})]),
        (["p_T01_s1.tif", "p_T02_s1.tif"], [("T01", "p_T01_s1", {"ch1": 1}), ("T02", "p_T02_s1", {"ch1": 2})]),
        (
            ["image-0001_ch1.tif", "image-0002.tif"],
            [(None, "image-0001", {"ch1": 1}), (None, "image-0002", {"ch1": 2})],
        ),
    ],
)
def test_what_a_number_in_a_loose_name_is(tmp_path, names, expected):
    assert [row[1:] for row in contents(write_images(tmp_path, *names))] == expected


def test_two_planes_with_one_key_are_an_error(tmp_path):
    write_images(tmp_path, "p_A01_T0001F001L01A01Z01C01.tif", "p_A01_T0001F001L02A01Z01C01.tif")
    assert "claim to be the same plane" in contents(tmp_path)[0][3]["ch1"]


@pytest.mark.parametrize(
    "pattern",
    [
        "{plate}/{channel} (*)/{row}.{column}+{field}+{z}.tif",
        r"(?P<plate>[^/]+)/(?P<channel>\w+) \(.\)/(?P<row>\d+)\.(?P<column>\d+)\+(?P<field>\w+)\+(?P<z>\d)",
    ],
)
def test_a_pattern_covers_any_other_naming(tmp_path, pattern):
    names = [f"one/{channel} ({z})/2.11+left+{z}.TIF" for channel in ("blue", "far") for z in (1, 2)]
    write_images(tmp_path, *names, "logo.tif")
    assert contents(tmp_path, pattern=pattern) == [("one", "B11", "B11_left", {"blue": 2, "far": 4})]
    assert find_images([tmp_path], pattern=pattern).gaps == ["--pattern leaves out logo.tif"]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("{wel}.tif", "no part called wel"),
        ("{row}", "needs"),
        ("x{well}", "matches none"),
        ("(?P<well>", "cannot be"),
    ],
)
def test_a_bad_pattern_is_explained(tmp_path, pattern, cause):
    with pytest.raises(InputError, match=cause):
        find_fields([write_images(tmp_path, "A01.tif")], pattern=pattern)


def ome_xml(file_name, prolog=""):
    sizes = 'DimensionOrder="XYZCT" Type="uint16" SizeX="8" SizeY="6" SizeC="1" SizeZ="2" SizeT="1"'
    planes = "".join(
        f'<TiffData FirstZ="{depth}" PlaneCount="1"><UUID FileName="{name}">urn:uuid:{depth}</UUID></TiffData>'
        for depth, name in enumerate(["a_ch1.tif", file_name])
    )
    well = '<Plate><Well Row="1" Column="2"><WellSample><ImageRef ID="Image:0"/></WellSample></Well></Plate>'
    return (
        f'{prolog}<OME>{well}<Image ID="Image:0"><Pixels {sizes}><Channel Name="DNA"/>{planes}</Pixels></Image></OME>'
    )


def test_a_companion_file_joins_its_tiffs(tmp_path):
    write_images(tmp_path, "a_ch1.tif", "b.tif")
    (tmp_path / "set.companion.ome").write_text(ome_xml("b.tif"))
    assert [row[1:] for row in contents(tmp_path)] == [("B03", "set", {"DNA": 2})]


@pytest.mark.parametrize("target", ["../secret.tif", "..\\secret.tif", "{}/secret.tif", "file://{}/secret.tif"])
def test_no_index_reaches_outside_the_input(tmp_path, target):
    target = target.format(write_images(tmp_path, "secret.tif"))
    index = write_harmony(tmp_path / "harmony")
    index.write_text(index.read_text().replace("r01c01f01p01-ch1sk1fk1fl1.tiff", target))
    for name in ("yokogawa", "companion", "ome", "plate.zarr"):
        (tmp_path / name).mkdir()
    write_yokogawa(tmp_path / "yokogawa", [("IMG", 1, 1, 1, target)])
    (tmp_path / "companion/a.companion.ome").write_text(ome_xml(target))
    write_images(tmp_path / "ome", "a.ome.tif", description=ome_xml(target), metadata=None)
    (tmp_path / "plate.zarr/.zattrs").write_text(json.dumps({"plate": {"wells": [{"path": target}]}}))
    for name in ("harmony", "yokogawa"):
        with pytest.raises(InputError, match="points outside its folder"):
            find_fields([tmp_path / name])
    for name in ("companion", "ome", "plate.zarr"):
        assert "points outside its folder" in find_fields([tmp_path / name])[0].problem


def test_entities_and_oversized_indexes_are_refused(tmp_path):
    prolog = '<!DOCTYPE x [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;&a;">]>'
    index = write_harmony(tmp_path / "harmony", prolog=prolog)
    with pytest.raises(InputError, match="XML entities"):
        find_fields([index])
    write_images(tmp_path / "ome", "a.tif", description=ome_xml("b.tif", prolog), metadata=None)
    assert "XML entities" in find_fields([tmp_path / "ome"])[0].problem
    with index.open("wb") as file:
        file.truncate(LARGEST_INDEX_BYTES + 1)
    with pytest.raises(InputError, match="the limit for an index is 512 MiB"):
        find_fields([index])


def test_inspect_lists_fields_and_gaps_without_decoding(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("paracount_storage.images.files.tiff_pages.Page.read", None)
    write_harmony(folder := tmp_path / "it's $(here)")
    (folder / "Images/r32c48f01p01-ch2sk1fk1fl1.tiff").write_bytes(b"")
    assert run_command("inspect", folder, "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["fields"][0] == {
        **{"plate": "007", "well": "A01", "field": "r01c01f01", "time": None, "shape": [6, 8], "depths": 2},
        **{"channels": ["HOECHST 33342", "Alexa 488"], "pixel_um": 0.5, "problems": []},
    }
    words = ["paracount", "leishmania", str(folder), "-o", "results", "--nuclei", "HOECHST 33342"]
    assert shlex.split(summary["command"]) == words
    assert run_command("inspect", folder) == 0
    assert "007 r32c48f01: r32c48f01p01-ch2sk1fk1fl1.tiff is empty" in capsys.readouterr().out


def test_inspect_misses_a_channel_that_other_fields_have(tmp_path):
    found = paracount.inspect(write_images(tmp_path, "A01_ch1.tif", "A01_ch2.tif", "A02_ch2.tif"))
    assert found.fields["problems"].tolist() == [[], ["channel ch1 is missing"]]
    assert found.command.endswith("--nuclei DNA_CHANNEL")
