"""The shards of an array job: each saves its own tables in its workspace, and `report` joins them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from paracount.assay import Assay
from paracount.run.gathering import gathered
from paracount.run.results import Results, SavedTable
from paracount_storage.errors import InputError
from paracount_storage.results.claims import Shard, Workspace
from paracount_storage.results.folder import SHARDS, ResultsFolder, is_results_folder
from paracount_storage.results.table_streams import table_parts

_SUMMED = ("tiles", "seconds", "workers", "fields_reused", "tile_passes_reused")
_SHARD_KEYS = ("format_version", "shard", "agreement", "tables", SHARDS)


def save_shard(counted: Results, workspace: Workspace) -> None:
    """Its record comes last, and says that it has finished."""
    folder = ResultsFolder(workspace.path)
    for name, table in counted.tables.data.items():
        if not isinstance(table, SavedTable):
            folder.write_table(f"{name}.parquet", table)
    folder.write_record(counted.run | {"files": [], "tables": list(counted.tables)})


def joined_shards(assay: Assay, folder: ResultsFolder) -> Results:
    """The tables as a run without shards would have counted them."""
    begun = folder.record()
    count = begun[SHARDS]
    shards = {number: Workspace(folder, Shard(number, count)).path for number in range(1, count + 1)}
    if missing := [number for number, path in shards.items() if not is_results_folder(path)]:
        raise InputError(
            f"{len(missing)} of the {count} shards in {folder.path} did not finish: {_listed(missing)}. "
            "Run each again with the same command, then `paracount report`"
        )
    records = {number: ResultsFolder(path).record() for number, path in shards.items()}
    _check_agreement(records)
    latest = max(records, key=lambda number: records[number]["started"])

    def batches() -> Iterator[dict[str, pd.DataFrame]]:
        for number, path in shards.items():
            for name in records[number]["tables"]:
                if name != "layout" or number == latest:  # Each shard that was given the map has all of it.
                    yield from ({name: part} for part in table_parts(path / f"{name}.parquet"))

    calibrations: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for record in records.values():
        seen = set(calibrations)
        for entry in record["calibration"]:
            if entry["plate"] not in seen:
                calibrations[entry["plate"]].append(entry)
    run: dict[str, Any] = {name: value for name, value in records[latest].items() if name not in _SHARD_KEYS} | {
        "files": folder.without_removed_pictures(begun["files"]),
        "calibration": [entry for entries in calibrations.values() for entry in entries],
        "shards": count,
        **{name: round(sum(record[name] for record in records.values()), 2) for name in _SUMMED},
    }
    folder.remove_leftovers(begun["files"])
    counter, specimen = assay.counter(assay.counting_options()), assay.readout().specimen
    return Results(gathered(counter, specimen, batches(), Workspace(folder).path), run)


def _check_agreement(records: Mapping[int, Mapping[str, Any]]) -> None:
    views: dict[str, dict[int, str]] = defaultdict(dict)
    for number, record in records.items():
        views["which fields there are"][number] = record["agreement"]["fields"]
        for plate, stamp in record["agreement"]["plates"].items():
            views[f"the calibration of {plate}"][number] = stamp
    for subject, stamps in views.items():
        if len(set(stamps.values())) > 1:
            raise InputError(
                f"shards {_listed(list(stamps))} disagree about {subject}: images changed, or could not be read, "
                "while they ran. Run them again, which counts only what has changed"
            )


def _listed(numbers: Sequence[int]) -> str:
    """As `sbatch --array` takes them, such as 2,5-9."""
    present = set(numbers)
    firsts, lasts = ([number for number in numbers if number + step not in present] for step in (-1, 1))
    return ",".join(
        f"{first}-{last}" if last > first else str(first) for first, last in zip(firsts, lasts, strict=True)
    )
