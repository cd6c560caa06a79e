"""`paracount.train`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from paracount.dispatch import for_assay
from paracount.learning.completeness import Finds, check_complete
from paracount.learning.coordinates import check_coordinates
from paracount.run.inputs import InputOptions
from paracount.run.resources import PathLike, as_list
from paracount_storage.errors import InputError
from paracount_storage.results.folder import replacing


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(InputOptions):
    """Those of every assay. `model` is the one to start from."""

    model: PathLike | None = None
    device: str = "auto"
    workers: int | None = None
    progress: bool = False
    marks_are_complete: bool = False

    def check_marks(self, fields: Sequence[Finds]) -> None:
        check_coordinates([finds.field for finds in fields])
        if not self.marks_are_complete:
            check_complete(fields)

    def announce_fitting(self) -> None:
        if self.progress:
            print("Fitting and cross-validating the model, which takes minutes.", file=sys.stderr)


def train(assay: str, inputs: Any, output: PathLike, *, overwrite: bool = False, **options: Any) -> pd.DataFrame:
    """Teach a model on one's own images, save it, and return cross-validated figures.

    The `options` are the command's, and `settings` is its `--set`.
    """
    shared = {item.name: options.pop(item.name) for item in fields(TrainingOptions) if item.name in options}
    trainer = for_assay(assay, "training", "train", options)
    if Path(output).is_dir() or (Path(output).exists() and not overwrite):
        raise InputError(f"{output} exists. Choose another file name, or pass --overwrite")
    model, figures = trainer(as_list(inputs), TrainingOptions(**shared))
    with replacing(Path(output)) as temporary, temporary.open("wb") as file:
        model.save(file)
    return figures
