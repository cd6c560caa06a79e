"""The infection figures of fields and wells."""

from typing import Any

import numpy as np
import pandas as pd

from paracount.readouts.intervals import mean_count_interval, share_interval
from paracount.readouts.time_points import TIME, plate_times
from paracount.readouts.wells.focus import blurred_fields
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
CAPTIONS = {
    "percent_infected": "% infected",
    "parasites_per_infected": "parasites per infected cell",
    "infection_index": "infection index",
}
FEW_HOSTS_IN_A_WELL = 100
_LOADS = {"0": 0, "1": 1, "2": 2, "3 to 5": 5, "6 to 10": 10, "11 to 20": 20, "21 to 50": 50, "over 50": np.inf}


def _values(column: pd.Series) -> Array:
    return np.asarray(column.to_numpy(float, na_value=np.nan))


def infection_figures(hosts: Any, infected: Any, parasites: Any) -> dict[str, Any]:
    """Of numbers or arrays. With no hosts every figure is missing; with none infected the index is 0."""
    hosts = np.where(hosts > 0, hosts, np.nan)
    return {
        "percent_infected": 100 * infected / hosts,
        "parasites_per_infected": parasites / np.where(infected > 0, infected, np.nan),
        "infection_index": 100 * parasites / hosts,
    }


def with_figures(counts: pd.DataFrame) -> pd.DataFrame:
    columns = (_values(counts[name]) for name in ("hosts", "infected_hosts", "parasites_in_infected"))
    return counts.assign(**infection_figures(*columns))


def squared_loads(fields: pd.DataFrame, hosts: pd.DataFrame) -> pd.Series:
    """Per field, the sum of its infected hosts' squared counts: all that a well's interval needs of the hosts."""
    keys = ["plate", "field"]
    squares = hosts[keys].assign(squares=(hosts["parasites"] * hosts["infected"]) ** 2).groupby(keys).sum()
    totals = fields[keys].join(squares, on=keys)["squares"]
    return totals.fillna(0).astype("Int64").where(fields["status"] == "ok")


def load_shares(hosts: pd.DataFrame, design: pd.DataFrame) -> pd.DataFrame:
    """By condition, the mean of its replicates' percentages of hosts with so many parasites."""
    hosts = hosts.assign(parasites=pd.cut(hosts["parasites"], [-1, *_LOADS.values()], labels=list(_LOADS)))
    counts = (
        hosts.groupby(["plate", "field", "parasites"], observed=True)
        .size()
        .unstack(fill_value=0)
        .reindex(columns=list(_LOADS), fill_value=0)
    )
    keys = ["condition", TIME] if design[TIME].notna().any() else ["condition"]
    counts = (
        design.join(counts.set_axis(list(_LOADS), axis=1), ["plate", "field"])
        .groupby([*keys, "replicate"], sort=False)[list(_LOADS)]
        .sum()
    )
    shares = (
        (100 * counts.div(counts.sum(axis=1), axis=0)).groupby(keys, sort=False).mean().rename_axis(columns="parasites")
    )
    return shares.stack().rename("percent_of_hosts").reset_index().astype({"parasites": "string"})


def counted_fields(fields: pd.DataFrame, layout: pd.DataFrame | None = None) -> pd.Series:
    """Which go into their wells' figures."""
    return (fields["status"].isin(["ok"]) & ~fields["excluded"] & ~blurred_fields(fields, layout)).astype(bool)


def pool_wells(fields: pd.DataFrame, layout: pd.DataFrame | None = None) -> pd.DataFrame:
    """Counts are pooled before dividing. A plate's fields without a well make one row."""
    keys, sums = ["plate", "well"], [*COUNTS, "squared_loads"]
    kept, done, counted = ~fields["excluded"], fields["status"] == "ok", counted_fields(fields, layout)
    tallies = {
        "fields": counted,
        "failed_fields": kept & ~done,
        "excluded_fields": ~kept,
        "flagged_fields": kept & fields["flags"].notna(),
        "blurred_fields": kept & done & ~counted,
        "hosts_seen": fields["hosts"].astype("Int64").where(kept),
    }
    parts = pd.concat([fields[keys], pd.DataFrame(tallies), fields.loc[counted, sums].astype("Int64")], axis=1)
    by_well = parts.groupby(keys, sort=False, dropna=False)
    wells = with_figures(by_well.sum(min_count=1).reset_index().drop(columns="squared_loads"))
    seen, cells, groups = wells.pop("hosts_seen"), _values(parts["hosts"]), by_well.ngroup().to_numpy()
    shares = share_interval(_values(parts["infected_hosts"]), cells, groups)
    indices = mean_count_interval(
        _values(parts["parasites_in_infected"]), _values(parts["squared_loads"]), cells, groups
    )
    # Counts from elsewhere may lack the infected cells, and always lack the load of each.
    shares, indices = (  # type: ignore[assignment]
        np.where(wells[name].isna(), np.nan, ends)
        for name, ends in (("infected_hosts", shares), ("border_hosts", indices))
    )
    times = {TIME: wells["plate"].map(plate_times(fields))} if TIME in fields else {}
    return wells.assign(
        percent_infected_low=100 * shares[0],
        percent_infected_high=100 * shares[1],
        infection_index_low=100 * indices[0],
        infection_index_high=100 * indices[1],
        # Per field, so that a well which lost one does not look toxic. Dying cells blur, so those fields count here.
        hosts_per_field=_values(seen / (wells["fields"] + wells["blurred_fields"])),
        too_few_cells=wells["hosts"] < FEW_HOSTS_IN_A_WELL,
        **times,
    )
