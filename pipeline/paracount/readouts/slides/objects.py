"""Red cells and malaria parasites, as corrections change them."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from paracount.readouts.objects import Objects, field_sums
from paracount.readouts.slides.parasitaemia import with_parasitaemia
from paracount.reporting.notices import Run, Tables
from paracount_kernels.backend import Array
from paracount_storage.results.corrections import RED_CELL

# A parasite can bulge from its cell.
_REACH_RADII, _USUAL_DIAMETER_UM = 1.35, 7.5


class SmearObjects(Objects):
    cell_table, cell_number, cell_kind = "cells", "red_cell", RED_CELL
    cell_counts = "red_cells", "infected_red_cells"
    stages = "ring", "trophozoite", "schizont", "gametocyte"
    same_cell_um = 3.0
    new_cell: ClassVar[Mapping[str, Any]] = {"diameter_um": np.nan}
    new_parasite: ClassVar[Mapping[str, Any]] = {"species": "undetermined", "species_evidence": 0.0, "lone_dot": False}

    def same_parasite_um(self, stage: str) -> float:
        return 3.5 if stage in self.stages[1:] else 2.0

    def reach_um(self, cells: pd.DataFrame) -> Array:
        return np.asarray(_REACH_RADII * cells["diameter_um"].fillna(_USUAL_DIAMETER_UM) / 2, float)

    def shows_a_cell(self, stage: str) -> bool:
        return stage != "gametocyte"

    def infected(self, cells: pd.DataFrame, parasites: pd.DataFrame, run: Run) -> Array:
        return self.loads(cells, parasites[parasites["stage"] != "gametocyte"]) > 0

    def recounted(self, tables: Tables, run: Run) -> dict[str, pd.DataFrame]:
        fields, cells, parasites = tables["fields"], tables["cells"], tables["parasites"]
        stages = {f"{stage}s": (parasites["stage"] == stage).to_numpy(bool) for stage in self.stages}
        counts = field_sums(cells, fields, red_cells=1, infected_red_cells=self.infected(cells, parasites, run))
        counts = counts.join(field_sums(parasites, fields, parasites=1, **stages))
        # In a field that cannot be read, finding nothing shows nothing.
        flagged = fields["flags"].notna()
        counts = counts.mask((counts == 0).to_numpy(bool) & flagged.to_numpy()[:, None])
        recounted = {
            "fields": fields.assign(**counts, parasitaemia=with_parasitaemia(counts)["parasitaemia"].mask(flagged))
        }
        if "gallery" in tables:
            place, gallery = ["slide", "field", "x", "y"], tables["gallery"]
            stage = (
                gallery[place].merge(parasites.drop_duplicates(place), "left", place)["stage"].set_axis(gallery.index)
            )
            recounted["gallery"] = gallery.assign(doubtful=stage.isna(), stage=stage.fillna(gallery["stage"]))
        return recounted
