"""paracount counts parasites in microscope images.

Each function is imported on first use, so that `paracount --help` does not wait for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paracount.assays.leishmania.counter import leishmania as leishmania
    from paracount.assays.malaria.counter import malaria as malaria
    from paracount.demonstration import demo as demo
    from paracount.learning.evaluator import evaluate as evaluate
    from paracount.learning.trainer import train as train
    from paracount.run.ingestion import ingest as ingest
    from paracount.run.inspection import inspect as inspect
    from paracount.run.reports import report as report
    from paracount.run.results import Results as Results
    from paracount.run.results import load as load
    from paracount.simulating import simulate as simulate
    from paracount_storage.errors import InputError as InputError

__version__ = "0.1.0"

_HOMES = {
    "InputError": "paracount_storage.errors",
    "Results": "paracount.run.results",
    "demo": "paracount.demonstration",
    "evaluate": "paracount.learning.evaluator",
    "ingest": "paracount.run.ingestion",
    "inspect": "paracount.run.inspection",
    "leishmania": "paracount.assays.leishmania.counter",
    "load": "paracount.run.results",
    "malaria": "paracount.assays.malaria.counter",
    "report": "paracount.run.reports",
    "simulate": "paracount.simulating",
    "train": "paracount.learning.trainer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'paracount' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
