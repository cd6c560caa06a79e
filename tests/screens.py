"""Folders of results with drawn counts and no images, for the statistics and the report."""

import io
import math

import numpy as np
import pandas as pd
from PIL import Image

from paracount.readouts.wells.infection import squared_loads, with_figures
from paracount_storage.results.folder import ResultsFolder

DOSES = [float(f"{30 / 3**step:.3g}") for step in range(8)]
# By compound, its EC50 and CC50.
POTENCIES = {"active": (0.6, math.inf), "toxic": (2, 1.5), "inactive": (math.inf, math.inf)}


def dose_plate(plate="P1", potencies=POTENCIES, rows_each=2):
    """A map with controls in columns 1 and 12, and what is left of the parasites and the hosts in each well."""
    wells = []
    for row, name in zip("ABCDEFGH", np.repeat(list(potencies), rows_each).tolist(), strict=False):
        wells += [
            (f"{row}01", "infected control", None, None, 1, 1),
            (f"{row}12", "uninfected control", None, None, 0, 1),
        ]
        for column, dose in enumerate(DOSES, 2):
            wells.append(
                (f"{row}{column:02}", "sample", name, dose, *(1 / (1 + dose / half) for half in potencies[name]))
            )
    table = pd.DataFrame(wells, columns=["well", "role", "compound", "concentration", "parasites_left", "hosts_left"])
    return table.sort_values("well", ignore_index=True).assign(plate=plate, unit="uM")


def drawn_counts(wells, seed=0, hosts_per_field=400, fields_each=1):
    """The tables `fields` and `hosts`."""
    rng = np.random.default_rng(seed)
    wells = wells.loc[wells.index.repeat(fields_each)].reset_index(drop=True)
    fields = wells[["plate", "well"]].assign(field=wells["well"] + "_s" + (wells.index % fields_each + 1).astype(str))
    fields = fields.astype("string").assign(status="ok", error=None, flags=None)
    owners = np.repeat(np.arange(len(wells)), rng.poisson(hosts_per_field * wells["hosts_left"]))
    loads = rng.geometric(1 / 3, len(owners)) * (
        rng.random(len(owners)) < 0.7 * wells["parasites_left"].to_numpy()[owners]
    )
    hosts = fields[["plate", "well", "field"]].take(owners).assign(parasites=loads, infected=loads > 0)
    cells, infected, parasites = (
        np.bincount(owners, each, len(wells)).astype(int) for each in (None, loads > 0, loads)
    )
    fields = fields.assign(hosts=cells, infected_hosts=infected, parasites=parasites, parasites_in_infected=parasites)
    fields = with_figures(fields.assign(extracellular_parasites=0, border_hosts=0, border_parasites=0))
    return {"fields": fields.assign(squared_loads=squared_loads(fields, hosts)), "hosts": hosts}


def noise_jpeg(side_px, seed=0):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(0, 90, (side_px, side_px, 3), np.uint8)).save(file, "jpeg")
    return file.getvalue()


def save_run(path, tables, **settings):
    folder, key = ResultsFolder(path), tables["fields"].columns[0]
    files = [f"{name}.{'csv' if name in ('fields', 'slides') else 'parquet'}" for name in tables]
    for file, table in zip(files, tables.values(), strict=True):
        folder.write_table(file, table)
    usual = {"assay": "leishmania" if key == "plate" else "malaria", "inputs": [str(path)], "model_sha256": "0" * 64}
    usual |= {"method": "default", "border": "drop", "min_parasites": 1}
    usual["channels"] = {"nuclei": "ch1", "parasites": None, "cytoplasm": None}
    folder.write_record(
        {
            "paracount_version": "0.1.0",
            "settings": usual | settings,
            "started": "2027-01-01T00:00:00+00:00",
            "files": list(dict.fromkeys([*files, "wells.csv" if key == "plate" else "slides.csv"])),
            "calibration": [
                {"plate": name, "pixel_um": 0.5, "pixel_size_from": "file"} for name in tables["fields"][key].unique()
            ],
            **{"tiles": len(tables["fields"]), "seconds": 1, "complete": True},
        }
    )
    return path


def save_map(wells, path):
    wells.drop(columns=["parasites_left", "hosts_left"]).to_csv(path, index=False)
    return path


def save_screen(path, wells, *, preview=None, **options):
    """A folder of results, and its map beside it."""
    tables = drawn_counts(wells, **options)
    if preview:
        tables["previews"] = tables["fields"][["plate", "well", "field"]].assign(jpeg=preview)
    return save_run(path, tables), save_map(wells, path.with_suffix(".csv"))
