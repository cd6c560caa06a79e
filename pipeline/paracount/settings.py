"""Frozen parameter objects that check themselves, filled from keywords, TOML and `--set`."""

import difflib
import os
import reprlib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from paracount_storage.errors import InputError

Parameters = TypeVar("Parameters", bound="Checked")
_LARGEST_TOML_BYTES = 2**16


def number(default: float | None, low: float, high: float, *, whole: bool = False) -> Any:
    return field(default=default, metadata={"range": (low, high), "type": int if whole else float})


def choice(*options: str) -> Any:
    """The first option is the default."""
    return field(default=options[0], metadata={"options": options})


@dataclass(frozen=True)
class Checked:
    def __post_init__(self) -> None:
        for item in fields(self):
            value, rule = getattr(self, item.name), item.metadata
            if "options" in rule and value not in rule["options"]:
                raise InputError(f"{item.name} must be {' or '.join(rule['options'])}, not {reprlib.repr(value)}")
            if "range" in rule and not (value is None and item.default is None):
                object.__setattr__(self, item.name, _within(item.name, value, rule["type"], *rule["range"]))


def _within(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    try:
        if low <= float(value) <= high and kind(float(value)) == float(value):
            return kind(float(value))
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(
        f"{name} must be a {'whole ' if kind is int else ''}number from {low:g} to {high:g}, not {reprlib.repr(value)}"
    )


def updated[Parameters: "Checked"](parameters: Parameters, changes: Mapping[str, Any]) -> Parameters:
    """A copy with the changes, whose keys may be nested or dotted, as in `published.host_epsilon`."""
    names = [item.name for item in fields(parameters)]
    for key, value in changes.items():
        name, _, rest = key.replace("-", "_").partition(".")
        if name not in names or (rest and not is_dataclass(getattr(parameters, name))):
            likely = difflib.get_close_matches(name, names, 1)
            hint = f"Did you mean {likely[0]}?" if likely else f"The parameters are {', '.join(names)}"
            raise InputError(f"there is no parameter {key}. {hint}")
        current = getattr(parameters, name)
        if isinstance(current, Checked):
            if not rest and not isinstance(value, Mapping):
                raise InputError(f"{name} is a group; set one of its members, such as {name}.{fields(current)[0].name}")
            value = updated(current, {rest: value} if rest else value)
        parameters = replace(parameters, **{name: value})
    return parameters


def configured[Parameters: "Checked"](
    defaults: Parameters, config: str | os.PathLike[str] | None, settings: Mapping[str, Any] | None, **options: Any
) -> Parameters:
    """Options that are not None outrank `settings`, which outrank the TOML file."""
    if config is not None:
        defaults = updated(defaults, _read_toml(Path(config)))
    given = {name: value for name, value in options.items() if value is not None}
    return updated(updated(defaults, settings or {}), given)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_TOML_BYTES + 1)
        if len(content) > _LARGEST_TOML_BYTES:
            raise InputError(f"{path} is larger than the limit of 64 KiB for a file of parameters")
        return tomllib.loads(content.decode("utf-8-sig"))
    except RecursionError:
        raise InputError(f"{path} cannot be read as TOML: it is nested too deeply") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as TOML: {error}") from error
