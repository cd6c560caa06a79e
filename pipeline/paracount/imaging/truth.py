"""Writing simulated images with their answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from paracount.counter import Mapper
from paracount_storage.errors import InputError
from paracount_storage.results.folder import replacing, write_csv

MOST_SPECIMENS, MOST_FIELDS = 384, 100


@dataclass(frozen=True, eq=False)
class Truth:
    """`points` has a row per object; `counts` has a row per field."""

    points: pd.DataFrame
    counts: pd.DataFrame


def check_size(specimens: int, kind: str, fields: int, seed: int) -> None:
    if not (1 <= specimens <= MOST_SPECIMENS and 1 <= fields <= MOST_FIELDS and seed >= 0):
        raise InputError(
            f"simulate 1 to {MOST_SPECIMENS} {kind} of 1 to {MOST_FIELDS} fields, with a seed of 0 or more"
        )


def write_fields(
    folder: Path,
    files: Sequence[str],
    draw: Callable[[Any], tuple[pd.DataFrame, dict[str, Any]]],
    jobs: Sequence[Any],
    mapper: Mapper,
    *,
    overwrite: bool,
) -> Truth:
    """`draw` writes one job's share of `files`, and returns its objects and its counts."""
    if not overwrite and (taken := [name for name in ("truth.csv", "counts.csv", *files) if (folder / name).exists()]):
        raise InputError(f"{folder} already holds {taken[0]}. Choose another folder, or pass --overwrite")
    points, counts = zip(*mapper(draw, jobs), strict=True)
    truth = Truth(pd.concat(points, ignore_index=True), pd.DataFrame(counts))
    for name, table in (("truth.csv", truth.points), ("counts.csv", truth.counts)):
        with replacing(folder / name) as temporary:
            write_csv(table, temporary)
    return truth


def begin_demo(folder: Path, tables: dict[str, pd.DataFrame]) -> None:
    """Save the tables, by file name. The first also marks the folder as this demo's."""
    if any(folder.glob("*")) and not (folder / next(iter(tables))).exists():
        raise InputError(f"{folder} holds other files than this demo's. Choose another folder, or delete that one")
    for name, table in tables.items():
        with replacing(folder / name) as temporary:
            write_csv(table, temporary)
