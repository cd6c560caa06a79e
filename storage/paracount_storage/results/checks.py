"""checks.csv: cells that were drawn at random, and whether a person found each infected."""

from pathlib import Path

import pandas as pd

from paracount_storage.errors import InputError, reading
from paracount_storage.results.folder import replacing, unguarded, write_csv
from paracount_storage.results.saved_tables import read_csv

CHECKS = "checks.csv"


def _types(specimen: str) -> dict[str, str]:
    """`count` names the settings and the model that `called_infected` came from."""
    names = dict.fromkeys((specimen, "field"), "string")
    return names | {"x": "float64", "y": "float64", "called_infected": "bool", "infected": "bool", "count": "string"}


def read_checks(folder: Path, specimen: str) -> pd.DataFrame:
    types = _types(specimen)
    if not (path := folder / CHECKS).exists():
        return pd.DataFrame(columns=list(types)).astype(types)
    with reading(path):
        table = read_csv(path, [specimen, "field", "count"])
    if set(types) - set(table) or not table[["called_infected", "infected"]].isin([True, False]).all(axis=None):
        raise InputError(f"{path} is not as `paracount review` wrote it. Put the original back, or move it away")
    return table.astype(types).assign(**{name: table[name].map(unguarded) for name in (specimen, "field")})


def write_checks(folder: Path, checks: pd.DataFrame) -> None:
    with replacing(folder / CHECKS, durable=True) as temporary:
        write_csv(checks, temporary, float_format="%.2f")
