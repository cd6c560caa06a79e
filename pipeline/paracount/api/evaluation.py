"""`paracount.evaluate`."""

from typing import Any

import pandas as pd

from paracount.api.assays import for_assay
from paracount.api.infection_evaluation import evaluate_infection
from paracount.api.resources import PathLike
from paracount.api.results import Results, load
from paracount.api.smear_evaluation import evaluate_smears


def evaluate(output: PathLike | Results, truth: PathLike, **options: Any) -> pd.DataFrame:
    """Compare a run with `truth`, on the fields that it names: points or counts for a plate, boxes for smears."""
    results = output if isinstance(output, Results) else load(output)
    functions = {"leishmania": evaluate_infection, "malaria": evaluate_smears}
    compare, given = for_assay(results.run["settings"]["assay"], functions, options)
    return compare(results, truth, **given)
