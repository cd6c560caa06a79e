"""`paracount.evaluate`."""

from typing import Any

import pandas as pd

from paracount.dispatch import for_assay
from paracount.run.resources import PathLike
from paracount.run.results import Results, load


def evaluate(output: PathLike | Results, truth: PathLike, **options: Any) -> pd.DataFrame:
    """Compare a run with `truth`, on the fields that it names: points or counts for a plate, boxes for smears."""
    results = output if isinstance(output, Results) else load(output)
    return for_assay(results.run["settings"]["assay"], "evaluation", "evaluate", options)(results, truth)
