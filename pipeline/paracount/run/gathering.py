"""Join batches of tables. Those with a row per object go straight to disk, so that memory does not grow with them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from paracount.counter import Counter
from paracount.run.results import SavedTable, Tables
from paracount_storage.results.table_streams import appending


def gathered(
    counter: Counter, specimen: str, batches: Iterable[Mapping[str, pd.DataFrame]], folder: Path | None
) -> Tables:
    """Without a folder, every table stays in memory."""
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    streams: dict[str, Callable[[pd.DataFrame], None]] = {}
    with ExitStack() as stack:
        for name, part in (entry for batch in batches for entry in batch.items()):
            declared = counter.object_tables.get(name)
            if declared and declared.sample:
                # Only the last plate can go on into a further batch.
                sample = declared.sample(_joined([*parts[name][-1:], part]))
                is_last = sample[specimen].isin(sample[specimen].tail(1))
                parts[name][-1:] = sample[~is_last], sample[is_last]
            elif declared and folder:
                if name not in streams:
                    streams[name] = stack.enter_context(appending(folder / f"{name}.parquet"))
                streams[name](part)
            else:
                parts[name].append(part)
    saved = {name: SavedTable.at(folder / f"{name}.parquet") for name in streams if folder}
    return Tables({name: _joined(frames) for name, frames in parts.items()} | saved)


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    # An empty part may not know the types of its columns.
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)
