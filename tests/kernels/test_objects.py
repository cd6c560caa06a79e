"""Work on objects gives the CPU's very bits on a device, whatever its spare rows hold."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paracount.learning.candidates import Candidates
from paracount.learning.features import Features
from paracount_kernels import points
from paracount_kernels.columns import table_like
from paracount_kernels.cuda.tables import DeviceTable
from paracount_kernels.radial import Rings

rngs = st.integers(0, 2**32).map(np.random.default_rng)
ELLIPSE = np.dtype([("centre", np.int64, 2), ("axes", np.float64, (2, 2)), ("score", np.float64)])
RAYS = Rings(tuple(np.arange(1, 17) / 8), 16)


@pytest.fixture(scope="session", params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.getfixturevalue(request.param)


def ellipses(rng, count=60):
    table = np.zeros(count, ELLIPSE)
    table["centre"], table["score"] = rng.integers(0, 90 * 256, (count, 2)), rng.integers(0, 9, count) / 7
    table["axes"] = rng.uniform(4, 19, (count, 1, 2)) * np.eye(2) + rng.uniform(-3, 3, (count, 1, 1)) * (1 - np.eye(2))
    return table


def uploaded(device, table):
    columns = {name: device.upload(table[name]) for name in table.dtype.names}
    return DeviceTable(device.xp, table.dtype, device.upload(np.ones(len(table), bool)), columns)


def assert_same_bits(cpu, device, work, *inputs):
    """`work` takes a back end and copies of the inputs, and returns a list of arrays."""
    expected = work(cpu, *(one.copy() for one in inputs))
    on_device = [uploaded(device, one) if one.dtype.names else device.upload(one) for one in inputs]
    for found, right in zip(device.fetch(work(device, *on_device)), expected, strict=True):
        assert (found.dtype, found.shape, found.tobytes()) == (right.dtype, right.shape, right.tobytes())


@given(rngs, st.sampled_from([2, 300, 65536]))
def test_outlines(cpu, device, rng, top):
    prior, image = rng.uniform(0.3, 1, 16).astype(np.float32), rng.integers(0, top, (45, 45), np.uint16)

    def work(backend, image, table):
        frames = table["centre"], table["axes"]
        samples = RAYS.sample(backend, image, 2, *frames)
        outside = backend.blank_outside(samples, RAYS.pattern, *frames, (90, 90))
        edges, falls = backend.trace_edges(samples, prior)
        return [samples, outside, edges, falls, *backend.fit_ellipses(edges, RAYS.directions, table["axes"])]

    assert_same_bits(cpu, device, work, image, ellipses(rng))


@given(rngs, st.sampled_from([8, 12, 64]))
def test_features_of_rings(cpu, device, rng, spokes):
    def work(backend, samples, base):
        features, rings = Features(), Rings((1.0, 2.0, 3.0), spokes).statistics(samples)
        features.add_rings("ring", rings, base, 7.3)
        features.add_ranks("rank", samples[:, 0] / 3, (0, 5))
        return [rings, features.matrix]

    assert_same_bits(cpu, device, work, rng.integers(0, 65536, (30, 3, spokes), np.uint16), rng.uniform(0, 9000, 30))


@given(rngs, st.sampled_from([0, 0.5, 2]), st.integers(1, 3))
def test_suppression_among_the_rows_that_are_left(cpu, device, rng, least, rounds):
    def work(backend, table):
        table = points.joined([table.compress(table["score"] >= least), table.compress(table["score"] == 1)])
        first, second = points.close_pairs(table, table, 20 * 256)
        rivals = backend.pair_levels(table["centre"], first, table, second)[0] < 1.2
        kept = table.compress(points.suppress(table["score"], first, second, rounds, rivals))
        return [points.in_order(kept), backend.packed(kept)]

    assert_same_bits(cpu, device, work, ellipses(rng))


@given(rngs)
def test_the_nearest_ellipse(cpu, device, rng):
    def work(backend, places, table):
        rows, others = points.close_pairs(places, table := table.compress(table["score"] > 0.5), 12 * 256)
        levels, distances = backend.pair_levels(places, rows, table, others)
        best = backend.lowest(rows, np.rint(levels), len(places))
        return [best, *(np.where(best < 0, 0, column[best]) for column in (levels, distances))]

    assert_same_bits(cpu, device, work, ellipses(rng)["centre"].copy(), ellipses(rng))


@given(rngs)
def test_each_pixel_is_left_to_one_point(backend, rng):
    pixels, offsets = np.unique(rng.integers(0, 20, (25, 2)), axis=0), np.argwhere(np.ones((5, 5))) - 2
    places, values = backend.upload(pixels), backend.upload(np.ones((len(pixels), 25), np.uint16))
    backend.leave_to_nearest(places, points.close_pairs(places, places, 6), offsets, values)
    nearest = np.square((pixels[:, None] + offsets)[:, :, None] - pixels).sum(axis=3).argmin(axis=2)
    np.testing.assert_array_equal(backend.download(values), nearest == np.arange(len(pixels))[:, None])


@given(rngs)
def test_product(backend, rng):
    rows, matrix = rng.integers(-127, 128, (9, 300)), rng.integers(-400, 400, (300, 24))
    found = backend.product(backend.upload(rows.astype(np.float32)), np.float32(matrix / 4096))
    np.testing.assert_array_equal(backend.download(found), rows @ matrix / 4096)


def test_features_lose_the_same_rows_as_their_table(device):
    table = ellipses(np.random.default_rng(0))
    rows = uploaded(device, table)
    rows = table_like(rows.compress(rows["score"] > 0.5), ELLIPSE, score=rows["score"])
    found = device.fetch(Candidates(rows, ["y", "x"], device.upload(table["centre"])))
    np.testing.assert_array_equal(found.inputs, table["centre"][table["score"] > 0.5])
    assert len(found.table) == len(found.inputs) and not found.table["centre"].any()


def test_a_table_that_outgrows_its_room_is_made_again(emulated):
    def pairs_and_waits(count):
        places = emulated.upload(np.zeros((count, 2), np.int64))
        emulated.traffic.clear()
        [(first, _)] = emulated.at_once(lambda: points.close_pairs(places, places, 1), "growing")
        return (first >= 0).sum(), emulated.traffic["waits"]

    assert list(map(pairs_and_waits, (3, 4, 50, 2, 55))) == [(9, 2), (16, 1), (2500, 3), (4, 1), (3025, 1)]
