"""Names as microscopes and people write them, on pictures whose cells are known."""

import json
import os
import random
import re
import shlex
from functools import cache
from itertools import product

import cv2
import numpy as np
import pytest
import tifffile
from helpers import field, run_command
from instruments import write_harmony, write_images
from PIL import Image

import paracount
from paracount.assays.malaria.simulation.field import simulate_smear
from paracount.assays.malaria.simulation.scene import Smear
from paracount_storage.errors import InputError
from paracount_storage.images.discovery import find_fields, find_images


@cache
def picture(code):
    """A letter for the cells, then d, c or p for the stain, z for a softer plane, m for a mask, o for an overlay."""
    if code[1] == "s":
        return simulate_smear(Smear(height_px=240, width_px=320), [ord(code[0])]).image
    cells = field(ord(code[0]), height_px=200, width_px=240, hosts=12)
    stains = {"d": cells.dna, "c": cells.cytoplasm, "p": cells.stain}
    if code[1] == "m":
        return cv2.connectedComponents((cv2.GaussianBlur(cells.dna, (0, 0), 2) > cells.dna.mean() * 1.5).astype("u1"))[
            1
        ].astype("u2")
    if code[1] == "o":
        return np.dstack([255.0 * image / image.max() for image in stains.values()]).astype(np.uint8)
    if code[1] == "z":
        return np.random.default_rng(int(code[2:])).poisson(cv2.GaussianBlur(cells.dna, (0, 0), 1.0)).astype(np.uint16)
    return stains[code[1]]


def write(folder, files):
    for name, code in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() in (".tif", ".tiff"):
            tifffile.imwrite(path, picture(code))
        else:
            image = picture(code)
            Image.fromarray(
                image if image.ndim == 3 or path.suffix == ".png" else (image >> 4).clip(0, 255).astype("u1")
            ).save(path)
    return folder


def reading(folder, files, **options):
    """For each row of wells.csv, the fields that it pools, each as the codes of its channels' files."""
    rows = {}
    for found in find_fields([write(folder, files)], **options):
        assert found.problem is None
        stacks = dict.fromkeys(tuple(plane.source.files()) for plane in found.channels.values())
        codes = "+".join("/".join(files[path.relative_to(folder).as_posix()] for path in stack) for stack in stacks)
        rows.setdefault(f"{found.plate.replace(folder.name, '.')} {found.well or '-'}", []).append(codes)
    return {row: " ".join(fields) for row, fields in rows.items()}


def grid(template, *values):
    """Files for each site (the first values, with other cells) and each channel (the second)."""
    return {
        template.format(site, channel): "ABCDEFGH"[place] + "dcp"[number]
        for (place, site), (number, channel) in product(*map(enumerate, values))
    }


def fields(*names, kind="d"):
    return {name: "ABCDEFGHIJKL"[place] + kind for place, name in enumerate(names)}


def stacks(template, depths):
    return {
        template.format(site, depth): f"{' AB'[site]}z{number}"
        for site, (number, depth) in product((1, 2), enumerate(depths, 1))
    }


