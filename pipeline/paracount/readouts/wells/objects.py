"""Host cells and amastigotes, as corrections change them."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from paracount.readouts.objects import Objects, field_sums
from paracount.readouts.wells.infection import with_figures
from paracount.reporting.notices import Run, Tables
from paracount_kernels.backend import Array
from paracount_storage.results.corrections import HOST

# A cell is seldom round, so its parasites lie up to this many radii from its nucleus. An added cell has no area.
_REACH_RADII, _USUAL_AREA_UM2 = 1.4, 500


class HostObjects(Objects):
    cell_table, cell_number, cell_kind, cell_counts = "hosts", "host", HOST, ("hosts", "infected_hosts")
    same_cell_um = 4.0
    new_cell: ClassVar[Mapping[str, Any]] = {"nuclei": 1, "area_um2": np.nan, "infected": False, "at_border": False}

    def same_parasite_um(self, stage: str) -> float:
        return 1.5

    def reach_um(self, cells: pd.DataFrame) -> Array:
        return np.asarray(_REACH_RADII * np.sqrt(cells["area_um2"].fillna(_USUAL_AREA_UM2) / np.pi), float)

    def infected(self, cells: pd.DataFrame, parasites: pd.DataFrame, run: Run) -> Array:
        return np.asarray(cells["parasites"] >= run["settings"]["min_parasites"])

    def recounted(self, tables: Tables, run: Run) -> dict[str, pd.DataFrame]:
        fields, hosts, parasites = tables["fields"], tables["hosts"], tables["parasites"]
        infected, loads = self.infected(hosts, parasites, run), hosts["parasites"].to_numpy()
        counts = field_sums(
            hosts,
            fields,
            hosts=1,
            infected_hosts=infected,
            parasites=loads,
            parasites_in_infected=loads * infected,
            squared_loads=loads**2 * infected,
        )
        free = field_sums(parasites, fields, extracellular_parasites=parasites["host"].isna().to_numpy())
        return {"fields": with_figures(fields.assign(**counts, **free)), "hosts": hosts.assign(infected=infected)}
