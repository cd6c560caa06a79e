"""paracount counts parasites in microscope images.

Each function is imported on first use, so that `paracount --help` does not wait for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paracount.api.demonstration import demo
    from paracount.api.evaluation import evaluate
    from paracount.api.infection import leishmania
    from paracount.api.ingestion import ingest
    from paracount.api.inspection import inspect
    from paracount.api.reports import report
    from paracount.api.results import Results, load
    from paracount.api.simulation import simulate
    from paracount.api.smears import malaria
    from paracount.api.training import train
    from paracount_storage.errors import InputError

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Results",
    "demo",
    "evaluate",
    "ingest",
    "inspect",
    "leishmania",
    "load",
    "malaria",
    "report",
    "simulate",
    "train",
]

_HOMES = {
    "InputError": "paracount_storage.errors",
    "Results": "paracount.api.results",
    "demo": "paracount.api.demonstration",
    "evaluate": "paracount.api.evaluation",
    "ingest": "paracount.api.ingestion",
    "inspect": "paracount.api.inspection",
    "leishmania": "paracount.api.infection",
    "load": "paracount.api.results",
    "malaria": "paracount.api.smears",
    "report": "paracount.api.reports",
    "simulate": "paracount.api.simulation",
    "train": "paracount.api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'paracount' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
