import shutil

import pytest
from reviews import counted_plate, counted_slides


@pytest.fixture(scope="session")
def first_runs(tmp_path_factory):
    return counted_plate(tmp_path_factory.mktemp("plate")), counted_slides(tmp_path_factory.mktemp("slides"))


@pytest.fixture
def plate(first_runs, tmp_path):
    return shutil.copytree(first_runs[0], tmp_path / "plate")


@pytest.fixture
def smears(first_runs, tmp_path):
    return shutil.copytree(first_runs[1], tmp_path / "smears")
