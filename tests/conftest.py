import os
import shutil
from pathlib import Path

import pytest
from campaigns import campaign, plates, slides  # noqa: F401
from emulation import EmulatedBackend
from hypothesis import HealthCheck, settings

from paracount_kernels.devices import select_backend

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cpu():
    return select_backend("cpu")


@pytest.fixture(scope="session")
def cuda():
    """Raises, and so fails the test, if there is no GPU."""
    return select_backend("cuda")


@pytest.fixture(scope="session")
def emulated(tmp_path_factory):
    if not shutil.which("g++") or os.uname().sysname != "Linux":
        assert not os.environ.get("CI"), "CI needs g++"
        pytest.skip("emulating the CUDA kernels needs g++ on Linux")
    return EmulatedBackend(tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="session", params=["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("PARACOUNT_DATA"):
        pytest.skip("set PARACOUNT_DATA to the folder of real images")
    return Path(os.environ["PARACOUNT_DATA"])


@pytest.fixture(scope="module")
def browser():
    from browser import chromium, find_chromium

    if not find_chromium():
        assert not os.environ.get("CI"), "CI needs Chromium"
        pytest.skip("install Chromium, or name it in PARACOUNT_BROWSER")
    with chromium() as browser:
        yield browser
