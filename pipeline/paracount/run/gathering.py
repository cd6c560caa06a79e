"""Join batches of tables. Those with a row per object go straight to disk, so that memory does not grow with them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from paracount.run.results import SavedTable, Tables
from paracount_storage.results.table_streams import appending

_OBJECT_TABLES = ("hosts", "cells", "parasites")


def gathered(batches: Iterable[Mapping[str, pd.DataFrame]], folder: Path | None) -> Tables:
    """Without a folder, every table stays in memory."""
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    streams: dict[str, Callable[[pd.DataFrame], None]] = {}
    with ExitStack() as stack:
        for batch in batches:
            for name, part in batch.items():
                if folder and name in _OBJECT_TABLES:
                    if name not in streams:
                        streams[name] = stack.enter_context(appending(folder / f"{name}.parquet"))
                    streams[name](part)
                else:
                    parts[name].append(part)
            if "gallery" in batch:
                from paracount.assays.malaria.gallery_table import cap_gallery  # Late, so that `report` loads no assay.

                # Only the last slide can go on into a further batch.
                earlier, latest = parts["gallery"][:-2], parts["gallery"][-2:]
                parts["gallery"] = [*earlier, *_by_last_slide(cap_gallery(_joined(latest)))]
    saved = {name: SavedTable.at(folder / f"{name}.parquet") for name in streams if folder}
    return Tables({name: _joined(own) for name, own in parts.items()} | saved)


def _by_last_slide(gallery: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    last = gallery["slide"].isin(gallery["slide"].tail(1))
    return gallery[~last], gallery[last]


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    # An empty part may not know the types of its columns.
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
