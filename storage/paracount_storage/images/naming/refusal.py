"""What to say when a part of the names stays unclear."""

import re
import shlex
from collections.abc import Sequence

from paracount_storage.errors import InputError
from paracount_storage.images.naming.parts import Name, Part, Role
from paracount_storage.images.naming.variation import Column, Difference, columns
from paracount_storage.phrases import some

_FINDINGS = {
    Difference.STAIN: "show the same cells",
    Difference.PLANE: "show the same cells",
    Difference.UNEVENLY: "show the same cells in some files and not in others",
    Difference.CELLS: "are of one well",
}
_PLACEHOLDERS = {
    Role.WELL: "well",
    Role.CHANNEL: "channel",
    Role.DEPTH: "z",
    Role.TIME: "time",
    **dict.fromkeys((Role.SITE, Role.COUNTER, Role.STAMP, Role.NUMBER), "field"),
    **dict.fromkeys((Role.WORD, Role.CONDITION, Role.DATE), "condition"),
}


def unclear_naming(
    names: Sequence[Name], siblings: Sequence[Name], column: Column, difference: Difference
) -> InputError:
    """`siblings` differ only in `column`, one of the slots of `names`."""
    example = siblings[0]
    part = column[example]
    numbered = part.text[-1].isdigit() and part.role is not Role.STAMP
    meanings = {"field": "separate fields", "condition": "samples to be counted apart"}
    if difference in (Difference.STAIN, Difference.PLANE):
        meanings = {"z": "planes in depth", "time": "time points"} if numbered else {"condition": meanings["condition"]}
        meanings = (
            {"channel": "channels"} | meanings if difference is Difference.STAIN else meanings | {"channel": "channels"}
        )
    first, *others = meanings
    files = some((name.file.path.name if name.file else name.text for name in siblings), 4)
    advice = " If they are channels, give the files of a field one name that ends in the channel's, as in f1_DAPI."
    return InputError(
        f"{files} {_FINDINGS[difference]}, and their names do not say what "
        f"{some((column[name].text for name in siblings), 3)} stand for. If they are {meanings[first]}, pass\n"
        f"  --pattern {shlex.quote(_pattern(names, example, part, first))}\n"
        f"In place of that {{{first}}}, write {', or '.join(f'{{{key}}} for {meanings[key]}' for key in others)}."
        + advice
        * (difference is Difference.UNEVENLY)
    )


def _pattern(names: Sequence[Name], example: Name, ambiguous: Part, meaning: str) -> str:
    varying = {column.get(example) for column in columns(names, *Role).values()}
    plate = example.plate_parts
    whole_plate = bool(plate) and not any(part is ambiguous or part.role in (Role.CHANNEL, Role.SITE) for part in plate)
    pattern, end = ("{plate}", plate[-1].stop) if whole_plate else ("", 0)
    for part in example.parts[len(plate) if whole_plate else 0 :]:
        separator, end = example.spelling[end : part.start], part.stop
        pattern += separator.replace("/", "*/")
        key = meaning if part is ambiguous else _PLACEHOLDERS.get(part.role)
        if part is not ambiguous and part not in varying and part.role not in (Role.WELL, Role.CHANNEL):
            pattern += part.text
        elif key is None:
            pattern += "*"
        else:
            # A keyword stays where the number is all that is wanted, or where nothing else divides two parts.
            keyword = re.sub("[0-9]*$", "", part.text) if part.text[-1].isdigit() else ""
            stays = key in ("z", "time") or (not separator and part.start and key != "well")
            pattern += (keyword if stays else "") + f"{{{key}}}"
    return pattern + example.spelling[end:]
