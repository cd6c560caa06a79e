"""Several runs as one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import fields
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from paracount.options import InputOptions
from paracount.readouts.readout import Readout
from paracount.run.results import Results, Tables
from paracount_storage.errors import InputError
from paracount_storage.plate_maps.doses import comparable
from paracount_storage.results.folder import table_files

# These say where the images were and how to read them, not how they were counted.
_INPUT_SETTINGS = {"inputs", "merged", "pixel_size_um", *(item.name for item in fields(InputOptions))}


def merged(runs: Mapping[Path, Results], readout: Readout, *, new_map: bool) -> Results:
    """The runs' tables joined. Each run is under its resolved path, and has no summary tables."""
    _check_alike(runs, readout)
    key = readout.specimen
    parts = [_renamed(runs[path], key, names) for path, names in _distinct_names(runs, key).items()]
    tables = {
        name: pd.concat([part.tables[name] for part in parts if name in part.tables], ignore_index=True)
        for name in dict.fromkeys(name for part in parts for name in part.tables)
    }
    if (twice := tables["fields"].duplicated([key, "field"])).any():
        specimen, field = tables["fields"][twice].iloc[0][[key, "field"]]
        raise InputError(f"two of these runs counted the same images, such as {field} of {key} {specimen}")
    if "layout" in tables and not new_map:
        tables["layout"] = _one_layout(parts, set(tables["fields"]["plate"]))
    records = [part.run for part in parts]
    inputs = list(dict.fromkeys(item for record in records for item in record["settings"]["inputs"]))
    run = {name: value for record in reversed(records) for name, value in record.items()} | {
        "settings": records[0]["settings"] | {"inputs": inputs, "merged": list(map(str, runs))},
        "gaps": list(dict.fromkeys(gap for record in records for gap in record.get("gaps", ()))),
        "left_out": [entry for record in records for entry in record.get("left_out", ())],
        "calibration": [entry for record in records for entry in record["calibration"]],
        "files": list(
            dict.fromkeys(
                file for record in records for file in record["files"] if file in table_files(record).values()
            )
        ),
        **{name: round(sum(record[name] for record in records), 2) for name in ("tiles", "seconds")},
        "samples": [entry for record in records for entry in record.get("samples", ())],
        "experiments": _experiments(runs, parts, key),
        "earlier_corrections": sum(record["earlier_corrections"] for record in records),
    }
    if maps := dict.fromkeys(record["plate_map"] for record in records if "plate_map" in record):
        run["plate_map"] = ", ".join(maps)
        run["map_columns"] = {
            name: value for record in records for name, value in record.get("map_columns", {}).items()
        }
    return Results(Tables(tables), run)


def _method(run: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in run["settings"].items() if name not in _INPUT_SETTINGS}


def _check_alike(runs: Mapping[Path, Results], readout: Readout) -> None:
    methods = {path: _method(results.run) for path, results in runs.items()}
    if len({method["assay"] for method in methods.values()}) == 1:  # A readout can read only its assay's settings.
        methods = {path: readout.comparable_settings(method) for path, method in methods.items()}
    (first, method), *others = methods.items()
    for path, other in others:
        if changed := [name for name in method if other.get(name, method[name]) != method[name]]:
            raise InputError(
                f"{first} and {path} were counted with different settings ({', '.join(changed)}), "
                "so their counts cannot be compared. Count one of them again"
            )


def _distinct_names(runs: Mapping[Path, Results], key: str) -> dict[Path, dict[str, str]]:
    """Per run, new names for its specimens whose name, and wells, a run of other images has too.

    Runs of the same inputs are parts of one job, so in them one name is one plate.
    """
    places = {
        path: results.fields[[key, "well"]].fillna("").drop_duplicates().to_numpy().tolist()
        for path, results in runs.items()
    }
    sources = {path: tuple(results.run["settings"]["inputs"]) for path, results in runs.items()}
    sources_by_place = Counter(
        place for place, _ in {(tuple(place), sources[path]) for path in runs for place in places[path]}
    )
    shared = {specimen for (specimen, _), number in sources_by_place.items() if number > 1}
    labels = _labels(runs)
    return {path: {name: f"{labels[path]}/{name}" for name, _ in places[path] if name in shared} for path in runs}


def _labels(runs: Mapping[Path, Results]) -> dict[Path, str]:
    """As few folders as tell the runs apart, since those above may name people. Runs of the same inputs share one."""
    depth = next(depth for depth in count(1) if len({path.parts[-depth:] for path in runs}) == len(runs))
    first = {tuple(runs[path].run["settings"]["inputs"]): path for path in reversed(list(runs))}
    return {
        path: "/".join(first[tuple(results.run["settings"]["inputs"])].parts[-depth:]).lstrip("/")
        for path, results in runs.items()
    }


def _experiments(runs: Mapping[Path, Results], parts: list[Results], key: str) -> dict[str, str]:
    """By specimen, the run that it came from, or the one before that if it was itself merged."""
    labels = _labels(runs)
    return {
        name: part.run["experiments"].get(name, label)
        for label, part in zip(labels.values(), parts, strict=True)
        for name in part.fields[key].unique()
        if len(set(labels.values())) > 1 or name in part.run["experiments"]
    }


def _renamed(results: Results, key: str, names: Mapping[str, str]) -> Results:
    tables = {
        name: table.assign(**{key: table[key].replace(names)}) if names else table
        for name, table in results.tables.items()
    }
    renamed: dict[str, Any] = {
        part: [entry | {"plate": names.get(entry["plate"], entry["plate"])} for entry in results.run.get(part, ())]
        for part in ("calibration", "samples")
    }
    renamed["experiments"] = {
        names.get(name, name): label for name, label in results.run.get("experiments", {}).items()
    }
    return Results(Tables(tables), results.run | renamed)


def _one_layout(parts: list[Results], imaged: set[str]) -> pd.DataFrame:
    """A plate takes its map from the runs that counted it."""
    layouts = [
        part.layout[part.layout["plate"].isin(part.fields["plate"]) | ~part.layout["plate"].isin(imaged)]
        for part in parts
        if "layout" in part.tables
    ]
    layout = comparable(pd.concat(layouts, ignore_index=True)).drop_duplicates()
    twice = layout.duplicated(["plate", "well"])
    if (disputed := twice & layout["plate"].isin(imaged)).any():
        plate, well = layout[disputed].iloc[0][["plate", "well"]]
        raise InputError(f"the runs' plate maps disagree about well {well} of plate {plate}. Give one with --plate-map")
    return layout[~twice].reset_index(drop=True)
