"""The candidates that a run kept in its journals, and the model that scored them."""

import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from paracount.assay import Assay
from paracount.learning.candidates import Candidates
from paracount.learning.model import Model
from paracount.learning.training_marks import Key
from paracount.reporting.notices import Run
from paracount.run.packing import unpack
from paracount_storage.errors import InputError
from paracount_storage.results.claims import Workspace
from paracount_storage.results.folder import ResultsFolder, replacing
from paracount_storage.results.journal import field_key, open_journal

RECOUNT = "Count the images again with the default method, into the same folder. Its corrections will stay"


def _model_file(folder: ResultsFolder) -> Path:
    return Workspace(folder).path.with_name("model.npz")


def keep_model(folder: ResultsFolder, model: Path) -> None:
    """So that the run can be scored again after the user's file has moved."""
    with replacing(_model_file(folder)) as temporary:
        shutil.copyfile(model, temporary)


def model_of(assay: Assay, folder: ResultsFolder, run: Run) -> Model:
    for path in [*filter(Path.exists, [_model_file(folder)]), None]:
        if (model := assay.open_model(path)).digest == run["settings"]["model_sha256"]:
            return model
    raise InputError(f"the model that counted {folder.path} is not this version's. {RECOUNT}")


def stored_candidates(folder: ResultsFolder, run: Run, keys: Collection[Key]) -> Iterator[tuple[Key, Candidates]]:
    """Of those fields that have any. A merged run, a run of version 0.1.0 and the published method keep none."""
    workspace, wanted = Workspace(folder), {field_key(*key): key for key in keys}
    journals = [space.journal for space in workspace.of_shards(run.get("shards"))]
    with workspace.held():
        for path in filter(Path.exists, journals):
            with open_journal(path) as journal:
                for name in journal.fields_with_candidates():
                    if name in wanted and (candidates := unpack(journal.candidates(name))):
                        yield wanted[name], candidates
