"""Turn declared options into the parameters that Typer reads."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

from paracount.options import Option, Options
from paracount_storage.errors import InputError

Command = Callable[..., None]


def with_options(command: Command, groups: Iterable[type[Options]]) -> Command:
    """`command` takes the options of all `groups` as keywords, and gets only those that the user gave."""
    options = {option.name: option for group in groups for option in group.declared()}
    positional = [item for item in inspect.signature(command).parameters.values() if item.kind != item.VAR_KEYWORD]

    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in options}
        command(
            **arguments, **{name: _parsed(options[name], value) for name, value in given.items() if value is not None}
        )

    parameters = [*(item.replace(kind=item.KEYWORD_ONLY) for item in positional), *map(_parameter, options.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {item.name: item.annotation for item in parameters}
    run.__doc__ = command.__doc__
    return run


def described(option: Option) -> str:
    return (
        option.help if option.default is None or option.kind is bool else f"{option.help} [default: {option.default}]"
    )


def _parameter(option: Option) -> inspect.Parameter:
    kind: Any = list[str] if option.kind in (list, dict) else option.kind
    declaration = typer.Option(option.flag, metavar=option.metavar or None, help=described(option), show_default=False)
    annotation = Annotated[kind | None, declaration]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _parsed(option: Option, value: Any) -> Any:
    if option.kind is not dict:
        return value
    for pair in value:
        if "=" not in pair:
            raise InputError(f"{option.flag} takes {option.metavar}, not {pair!r}")
    return {key.strip(): text.strip() for key, _, text in (pair.rpartition("=") for pair in value)}
