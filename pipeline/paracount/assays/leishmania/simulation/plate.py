"""Simulated plates, for `paracount.simulate` and the demo."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tifffile

from paracount.assays.leishmania.options import InfectionSimulation
from paracount.assays.leishmania.simulation.field import SimulatedField, simulate_field
from paracount.assays.leishmania.simulation.scene import Scene
from paracount.counter import Mapper
from paracount.imaging.truth import Truth, check_size, write_fields
from paracount.settings import configured
from paracount_storage.results.folder import replacing
from paracount_storage.wells import well_name

_PLATE_COLUMNS = 24


def simulate(folder: Path, options: InfectionSimulation, mapper: Mapper) -> Truth:
    """Write a plate of images (ch1 DNA, ch2 cytoplasm, ch3 parasite stain). The parameters are those of `Scene`."""
    check_size(options.wells, "wells", options.fields, options.seed)
    names = (str(well_name(1 + well // _PLATE_COLUMNS, 1 + well % _PLATE_COLUMNS)) for well in range(options.wells))
    scenes = dict.fromkeys(names, configured(Scene(), options.config, options.settings))
    return write_plate(folder, scenes, options.fields, options.seed, mapper, overwrite=options.overwrite)


def write_plate(
    folder: Path, scenes: Mapping[str, Scene], fields: int, seed: int, mapper: Mapper, *, overwrite: bool
) -> Truth:
    """`scenes` are by well."""
    places = [(well, site) for well in range(len(scenes)) for site in range(fields)]
    wells = list(scenes)
    names = [f"P1_{wells[well]}_s{site + 1}" for well, site in places]
    files = [f"{name}_ch{number}.tif" for name in names for number in (1, 2, 3)]

    def draw(job: tuple[str, tuple[int, int]]) -> tuple[pd.DataFrame, dict[str, Any]]:
        name, (well, site) = job
        field = simulate_field(scenes[wells[well]], (seed, well, site))
        per_cm = 1e4 / field.scene.pixel_um
        for number, image in enumerate((field.dna, field.cytoplasm, field.stain), 1):
            with replacing(folder / f"{name}_ch{number}.tif") as temporary:
                tifffile.imwrite(temporary, image, resolution=(per_cm, per_cm), resolutionunit="CENTIMETER")
        return _points(name, field), _counts(name, field)

    return write_fields(folder, files, draw, list(zip(names, places, strict=True)), mapper, overwrite=overwrite)


def _points(name: str, field: SimulatedField) -> pd.DataFrame:
    y, x = np.concatenate([field.hosts, field.parasites]).round(2).T
    hosts = np.concatenate([np.arange(len(field.hosts)) + 1, field.parasite_hosts])
    kinds = ["host"] * len(field.hosts) + ["parasite"] * len(field.parasites)
    return pd.DataFrame(
        {"field": name, "kind": kinds, "x": x, "y": y, "host": pd.arrays.IntegerArray(hosts, hosts == 0)}
    )


def _counts(name: str, field: SimulatedField) -> dict[str, Any]:
    held = field.parasite_hosts[field.parasite_hosts > 0]
    return {
        "field": name,
        "hosts": len(field.hosts),
        "infected_hosts": len(set(held)),
        "parasites": len(held),
        "extracellular_parasites": len(field.parasites) - len(held),
    }
