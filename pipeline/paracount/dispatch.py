"""Commands that serve every assay hand over to a module of the same name in the assay's own package."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any

from paracount_storage.errors import InputError

ASSAYS = ("leishmania", "malaria")


def for_assay(assay: str, module: str, function: str, options: Mapping[str, Any]) -> Callable[..., Any]:
    """The assay's function, with the options that were given. Another assay's option is refused, not ignored."""
    if assay not in ASSAYS:
        raise InputError(f"there is no assay {assay!r}: choose {' or '.join(ASSAYS)}")
    homes = {"training": "training.course", "evaluation": "training.evaluation", "demonstration": "simulation.demo"}
    home = homes.get(module, "simulation.plate" if assay == "leishmania" else "simulation.slides")
    own = getattr(import_module(f"paracount.assays.{assay}.{home}"), function)
    given = {name: value for name, value in options.items() if value is not None}
    if foreign := [name for name in given if name not in inspect.signature(own).parameters]:
        raise InputError(f"--{foreign[0].replace('_', '-')} does not apply to {assay}")
    return partial(own, **given)
