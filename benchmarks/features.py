"""Every feature on small and large inputs: the whole command, and the same call in a program that has made it before.

    python benchmarks/features.py [--folder FOLDER] [WORD...]

Words choose the cases whose names hold them. FOLDER keeps the simulated inputs for another run.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from timing import PARACOUNT, measure

import paracount

STAINS = {"nuclei": "ch1", "cytoplasm": "ch2", "parasites": "ch3"}
DNA = {"nuclei": "ch1"}
PLATES = {
    "small": (96, {"height_px": 512, "width_px": 512, "pixel_um": 0.65, "hosts": 60}),
    "sparse": (12, {"height_px": 2160, "width_px": 2160, "pixel_um": 0.3, "hosts": 40}),
    "crowded": (12, {"height_px": 2160, "width_px": 2160, "pixel_um": 0.6, "hosts": 2600, "infected_share": 0.8}),
    "usual": (24, {}),
}
SLIDES = {
    "small smears": (40, {"height_px": 480, "width_px": 640, "pixel_um": 0.15}),
    "phone smears": (6, {"height_px": 2988, "width_px": 5312, "pixel_um": 0.055}),
}
CODINGS = {"Deflate": {"compression": "zlib", "predictor": True}, "LZW": {"compression": "lzw"}}


def make_inputs(folder):
    for name, (wells, scene) in PLATES.items():
        paracount.simulate("leishmania", folder / name, wells=wells, seed=77, settings=scene)
    for name, (fields, scene) in SLIDES.items():
        paracount.simulate("malaria", folder / name, slides=2, fields=fields // 2, seed=77, settings=scene)
    for name in (*CODINGS, "PNG", "scan"):
        (folder / name).mkdir()
    for file in sorted((folder / "usual").glob("*.tif")):
        pixels = tifffile.imread(file)
        Image.fromarray(pixels).save(folder / "PNG" / f"{file.stem}.png", compress_level=1)
        for name, coding in CODINGS.items():
            tifffile.imwrite(folder / name / file.name, pixels, resolution=(2e4, 2e4), resolutionunit=3, **coding)
    for channel in STAINS.values():  # A coverslip's worth of cells, in a frame of empty glass.
        cells = np.tile(tifffile.imread(folder / f"usual/P1_A01_s1_{channel}.tif"), (5, 4))
        scan = np.random.default_rng(0).normal(np.percentile(cells, 5), 20, (10_240, 10_240)).astype(np.uint16)
        scan[2500:7700, 2300:7852] = cells
        tifffile.imwrite(folder / f"scan/scan_{channel}.tif", scan, tile=(512, 512))
    paracount.ingest(folder / "usual", folder / "usual.ome.zarr")
    paracount.leishmania(folder / "small", folder / "counted", **STAINS)


def cases(folder):
    """By name: the command, its arguments and its options."""

    def counting(command, source, **options):
        return command, [folder / source], {"output": folder / "out", "overwrite": True, **options}

    def training(assay, source, **options):
        return "train", [assay, folder / source], {"output": folder / "model.npz", "overwrite": True, **options}

    yield from ((f"{name}, three stains", counting("leishmania", name, **STAINS)) for name in PLATES)
    for name in ("sparse", "crowded"):
        yield f"{name}, DNA alone", counting("leishmania", name, **DNA)
        yield f"{name}, published", counting("leishmania", name, method="published", **STAINS)
    yield "usual, one cell stain", counting("leishmania", "usual", **DNA, parasites="ch3", cytoplasm="ch3")
    for name in (*CODINGS, "PNG", "usual.ome.zarr"):
        yield f"format {name}", counting("leishmania", name, **STAINS)
    yield "scan", counting("leishmania", "scan", pixel_size=0.5, **STAINS)
    for name in SLIDES:
        yield name, counting("malaria", name)
        yield f"{name}, published", counting("malaria", name, method="published")
    for export in ("labels", "geojson", "overlays"):
        yield f"usual, {export}", counting("leishmania", "usual", **STAINS, **{export: True})
        yield f"phone smears, {export}", counting("malaria", "phone smears", **{export: True})
    yield "ingest", counting("ingest", "usual", output=folder / "out.ome.zarr")
    yield "report", ("report", [folder / "counted"], {})
    yield "evaluate", ("evaluate", [folder / "counted"], {"truth": folder / "small/truth.csv"})
    yield "train leishmania", training("leishmania", "usual", **DNA, teacher="ch3")
    yield "train malaria", training("malaria", "small smears", boxes=folder / "small smears/truth.csv")


def compare(folder, words):
    print(f"{'':30}{'command, s':>11}{'function, s':>13}{'its CPU s':>11}")
    for name, (command, arguments, options) in cases(folder):
        if words and not any(word in name for word in words):
            continue
        flags = [f"--{key.replace('_', '-')}{'' if value is True else f'={value}'}" for key, value in options.items()]
        function = getattr(paracount, command)
        if command != "train":  # Loads and compiles; training takes so long that this does not matter.
            function(*arguments, **options)
        wall, cpu = time.perf_counter(), time.process_time()
        function(*arguments, **options)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        whole = measure([*PARACOUNT, command, *arguments, *flags])
        print(f"{name:30}{whole.wall:11.1f}{wall:13.2f}{cpu:11.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("words", nargs="*")
    given = parser.parse_args()
    warnings.simplefilter("ignore", paracount.ResultWarning)
    with tempfile.TemporaryDirectory() as scratch:
        home = given.folder or Path(scratch)
        if not (home / "counted").exists():
            make_inputs(home)
        compare(home, given.words)
