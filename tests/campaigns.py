"""A small campaign of each assay, with camera fields and a field of several tiles, and a clean run to compare with."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import tifffile
from helpers import FILE_CHANNELS, field, images, run_command, write_plate

import paracount
from paracount.assays.malaria.simulation.field import simulate_smear
from paracount.assays.malaria.simulation.scene import Smear

# Of each kind of fault, for each assay.
TRIALS = int(os.environ.get("PARACOUNT_TRIALS", "2"))


@dataclass(frozen=True)
class Campaign:
    assay: str
    images: Path
    options: tuple
    clean: dict | None = None

    def words(self, out, *options):
        return list(map(str, [self.assay, self.images, "-o", out, "--device", "cpu", *self.options, *options]))

    def run(self, out, *options):
        return run_command(*self.words(out, *options))

    def assert_clean(self, out):
        found = tables(out)
        assert found.keys() == self.clean.keys()
        assert [name for name in found if found[name] != self.clean[name]] == []

    def copied(self, folder):
        return replace(self, images=Path(shutil.copytree(self.images, folder / self.images.name)))


def tables(out):
    return {path.name: path.read_bytes() for path in sorted(out.iterdir()) if path.suffix in (".csv", ".parquet")}


def _plates(folder):
    write_plate(folder / "images/a", wells=("A01", "A02", "B01"))
    write_plate(folder / "images/b", wells=("A01", "A02"))
    for number, image in enumerate(images(field(3, height_px=600, width_px=1300, hosts=150)).values(), 1):
        tifffile.imwrite(folder / f"images/b/P1_B01_s1_ch{number}.tif", image, tile=(128, 128))
    (folder / "map.csv").write_text("well,compound\nA01,infected\nA02,AmB\nB01,AmB\n")
    options = *FILE_CHANNELS, "--pixel-size", 0.5, "--tile-size", 512, "--plate-map", folder / "map.csv"
    return Campaign("leishmania", folder / "images", options)


def _smears(folder):
    for number, (name, width_px) in enumerate({"a/1": 400, "a/2": 400, "a/3": 400, "b/1": 400, "b/2": 1100}.items()):
        scene = Smear(height_px=400, width_px=width_px, pixel_um=0.2, parasitaemia=12)
        (folder / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / f"images/{name}.tif", simulate_smear(scene, [number]).image)
    return Campaign("malaria", folder / "images", ("--tile-size", 400))


def _with_clean_run(make, factory):
    folder = factory.mktemp("campaign")
    made = make(folder)
    assert made.run(folder / "clean", "--workers", 1) == 0
    assert len(paracount.load(folder / "clean").parasites) > 10
    return replace(made, clean=tables(folder / "clean"))


@pytest.fixture(scope="session")
def plates(tmp_path_factory):
    return _with_clean_run(_plates, tmp_path_factory)


@pytest.fixture(scope="session")
def slides(tmp_path_factory):
    return _with_clean_run(_smears, tmp_path_factory)


@pytest.fixture(params=["plates", "slides"])
def campaign(request):
    return request.getfixturevalue(request.param)
