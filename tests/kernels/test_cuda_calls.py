"""Our calls to CuPy and cuML, against stand-ins that behave as their released source does. None of this needs a GPU."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.svm import SVC

from paracount.assays.malaria.densities import GLASS, UNIT, Densities
from paracount.learning import fitting
from paracount.learning.search import SearchSchedule, search
from paracount.learning.svm import PlainSvm
from paracount_kernels.backend import DeviceError
from paracount_kernels.cuda import open_device
from paracount_storage.errors import InputError

POINTS = np.random.default_rng(0).normal(0, 0.25, (400, 152)).clip(-1, 1).astype(np.float32)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda backend, image: image + np.ones(image.shape, np.uint16),
        lambda backend, image: backend.xp.where(np.ones(image.shape, bool), image, image),
        lambda backend, image: np.asarray(image),
        lambda backend, image: backend.box(np.ones(image.shape, np.uint16), 1),
        lambda backend, image: backend.box(image[:, 1:], 1),
        lambda backend, image: backend.box(image.astype(np.int32), 1),
        lambda backend, image: backend.box(image, 1.0),
        lambda backend, image: image[image > 0],
        lambda backend, image: (image / 3).sum(axis=1),
        lambda backend, image: (image / 3) ** 2,
        lambda backend, image: np.exp(image),
        lambda backend, image: np.flatnonzero(image),
    ],
)
def test_the_emulation_refuses_what_would_go_wrong_on_a_gpu(emulated, mistake):
    with pytest.raises(TypeError):
        mistake(emulated, emulated.upload(np.ones((4, 4), np.uint16)))


def test_the_dark_around_an_optical_circle_reads_as_glass(backend):
    picture = np.full((150, 301), 60_000, np.uint16)
    picture[:, 200:] = np.random.default_rng(0).integers(0, 900, (150, 101))
    densities = Densities.of(backend, [backend.upload(picture)] * 3, 1, 20, white=400)
    assert backend.download(densities.lit).any()
    assert (backend.download(densities.colours[0])[:, 200:] == GLASS).all()


def test_shading_reads_as_glass_near_the_edge(backend):
    picture = np.tile(60_000 * np.exp(-np.arange(300) / 300), (150, 1)).astype(np.uint16)
    densities = Densities.of(backend, [backend.upload(picture)] * 3, 1, 20, white=400)
    assert abs(backend.download(densities.colours[0])[:, 28:-28] / UNIT - GLASS / UNIT).max() < 0.02


def test_kernels_that_do_not_compile_mean_no_device(monkeypatch):
    def module(code, options):
        raise Exception("NVRTC_ERROR_INVALID_OPTION")

    runtime = SimpleNamespace(getDeviceCount=lambda: 1)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime), RawModule=module))
    for name in ("cupyx", "cucim", "cucim.skimage", "cucim.skimage.measure"):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace())
    with pytest.raises(DeviceError, match="NVRTC"):
        open_device()


class CumlSvc:
    """As in cuML 26.10, what it learns has its input's type, and is in Fortran order."""

    def __init__(self, *, C, gamma, output_type):
        assert output_type == "numpy"
        self.machine = SVC(C=C, gamma=gamma)

    def fit(self, points, classes):
        self.machine.fit(points, classes)
        for name in ("support_vectors_", "dual_coef_", "intercept_"):
            setattr(self, name, np.asfortranarray(getattr(self.machine, name), points.dtype))


def test_cuml_gives_the_same_machine_at_the_edge_of_the_search(monkeypatch, backend):
    monkeypatch.setitem(sys.modules, "cuml.svm", SimpleNamespace(SVC=CumlSvc))
    monkeypatch.setattr(fitting, "find_spec", bool)
    accept, ones, gamma = np.arange(400) % 2 == 0, np.ones(152), 2.0**-15
    scores = []
    for device in ("cpu", "cuda"):
        fitted = fitting.fit_support_vectors(POINTS, accept, device, gamma, 2.0**15)
        scores.append(PlainSvm.rounded(["f"] * 152, -ones, ones, gamma, *fitted).score_matrix(backend, POINTS))
    np.testing.assert_allclose(*scores, rtol=1e-6)


def test_one_class_alone_is_no_crash():
    with pytest.raises(InputError, match="should be rejected"):
        fitting.fit_support_vectors(POINTS, np.ones(400, bool), "cpu")
    groups = np.arange(400) // 100
    assert search(POINTS, groups < 3, groups, np.ones(400), SearchSchedule(1, 1, 2, 2, 400)).gamma > 0
