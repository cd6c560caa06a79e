"""The candidates that a field's findings keep, so that it can be scored again without its images."""

from functools import cache

import numpy as np
import pytest
from helpers import field

from paracount.assays import ASSAYS
from paracount.assays.leishmania import default_method as infection_method
from paracount.assays.leishmania import parameters as infection_parameters
from paracount.assays.leishmania import setup as infection_setup
from paracount.assays.leishmania.spots import WITHIN_TEACHING, counted_parasites, spots_of
from paracount.assays.malaria import default_method as smear_method
from paracount.assays.malaria import parameters as smear_parameters
from paracount.assays.malaria import setup as smear_setup
from paracount.assays.malaria.analysis import SmearAnalysis
from paracount.assays.malaria.calibration import measure_red_cells
from paracount.assays.malaria.simulation.field import simulate_smear
from paracount.assays.malaria.simulation.scene import Smear
from paracount.assays.malaria.stains import Scale
from paracount.run.packing import pack, unpack
from paracount.tiling import neighbours, split


def analyse(analysis, images, tile_px=10_000):
    prior = None
    for step in analysis.passes:
        tiles, sharing = (
            split(images[0].shape, tile_px, px, analysis.alignment_px) for px in (step.halo_px, step.shared_px)
        )
        reports = [
            step.detect([np.ascontiguousarray(image[one.window]) for image in images], one, prior) for one in tiles
        ]
        if step.score:
            reports = [
                step.score(own, tile, prior, *(reports[other] for other in others))
                for own, tile, others in zip(
                    reports, sharing if step.shared_px else tiles, neighbours(sharing), strict=True
                )
            ]
        prior = step.resolve(reports, prior)
    return prior


def infection(backend, *, stained):
    simulated = field(0, height_px=301, width_px=1903, pixel_um=0.7, nucleus_um=8.0, hosts=300, infected_share=0.6)
    setup = infection_setup.Setup(
        backend,
        ASSAYS["leishmania"].open_model(),
        infection_parameters.Parameters(infection_evidence=0),
        infection_setup.Staining(1 if stained else None),
        infection_setup.Calibration(0.7, "option", 11.3),
    )
    return infection_method.DefaultMethod(setup), [simulated.dna, simulated.stain][: 1 + stained]


@cache
def strip():
    """Long enough that tiles see less than the whole of it, and with bare glass at one end."""
    scene = Smear(height_px=260, width_px=3300, pixel_um=0.26, blur_um=0.1, parasitaemia=8)
    image = simulate_smear(scene, [4]).image
    image[:, :1300] = 230
    return list(np.ascontiguousarray(image.transpose(2, 0, 1)))


def smear(backend):
    calibration = smear_setup.Calibration(0.26, "option", 256, measure_red_cells(backend, strip(), 256))
    setup = smear_setup.Setup(backend, ASSAYS["malaria"].open_model(), smear_parameters.Parameters(), calibration)
    return SmearAnalysis(setup, smear_method.DefaultMethod(setup), strip()[0].shape), strip()


@pytest.mark.parametrize("kind", ["dna", "stain", "picture", "scan"])
def test_candidates_are_the_same_at_any_tile_size(monkeypatch, cpu, kind):
    if kind == "scan":
        monkeypatch.setattr("paracount.assays.malaria.analysis.LARGEST_PICTURE_PX", 0)
    analysis, images = infection(cpu, stained=kind == "stain") if kind in ("dna", "stain") else smear(cpu)
    whole, tiled = (analyse(analysis, images, tile_px).candidates for tile_px in (10_000, 410))
    scores = whole.table["score"]
    # An amastigote's candidate is kept for its share of the density too.
    assert kind in ("picture", "scan") or ((scores > -WITHIN_TEACHING) | (whole.table["mass"] > 0.1)).all()
    assert scores.min() < 0 < scores.max()
    assert whole.feature_names == tiled.feature_names
    np.testing.assert_array_equal(whole.table, tiled.table, strict=True)
    np.testing.assert_array_equal(whole.inputs, tiled.inputs, strict=True)


@pytest.mark.parametrize("stained", [False, True])
def test_saved_amastigote_candidates_give_the_same_scores_and_parasites(cpu, stained):
    method, images = infection(cpu, stained=stained)
    findings = analyse(method, images)
    saved = unpack(pack(findings.candidates))
    assert saved.inputs.dtype == np.int8
    again = method.setup.score_parasites(saved.with_scores(0))
    np.testing.assert_array_equal(again.table["score"], findings.candidates.table["score"])
    scale = method.setup.parasite_scale
    parasites = counted_parasites(spots_of(again.table, scale), scale, images[0].shape, stained=stained)
    assert len(parasites) > 100
    np.testing.assert_array_equal(parasites["centre"], findings.parasites["centre"])


def test_saved_smear_candidates_give_the_same_scores_and_parasites(cpu):
    analysis, images = smear(cpu)
    findings = analyse(analysis, images)
    again = analysis.method.scored(unpack(pack(findings.candidates)).with_scores(0))
    # The field's parasites add the same to every score.
    assert np.ptp(findings.candidates.table["score"] - again.table["score"]) < 1e-12
    selected = analysis.method.select(findings.candidates, Scale(findings.quality.red_cell_px))

    def calls(parasites):
        return {(*row["centre"], row["score"]) for row in parasites}

    # Merging the finds that share a mask takes the pixels, so a few more may be left here.
    assert len(findings.parasites) > 5
    assert calls(findings.parasites) <= calls(selected)


def test_dropping_border_hosts_drops_their_candidates(cpu):
    method, images = infection(cpu, stained=False)
    findings = analyse(method, images)
    inner = findings.without_border_hosts()
    assert inner.border_parasites > 0
    assert 0 < len(findings.candidates) - len(inner.candidates) < len(findings.candidates) / 2
    assert inner.candidates.table["host"].max() <= len(inner.hosts)


def test_passes_that_only_measure_levels_or_scale_say_so(cpu):
    for analysis, _ in (infection(cpu, stained=False), smear(cpu)):
        assert [(step.calibrates, step.score is not None) for step in analysis.passes] == [(True, False), (False, True)]
