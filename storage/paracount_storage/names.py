"""What the name of a loose image file says: its channel, field, well and plate."""

import re
from collections.abc import Collection

from paracount_storage.wells import parse_well

_CHANNEL = re.compile(
    r"(ch|channel|w)[0-9]+|dapi|hoechst[0-9]*|draq[57]|dna|nuclei|[ecy]?[gyrcb]fp|fitc|tritc|cy[357]|mcherry|tdtomato"
    r"|texasred|txred|(alexa|af)[0-9]{3}|cellmask|phalloidin|actin|cyto|cytoplasm|parasites?|red|green|blue",
    re.IGNORECASE,
)
_LAST_TOKENS = (
    r"(.+)-(ch[0-9]+)sk1fk1fl1",  # Harmony
    r"(.+)_(w[0-9])[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]+){4}",  # ImageXpress, with a GUID
    r"(.*[0-9])(w[0-9])",
    r"(.+)[_\- ]([^_\- ]+)",
)
# Most telling first. A short or lower-case token is more often a plate (P1), site (s01) or time (t01) than a well.
_WELLS = [
    re.compile(pattern)
    for pattern in (
        r"(?<![A-Za-z0-9])[rR][0-9]{2}[cC][0-9]{2}(?![0-9])",
        r"(?<![A-Za-z0-9])[A-O][0-9]{2}(?![A-Za-z0-9])",
        r"(?<=[_ \-])P[0-9]{2}(?![A-Za-z0-9])",
        r"(?<![^_ ])[A-O][0-9](?![^_ ])",
        r"(?<![^_ ])(?:A[A-F]|[PQRU-Y])[0-9]{2}(?![^_ ])",
        r"(?<![^_ ])(?:[a-eg-o][0-9]{2}|[a-eg-h][0-9])(?![^_ ])",
        r"(?<![^_ ])(?:[STZ][0-9]{2}|[fp][0-9]{1,2}|[i-o][0-9]|(?<=[_ ])P[0-9])(?=[_ ][sf][0-9]+(?![^_ ]))",
    )
]


def file_stem(name: str) -> str:
    return re.sub(r"(\.ome)?\.(tiff?|btf|tf8|png|jpe?g|zarr)$", "", name, flags=re.IGNORECASE)


def split_last_token(stem: str) -> tuple[str, str]:
    for pattern in _LAST_TOKENS:
        if match := re.fullmatch(pattern, stem):
            return match[1], match[2]
    return stem, ""


def is_channel(token: str, named: Collection[str]) -> bool:
    """Whether a trailing token is a usual name for a channel, or one that the user named."""
    return bool(_CHANNEL.fullmatch(token)) or token.casefold() in {name.casefold() for name in named}


def plate_and_well(field: str) -> tuple[str | None, str | None]:
    """The well that a field's name holds, and what stands before it, which is the plate."""
    for pattern in _WELLS:
        for match in pattern.finditer(field):
            if well := parse_well(match[0]):
                return field[: match.start()].rstrip("_- ") or None, well
    return None, None


def natural_order(text: str) -> list[tuple[int, str]]:
    """A key that puts s2 before s10."""
    return [(len(part), part) if k % 2 else (0, part) for k, part in enumerate(re.split("([0-9]+)", text))]
