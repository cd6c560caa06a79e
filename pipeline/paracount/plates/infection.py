"""The infection figures of fields and wells."""

import numpy as np
import pandas as pd

from paracount.plates.intervals import mean_count, wilson
from paracount_kernels.backend import Array

COUNTS = (
    "hosts",
    "infected_hosts",
    "parasites",
    "parasites_in_infected",
    "extracellular_parasites",
    "border_hosts",
    "border_parasites",
)
FORMULAS = {
    "percent_infected": "100 x infected_hosts / hosts",
    "parasites_per_infected": "parasites_in_infected / infected_hosts",
    "infection_index": "percent_infected x parasites_per_infected",
}
_FEW_HOSTS_IN_A_WELL = 100


def _values(column: pd.Series) -> Array:
    return np.asarray(column.to_numpy(float, na_value=np.nan))


def with_figures(counts: pd.DataFrame) -> pd.DataFrame:
    """With no hosts every figure is missing; with none infected the index is 0."""
    hosts, infected, parasites = (
        _values(counts[name]) for name in ("hosts", "infected_hosts", "parasites_in_infected")
    )
    hosts = np.where(hosts > 0, hosts, np.nan)
    return counts.assign(
        percent_infected=100 * infected / hosts,
        parasites_per_infected=parasites / np.where(infected > 0, infected, np.nan),
        infection_index=100 * parasites / hosts,
    )


def pool_wells(fields: pd.DataFrame, hosts: pd.DataFrame) -> pd.DataFrame:
    """Counts are pooled before dividing. A plate's fields without a well make one row."""
    keys = ["plate", "well"]
    grouped = fields.assign(fields=fields["status"] == "ok", failed_fields=fields["status"] != "ok").groupby(
        keys, sort=False, dropna=False
    )
    wells = with_figures(grouped[["fields", "failed_fields", *COUNTS]].sum(min_count=1).reset_index())
    squares = hosts.assign(squares=(hosts["parasites"] * hosts["infected"]) ** 2).groupby(keys, dropna=False)["squares"]
    squares = _values(wells[keys].merge(squares.sum().reset_index(), how="left")["squares"])
    cells = _values(wells["hosts"])
    shares = wilson(_values(wells["infected_hosts"]), cells)
    indices = mean_count(_values(wells["parasites_in_infected"]), squares, cells)
    return wells.assign(
        percent_infected_low=100 * shares[0],
        percent_infected_high=100 * shares[1],
        infection_index_low=100 * indices[0],
        infection_index_high=100 * indices[1],
        flagged_fields=grouped["flags"].count().to_numpy(),
        too_few_cells=wells["hosts"] < _FEW_HOSTS_IN_A_WELL,
    )
