"""Parquet files that are written and read a part at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from paracount_storage.errors import reading, writing
from paracount_storage.results.folder import replacing
from paracount_storage.results.saved_tables import arrow_file

_GROUP_ROWS = 2**16


@contextmanager
def appending(path: Path) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yields the function that adds rows, which must be called. How they are divided does not change the bytes."""
    writers: list[pq.ParquetWriter] = []
    waiting: list[pa.Table] = []

    def write_groups(least_rows: int) -> None:
        rows = pa.concat_tables(waiting)
        while len(rows) >= least_rows:
            writers[0].write_table(rows[:_GROUP_ROWS].combine_chunks())
            rows = rows[_GROUP_ROWS:]
        waiting[:] = [rows]

    def append(part: pd.DataFrame) -> None:
        waiting.append(pa.Table.from_pandas(part, preserve_index=False, nthreads=1))
        with writing(path):
            if not writers:
                writers.append(stack.enter_context(pq.ParquetWriter(file, waiting[0].schema)))
            write_groups(_GROUP_ROWS)

    with replacing(path, durable=True) as temporary, arrow_file(temporary, "wb") as file, ExitStack() as stack:
        yield append
        write_groups(1)
    waiting.clear()
    pa.default_memory_pool().release_unused()


def row_count(path: Path) -> int:
    with reading(path), arrow_file(path) as file:
        return int(pq.read_metadata(file).num_rows)


def column_names(path: Path) -> list[str]:
    with reading(path), arrow_file(path) as file:
        return list(pq.read_schema(file).names)


def table_parts(path: Path) -> Iterator[pd.DataFrame]:
    """At least one, so that an empty table still gives its columns."""
    with reading(path), arrow_file(path) as opened, pq.ParquetFile(opened) as file:
        if not file.num_row_groups:
            yield file.read().to_pandas()
        for number in range(file.num_row_groups):
            yield file.read_row_group(number, use_threads=False).to_pandas(use_threads=False)
