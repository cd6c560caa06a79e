"""The findings of many fields as tables."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from functools import partial

import numpy as np
import pandas as pd

from paracount.assays.leishmania.findings import ASSIGNED, HOST, Findings
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.plan import Planned
from paracount.assays.leishmania.quality import FLAGS, Quality
from paracount.readouts.wells.infection import COUNTS, FORMULAS, squared_loads, with_figures
from paracount.run.graph import Failure
from paracount.run.object_tables import object_table
from paracount_storage.images.fields import Field

_KEYS = ["plate", "well", "field"]
_SIZES = ["height_px", "width_px"]
_FIELD_TYPES = {
    **dict.fromkeys([*_KEYS, "status", "error", "flags"], "string"),
    **dict.fromkeys(COUNTS, "Int64"),
    **dict.fromkeys(FORMULAS, "float64"),
    **dict.fromkeys(FLAGS, "boolean"),
    **dict.fromkeys((item.name for item in fields(Quality)), "float64"),
    **dict.fromkeys(_SIZES, "Int64"),
}


def infection_tables(
    found: Sequence[Field],
    plans: Sequence[Planned | Failure],
    outcomes: Sequence[Findings | Failure],
    parameters: Parameters,
) -> dict[str, pd.DataFrame]:
    rows = [_field_row(*entry, parameters) for entry in zip(found, plans, outcomes, strict=True)]
    table = with_figures(pd.DataFrame(rows, columns=list(_FIELD_TYPES)).astype(_FIELD_TYPES))
    counted = {number: outcome for number, outcome in enumerate(outcomes) if isinstance(outcome, Findings)}
    objects = partial(object_table, table[_KEYS], counted)

    cells, owners, hosts = objects("hosts", HOST, "host")
    loads = np.concatenate([np.empty(0, np.int64), *(findings.loads for findings in counted.values())])
    hosts = hosts.assign(
        nuclei=cells["nuclei"],
        area_um2=np.round(cells["area_px"] * table["pixel_um"].to_numpy()[owners] ** 2, 1),
        parasites=loads,
        infected=loads >= parameters.min_parasites,
        at_border=cells["at_border"],
    )
    spots, _, parasites = objects("parasites", ASSIGNED, "parasite")
    holders = pd.arrays.IntegerArray(spots["host"].copy(), spots["host"] == 0)
    parasites = parasites.assign(score=np.round(spots["score"], 3), host=holders)
    return {"fields": table.assign(squared_loads=squared_loads(table, hosts)), "hosts": hosts, "parasites": parasites}


def _field_row(
    field: Field, plan: Planned | Failure, outcome: Findings | Failure, parameters: Parameters
) -> dict[str, object]:
    row: dict[str, object] = {"plate": field.plate, "well": field.well, "field": field.name}
    if isinstance(outcome, Failure):
        return {**row, "status": "failed", "error": outcome.line}
    assert isinstance(plan, Planned)
    flags = outcome.quality.flags(len(outcome.hosts))
    return {
        **row,
        "status": "ok",
        "flags": " ".join(name for name, raised in flags.items() if raised) or None,
        **outcome.counts(parameters),
        **flags,
        **asdict(outcome.quality),
        **dict(zip(_SIZES, field.shape(plan.channels), strict=True)),
    }
