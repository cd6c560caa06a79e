"""The steps of Rosado and colleagues, against scikit-image, scikit-learn or their definitions."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from skimage import color, feature, measure
from sklearn.svm import SVC

import paracount
from paracount.assays import ASSAYS
from paracount.assays.malaria.calibration import measure_red_cells
from paracount.assays.malaria.published import features, method, texture
from paracount.assays.malaria.published.geometry import GEOMETRY, Frame, geometry
from paracount.assays.malaria.published.preparation import Grid, Prepared, sharpen
from paracount.assays.malaria.published.segmentation import Candidate, Region
from paracount.assays.malaria.setup import Calibration, Setup
from paracount.assays.malaria.simulation.field import simulate_smear
from paracount.assays.malaria.simulation.scene import Smear
from paracount.assays.malaria.stains import Scale
from paracount.assays.malaria.training.marks import MarkedSmear, Marks
from paracount.assays.malaria.training.published import published_examples
from paracount.learning.fitting import fit_support_vectors
from paracount.learning.metrics import five_metrics
from paracount.learning.search import SearchSchedule, hold_outs, improves, search
from paracount.learning.svm import PlainSvm
from paracount_storage.errors import InputError

SCENE = Smear(height_px=700, width_px=900, pixel_um=0.115, parasitaemia=20, mature_share=0.5, gametocyte_share=0.15)
seeds = st.integers(0, 2**32)


def blob(seed):
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[-20:21, -24:25]
    radius = rng.uniform(8, 13) * (1 + 0.25 * np.cos(3 * np.arctan2(y, x) + rng.uniform(0, 6)))
    return np.hypot(y, x / rng.uniform(1.1, 1.35)) < radius, rng.integers(0, 256, (*y.shape, 3), np.uint8)


def planes(image):
    return list(np.ascontiguousarray(image.transpose(2, 0, 1)))


def test_the_papers_feature_counts():
    assert {stage: len(set(names)) for stage, names in features.NAMES.items()} == {
        "gametocyte": 152,
        "schizont": 204,
        "trophozoite": 314,
    }


@given(seeds)
def test_geometry(seed):
    mask, _ = blob(seed)
    ours, theirs = dict(zip(GEOMETRY, geometry(Frame.of(mask), 1), strict=True)), measure.regionprops(mask * 1)[0]
    exact = {"area": "area", "box_area": "area_bbox", "extent": "extent", "eccentricity": "eccentricity"}
    for name, other in (exact | {"equivalent_diameter": "equivalent_diameter_area"}).items():
        assert ours[name] == pytest.approx(theirs[other])
    close = {"perimeter": "perimeter", "max_diameter": "feret_diameter_max", "solidity": "solidity"}
    for name, other in close.items():
        assert ours[name] == pytest.approx(theirs[other], rel=0.06)
    assert ours["axis_ratio"] == pytest.approx(theirs.axis_minor_length / theirs.axis_major_length, rel=0.01)


def test_geometry_of_a_rectangle_and_a_triangle():
    box = dict(zip(GEOMETRY, geometry(Frame.of(np.pad(np.ones((5, 12), bool), 2)), 1), strict=True))
    assert (box["max_diameter"], box["min_diameter"], box["solidity"]) == pytest.approx((13, 5, 1))
    assert (box["asymmetry_mean"], box["area_ratio_major"], box["box_ratio"]) == (0, 1, 2.4)
    wedge = dict(zip(GEOMETRY, geometry(Frame.of(np.tri(21, dtype=bool)), 1), strict=True))
    assert wedge["asymmetry_celebi"] == wedge["asymmetry_minor"] == 0
    assert wedge["asymmetry_major"] > 0.2


@given(seeds)
def test_colour(seed):
    mask, picture = blob(seed)
    ours = dict(zip(texture.COLOUR, texture.colour(picture, Frame.of(mask)), strict=True))
    chroma, hue = color.lab2lch(color.rgb2lab(picture))[mask].T[1:]
    expected = chroma.mean(), chroma.std(), chroma.sum(), np.linalg.norm(chroma), stats.kurtosis(chroma, fisher=False)
    found = [ours[f"chroma_{name}"] for name in ("mean", "deviation", "l1", "l2", "kurtosis")]
    assert found == pytest.approx(expected, rel=0.01)
    assert ours["chroma_skewness"] == pytest.approx(stats.skew(chroma), abs=0.02)
    assert ours["hue_mean"] == pytest.approx(np.degrees(hue).mean(), rel=0.02)
    shares = np.histogram(chroma, 32, (0, 128))[0]
    assert ours["chroma_entropy"] == pytest.approx(stats.entropy(shares, base=2), rel=0.02)


def test_folding_a_symmetric_region_leaves_nothing():
    y, x = np.mgrid[-6:7, -10:11]
    picture = np.dstack([20 * np.abs(x), 30 * np.abs(y), 100 + 0 * x]).astype(np.uint8)
    ours = dict(zip(texture.COLOUR, texture.colour(picture, Frame.of(np.ones(y.shape, bool))), strict=True))
    assert ours["chroma_deviation"] > 5
    assert ours["chroma_major_l1"] == ours["hue_minor_l1"] == 0


@given(seeds)
def test_texture(seed):
    mask, picture = blob(seed)
    grey = ndimage.uniform_filter(picture[..., 0], 3)
    ours = dict(zip(texture.TEXTURE, texture.texture(np.dstack([grey] * 3), mask), strict=True))
    levels = np.where(mask, grey // 16, 16)
    # scikit-image's rows run downwards, so its 45 degrees are the usual 135.
    pairs = feature.graycomatrix(levels, [1], np.radians([0, 135, 90, 45]), 17, symmetric=True)[:16, :16]
    for name in ("ASM", "entropy", "contrast", "correlation", "dissimilarity", "homogeneity"):
        found = [ours[f"pairs{angle}_{name.replace('ASM', 'energy')}"] for angle in (0, 45, 90, 135)]
        assert found == pytest.approx(feature.graycoprops(pairs, name)[0])
    for angle, lines in ((90, levels.T), (135, [levels.diagonal(k) for k in range(-40, 49)])):
        runs = [(level + 1, len(list(run))) for line in lines for level, run in groupby(line) if level < 16]
        level, length = np.array(runs, float).T
        expected = {"sre": length**-2, "lre": length**2, "hgre": level**2, "srlge": (level * length) ** -2}
        expected |= {"lgre": level**-2, "lrhge": (level * length) ** 2, "srhge": (level / length) ** 2}
        for name, terms in (expected | {"lrlge": (length / level) ** 2}).items():
            assert ours[f"runs{angle}_{name}"] == pytest.approx(terms.mean())
        assert ours[f"runs{angle}_rp"] == pytest.approx(len(runs) / mask.sum())
        assert ours[f"runs{angle}_gln"] == pytest.approx((np.bincount(level.astype(int)) ** 2).sum() / len(runs))
    assert ours["laplacian_deviation"] == pytest.approx(ndimage.laplace(grey.astype(float))[mask].std())
    assert ours["fourier_max"] == pytest.approx(grey[mask].mean())


def test_the_eight_turns_differ_only_where_direction_matters():
    mask, picture = blob(0)
    candidate = Candidate("gametocyte", Region((slice(0, 41), slice(0, 49)), mask), [])
    rows = np.concatenate([features.describe("gametocyte", [candidate], picture, 1, turn).matrix for turn in range(8)])
    column = dict(zip(features.REGION, rows.T, strict=True))
    assert np.ptp(column["area"]) == 0
    assert column["runs0_lre"][0] == pytest.approx(column["runs90_lre"][1])
    assert column["pairs45_contrast"][0] == pytest.approx(column["pairs135_contrast"][4])


def test_sharpening_is_equation_1(cpu):
    image = np.random.default_rng(0).integers(60, 200, (40, 50)).astype(np.uint16)
    blurred, laplacian = ndimage.gaussian_filter(1.0 * image, 5, mode="nearest"), ndimage.laplace(1.0 * image)
    expected = 1.5 * image - 0.5 * blurred - 0.75 * image / 255 * 0.2 * laplacian
    np.testing.assert_allclose(sharpen(cpu, image, 5), expected.clip(0, 255), atol=1.2)


@pytest.mark.parametrize("circle", [0, 0.9])
def test_the_optical_circle(cpu, circle):
    images = planes(simulate_smear(replace(SCENE, optical_circle=circle, leukocytes=4), [0]).image)
    red_cells = measure_red_cells(cpu, images, 256)
    found = Prepared.of(cpu, images, red_cells.exposure, red_cells.levels, Grid(Scale(red_cells.diameter_px))).circle
    y, x = np.ogrid[-350:350, -450:450]
    assert (found == (np.hypot(y, x) < (350 * circle or np.inf))).mean() > 0.985


def test_candidates_cover_each_stage_and_positives_get_seven_copies(cpu):
    smear = simulate_smear(SCENE, [1])
    images, radii = planes(smear.image), smear.radii_px[:, None] + 3
    boxes = np.hstack([smear.parasites - radii, smear.parasites + radii])
    marks = Marks(boxes, tuple(smear.stages), ("falciparum",) * len(boxes))
    setup = Setup(cpu, None, None, Calibration(0.115, "option", 256, None))
    for stage in published_examples(MarkedSmear(setup, images, measure_red_cells(cpu, images, 256), marks, 0)).values():
        assert stage.segmented >= 0.4 * stage.marked > 0
        assert (~stage.original).sum() == 7 * (stage.species[stage.original] != "").sum()
        assert np.isfinite(stage.matrix).all()


def test_the_cascade_keeps_the_larger_stage_and_the_farther_species(tmp_path):
    def always(stage, distance):
        names, zeros = list(features.NAMES[stage]), np.zeros(len(features.NAMES[stage]))
        svm = PlainSvm.rounded(names, zeros, zeros, 1.0, np.array([zeros, zeros + 1]), np.array([1.0, -1.0]), 0.0)
        return replace(svm, weight_unit=np.array(0.0), bias=np.array(distance))

    def stages(**distances):
        bundled = ASSAYS["malaria"].open_model()
        svms = {f"published_{key}": always(key.partition("_")[0], value) for key, value in distances.items()}
        with (tmp_path / "model.npz").open("wb") as file:
            replace(bundled, svms={"red_cells": bundled.svms["red_cells"], **svms}).save(file)
        found = paracount.malaria(image, axes="YXS", method="published", model=tmp_path / "model.npz").parasites
        return found.groupby(["stage", "species"]).size().to_dict()

    image = simulate_smear(SCENE, [1]).image
    alone = stages(schizont_ovale=1.0, gametocyte_ovale=-1.0)
    both = stages(schizont_ovale=1.0, gametocyte_ovale=0.5, gametocyte_malariae=0.7)
    assert set(alone) == {("schizont", "ovale")}
    assert both["gametocyte", "malariae"] > 0
    assert ("gametocyte", "ovale") not in both
    assert both.get(("schizont", "ovale"), 0) < alone["schizont", "ovale"]
    assert method.CASCADE == ("gametocyte", "schizont", "trophozoite")


@pytest.mark.parametrize(
    ("informedness", "f1", "taken"),
    [
        (71, 61, True),
        (73, 59, True),
        (72, 59, False),
        (69, 63, True),
        (69, 62, False),
        (69, 59, False),
        (70, 60, False),
    ],
)
def test_algorithm_1(informedness, f1, taken):
    assert improves({"informedness": informedness, "f1": f1}, {"informedness": 70, "f1": 60}) == taken


def test_the_five_metrics_follow_table_5():
    """The first row's rates, at the class balance that its accuracy and F1 imply."""
    found = five_metrics(739, 722, 261, 23345)
    assert list(found.values()) == pytest.approx([73.9, 97.0, 70.9, 60.0, 96.1], abs=0.1)


