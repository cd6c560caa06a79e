"""paracount counts parasites in microscope images.

Each function is imported on first use, so that `paracount --help` does not wait for NumPy.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from paracount.assays import ASSAYS

if TYPE_CHECKING:
    from paracount.commands import demo as demo
    from paracount.commands import evaluate as evaluate
    from paracount.commands import load as load
    from paracount.commands import report as report
    from paracount.commands import simulate as simulate
    from paracount.reviewing.commands import review as review
    from paracount.reviewing.commands import train as train
    from paracount.run.ingestion import ingest as ingest
    from paracount.run.inspection import inspect as inspect
    from paracount.run.results import Results as Results
    from paracount_storage.errors import InputError as InputError
    from paracount_storage.errors import ResultWarning as ResultWarning

    leishmania: Callable[..., Results]
    malaria: Callable[..., Results]

__version__ = "0.1.0"

_HOMES = {
    **dict.fromkeys(("InputError", "ResultWarning"), "paracount_storage.errors"),
    "Results": "paracount.run.results",
    **dict.fromkeys(("demo", "evaluate", "load", "report", "simulate"), "paracount.commands"),
    **dict.fromkeys(("review", "train"), "paracount.reviewing.commands"),
    "ingest": "paracount.run.ingestion",
    "inspect": "paracount.run.inspection",
}
__all__ = [*_HOMES, *ASSAYS]


def __getattr__(name: str) -> Any:
    if name in ASSAYS:
        from paracount.commands import counting_function

        return counting_function(ASSAYS[name])
    if name not in _HOMES:
        raise AttributeError(f"module 'paracount' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*_HOMES, *ASSAYS, "__version__"]
