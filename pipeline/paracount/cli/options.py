"""Options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from paracount_storage.errors import InputError

Command = Callable[..., None]

BAD_INPUT, SOME_FIELDS_FAILED = 2, 3

# Text, because a path would lose the second slash of a URL.
Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT", help="Folders, image files, or OME-Zarr stores by path or URL.")
]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="The folder to write.")]
Nuclei = Annotated[str | None, typer.Option(metavar="CH", help="The DNA channel. Not needed if there is one channel.")]
Parasites = Annotated[
    str | None, typer.Option(metavar="CH", help="A parasite stain. Without it, parasites are found in the DNA channel.")
]
PixelSize = Annotated[
    float | None,
    typer.Option(metavar="UM", help="Overrides the file's. With neither, it is estimated from the cells."),
]
ModelFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A model from `train`, in place of the bundled one.")
]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Parameters in TOML.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One parameter; repeat as needed.")
]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Changes speed, never counts.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="One per core by default.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]


def with_options(*groups: Command) -> Callable[[Command], Command]:
    """Give a command that takes `**options` the parameters of each group, a function that only declares them."""

    def extend(command: Command) -> Command:
        declared = [item for function in (command, *groups) for item in inspect.signature(function).parameters.values()]
        named = [item.replace(kind=item.KEYWORD_ONLY) for item in declared if item.kind != item.VAR_KEYWORD]
        command.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
        command.__annotations__ = {item.name: item.annotation for item in named}
        return command

    return extend


def arguments(given: dict[str, Any]) -> dict[str, Any]:
    """A command's `locals()` as the keywords of its Python function."""
    keywords = {**given, **given.get("options", {})}
    keywords.pop("options", None)
    for setting in keywords.get("settings") or []:
        if "=" not in setting:
            raise InputError(f"--set takes KEY=VALUE, not {setting!r}")
    if "settings" in keywords:
        pairs = (setting.partition("=") for setting in keywords["settings"] or [])
        keywords["settings"] = {key.strip(): value.strip() for key, _, value in pairs}
    return keywords
