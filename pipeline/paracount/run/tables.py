"""The tables of many fields as data frames."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from paracount.counter import REFERENCE, Counter, Failure, FieldTables, ObjectTable
from paracount_storage.images.fields import Field


def data_frames(
    counter: Counter, specimen: str, fields: Sequence[Field], results: Sequence[FieldTables | Failure]
) -> dict[str, pd.DataFrame]:
    names = dict.fromkeys((specimen, "well", "field", "status", "error", "flags"), "string")
    types = names | dict(counter.field_columns)
    rows = [_row(specimen, *pair) for pair in zip(fields, results, strict=True)]
    table = pd.DataFrame(rows, columns=list(types)).astype(types)
    counted = {number: result for number, result in enumerate(results) if not isinstance(result, Failure)}
    objects = {
        name: _objects(table, declared, {number: result[name] for number, result in counted.items()})
        for name, declared in counter.object_tables.items()
    }
    return {"fields": table} | objects


def names_of(specimen: str, fields: Sequence[Field]) -> pd.DataFrame:
    rows = [(field.plate, field.well, field.name) for field in fields]
    return pd.DataFrame(rows, columns=[specimen, "well", "field"], dtype="string")


def _row(specimen: str, field: Field, result: FieldTables | Failure) -> dict[str, Any]:
    names = {specimen: field.plate, "well": field.well, "field": field.name}
    if isinstance(result, Failure):
        return names | {"status": "failed", "error": result.line}
    return {**names, "status": "ok", **result["fields"]}


def _objects(fields: pd.DataFrame, declared: ObjectTable, parts: Mapping[int, Mapping[str, Any]]) -> pd.DataFrame:
    """`parts` are by row of `fields`."""
    rows = np.repeat(np.array(list(parts), int), [len(part[next(iter(declared.columns))]) for part in parts.values()])
    columns = {name: _column([part[name] for part in parts.values()], kind) for name, kind in declared.columns.items()}
    return fields[list(declared.keys)].take(rows).reset_index(drop=True).assign(**columns)


def _column(parts: list[Any], kind: str) -> Any:
    values = np.concatenate(parts) if parts else np.empty(0)
    if kind == REFERENCE:
        return pd.arrays.IntegerArray(values.astype(np.int64), values == 0)
    return pd.array(values.tolist(), kind) if kind == "string" else values.astype(kind)
