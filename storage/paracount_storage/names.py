"""What the name of a loose image file says: its channel, depth, time, field, well and plate."""

import re
from collections.abc import Collection

from paracount_storage.formats import IMAGE_SUFFIXES
from paracount_storage.wells import parse_well

_CHANNEL = re.compile(
    r"(ch|channel|w)[0-9]+|dapi|hoechst[0-9]*|draq[57]|dna|nuclei|[ecy]?[gyrcb]fp|fitc|tritc|cy[357]|mcherry|tdtomato"
    r"|texasred|txred|(alexa|af)[0-9]{3}|cellmask|phalloidin|actin|cyto|cytoplasm|parasites?|red|green|blue",
    re.IGNORECASE,
)
_ENDING = re.compile(rf"(\.ome)?({'|'.join(map(re.escape, (*IMAGE_SUFFIXES, '.zarr')))})$", re.IGNORECASE)
_LAST_TOKENS = (
    r"(.*[0-9])(w[0-9])",
    r"(.+)[_\- ]([^_\- ]+)",
)
# Most telling first. A short or lower-case token is more often a plate (P1), site (s01) or time (t01) than a well.
_WELLS = [
    re.compile(pattern)
    for pattern in (
        r"(?<![A-Za-z0-9])[rR][0-9]{2}[cC][0-9]{2}(?![0-9])",
        r"(?<![A-Za-z0-9])[A-O][0-9]{2}(?![A-Za-z0-9])",
        r"(?<=Well)[A-P][0-9]{1,2}(?![A-Za-z0-9])",
        r"(?<=[_ \-])P[0-9]{2}(?![A-Za-z0-9])",
        r"(?<![^_ ])[A-O][0-9](?![^_ ])",
        r"(?<![^_ ])(?:A[A-F]|[PQRU-Y])[0-9]{2}(?![^_ ])",
        r"(?<![^_ ])(?!c[0-9]+_z[0-9])(?:[a-eg-o][0-9]{2}|[a-eg-h][0-9])(?![^_ ])",
        r"(?<![^_ ])(?:[STZ][0-9]{2}|[fp][0-9]{1,2}|[i-o][0-9]|(?<=[_ ])P[0-9])(?=[_ ][sf][0-9]+(?![^_ ]))",
    )
]


def file_stem(name: str) -> str:
    return _ENDING.sub("", name)


def split_last_token(stem: str) -> tuple[str, str]:
    for pattern in _LAST_TOKENS:
        if match := re.fullmatch(pattern, stem):
            return match[1], match[2]
    return stem, ""


def is_channel(token: str, named: Collection[str]) -> bool:
    """Whether a trailing token is a usual name for a channel, or one that the user named."""
    return bool(_CHANNEL.fullmatch(token)) or token.casefold() in {name.casefold() for name in named}


def _find_well(field: str) -> re.Match[str] | None:
    return next((match for pattern in _WELLS for match in pattern.finditer(field) if parse_well(match[0])), None)


def plate_and_well(field: str) -> tuple[str | None, str | None]:
    """The well that a field's name holds, and what stands before it, which is the plate."""
    if not (match := _find_well(field)):
        return None, None
    return field[: match.start()].removesuffix("Well").rstrip("_- ") or None, parse_well(match[0])


def split_step(stem: str, letter: str) -> tuple[str, int | None]:
    """The name without its last token such as `_z03` or `_t1`, and that token's number. T01 can also be a well."""
    matches = list(re.finditer(rf"[_\- ]{letter}([0-9]{{1,6}})(?![^_\- ])", stem, re.IGNORECASE))
    if not matches or ((well := _find_well(stem)) and well.end() == matches[-1].end()):
        return stem, None
    return stem[: matches[-1].start()] + stem[matches[-1].end() :], int(matches[-1][1])


def is_accessory(name: str) -> bool:
    """Converters keep a slide's label and overview, which can identify a patient, as further images."""
    return name.casefold().removesuffix(" image").rpartition(" - ")[2] in ("label", "macro", "thumbnail", "overview")


def natural_order(text: str) -> list[tuple[int, str]]:
    """A key that puts s2 before s10."""
    return [(len(part), part) if k % 2 else (0, part) for k, part in enumerate(re.split("([0-9]+)", text))]
