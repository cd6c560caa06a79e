"""Curves, their intervals and their censoring."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from screens import DOSES

from paracount.readouts.wells.curves import fit_curve
from paracount.readouts.wells.estimates import Estimate, between, selectivity
from paracount.readouts.wells.potency import potency

TRIPLICATES = np.repeat(DOSES, 3)


def effect(midpoint, slope=1.0, doses=TRIPLICATES):
    return 100 / (1 + (midpoint / doses) ** slope)


def test_ryegrass_matches_drc(real_data):
    folder = real_data / "formats/doseresponse"
    length, dose = pd.read_csv(folder / "ryegrass.csv").to_numpy().T
    expected = pd.read_csv(folder / "expected_fits.csv").query("file == 'ryegrass.csv'")
    curve = fit_curve(dose, length)
    doses = [curve.dose_at(progress)[0] for progress in (0.5, 0.1, 0.9)]
    assert [curve.slope, curve.end, curve.start, *doses, curve.residual_sd] == pytest.approx(
        expected["value"].tolist(), rel=1e-4
    )
    errors = np.sqrt(curve.covariance.diagonal())[[3, 1, 0, 2]] * (1, 1, 1, doses[0])
    assert errors == pytest.approx(expected["std_error"].to_numpy()[:4], rel=0.025)
    assert potency(dose, 100 - 100 * length / length[dose == 0].mean()).half.value == pytest.approx(3.05796, abs=1e-5)


def test_a_held_plateau_matches_nist(real_data):
    """Rat42 is this curve with a start of 0, in the dose exp(x / 20)."""
    folder = real_data / "formats/doseresponse"
    y, x = np.loadtxt(folder / "Rat42.dat", skiprows=60).T
    expected = pd.read_csv(folder / "expected_fits.csv").query("file == 'Rat42.dat'")
    curve = fit_curve(np.exp(x / 20), y, start=0)
    found = [curve.end, curve.slope * curve.log_midpoint, curve.slope / 20, 6 * curve.residual_sd**2]
    assert found == pytest.approx(expected["value"].tolist(), rel=1e-6)
    assert np.sqrt(curve.covariance.diagonal())[[1, 3]] / (1, 20) == pytest.approx(
        expected["std_error"].iloc[[0, 2]].tolist()
    )


@pytest.mark.parametrize("slope", [0.8, 1.2, 2])
@pytest.mark.parametrize("counted", [False, True], ids=["even noise", "counted cells"])
def test_the_interval_covers_the_truth(slope, counted):
    rng, covered = np.random.default_rng(0), []

    def index(left):
        loads = rng.geometric(1 / 4, (len(left), 250)) * (rng.random((len(left), 250)) < 0.6 * left[:, None])
        return loads.mean(axis=1)

    for truth in rng.lognormal(np.log(0.6), 0.6, 400):
        true = effect(truth, slope)
        seen = 100 - 100 * index(1 - true / 100) / index(np.ones(8)).mean() if counted else rng.normal(true, 7)
        half = potency(TRIPLICATES, seen, 7).half
        covered.append(half.low < truth < half.high)
    assert 0.90 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize(
    ("effects", "value", "relation"),
    [
        (effect(0.5), 0.5, "="),
        (0.8 * effect(0.5, 2), 0.5, "="),
        (effect(15), 15, "="),
        (effect(0.03), 0.03, "="),
        (effect(100), 30, ">"),
        (0.4 * effect(0.5), 30, ">"),
        (0 * TRIPLICATES, 30, ">"),
        (np.where(np.arange(24) == 12, 100, 0), 30, ">"),
        (effect(0.001), 0.0137, "<"),
        (0 * TRIPLICATES + 100, 0.0137, "<"),
    ],
)
def test_an_ec50_outside_the_doses_is_a_bound(effects, value, relation):
    half = potency(TRIPLICATES, effects).half
    assert (half.value, half.relation) == (pytest.approx(value, rel=1e-3), relation)


def test_ec90_and_the_absolute_ec50():
    partial = potency(TRIPLICATES, 0.75 * effect(0.5))
    assert (partial.ninety.value, partial.absolute) == pytest.approx((4.5, 1))
    np.testing.assert_equal(vars(potency(TRIPLICATES, effect(10)).ninety), vars(Estimate(30, ">")))


@given(
    st.lists(
        st.tuples(st.sampled_from(DOSES), st.sampled_from([0, 50, 100]) | st.floats(-300, 130)), min_size=6, max_size=30
    )
)
def test_no_estimate_leaves_the_doses(points):
    doses, effects = np.array(points).T
    found = potency(doses, effects)
    for estimate in (found.half, found.ninety):
        assert estimate.relation is None or doses.min() <= estimate.value <= doses.max()
        assert estimate.relation != "=" or estimate.low <= estimate.value <= estimate.high <= 20 * estimate.low
    assert (found.half.relation == "=") == (found.curve is not None)


@pytest.mark.parametrize(
    ("effects", "quality", "remark"),
    [
        (effect(0.5), "complete", "both plateaus reached"),
        (effect(15), "partial", "top plateau not reached"),
        (effect(0.03), "partial", "bottom plateau not reached"),
        (effect(0.1, 2) * (1 - effect(12, 2) / 100), "irregular", "bell-shaped"),
        (effect(0.5) + np.tile([-30, 0, 30], 8), "irregular", "scattered wells"),
        (100 - effect(0.5), "irregular", "falls as the dose rises"),
        (np.where(np.isin(TRIPLICATES, DOSES[4]), 60, 0), "irregular", "wells disagree on any effect"),
        (effect(0.64, 8), "undefined", "no dose on the slope"),
        (effect(100), "undefined", "stays below 50%"),
        (effect(0.001), "undefined", "starts above 50%"),
    ],
)
def test_the_quality_of_a_curve(effects, quality, remark):
    found = potency(TRIPLICATES, effects)
    assert (found.remark.quality, found.remark) == (quality, remark)
    assert (found.half.relation == "=") == (quality in ("complete", "partial") or remark == "bell-shaped")


@pytest.mark.parametrize("wells", [(0,), (3,), (15,), (0, 15), (2, 13), (4, 5), (14, 15)])
def test_wells_that_got_the_wrong_dose_do_not_move_the_curve(wells):
    doses, wells = np.repeat(DOSES, 2), list(wells)
    effects = np.random.default_rng(0).normal(effect(0.3, 1.5, doses), 5)
    effects[wells] = 100 * (effects[wells] < 50)
    found, plain = potency(doses, effects, 5), fit_curve(np.delete(doses, wells), np.delete(effects, wells))
    assert found.set_aside.tolist() == wells
    assert found.half.value == pytest.approx(plain.dose_at(0.5)[0], rel=0.05)


def test_one_well_against_another_decides_nothing():
    found = potency(np.array(DOSES), np.array([4.0, 95, 8, -3, 0, 5, 2, -1]))
    assert (found.remark, found.half.relation) == ("wells disagree on any effect", None)


def test_noise_rarely_costs_a_well_or_gives_an_ec50():
    rng, doses = np.random.default_rng(0), np.array(DOSES)
    clean = [potency(doses, rng.normal(effect(0.6, 1, doses), 12), 12) for _ in range(200)]
    assert sum(len(found.set_aside) for found in clean) <= 0.005 * 200 * len(doses)
    flat = [potency(doses, rng.normal(0, 25, len(doses)), 25) for _ in range(300)]
    assert sum(found.half.relation in ("=", "<") for found in flat) <= 3


@pytest.mark.parametrize(
    ("cc50", "ec50", "relation"),
    [
        ("=", "=", "="),
        (">", "=", ">"),
        (">", "<", ">"),
        ("=", ">", "<"),
        ("<", "=", "<"),
        (">", ">", None),
        ("<", "<", None),
    ],
)
def test_selectivity_is_censored_when_either_is(cc50, ec50, relation):
    def estimate(value, relation):
        return Estimate(value, "=", value / 2, value * 2) if relation == "=" else Estimate(value, relation)

    index = selectivity(estimate(30, cc50), estimate(3, ec50))
    assert (index.relation, index.value) == (relation, pytest.approx(10 if relation else np.nan, nan_ok=True))


def test_selectivity_has_an_interval_or_a_range():
    exact = selectivity(Estimate(30, "=", 30 / 2**3, 30 * 2**3), Estimate(3, "=", 3 / 2**4, 3 * 2**4))
    assert (exact.low, exact.high) == pytest.approx((10 / 2**5, 10 * 2**5))
    assert selectivity(between(10, 30), between(1, 5)) == Estimate(2, ">", 2, 30)
