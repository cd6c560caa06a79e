"""The default method on images with known answers, and the ways in which such tools are known to go wrong."""

from itertools import product

import cv2
import numpy as np
import pandas as pd
import pytest
from helpers import STAININGS, Drawing, count, counts, f_measure, field, images

import paracount
from paracount.assays import ASSAYS
from paracount.assays.leishmania.channels import Channel
from paracount.assays.leishmania.measurements import measure_nuclei
from paracount.imaging.ellipses import diameters

stainings = pytest.mark.parametrize("staining", STAININGS.values(), ids=STAININGS)
dna_or_all = pytest.mark.parametrize("staining", [STAININGS["dna"], STAININGS["all"]], ids=["dna", "all"])


@stainings
def test_every_staining_finds_the_simulated_cells(staining):
    simulated = field(height_px=700, width_px=900, hosts=120)
    results = count(images(simulated), staining)
    assert f_measure(results.hosts, simulated.hosts, 20) > (97.7 if "cytoplasm" in staining else 95)
    assert f_measure(results.parasites, simulated.parasites, 5) > (95 if "parasites" in staining else 84.5)
    infected = len(set(simulated.parasite_hosts) - {0})
    # In the DNA alone, a faint parasite on its own is often too like a speck to make its cell infected.
    assert counts(results)[1] == pytest.approx(infected, rel=0.1 if "parasites" in staining else 0.3)


def test_the_papers_rgb_pictures():
    simulated = field(stain_haze=0.15, stain_specks=0, kinetoplast=0.3, parasite_nucleus=0.15)
    planes = [simulated.cytoplasm + simulated.dna, simulated.stain, simulated.dna]
    picture = np.dstack([cv2.normalize(plane, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U) for plane in planes])
    results = count(picture, {"nuclei": "blue", "parasites": "green", "cytoplasm": "GREEN"}, axes="YXS")
    assert f_measure(results.hosts, simulated.hosts, 20) > 95
    assert counts(results)[2] == pytest.approx((simulated.parasite_hosts > 0).sum(), rel=0.1)


@pytest.mark.parametrize("method", ["default", "published"])
@pytest.mark.parametrize("pixel_size", [0.3, 0.65, None])
@dna_or_all
def test_noise_holds_no_cells(staining, pixel_size, method):
    rng = np.random.default_rng(0)
    noise = {name: rng.poisson(100, (500, 600)).astype(np.uint16) for name in ("dna", "cytoplasm", "stain")}
    results = count(noise, staining, pixel_size=pixel_size, method=method)
    assert counts(results) == [0, 0, 0]
    assert results.parasites.empty
    assert results.fields[["percent_infected", "infection_index"]].isna().all(axis=None)


@pytest.mark.parametrize("kind", ["smoothed", "striped", "hot pixels", "few photons"])
def test_other_kinds_of_noise_hold_no_cells(kind):
    rng = np.random.default_rng(0)
    noise = {
        "smoothed": cv2.GaussianBlur(rng.normal(5000, 300, (500, 600)), (0, 0), 0.7),
        "striped": rng.normal(200, 3, (500, 600)) + rng.normal(0, 3, 600),
        "hot pixels": rng.poisson(100, (500, 600)) + 4000 * (rng.random((500, 600)) < 1e-4),
        "few photons": rng.poisson(0.05, (500, 600)),
    }[kind]
    assert counts(count(noise.astype(np.uint16), {})) == [0, 0, 0]


@pytest.mark.parametrize("shape", [(1, 2), (3, 200), (64, 64)])
def test_empty_and_tiny_images(shape):
    assert counts(count(np.random.default_rng(0).poisson(7, shape).astype(np.uint8), {})) == [0, 0, 0]


@stainings
def test_an_uninfected_well_has_no_parasites(staining):
    lookalikes = {"micronucleus_share": 0.15, "dying_share": 0.1, "chromocentres": 0.6, "nucleoli": 0.5}
    results = count(images(field(infected_share=0, free_parasites=0, **lookalikes)), staining)
    assert counts(results) == [pytest.approx(40, abs=3), 0, 0]
    assert results.fields.loc[0, "infection_index"] == 0
    assert pd.isna(results.fields.loc[0, "parasites_per_infected"])


@pytest.mark.slow
@dna_or_all
def test_one_cell_alone_and_among_200(staining):
    alone, crowd = Drawing((900, 900)).cell(450, 450, 3), Drawing((900, 900))
    for y, x in np.ndindex(15, 15):
        crowd.cell(30 + 60 * y, 30 + 60 * x, 3 if (x, y) == (7, 7) else 0)
    for drawing, hosts in ((alone, 1), (crowd, 225)):
        assert counts(count(drawing.images(), staining)) == [hosts, 1, 3]