TWO, TWO_STACKS = "Ad+Ac Bd+Bc", "Az1/Az2/Az3 Bz1/Bz2/Bz3"
CASES = {
    "IN Cell 7.2": (grid("B_02_f{}_{}_z1_t1.tif", "12", ["c1_xUV_mDAPI", "c2_xBlue_mFITC"]), {". B02": TWO}),
    "ZEN": (grid("Snap-{}_c{}_ORG.tif", [41], "12"), {". -": "Ad+Ac"}),
    "ZEN, merged": (grid("Snap-{}_c{}.tif", [41, 42], "12") | {"Snap-41_c1+2.tif": "Ao"}, {". -": TWO}),
    "NIS": (grid("leishxy0{}c{}.tif", "12", "12"), {". -": TWO}),
    "Olympus": (grid("Image000{}.oif.files/s_C00{}.tif", "12", "12"), {". -": TWO}),
    "Fiji": (grid("C{1}-{0}.tif", ["name"], "12"), {". -": "Ad+Ac"}),
    "Fiji, with its original": (grid("C{1}-{0}.tif", ["name"], "12") | {"name.tif": "Ao"}, {". -": "Ad+Ac"}),
    "CQ1": (grid("W0014F000{}T0001Z001C{}.tif", "12", "12"), {". -": TWO}),
    "CQ1, two wells": (grid("W001{}F0001T0001Z001C{}.tif", "45", "12"), {"W0014 -": "Ad+Ac", "W0015 -": "Bd+Bc"}),
    "Micro-Manager": (
        grid("B2-Site_{0}/img_channel00{1}_position00{0}_time000000000_z000.tif", "01", "01"),
        {". B02": TWO},
    ),
    "Micro-Manager stacks": (
        fields("leish_1_MMStack_B2-Site_0.ome.tif", "leish_1_MMStack_B3-Site_0.ome.tif"),
        {"leish_1_MMStack B02": "Ad", "leish_1_MMStack B03": "Bd"},
    ),
    "Incucyte": (
        fields("VID101_B2_1_00d00h00m.tif", "VID101_B2_1_03d00h00m.tif", "VID101_B2_2_03d00h00m.tif"),
        {"VID101_t1 B02": "Ad", "VID101_t2 B02": "Bd Cd"},
    ),
    "Incucyte, dated": (
        fields(*(f"V_B{w}_1_2024y01m0{d}d_10h3{w}m.tif" for d, w in product((1, 2), (2, 3)))),
        {"V_t1 B02": "Ad", "V_t1 B03": "Bd", "V_t2 B02": "Cd", "V_t2 B03": "Dd"},
    ),
    "EVOS": (
        {
            f"scan_Plate_{kind}_p0{t}_z0{z}_0_B02f00d0.TIF": f"{'AB'[t]}z{z}"
            for kind, t, z in product("RD", (0, 1), (1, 2))
        },
        {"scan_Plate_t0 B02": "Az1/Az2", "scan_Plate_t1 B02": "Bz1/Bz2"},
    ),
    "Cytation, depths": ({f"A1_1Z{z}_DAPI_1_001_02.tif": f"Az{z}" for z in (0, 1)}, {". A01": "Az0/Az1"}),
    "Cytation, regions": (grid("A1ROI{}_02_1_1_{}_001.tif", "12", ["DAPI", "GFP"]), {". A01": TWO}),
    "Cytation, reads": (
        fields("A1_02_1_1_DAPI_001.tif", "A1_03_1_1_DAPI_001.tif"),
        {"._read02 A01": "Ad", "._read03 A01": "Bd"},
    ),
    "Keyence": (
        grid("XY0{0}/Image_XY0{0}_CH{1}.tif", "12", "12") | {"XY01/Image_XY01_Overlay.tif": "Ao"},
        {". -": TWO},
    ),
    "Cellpose": ({"P1_B02_s1.tif": "Ad", "P1_B02_s1_cp_masks.png": "Am"}, {"P1 B02": "Ad"}),
    "a mask by any name": ({"P1_B02_s1.tif": "Ad", "P1_B02_s1_objekte.png": "Am"}, {"P1 B02": "Ad"}),
    "a folder of masks": ({"images/a1.tif": "Ad", "masks/a1.png": "Am"}, {"images A01": "Ad"}),
    "Leica": (grid("Project_Image00{}_ch0{}.tif", "12", "01") | {"Project_Image001.tif": "Ao"}, {". -": TWO}),
    "ArrayScan": (grid("p_A01f0{}{}.tif", "01", ["d0", "o1"]), {"p A01": TWO}),
    "Yokogawa, two actions": (grid("p_A01_T0001F00{}L01A0{}Z01C01.tif", "12", "12"), {"p A01": TWO}),
    "conditions": (grid("{}_rep1_field1_ch0{}.tif", ["KO", "WT"], "01"), {"KO_rep1 -": "Ad+Ac", "WT_rep1 -": "Bd+Bc"}),
    "conditions, last": (
        fields("f1_KO.tif", "f2_KO.tif", "f3_WT.tif", "f4_WT.tif"),
        {"KO -": "Ad Bd", "WT -": "Cd Dd"},
    ),
    "doses": (fields("1uM.tif", "10uM.tif"), {"1uM -": "Ad", "10uM -": "Bd"}),
    "mice": (fields("mouse1.tif", "mouse2.tif"), {"mouse1 -": "Ad", "mouse2 -": "Bd"}),
    "durations": (fields("x_24h_1.tif", "x_24h_2.tif", "x_48h_1.tif"), {"x_24h -": "Ad Bd", "x_48h -": "Cd"}),
    "dates": (fields("x_2024-03-01.tif", "x_2024-03-04.tif"), {"x_2024-03-01 -": "Ad", "x_2024-03-04 -": "Bd"}),
    "a strain named for its dye": (grid("{}_f1_ch{}.tif", ["GFP", "WT"], "12"), {"GFP -": "Ad+Ac", "WT -": "Bd+Bc"}),
    "a remark": (fields("field1.tif", "field2 nice.tif", "field3.tif"), {". -": "Ad Bd Cd"}),
    "a word for each picture": (
        fields("img1_infected.tif", "img2_uninfected.tif"),
        {"infected -": "Ad", "uninfected -": "Bd"},
    ),
    "a code for each picture": (fields("img1_ab3f.tif", "img2_k9xq.tif"), {". -": "Ad Bd"}),
    "sides of a sample": (fields("WT_left.tif", "WT_right.tif"), {". -": "Ad Bd"}),
    "samples named by a side": (
        fields("left ear_1.tif", "left ear_2.tif", "right ear_1.tif", "right ear_2.tif"),
        {"left ear -": "Ad Bd", "right ear -": "Cd Dd"},
    ),
    "depths in micrometres": (stacks("f{}_{}um.tif", ["0.5", "2", "10"]), {". -": TWO_STACKS}),
    "depths about the focus": (stacks("pos{}_z{}.tif", ["-1", "0", "+1"]), {". -": TWO_STACKS}),
    "depths after a hyphen": (stacks("pos{}_z-{}.tif", "123"), {". -": TWO_STACKS}),
    "depths of the stage": (stacks("f{0}_z{0}0{1}.tif", ["0.5", "1.0", "1.5"]), {". -": TWO_STACKS}),
    "doses in lower case": (fields("f1_1um.tif", "f1_10um.tif"), {"1um -": "Ad", "10um -": "Bd"}),
    "a compound called Z": (fields("cpd_Z_1.tif", "cpd_Z_2.tif"), {". -": "Ad Bd"}),
    "what a well holds": (fields("P_A01_DMSO_s1.tif", "P_A02_drug_s1.tif"), {"P A01": "Ad", "P A02": "Bd"}),
    "two samples in a well": (fields("P_A01_s1_KO.tif", "P_A01_s1_WT.tif"), {"P_KO A01": "Ad", "P_WT A01": "Bd"}),
    "wells of row C": (fields("P_C01.tif", "P_C02.tif"), {"P C01": "Ad", "P C02": "Bd"}),
    "channels like wells": (grid("img{}_C0{}.tif", "12", "12"), {". -": TWO}),
    "invented channels": (grid("{}_{}.tif", ["x1", "x2"], ["kern", "plasma"]), {". -": TWO}),
    "bare numbers": (grid("scan_{}_{}.tif", "123", "12"), {". -": f"{TWO} Cd+Cc"}),
    "channel first": (grid("{1}_P_A01_s{0}.tif", "12", ["405nm", "488nm"]), {"P A01": TWO}),
    "channel folders": (grid("{1}/img{0}.tif", "12", ["DAPI", "GFP"]), {". -": TWO}),
    "invented channel folders": (grid("{1}/img{0}.tif", "12", ["Kern", "Plasma"]), {". -": TWO}),
    "condition folders": (fields("KO/img1.tif", "WT/img1.tif"), {"KO -": "Ad", "WT -": "Bd"}),
    "well folders": (fields("A01/1.tif", "A01/2.tif", "A02/1.tif"), {". A01": "Ad Bd", ". A02": "Cd"}),
    "a folder a field": (grid("field{}/{}.tif", "12", ["DAPI", "GFP"]), {". -": TWO}),
    "a clock in each file": (
        {"A01_s1_DAPI_20240101_103001.tif": "Ad", "A01_s1_GFP_20240101_103004.tif": "Ac"},
        {". A01": "Ad+Ac"},
    ),
    "copies": (
        fields("a1x.tif", "a2x.tif") | {"a1x - Copy.tif": "Ad", "a2x.jpg": "Bd", "MAX_a1x.tif": "Az1"},
        {"a1x -": "Ad", "a2x -": "Bd"},
    ),
    "a first picture with no number": (fields("Snap.tif", "Snap_1.tif", "Snap_2.tif"), {". -": "Ad Bd Cd"}),
    "one channel with no name": ({"x1.tif": "Ad", "x1_GFP.tif": "Ac"}, {". -": "Ac+Ad"}),
}


