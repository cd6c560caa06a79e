"""The steps that both assays share, on drawn shapes."""

import numpy as np
import pytest

from paracount.assays.malaria.rims import RIM_TRACER
from paracount.imaging.blobs import ShrunkGrid
from paracount.imaging.ellipses import EllipseLimits, areas, diameters, roundness
from paracount_kernels.filters import gaussian
from paracount_kernels.grids import SUBPIXELS
from paracount_kernels.radial import circles
from paracount_kernels.scale_space import scale_space


def oval(centre, radii, shape=(100, 120)):
    y, x = np.indices(shape)
    return (np.hypot((y - centre[0]) / radii[0], (x - centre[1]) / radii[1]) < 1) * np.uint16(8000)


def test_blobs_in_a_shrunk_image_have_their_full_size_positions_and_their_scales(cpu):
    image = cpu.shrink(oval((20.5, 30.5), (4, 4)) + oval((70.5, 80.5), (11, 11)), 2)
    blobs = ShrunkGrid(cpu, (100, 120), 2).blobs_above(scale_space(cpu, image, [1.4, 2.4, 3.9]), 4000)
    found = sorted(zip((blobs["centre"] / SUBPIXELS).tolist(), blobs["scale"].tolist(), strict=True))
    assert found == [([20.5, 30.5], 0), ([70.5, 80.5], 2)]


def test_a_block_that_overhangs_the_image_lies_on_its_last_pixel(cpu):
    positions = ShrunkGrid(cpu, (9, 16), 4).positions(np.array([[2, 3]]))
    assert (positions / SUBPIXELS).tolist() == [[8, 13.5]]


def test_tracing_from_off_centre_recovers_an_ellipse(cpu):
    image = gaussian(cpu, oval((50, 60), (18, 24)), 1.0)
    centres, axes = SUBPIXELS * np.array([[53, 57]]), circles(np.array([20.0]))
    for _ in range(2):
        centres, axes = RIM_TRACER.trace(cpu, image, 1, centres, axes).fit()
    assert centres[0] / SUBPIXELS == pytest.approx([50, 60], abs=0.5)
    assert diameters(axes)[0] == pytest.approx(2 * np.sqrt(18 * 24), rel=0.04)
    assert areas(axes)[0] == pytest.approx(np.pi * 18 * 24, rel=0.08)
    assert roundness(axes)[0] == pytest.approx(18 / 24, abs=0.04)


def test_limits_refuse_the_long_the_thin_and_those_that_moved_far():
    axes = np.array([np.diag(radii) for radii in ((20, 5), (21, 10), (10, 4), (10, 10))], float)
    allowed = EllipseLimits(longest=2, shortest=0.5, farthest_move=1).allow(axes, np.array([10, 0, 0, 11]), 10)
    assert allowed.tolist() == [True, False, False, False]
