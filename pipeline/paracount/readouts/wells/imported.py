"""Counts that were made elsewhere, as the fields of a run."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paracount import __version__
from paracount.readouts.wells.infection import COUNTS, with_figures
from paracount_storage.errors import InputError

IMPORTED = "imported"


def imported_run(tally: pd.DataFrame, path: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Its table of fields, and its record. A row that lacks a count which the others have is a failed field."""
    given = [name for name in ("hosts", "infected_hosts", "parasites") if tally[name].notna().any()]
    if "hosts" not in given or len(given) < 2:
        raise InputError(
            f"{path.name} needs the hosts, and the infected hosts or the parasites. Name a column with --count-column"
        )
    whole, counts = tally[given].notna().all(axis=1), dict.fromkeys(COUNTS, np.nan) | dict(tally[given])
    counts = pd.DataFrame(counts | {"parasites_in_infected": counts["parasites"], "squared_loads": np.nan}, tally.index)
    names = {
        "plate": tally["plate"].replace("", path.stem),
        "well": tally["well"].replace("", None),
        "field": (tally["well"] + "_" + tally["field"]).str.strip("_").replace("", "all"),
        "status": np.where(whole, "ok", "failed"),
        "error": whole.map({False: "a count is missing"}),
        "flags": None,
    }
    fields = with_figures(pd.DataFrame(names).astype("string").join(counts.where(whole, axis=0).astype("Int64")))
    settings = {"assay": "leishmania", "inputs": [str(path)], "model_sha256": "", "method": IMPORTED, "border": "keep"}
    return fields, {
        "paracount_version": __version__,
        "settings": settings | {"min_parasites": 1, "channels": dict.fromkeys(("nuclei", "parasites", "cytoplasm"))},
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "files": ["fields.csv", "wells.csv"],
        **{"calibration": [], "tiles": 0, "seconds": 0, "complete": True},
        **({} if "parasites" in given else {"criteria": {"measure": "percent_infected"}}),
    }