@given(seeds, st.integers(2, 40))
def test_hold_outs_split_no_patient_and_test_on_positives(seed, patients):
    rng = np.random.default_rng(seed)
    groups = np.append(rng.integers(patients, size=300), [0, 1])
    accept = (rng.random(302) < 0.2) & (groups % 3 < 2) | (np.arange(302) >= 300)
    for held in hold_outs(groups, accept, 6, rng):
        assert not set(groups[held]) & set(groups[~held])
        assert accept[held].any()
        assert accept[~held].any()


def test_the_search_finds_a_kernel_that_fits():
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (400, 2))
    accept = np.sin(4 * points[:, 0]) * np.sin(4 * points[:, 1]) > 0.2
    choice = search(points, accept, np.arange(400) // 20, np.ones(400), SearchSchedule(2, 2, 6, 4, 400))
    assert choice.gamma > 1
    assert choice.metrics["informedness"] > 80


@pytest.mark.parametrize(("gamma", "cost"), [(2.0**-15, 2.0**13), (0.01, 10.0), (0.2, 1.0)])
def test_the_rounded_svm_scores_like_scikit_learn(backend, gamma, cost):
    rng = np.random.default_rng(0)
    points = rng.normal(0, 0.25, (500, 152)).clip(-1, 1)
    accept = points[:, :5].sum(axis=1) > 0
    ones = np.ones(152)
    svm = PlainSvm.rounded(
        features.REGION, -ones, ones, gamma, *fit_support_vectors(points, accept, "cpu", gamma, cost)
    )
    ours, theirs = (
        svm.score_matrix(backend, points),
        SVC(C=cost, gamma=gamma).fit(points, accept).decision_function(points),
    )
    assert np.corrcoef(ours, theirs)[0, 1] > 0.995
    assert ((ours > 0) == (theirs > 0)).mean() > 0.99


def test_a_model_without_published_svms_is_refused(tmp_path):
    bundled = ASSAYS["malaria"].open_model()
    svms = {name: svm for name, svm in bundled.svms.items() if not name.startswith("published_")}
    with (tmp_path / "model.npz").open("wb") as file:
        replace(bundled, svms=svms).save(file)
    with pytest.raises(InputError, match="no SVM for the published method"):
        paracount.malaria(
            simulate_smear(SCENE, [1]).image, axes="YXS", method="published", model=tmp_path / "model.npz"
        )