@pytest.mark.parametrize("case", CASES)
def test_names_are_read_rightly(tmp_path, case):
    files, expected = CASES[case]
    assert reading(tmp_path, files) == expected
    found = find_images([tmp_path])
    channels = list(found.fields[0].channels)
    for named in (channels[:1], channels[-1:], channels):
        assert reading(tmp_path, files, channels=named) == expected
    used = {
        path.relative_to(tmp_path)
        for each in found.fields
        for plane in each.channels.values()
        for path in plane.source.files()
    }
    assert sorted(path.as_posix() for path in (*used, *found.left_out)) == sorted(files)


@pytest.mark.parametrize(
    ("names", "slides"),
    [
        (["IMG_20240101_103001.jpg", "IMG_20240101_103019.jpg", "IMG_20240102_090000.jpg"], 1),
        (["PXL_20240101_103001123.jpg", "PXL_20240101_103019456.MP.jpg"], 1),
        (["20240101_103001.jpg", "20240102_113001.jpg", "20240102_113001(0).jpg"], 1),
        (["WhatsApp Image 2024-01-01 at 10.30.01.jpeg", "WhatsApp Image 2024-01-01 at 10.31.07 (1).jpeg"], 1),
        (["IMG-20240101-WA0001.jpg", "IMG-20240102-WA0001.jpg"], 1),
        (["2024-01-01 10.30.01.jpg", "2024-01-01 11.02.44.jpg"], 1),
        (["IMG_0041.JPG", "IMG_E0042.JPG", "DSC00007.JPG"], 1),
        (["Ali_thumbprick_1.jpg", "Ali_thumbprick_2.bmp"], 1),
        (["ring.jpg", "nice gametocyte.jpg", "edge.jpg"], 1),
        (["1307210661-0001-R.jpg", "1307210661-0002-T_G.jpg", "1307210661-0003-R.jpg"], 1),
        (["XY01/Image_XY01_CH4.jpg", "XY02/Image_XY02_CH4.jpg"], 1),
        (["Ali_1.jpg", "Ali_2.jpg", "Ewa_1.jpg"], 2),
        (["patient1_f1.jpg", "patient2_f2.jpg"], 2),
        (["Ali_day0.jpg", "Ali_day3.jpg"], 2),
        (["B12/1.jpg", "B13/1.jpg"], 2),
    ],
)
def test_a_folder_of_smears_is_one_slide_unless_the_names_say_otherwise(tmp_path, names, slides):
    found = find_fields([write(tmp_path, fields(*names, kind="s"))], smears=True)
    assert (len(found), len({each.plate for each in found})) == (len(names), slides)
    assert paracount.inspect(tmp_path).fields["plate"].nunique() == slides


