"""Commands that serve both assays hand over to one of two functions."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from paracount_storage.errors import InputError


def for_assay(
    assay: str, functions: Mapping[str, Callable[..., Any]], options: Mapping[str, Any]
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The assay's function, and the options that were given. Another assay's option is refused, not ignored."""
    if assay not in functions:
        raise InputError(f"there is no assay {assay!r}: choose {' or '.join(functions)}")
    given = {name: value for name, value in options.items() if value is not None}
    if foreign := [name for name in given if name not in inspect.signature(functions[assay]).parameters]:
        raise InputError(f"--{foreign[0].replace('_', '-')} does not apply to {assay}")
    return functions[assay], given