@pytest.mark.parametrize("radius", [10, 40])
@dna_or_all
def test_saturated_debris_changes_nothing_elsewhere(staining, radius):
    clean = {name: np.pad(image, ((0, 0), (0, 200)), "median") for name, image in images(field()).items()}
    dirty = {name: cv2.circle(image.copy(), (620, 200), radius, 65535, -1) for name, image in clean.items()}
    before, after = count(clean, staining), count(dirty, staining)
    assert counts(after)[0] == counts(before)[0]
    assert counts(after) == pytest.approx(counts(before), abs=1)
    assert after.fields.loc[0, "percent_debris"] >= 0.5 * 100 * np.pi * radius**2 / clean["dna"].size
    assert not before.fields.loc[0, "debris"]
    assert radius < 40 or after.fields.loc[0, ["debris", "saturated"]].all()


@pytest.mark.parametrize(
    "convert",
    [lambda image: image * 16, lambda image: image + 32768, lambda image: image.astype(np.int32) - 999],
    ids=["x16", "+32768", "signed"],
)
@dna_or_all
def test_gain_and_offset_change_nothing(staining, convert):
    twelve_bit = {name: image.clip(0, 4095) for name, image in images(field(gain=2)).items()}
    converted = count({name: convert(image) for name, image in twelve_bit.items()}, staining)
    pd.testing.assert_frame_equal(count(twelve_bit, staining).parasites, converted.parasites)


