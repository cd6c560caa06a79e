"""A field's findings as its rows of fields.csv, hosts.parquet and parasites.parquet."""

from dataclasses import asdict, fields

import numpy as np

from paracount.assays.leishmania.findings import Findings
from paracount.assays.leishmania.parameters import Parameters
from paracount.assays.leishmania.quality import FLAGS, Quality
from paracount.counter import REFERENCE, FieldTables, ObjectTable, positions
from paracount.readouts.wells.infection import COUNTS, FORMULAS, infection_figures

FIELD_COLUMNS = {
    **dict.fromkeys(COUNTS, "Int64"),
    **dict.fromkeys(FORMULAS, "float64"),
    **dict.fromkeys(FLAGS, "boolean"),
    **dict.fromkeys((item.name for item in fields(Quality)), "float64"),
    **dict.fromkeys(("height_px", "width_px", "squared_loads"), "Int64"),
}
_KEYS = ("plate", "well", "field")
_POSITION = {"x": "float64", "y": "float64"}
_HOST = {"nuclei": "int64", "area_um2": "float64", "parasites": "int64", "infected": "bool", "at_border": "bool"}
OBJECT_TABLES = {
    "hosts": ObjectTable(_KEYS, {"host": "int64", **_POSITION, **_HOST}),
    "parasites": ObjectTable(_KEYS, {"parasite": "int64", **_POSITION, "score": "float64", "host": REFERENCE}),
}


def infection_tables(findings: Findings, shape: tuple[int, int], parameters: Parameters) -> FieldTables:
    hosts, parasites, quality, loads = findings.hosts, findings.parasites, findings.quality, findings.loads
    counts, flags, infected = findings.counts(parameters), quality.flags(len(hosts)), loads >= parameters.min_parasites
    figures = infection_figures(counts["hosts"], counts["infected_hosts"], counts["parasites_in_infected"])
    return {
        "fields": {
            "flags": " ".join(name for name, raised in flags.items() if raised) or None,
            **counts,
            **{name: float(value) for name, value in figures.items()},
            **flags,
            **asdict(quality),
            "height_px": shape[0],
            "width_px": shape[1],
            "squared_loads": int((loads[infected] ** 2).sum()),
        },
        "hosts": {
            **positions(hosts, "host"),
            "nuclei": hosts["nuclei"],
            "area_um2": np.round(hosts["area_px"] * np.square(quality.pixel_um), 1),
            "parasites": loads,
            "infected": infected,
            "at_border": hosts["at_border"],
        },
        "parasites": {
            **positions(parasites, "parasite"),
            "score": np.round(parasites["score"], 3),
            "host": parasites["host"],
        },
    }
