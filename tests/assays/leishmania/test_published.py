"""The steps of Neves and colleagues' method, and the hard cases of their Discussion."""

import numpy as np
import pytest
from helpers import Drawing, count, counts, f_measure, field, images
from sklearn.cluster import KMeans

from paracount.assays.leishmania.published import concavities, regions

RULES = regions.Separation(14, 11 / 12 * np.pi, 0.55, (0.6, 0.3, 0.1))


def discs(*circles):
    y, x = np.indices((140, 160))
    return np.any([np.hypot(y - cy, x - cx) < radius for cy, cx, radius in circles], axis=0).astype(np.uint8)


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def true_concavities(mask):
    return concavities.find_concavities(mask, 14, RULES.psi)


def test_smoothing_keeps_the_low_harmonics_only():
    turn = np.linspace(0, 2 * np.pi, 140, endpoint=False)
    oval = np.column_stack([30 * np.cos(turn) + np.cos(10 * turn), 20 * np.sin(turn)])
    np.testing.assert_allclose(concavities.smooth_contour(oval + np.sin(11 * turn)[:, None], 14), oval, atol=1e-9)


def test_clustering_matches_k_means():
    pixels = np.random.default_rng(0).normal(np.repeat([3000, 12000, 40000], [500, 350, 50]), 1500).astype(np.uint16)
    centres = np.sort(KMeans(3, random_state=0, n_init=3).fit(pixels[:, None].astype(float)).cluster_centers_[:, 0])
    np.testing.assert_allclose(
        regions.cluster_bounds(pixels.reshape(30, 30), 3, 20000), (centres[1:] + centres[:-1]) / 2, atol=100
    )


def test_a_disc_is_convex_and_two_have_facing_concavities():
    assert len(true_concavities(discs((70, 70, 30))).angles) == 0
    found = true_concavities(discs((70, 55, 28), (70, 101, 28)))
    order = np.argsort(found.apexes[:, 1])
    np.testing.assert_allclose(found.apexes[order], [[78, 54], [78, 86]], atol=2.5)
    assert np.sign(found.directions[order, 1]).tolist() == [1, -1]


def test_matching_cost_is_equation_10():
    found = concavities.Concavities(
        np.array([[0.0, 0], [10, 0]]), np.array([[1.0, 0], [0, 1]]), np.array([np.pi / 2, np.pi / 4])
    )
    one_way, other_way = 0.6 * 0 + 0.3 / 2 + 0.1, 0.6 / 2 + 0.3 / 4 + 0.1
    assert concavities.matching_costs(found, RULES.weights)[0, 1] == pytest.approx((one_way + other_way) / 2)


def test_pairing_is_greedy_and_stops_at_gamma():
    costs = np.array([[0, 0.2, 0.9, 0.9], [0.2, 0, 0.1, 0.9], [0.9, 0.1, 0, 0.2], [0.9, 0.9, 0.2, 0]])
    assert concavities.pair_greedily(costs, 0.55) == [(1, 2)]
    assert concavities.pair_greedily(costs, 0.95) == [(1, 2), (0, 3)]


def test_a_chain_of_cells_is_cut_at_each_waist():
    chain = (70, 34, 26), (66, 78, 26), (72, 122, 26)
    for circle in chain:
        assert overlap(regions.separate(discs(*chain), circle[1::-1], RULES), discs(circle)) > 0.85


def test_the_corners_of_a_hole_separate_a_ring_of_cells():
    ring = (45, 55, 26), (45, 101, 26), (91, 55, 26), (91, 101, 26)
    assert len(true_concavities(discs(*ring)).angles) == 8
    for circle in ring:
        assert overlap(regions.separate(discs(*ring), circle[1::-1], RULES), discs(circle)) > 0.85


def test_a_single_concavity_forces_a_separation():
    mask = discs((70, 55, 28), (70, 101, 28))
    mask[70:98, 55:102] = 1
    assert len(true_concavities(mask).angles) == 1
    left = mask.copy()
    left[:, 78:] = 0
    assert overlap(regions.separate(mask, (55, 70), RULES), left) > 0.9


def test_a_shape_that_stays_concave_is_discarded():
    mask = discs((70, 80, 50))
    mask[69:72, 80:] = mask[:50, 79:82] = 0
    unmatched = regions.Separation(4, 2 * np.pi, -1, RULES.weights)
    assert regions.separate(mask, (60, 90), unmatched) is None


def test_stain_between_two_cells_merges_them_as_the_paper_admits():
    drawing = Drawing().cell(100, 100).cell(100, 144)
    assert counts(count(drawing.images(), method="published"))[0] == 2
    assert counts(count(drawing.body(100, 122, 30, 52).images(), method="published"))[0] == 1


def test_two_parasite_nuclei_in_one_body_are_two_parasites():
    drawing = Drawing().cell(100, 100).parasite(97, 119).parasite(103, 119)
    drawing.stain[:] = 900 * drawing.oval(100, 119, 6, 4)
    assert counts(count(drawing.images(), method="published"))[2] == 2
    drawing.dna[:, 113:] = 0
    assert counts(count(drawing.images(), method="published"))[2] == 1


def test_bright_debris_moves_neither_threshold():
    drawing = Drawing().cell(60, 60, 2).cell(60, 160, 3).cell(160, 60)
    drawing.dna[drawing.oval(180, 250, 25, 25)] = drawing.stain[drawing.oval(180, 250, 25, 25)] = 40000
    assert counts(count(drawing.images(), method="published")) == [3, 2, 5]


def test_a_simulated_field():
    simulated = field(height_px=700, width_px=900, hosts=120)
    results = count(images(simulated), method="published")
    assert f_measure(results.hosts, simulated.hosts, 20) > 95
    assert f_measure(results.parasites, simulated.parasites, 5) > 80