@pytest.mark.parametrize(
    "convert",
    [lambda image: image / 7e4, lambda image: (image // 24).astype(np.uint8), lambda image: image * np.uint32(1001)],
    ids=["float", "8-bit", "32-bit"],
)
def test_other_pixel_types_agree(convert):
    channels = images(field())
    converted = count({name: convert(image.clip(0, 6000)) for name, image in channels.items()})
    assert counts(converted) == pytest.approx(counts(count(channels)), abs=1)


@dna_or_all
def test_corner_and_centre_agree_under_a_vignette(staining):
    drawing = Drawing((600, 600))
    for y, x in ((300, 300), (45, 45), (555, 555)):
        drawing.cell(y, x, 4)
    light = 0.25 ** (((drawing.y - 300) ** 2 + (drawing.x - 300) ** 2) / 180_000)
    shaded = {name: (500 + light * image).astype(np.uint16) for name, image in drawing.images().items()}
    assert count(shaded, staining).hosts["parasites"].tolist() == [4, 4, 4]


@pytest.mark.parametrize(("nucleus_um", "pixel_um"), [(5, 0.33), (5, 0.65), (12, 0.2), (30, 0.5)])
def test_nuclei_from_5_to_30_um(nucleus_um, pixel_um):
    side = round(19 * nucleus_um / pixel_um)
    simulated = field(
        height_px=side, width_px=side, nucleus_um=nucleus_um, pixel_um=pixel_um, cell_per_nucleus=2.6, hosts=30
    )
    results = count(images(simulated), pixel_size=pixel_um)
    assert f_measure(results.hosts, simulated.hosts, round(nucleus_um / pixel_um)) > 93
    assert f_measure(results.parasites, simulated.parasites, round(2.5 / pixel_um)) > 84.5


@pytest.mark.parametrize("pixel_um", [0.2, 0.5, 0.8])
def test_the_pixel_size_is_estimated_and_said_to_be(pixel_um):
    simulated = field(height_px=round(200 / pixel_um), width_px=round(250 / pixel_um), pixel_um=pixel_um)
    results = count(images(simulated), pixel_size=None)
    assert results.run["calibration"][0]["pixel_size_from"] == "estimate"
    assert results.run["calibration"][0]["pixel_um"] == pytest.approx(pixel_um, rel=0.3)
    assert counts(results)[2] == pytest.approx((simulated.parasite_hosts > 0).sum(), rel=0.15)


@pytest.mark.parametrize("pixel_um", [0.5, None])
@pytest.mark.parametrize("seed", range(3))
def test_calibration_measures_the_nuclei_whatever_the_parasites(cpu, seed, pixel_um):
    wells = field(seed, infected_share=0), field(seed, infected_share=1, parasites_per_infected=30)
    model = ASSAYS["leishmania"].open_model()
    clean, infected = (
        diameters(measure_nuclei(Channel.whole(cpu, well.dna), pixel_um, model)["axes"]) for well in wells
    )
    assert np.median(infected) == pytest.approx(np.median(clean), rel=0.05)


def test_nests_are_counted_and_are_not_hosts():
    nests = {
        "cell_per_nucleus": 4,
        "hosts": 12,
        "infected_share": 0.7,
        "parasites_per_infected": 40,
        "kinetoplast": 3.5,
    }
    simulated = field(nucleus_um=13, binucleate_share=0, **nests)
    results = count(images(simulated), STAININGS["dna"])
    whole_hosts = results.hosts.query("5 < y < 395 and 5 < x < 495")
    assert simulated.nucleus_labels[whole_hosts["y"].astype(int), whole_hosts["x"].astype(int)].all()
    assert len(whole_hosts) == 12
    assert counts(results)[2] == pytest.approx((simulated.parasite_hosts > 0).sum(), rel=0.1)


@stainings
def test_every_parasite_is_accounted_for_once(staining):
    drawing = (
        Drawing().cell(60, 60).cell(61, 140, 1).cell(62, 220, 5).cell(232, 60).parasite(214, 60).parasite(170, 260)
    )
    kept, dropped = (count(drawing.images(), staining, border=border) for border in ("keep", "drop"))
    assert kept.hosts["parasites"].tolist() == [0, 1, 5, 1]
    assert dropped.hosts["parasites"].tolist() == [0, 1, 5]
    assert dropped.parasites["host"].fillna(0).value_counts().to_dict() == {3: 5, 2: 1, 0: 1}
    row = dropped.fields.loc[0]
    assert row[["border_hosts", "border_parasites", "extracellular_parasites"]].tolist() == [1, 1, 1]
    assert row[["percent_infected", "parasites_per_infected", "infection_index"]].tolist() == pytest.approx(
        [200 / 3, 3, 200]
    )


def test_min_parasites():
    results = count(Drawing().cell(60, 60, 1).cell(62, 220, 5).images(), min_parasites=2)
    columns = ["infected_hosts", "parasites", "parasites_per_infected", "infection_index"]
    assert results.fields.loc[0, columns].tolist() == [1, 6, 5, 250]


@pytest.mark.parametrize("method", ["default", "published"])
def test_a_parasite_goes_to_the_cell_that_holds_it_not_to_the_nearest_nucleus(method):
    drawing = (
        Drawing().body(100, 110, 17, 50).nucleus(100, 100).parasite(102, 146).body(135, 150, 17, 20).nucleus(135, 150)
    )
    assert count(drawing.images(), method=method).hosts["parasites"].tolist() == [1, 0]


@pytest.mark.parametrize("method", ["default", "published"])
def test_two_nuclei_in_one_body_are_one_host(method):
    drawing = Drawing().body(80, 80, 30, 34).nucleus(80, 69).nucleus(80, 91).cell(160, 200).cell(160, 244)
    assert count(drawing.images(), method=method).hosts["nuclei"].tolist() == [2, 1, 1]


def test_the_fringe_of_a_nest_goes_to_the_cell_that_holds_the_nest():
    drawing = Drawing().body(120, 110, 40, 52).nucleus(120, 85).body(120, 185).nucleus(120, 180)
    for y, x in [*product((104, 120, 136), (112, 126, 140)), (120, 156)]:
        drawing.parasite(y, x)
    off = {"cluster_gap_um": 0}
    apart, united = (count(drawing.images(), settings=changes).hosts.sort_values("x") for changes in (off, {}))
    assert apart["parasites"].min() > 0
    assert united["parasites"].tolist() == [10, 0]


def test_quality_flags():
    def flags(channels):
        return count(channels, STAININGS["dna"]).fields["flags"].fillna("")[0]

    sharp = field().dna
    assert flags({"dna": sharp}) == ""
    assert flags({"dna": cv2.GaussianBlur(sharp, (0, 0), 4.5)}) == "out_of_focus"
    assert flags({"dna": sharp.clip(0, 1500)}) == "saturated"
    assert "low_resolution" in count(sharp[::3, ::3], {}, pixel_size=1.5).fields.loc[0, "flags"]
    assert flags({"dna": field(hosts=4).dna}) == "too_few_cells"
    assert flags({"dna": np.maximum(sharp, cv2.circle(np.zeros_like(sharp), (250, 200), 55, 2000, -1))}) == "clumps"


def test_wells_pool_counts_before_dividing(tmp_path):
    for name, drawing in (
        ("s1", Drawing().cell(60, 60, 4)),
        ("s2", Drawing().cell(60, 60).cell(60, 140).cell(60, 220)),
    ):
        cv2.imwrite(tmp_path / f"P1_B03_{name}.png", drawing.images()["dna"])
    well = paracount.leishmania(tmp_path, pixel_size=0.5).wells.loc[0]
    assert well[["well", "fields", "hosts", "percent_infected", "infection_index"]].tolist() == ["B03", 2, 4, 25, 100]
    assert well[["percent_infected_low", "percent_infected_high"]].tolist() == pytest.approx([0.04, 99.64], abs=0.01)
    assert well["too_few_cells"]
