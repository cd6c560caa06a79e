"""Small finished runs, and a review server on one."""

import queue
import threading
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd
from helpers import write_plate
from PIL import Image

import paracount
from paracount.assays.malaria.simulation.field import simulate_smear
from paracount.assays.malaria.simulation.scene import Smear

PLATE_OPTIONS = {"nuclei": "ch1", "cytoplasm": "ch2", "parasites": "ch3", "pixel_size": 0.5}
SCENE = Smear(height_px=500, width_px=640, pixel_um=0.17, parasitaemia=12)


def counted_plate(folder):
    paracount.leishmania(write_plate(folder / "P1"), folder / "out", **PLATE_OPTIONS)
    return folder / "out"


def counted_slides(folder, names=("anna", "ben")):
    for number, name in enumerate(names):
        (folder / "smears" / name).mkdir(parents=True)
        for seed in range(2):
            smear = simulate_smear(replace(SCENE, parasitaemia=12 * (1 - number)), [number, seed])
            Image.fromarray(smear.image).save(folder / "smears" / name / f"f{seed}.png")
    paracount.malaria(folder / "smears", folder / "out")
    return folder / "out"


def write_corrections(out, *rows, specimen="plate"):
    """Each row is an object's row of a table, its kind and an action, and may have other columns in a dictionary."""
    table = [
        {name: one[name] for name in (specimen, "field", "x", "y")} | {"kind": kind, "action": action} | dict(*more)
        for one, kind, action, *more in rows
    ]
    pd.DataFrame(table).to_csv(out / "corrections.csv", index=False)


@contextmanager
def serving(out, **options):
    """Yields the page's address."""
    addresses, stop = queue.Queue(), threading.Event()
    keywords = {"no_browser": True, "on_ready": addresses.put, "stop": stop, **options}
    thread = threading.Thread(target=paracount.review, args=[out], kwargs=keywords)
    thread.start()
    try:
        yield addresses.get(timeout=60)
    finally:
        stop.set()
        thread.join()
