"""`paracount.review`, and `paracount.train`, which learns from marked images or from a review."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paracount.assays import assay_named
from paracount.commands import trained_on_images
from paracount.options import PathLike, ReviewOptions, as_list
from paracount_storage.errors import InputError
from paracount_storage.results.folder import ResultsFolder, is_results_folder, replacing

if TYPE_CHECKING:
    import pandas as pd

    from paracount.learning.model import Model

# The only options of `train` that mean anything without images.
_OF_ANY_TRAINING = {"overwrite", "progress", "workers", "device"}


def _announce(address: str) -> None:
    print(f"Review at {address}\nDecisions are saved as you make them. Press Ctrl-C to stop.", flush=True)


def review(
    output: PathLike, *, on_ready: Callable[[str], Any] = _announce, stop: threading.Event | None = None, **options: Any
) -> None:
    """Serve a local page on which to look at a finished run, correct it, and learn from that.

    It returns when it is interrupted or `stop` is set. `on_ready` is given the page's address.
    """
    from paracount.reviewing.server import serve
    from paracount.reviewing.session import Session

    chosen = ReviewOptions(**options)
    session = Session(ResultsFolder(output), list(map(str, as_list(chosen.images or []))))
    serve(session, chosen.port, browser=not chosen.no_browser, on_ready=on_ready, stop=stop or threading.Event())


def train(assay: str, inputs: Any, output: PathLike, **options: Any) -> "pd.DataFrame":
    """Train a model, save it, and return cross-validated figures.

    `inputs` are one's own images, or a folder of results that has a corrections.csv.
    """
    chosen, sources = assay_named(assay), as_list(inputs)
    training = chosen.training_options.of(options, assay)
    if Path(output).is_dir() or (Path(output).exists() and not training.overwrite):
        raise InputError(f"{output} exists. Choose another file name, or pass --overwrite")
    # A folder that has both results and marked images is trained on as images.
    of_images = {name for name, value in options.items() if value} - _OF_ANY_TRAINING
    runs = [source for source in sources if isinstance(source, str | os.PathLike) and is_results_folder(Path(source))]
    if runs and not of_images:
        model, figures = _trained_on_corrections(assay, sources)
    else:
        model, figures = trained_on_images(chosen, sources, training)
    with replacing(Path(output)) as temporary, temporary.open("wb") as file:
        model.save(file)
    return figures


def _trained_on_corrections(assay: str, sources: list[Any]) -> "tuple[Model, pd.DataFrame]":
    from paracount.reviewing.learner import Learner, training_figures
    from paracount.reviewing.ledger import Ledger

    if len(sources) > 1:
        raise InputError("learn from one folder of results at a time. Count the next with the model that it gives")
    ledger = Ledger(ResultsFolder(sources[0]))
    if ledger.assay.name != assay:
        raise InputError(f"{sources[0]} holds results of {ledger.assay.name}, not of {assay}")
    taught = Learner(ledger).taught()
    return taught.model, training_figures(taught)