def suggested(error):
    return shlex.split(re.search(r"--pattern (.*)", str(error))[1])[0]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {f"P_A01_s{s}_lage{z}_ch1.tif": f"{' AB'[s]}z{z}" for s, z in product((1, 2), (1, 2))},
            {"P A01": "Az1/Az2 Bz1/Bz2"},
        ),
        ({f"stack000{z}.tif": f"Az{z}" for z in range(6)}, {". -": "/".join(f"Az{z}" for z in range(6))}),
        (fields("P_A01_hier.tif", "P_A01_dort.tif"), {"P A01": "Bd Ad"}),
    ],
)
def test_what_stays_unclear_is_refused_with_a_pattern_that_works(tmp_path, files, expected):
    with pytest.raises(InputError, match=re.escape(min(files))) as error:
        reading(tmp_path, files)
    assert reading(tmp_path, files, pattern=suggested(error.value)) == expected


def test_a_stack_that_lacks_a_focus_position_fails(tmp_path):
    files = stacks("f{}_{}um.tif", "024")
    del files["f2_2um.tif"]
    assert paracount.inspect(write(tmp_path, files)).fields["problems"].map(len).tolist() == [0, 1]


def test_channels_under_one_running_number_are_refused(tmp_path):
    files = {f"Snap-{number + 11}.tif": "ABCD"[number // 2] + "dc"[number % 2] for number in range(8)}
    assert run_command("leishmania", write(tmp_path / "in", files), "-o", tmp_path / "out") == 2


def invented_naming(rng):
    """A template for a well, a site and a channel, with values for each."""

    def word():
        return "".join(rng.choice("bgkmnrv") + rng.choice("aeiou") for _ in range(rng.randint(2, 3)))

    def numbered(keywords):
        keyword, digits, first = rng.choice([*keywords, word(), word()]), rng.randint(1, 3), rng.randint(0, 1)
        return [f"{keyword}{number:0{digits}}" for number in (first, first + 1)]

    channels = rng.choice([numbered(["ch", "c", "w"]), sorted([word(), word() + "x"]), ["DAPI", "GFP"]])
    parts = ["{well}", "{site}", "{channel}", *rng.sample(["exp", "20x", "2024-01-02", word()], rng.randint(0, 2))]
    rng.shuffle(parts)
    wells = rng.choice([["B02", "B03"], ["A01", "H12"], ["C01", "C02"], ["B2", "D5"]])
    separator = rng.choice("_ " if len(wells[0]) == 2 else "_- .")
    return separator.join(parts) + ".tif", wells, numbered(["s", "f", "site", "pos", "field"]), channels


@pytest.mark.parametrize("seed", range(int(os.environ.get("NAMINGS", 40))))
def test_any_naming_is_read_rightly_or_refused(tmp_path, seed):
    template, wells, sites, channels = invented_naming(random.Random(seed))
    files = {
        template.format(well=wells[w], site=sites[s], channel=channels[c]): "ABCD"[2 * w + s] + "dc"[c]
        for w, s, c in product((0, 1), repeat=3)
    }
    rows = reading(tmp_path, files, channels=channels[: seed % 3])
    # An unknown word before the well names a plate, so its fields may stand apart. They are never pooled wrongly.
    is_plate = template.index("{site}") < template.index("{well}") and not re.match(r"(s|f|site|pos|field)\d", sites[0])
    assert sorted(rows.values()) == (["Ad+Ac", "Bd+Bc", "Cd+Cc", "Dd+Dc"] if is_plate else [TWO, "Cd+Cc Dd+Dc"]), (
        template
    )
    assert {row[-3:] for row in rows} == {f"{well[0]}{int(well[1:]):02}" for well in wells}


def test_understood_names_need_no_picture(tmp_path, monkeypatch):
    monkeypatch.setattr("paracount_storage.images.files.tiff_pages.Page.read", None)
    assert reading(tmp_path, grid("P1_A01_s{}_ch{}.tif", "12", "12")) == {"P1 A01": TWO}


def test_each_file_of_an_ome_set_gives_its_own_well(tmp_path):
    sizes = 'DimensionOrder="XYZCT" Type="uint16" SizeX="240" SizeY="200" SizeC="1" SizeZ="1" SizeT="1"'
    files = fields("P1_B02.ome.tif", "P1_B03.ome.tif", "P1_B04.ome.tif")
    images = "".join(
        f'<Image><Pixels {sizes}><TiffData><UUID FileName="{name}">{name}</UUID></TiffData></Pixels></Image>'
        for name in files
    )
    for name in list(files)[:2]:
        tifffile.imwrite(
            tmp_path / name, picture(files[name]), description=f'<OME UUID="{name}">{images}</OME>', metadata=None
        )
    found = paracount.inspect(tmp_path).fields
    assert found[["plate", "well"]].to_numpy().tolist() == [["P1", "B02"], ["P1", "B03"], ["P1", "B04"]]
    assert found["problems"].map(len).tolist() == [0, 0, 1]


def test_harmonys_reference_index_is_read(tmp_path):
    write_harmony(tmp_path).rename(tmp_path / "Index.ref.xml")
    first = find_fields([tmp_path])[0]
    assert (first.plate, first.pixel_um("HOECHST 33342")) == ("007", 0.5)


def test_inspect_says_how_it_read_names_and_what_it_left_out(tmp_path, capsys):
    write(tmp_path, grid("P1_B02_s{}_{}.tif", "12", ["kern", "plasma"]) | {"P1_B02_s1_kern_cp_masks.png": "Am"})
    (tmp_path / "notes.txt").write_text("day 3")
    assert run_command("inspect", tmp_path) == 0
    printed = capsys.readouterr().out
    assert "P1 = plate, B02 = well, s1 = site, kern = channel" in printed
    assert "Left out: P1_B02_s1_kern_cp_masks.png (a mask" in printed
    assert "Left out: notes.txt (not a picture)" in printed


@pytest.mark.parametrize(("name", "size"), [("P1_B03_s1.oir", 9), ("photo.HEIC", 9), ("scan.q7z", 50_000)])
def test_a_picture_that_cannot_be_read_gives_exit_3(tmp_path, capsys, name, size):
    folder = write(tmp_path / "in", {"P1_B02_s1.tif": "Ad", "P1_B02_s1_mask.png": "Am"})
    (folder / name).write_bytes(bytes(size))
    assert run_command("leishmania", folder, "-o", tmp_path / "out", "--pixel-size", 0.5) == 3
    printed = capsys.readouterr()
    assert f"{name} is left out" in printed.err
    assert "Left out: P1_B02_s1_mask.png" in printed.out
    assert json.loads((tmp_path / "out/run.json").read_text())["left_out"][0]["file"] == "P1_B02_s1_mask.png"


def test_two_conditions_get_no_common_percentage(tmp_path, capsys):
    folder = write(tmp_path / "in", fields("WT_rep1_field1_ch00.tif", "KO_rep1_field1_ch00.tif"))
    assert run_command("leishmania", folder, "-o", tmp_path / "out", "--pixel-size", 0.5) == 0
    wells = paracount.load(tmp_path / "out").wells
    assert wells["plate"].tolist() == ["KO_rep1", "WT_rep1"]
    assert "times the infection index of WT" in capsys.readouterr().out


def test_a_name_in_latin_1_is_text(tmp_path):
    write_images(tmp_path, os.fsdecode(b"d\xeda/c\xe9lulas_ch1.tif"))
    assert [(each.plate, each.name) for each in find_fields([tmp_path])] == [("día", "células")]
