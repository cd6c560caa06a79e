"""`paracount.inspect`."""

import os
import re
import shlex
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from paracount.options import InputOptions, as_list
from paracount.readouts.experiments.names import likely_reference, read_names
from paracount_storage.errors import InputError
from paracount_storage.images.axes import unnamed_axes
from paracount_storage.images.discovery import find_images
from paracount_storage.images.fields import COLOURS, Field
from paracount_storage.images.layouts.stacks import FileStack
from paracount_storage.images.names import natural_order
from paracount_storage.images.sources import Header

if TYPE_CHECKING:
    import pandas as pd

# Most telling first.
_DNA_STAINS = (r"dapi|hoechst|draq|dna|nucle", r"(?<![0-9])405(?![0-9])")


@dataclass(frozen=True, eq=False)
class Inspection:
    """`summary` is what `--json` prints: `fields`, `gaps`, `left_out`, `namings` and `command`."""

    summary: dict[str, Any]

    @property
    def fields(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.summary["fields"])

    @property
    def gaps(self) -> list[str]:
        """What is missing, beyond the `problems` of each field."""
        return list(self.summary["gaps"])

    @property
    def command(self) -> str | None:
        """The analysis that suits these images, for a shell. Capitals stand for what only the user knows."""
        command: str | None = self.summary["command"]
        return command


def inspect(inputs: Any, **options: Any) -> Inspection:
    """What the inputs hold and what they lack, mostly from metadata alone. `options` are those of `InputOptions`."""
    sources, reading = as_list(inputs), InputOptions(**options)
    found = find_images(sources, smears=None, **reading.for_reading)
    channels: dict[str, dict[str, str]] = defaultdict(dict)
    for field in found.fields:
        if tuple(field.channels) != COLOURS:
            channels[field.plate] |= {name.casefold(): name for name in field.channels}
    headers = list(map(_header, found.fields))
    rows = [_row(field, header, channels[field.plate]) for field, header in zip(found.fields, headers, strict=True)]
    command = _command(sources, reading, found.fields, [header for header in headers if header])
    namings = [
        naming._asdict() | {"parts": [{"text": text, "meaning": meaning} for text, meaning in naming.parts]}
        for naming in found.namings
    ]
    return Inspection(
        {"fields": rows, "gaps": found.gaps, "left_out": found.left_out_files, "namings": namings, "command": command}
    )


def _header(field: Field) -> Header | None:
    for plane in field.channels.values():
        with suppress(InputError):
            return plane.source.header
    return None


def _row(field: Field, header: Header | None, plate_channels: dict[str, str]) -> dict[str, Any]:
    problems = [field.problem] if field.problem else []
    for number, plane in enumerate(() if field.problem else field.channels.values()):
        try:
            # One header a field keeps a large plate quick.
            plane.source.require_files() if number and isinstance(plane.source, FileStack) else plane.require()
        except InputError as error:
            problems.append(str(error))
    if not field.problem and tuple(field.channels) != COLOURS:
        absent = sorted(set(plate_channels) - set(map(str.casefold, field.channels)), key=natural_order)
        problems += [f"channel {plate_channels[key]} is missing" for key in absent]
    return {
        "plate": field.plate,
        "well": field.well,
        "field": field.name,
        "time": field.time,
        "shape": header and list(header.shape),
        "depths": header and header.sizes.get("Z", 1),
        "channels": list(field.channels),
        "pixel_um": header and header.pixel_um,
        "problems": list(dict.fromkeys(problems)),
    }


def _command(sources: list[Any], reading: InputOptions, fields: list[Field], headers: list[Header]) -> str | None:
    if not headers or not all(isinstance(item, str | os.PathLike) for item in sources):
        return None
    paths = [f"./{path}" if path.startswith("-") else path for path in map(os.fspath, sources)]
    names = list(dict.fromkeys(name for field in fields if tuple(field.channels) != COLOURS for name in field.channels))
    options = {
        f"--{name.replace('_', '-')}": str(value) for name, value in reading.for_reading.items() if value is not None
    }
    if any(unnamed_axes(header.sizes) for header in headers):
        options["--axes"] = "LETTERS"
    if len(names) > 1:
        stains = (name for pattern in _DNA_STAINS for name in names if re.search(pattern, name, re.IGNORECASE))
        options["--nuclei"] = next(stains, "DNA_CHANNEL")
    samples = read_names(list(dict.fromkeys(field.plate for field in fields if not field.well))).values()
    if any(one.replicate for one in samples) and len(conditions := dict.fromkeys(one.condition for one in samples)) > 1:
        options["--reference"] = likely_reference(list(conditions))
    words = [word for pair in options.items() for word in pair]
    return shlex.join(["paracount", "leishmania" if names else "malaria", *paths, "-o", "results", *words])
