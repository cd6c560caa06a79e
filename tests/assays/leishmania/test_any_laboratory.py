"""Counts that hold under other stains, loads, optics and ways of saving, mostly on fields that no model has seen."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from helpers import STAININGS, count, counts, field, images
from plain_fields import nest, spotted_cells

import paracount
from paracount.assays.leishmania.calibration import calibrate
from paracount.assays.leishmania.measurements import ClearSpots, Measurement
from paracount.assays.leishmania.parameters import Parameters

DNA, STAINED = STAININGS["dna"], STAININGS["dna+parasites"]
CHANNELS = {"nuclei": "ch1", "parasites": "ch2"}


def write(folder, name, channels, wanted=("dna", "stain")):
    folder.mkdir(parents=True, exist_ok=True)
    for number, channel in enumerate(wanted, 1):
        tifffile.imwrite(folder / f"{name}_ch{number}.tif", channels[channel])


def said(results):
    from paracount.readouts.wells.verdict import plate_verdict

    return " ".join(notice.text for notice in plate_verdict(results.tables, results.run).notices)


def loads_by_cell(results, drawn):
    hosts = results.hosts
    nearest = np.linalg.norm(drawn.nuclei[:, None] - hosts[["y", "x"]].to_numpy(), axis=2).argmin(axis=1)
    assert len(set(nearest)) == len(hosts) == len(drawn.nuclei)
    return hosts["parasites"].to_numpy()[nearest]


@pytest.mark.parametrize("dna", [False, True])
@pytest.mark.parametrize(("spot_um", "pixel_um"), [(1.5, 0.33), (2.2, 0.65), (3.5, 0.5), (5, 0.4)])
def test_a_parasite_stain_is_believed_with_or_without_dna(spot_um, pixel_um, dna):
    drawn = spotted_cells(spot_um, dna, pixel_um, seed=1)
    results = count(drawn.channels, STAINED, pixel_size=pixel_um)
    assert np.abs(loads_by_cell(results, drawn) - drawn.loads).sum() <= 0.05 * drawn.loads.sum()
    assert dna or not results.run["calibration"][0]["parasite_dna_visible"]


@pytest.mark.parametrize("parasites", [10, 40, 150, 400])
def test_a_nest_of_any_size_is_counted_and_has_one_host(parasites):
    drawn = nest(parasites, seed=parasites)
    own, *neighbours = loads_by_cell(count(drawn.channels, DNA), drawn)
    assert own == pytest.approx(drawn.loads[0], rel=0.15)
    assert not any(neighbours)


def test_a_real_nest_has_one_host(real_data):
    file = real_data / "fluorescence/tcruzi-hoechst/images/001001-2-001001001.tif"
    hosts = paracount.leishmania(file, pixel_size=0.5).hosts
    own, *neighbours = sorted(hosts.query("(x - 1090) ** 2 + (y - 360) ** 2 < 125**2")["parasites"], reverse=True)
    assert own >= 250
    # A bright spot lies in the cytoplasm of one of the five, well clear of the nest.
    assert len(neighbours) == 5
    assert sum(neighbours) <= 1


def test_small_dim_amastigotes_are_seen_in_the_dna_alone():
    simulated = field(height_px=800, width_px=1000, hosts=200, pixel_um=0.6, parasite_um=2.2, binucleate_share=0)
    found = count(images(simulated), DNA, pixel_size=0.6).fields.loc[0, "percent_infected"]
    assert found == pytest.approx(100 * len(set(simulated.parasite_hosts) - {0}) / len(simulated.hosts), abs=5)


def test_free_parasites_are_not_taken_for_an_infection_unsaid():
    results = count(images(field(height_px=800, width_px=1000, hosts=150, infected_share=0, free_parasites=90)), DNA)
    assert results.fields.loc[0, "percent_infected"] < 4 or "cannot tell which cells are infected" in said(results)
    assert not count(images(field()), DNA).fields.loc[0, "free_parasites"]


@pytest.mark.parametrize("kind", [{"vacuole_share": 1}, {"giant_share": 0.2}, {"promastigotes": 15}], ids=str)
def test_what_is_particular_to_leishmania(kind):
    simulated = field(parasite_um=2.5, parasites_per_infected=6, infected_share=0.5, hosts=12, **kind)
    hosts, _, parasites = counts(count(images(simulated)))
    assert hosts == pytest.approx(len(simulated.hosts), abs=1)
    assert parasites == pytest.approx((simulated.parasite_hosts > 0).sum(), rel=0.15)


@pytest.mark.parametrize("ink", ["highest", "white", "smoothed"])
@pytest.mark.parametrize("tile_size", [None, 200])
def test_a_scale_bar_and_its_text_are_no_objects(ink, tile_size):
    cells, glass = (field(infected_share=0, free_parasites=0, **more).dna for more in ({}, {"hosts": 0}))
    clean = np.vstack([cells, glass[:80]])
    level = 65535 if ink == "white" else int(clean.max())
    drawing = np.zeros(clean.shape, np.uint8)
    cv2.rectangle(drawing, (150, 460), (290, 468), 255, -1)
    cv2.putText(drawing, "70 um  t=0.5 h", (130, 450), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2, cv2.LINE_AA)
    share = drawing / 255 if ink == "smoothed" else drawing > 127
    marked = (clean + share * (level - 1.0 * clean)).astype(np.uint16)
    before, after = (count(image, {}, tile_size=tile_size) for image in (clean, marked))
    assert counts(after) == counts(before)
    assert len(after.parasites) == len(before.parasites)


def test_saturated_parasites_are_not_taken_for_drawn_marks():
    drawn = spotted_cells(4, dna=True)
    overexposed = drawn.channels | {"stain": drawn.channels["stain"].clip(0, 450)}
    assert counts(count(overexposed))[2] == pytest.approx(drawn.loads.sum(), rel=0.05)


def test_a_hot_pixel_in_a_dim_field_changes_nothing():
    dim = field().dna // 24
    hot = dim.copy()
    hot[31, 47] = 65535
    assert counts(count(hot, {})) == pytest.approx(counts(count(dim, {})), rel=0.05)


@pytest.mark.parametrize("factor", [0.3, 3, 12])
def test_a_pixel_size_that_the_picture_contradicts_is_questioned(factor):
    channels = images(field())
    results = count(channels, DNA, pixel_size=0.5 * factor)
    assert counts(results) == pytest.approx(counts(count(channels, DNA)), rel=0.15)
    assert "contradict the pixel size" in said(results)
    assert "contradict" not in said(count(channels, DNA))


def test_folders_share_a_pixel_size_unless_their_optics_differ(tmp_path):
    cultures = {"small": {"nucleus_um": 9.5}, "large": {"nucleus_um": 12}, "cured": {"infected_share": 0}}
    for seed, (name, changes) in enumerate((cultures | {"closer": {"pixel_um": 0.22, "hosts": 9}}).items()):
        write(tmp_path / name, "cells", images(field(seed, **changes)), ["dna"])
    sizes = {entry["plate"]: entry["pixel_um"] for entry in paracount.leishmania(tmp_path).run["calibration"]}
    assert sizes["small"] == sizes["large"] == sizes["cured"] == pytest.approx(0.5, rel=0.35)
    assert sizes["closer"] == pytest.approx(0.22, rel=0.35)


@pytest.mark.parametrize("place", range(8))
def test_one_odd_well_does_not_move_the_calibration(place):
    usual = Measurement(np.full(30, 20.0), 0.5, ClearSpots(np.full(20, 100.0), 20, np.ones(20)))
    wells = [usual] * 8
    wells[place] = replace(usual, nucleus_diameters_px=np.full(900, 34.0), pixel_um=0.35)
    odd, plain = (calibrate(plate, lambda plate=plate: plate, None, Parameters()) for plate in (wells, [usual] * 8))
    assert odd == plain


def test_uninfected_wells_show_what_is_no_parasite(tmp_path):
    roles, true = {"A01": "uninfected control", "A02": "infected control", "A03": "sample"}, []
    for seed, (well, infected) in enumerate(zip(roles, (0, 0.8, 0.3), strict=True)):
        drawn = spotted_cells(infected=infected, seed=seed, specks=300)
        write(tmp_path / "plate", f"P1_{well}", drawn.channels)
        true.append(drawn.loads.sum())
    (tmp_path / "map.csv").write_text("well,role\n" + "\n".join(map(",".join, roles.items())))
    options = {"pixel_size": 0.5, "border": "keep", **CHANNELS}
    assert paracount.leishmania(tmp_path / "plate", **options).wells.loc[0, "parasites"] > 20
    results = paracount.leishmania(tmp_path / "plate", plate_map=tmp_path / "map.csv", **options)
    assert results.wells["parasites"].tolist() == pytest.approx(true, rel=0.05)
    assert "as faint as those in the uninfected controls" in said(results)

    (tmp_path / "map.csv").write_text("well,role\nA01,infected control\nA02,uninfected control")
    swapped = paracount.leishmania(tmp_path / "plate", plate_map=tmp_path / "map.csv", **options)
    assert swapped.wells.loc[1, "parasites"] >= true[1]


@pytest.mark.slow
def test_a_blurred_well_is_no_hit_and_can_be_brought_back(tmp_path):
    blurs = {"A01": 0, "A02": 0, "B01": 0.3, "B02": 0.5, "B03": 0.75, "B04": 1.1, "B05": 2}
    scene = {"height_px": 700, "width_px": 700, "hosts": 110, "parasites_per_infected": 8, "infected_share": 0.5}
    for well, blur_um in blurs.items():
        write(tmp_path / "plate", f"P1_{well}", images(field(blur_um=float(np.hypot(0.35, blur_um)), **scene)), ["dna"])
    write(tmp_path / "plate", "P1_C01", images(field(dna_photons=40, **scene)), ["dna"])
    rows = [f"{well},{'infected control,' if well < 'B' else f'sample,drug{well}'}" for well in [*blurs, "C01"]]
    (tmp_path / "map.csv").write_text("well,role,compound\n" + "\n".join(rows))
    out = tmp_path / "out"
    results = paracount.leishmania(tmp_path / "plate", out, pixel_size=0.5, plate_map=tmp_path / "map.csv")
    wells = results.wells.set_index("well")
    assert not results.compounds["hit"].any()
    assert wells["percent_inhibition"].drop("C01").max() < 20
    assert wells.loc[["B01", "C01", "B04", "B05"], "fields"].tolist() == [1, 1, 0, 0]

    assert paracount.report(out, include="B04").wells.set_index("well").loc["B04", "fields"] == 1
    again = paracount.leishmania(tmp_path / "plate", out, pixel_size=0.5)
    assert again.fields.set_index("well").loc["B04", ["included", "counted"]].all()
    assert not paracount.report(out, exclude="B04").fields["included"].any()
    with pytest.raises(paracount.InputError, match="both excluded and included"):
        paracount.report(out, exclude="B04", include="B04")


def test_dropping_border_hosts_does_not_depend_on_their_size():
    simulated = field(nests=5, parasites_per_nest=120, hosts=25)
    hosts = count(images(simulated)).hosts
    from_edge = np.minimum(hosts[["y", "x"]], np.subtract(simulated.dna.shape, 1) - hosts[["y", "x"]]).min(axis=1)
    assert from_edge[hosts["at_border"]].max() < from_edge[~hosts["at_border"]].min()


def test_a_model_of_version_1_counts_with_its_own_svms():
    model = Path(__file__).parents[2] / "stored/version1/leishmania.npz"
    drawn = spotted_cells(3, dna=True)
    results = count(drawn.channels, model=model)
    assert counts(results)[::2] == [36, drawn.loads.sum()]
    assert results.fields["blur_um"].isna().all()
