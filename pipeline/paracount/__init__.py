"""paracount counts parasites in microscope images.

Each function is imported on first use, so that `paracount --help` does not wait for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paracount.api.demonstration import demo as demo
    from paracount.api.evaluation import evaluate as evaluate
    from paracount.api.ingestion import ingest as ingest
    from paracount.api.inspection import inspect as inspect
    from paracount.api.leishmania.assay import leishmania as leishmania
    from paracount.api.malaria.assay import malaria as malaria
    from paracount.api.reports import report as report
    from paracount.api.simulation import simulate as simulate
    from paracount.api.training import train as train
    from paracount.runs.results import Results as Results
    from paracount.runs.results import load as load
    from paracount_storage.errors import InputError as InputError

__version__ = "0.1.0"

_HOMES = {
    "InputError": "paracount_storage.errors",
    "Results": "paracount.runs.results",
    "demo": "paracount.api.demonstration",
    "evaluate": "paracount.api.evaluation",
    "ingest": "paracount.api.ingestion",
    "inspect": "paracount.api.inspection",
    "leishmania": "paracount.api.leishmania.assay",
    "load": "paracount.runs.results",
    "malaria": "paracount.api.malaria.assay",
    "report": "paracount.api.reports",
    "simulate": "paracount.api.simulation",
    "train": "paracount.api.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'paracount' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
