import csv
import io
import sys
from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pytest
import tifffile

import paracount
from paracount import cli
from paracount.assays.leishmania.simulation.field import simulate_field
from paracount.assays.leishmania.simulation.scene import Scene
from paracount.learning.metrics import match_points, measures

ALL_STAINS = {"nuclei": "dna", "parasites": "stain", "cytoplasm": "cytoplasm"}
STAININGS = {
    "dna": {"nuclei": "dna"},
    "dna+cytoplasm": {"nuclei": "dna", "cytoplasm": "cytoplasm"},
    "dna+parasites": {"nuclei": "dna", "parasites": "stain"},
    "all": ALL_STAINS,
}
FILE_CHANNELS = ["--nuclei", "ch1", "--cytoplasm", "ch2", "--parasites", "ch3"]


@cache
def field(seed=0, **changes):
    small = {"height_px": 400, "width_px": 500, "hosts": 40, "free_parasites": 2, "debris": 0}
    return simulate_field(Scene(**{**small, **changes}), seed)


def images(simulated):
    return {"dna": simulated.dna, "cytoplasm": simulated.cytoplasm, "stain": simulated.stain}


def count(channels, staining=ALL_STAINS, **options):
    return paracount.leishmania(
        channels, **{"pixel_size": 0.5, "border": "keep", "device": "cpu", **staining, **options}
    )


def counts(results):
    return results.fields.loc[0, ["hosts", "infected_hosts", "parasites"]].tolist()


def f_measure(table, truth, radius_px):
    found, true = (np.rint(points * 256).astype(np.int64) for points in (table[["y", "x"]].to_numpy(), truth))
    return measures([len(match_points(found, true, radius_px * 256)[0]), len(found), len(true)])[2]


def assert_same_tables(first, second):
    for name in ("fields", "wells", "hosts", "parasites"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


def write_plate(folder, wells=("A01", "A02", "B01"), **options):
    folder.mkdir(parents=True, exist_ok=True)
    for seed, well in enumerate(wells):
        for number, image in enumerate(images(field(seed)).values(), 1):
            tifffile.imwrite(folder / f"P1_{well}_s1_ch{number}.tif", image, **options)
    return folder


def run_command(*words):
    """The exit code of the command line, run in this process."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", ["paracount", *map(str, words)])
        cli.main()
    return stop.value.code


def cells(text):
    return list(csv.reader(io.StringIO(text)))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in cells(rows) if isinstance(rows, str) else rows:
            sheet.append(row)
    book.save(path)
    return path


class Drawing:
    """Cells placed one by one, at 0.5 um a pixel, for tests that need an exact arrangement."""

    def __init__(self, shape=(240, 320)):
        self.y, self.x = np.indices(shape)
        self.dna, self.cytoplasm, self.stain = np.zeros((3, *shape))

    def oval(self, y, x, height, width):
        return np.hypot((self.y - y) / height, (self.x - x) / width) < 1

    def body(self, y, x, height=26, width=26):
        self.cytoplasm[self.oval(y, x, height, width)] = 400
        return self

    def nucleus(self, y, x, radius=10):
        self.dna[self.oval(y, x, radius, radius)] = 800
        return self

    def cell(self, y, x, parasites=0):
        for turn in np.arange(parasites) * 1.1:
            self.parasite(y + 18 * np.sin(turn), x + 18 * np.cos(turn))
        return self.body(y, x).nucleus(y, x)

    def parasite(self, y, x):
        self.stain[self.oval(y, x, 3.6, 3)] = 900
        self.dna[self.oval(y + 0.8, x, 1.5, 1.5)] = 500
        self.dna += 1700 * np.exp(-((self.y - y + 1.4) ** 2 / 0.7 + (self.x - x) ** 2 / 1.4))
        return self

    def images(self):
        from scipy.ndimage import gaussian_filter

        rng = np.random.default_rng(0)
        return {
            name: rng.poisson(gaussian_filter(getattr(self, name), 0.7) + 40).astype(np.uint16)
            for name in ("dna", "cytoplasm", "stain")
        }
