"""`paracount.train`."""

from pathlib import Path
from typing import Any

import pandas as pd

from paracount.api.assays import for_assay
from paracount.api.infection_training import train_infection
from paracount.api.resources import PathLike
from paracount.api.smear_training import train_smears
from paracount_storage.errors import InputError
from paracount_storage.results import replacing


def train(assay: str, inputs: Any, output: PathLike, *, overwrite: bool = False, **options: Any) -> pd.DataFrame:
    """Teach a model on one's own images, save it, and return cross-validated figures.

    `options` are the command's: see `train_infection` and `train_smears`.
    """
    trainer, given = for_assay(assay, {"leishmania": train_infection, "malaria": train_smears}, options)
    if Path(output).is_dir() or (Path(output).exists() and not overwrite):
        raise InputError(f"{output} exists. Choose another file name, or pass --overwrite")
    model, figures = trainer(inputs, **given)
    with replacing(Path(output)) as temporary, temporary.open("wb") as file:
        model.save(file)
    return figures
