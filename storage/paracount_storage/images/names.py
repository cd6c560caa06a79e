"""What can be told of an image from its name alone: its stem, well and plate."""

import re

from paracount_storage.images.formats import IMAGE_SUFFIXES
from paracount_storage.wells import parse_well

_ENDING = re.compile(rf"(\.ome)?({'|'.join(map(re.escape, (*IMAGE_SUFFIXES, '.zarr')))})$", re.IGNORECASE)
_LAST_TOKENS = (
    r"(.*[0-9])(w[0-9])",
    r"(.+)[_\- ]([^_\- ]+)",
)
_SITE_FOLLOWS = r"(?=[_ \-](?:[sf]|(?i:site|field|fld|pos))[_ ]?[0-9])"
# Most telling first. A short or lower-case token is more often a plate (P1), site (s01) or time (t01) than a well.
_WELLS = [
    re.compile(pattern)
    for pattern in (
        r"(?<![A-Za-z0-9])[rR][0-9]{2}[cC][0-9]{2}(?![0-9])",
        r"(?:(?<=(?i:well))|(?<=(?i:well)[_ \-]))[A-Pa-p][0-9]{1,2}(?![a-z0-9])",
        r"(?<![A-Za-z0-9])[A-P][0-9]{1,2}(?=-Site)",
        rf"^[A-P]_[0-9]{{2}}{_SITE_FOLLOWS}",
        r"(?<![A-Za-z0-9])[A-O][0-9]{2}(?![A-Za-z0-9])",
        r"(?<![A-Za-z0-9])[A-P][0-9]{2}(?=[sf][0-9])",
        r"(?<=[_ \-])P[0-9]{2}(?![A-Za-z0-9])",
        r"(?<![^_ ])[A-O][0-9](?![^_ ])",
        r"(?<![^_ ])(?:A[A-F]|[PQRU-Y])[0-9]{2}(?![^_ ])",
        r"(?<![^_ ])(?!c[0-9]+_z[0-9])(?:[a-eg-o][0-9]{2}|[a-eg-h][0-9])(?![^_ ])",
        r"(?<![^_ ])(?:[STZ][0-9]{2}|[fp][0-9]{1,2}|[i-o][0-9]|(?<=[_ ])P[0-9])(?=[_ ][sf][0-9]+(?![^_ ]))",
    )
]


def file_stem(name: str) -> str:
    return _ENDING.sub("", name)


def valid_text(name: str) -> str:
    """A file name need not be UTF-8, but what is written in tables must be."""
    try:
        return name.encode().decode()
    except UnicodeEncodeError:
        return name.encode(errors="surrogateescape").decode("latin-1")


def split_last_token(stem: str) -> tuple[str, str]:
    for pattern in _LAST_TOKENS:
        if match := re.fullmatch(pattern, stem):
            return match[1], match[2]
    return stem, ""


def find_well(name: str, not_in_rows: str = "") -> re.Match[str] | None:
    """`not_in_rows` are letters that are known to stand for something else."""
    matches = (match for pattern in _WELLS for match in pattern.finditer(name))
    return next((match for match in matches if match[0][0] not in not_in_rows and parse_well(match[0])), None)


def plate_and_well(field: str) -> tuple[str | None, str | None]:
    """The well that a field's name holds, and what stands before it, which is the plate."""
    if not (match := find_well(field)):
        return None, None
    return re.sub(r"(?i:[_\- ]*well)?[_\- ]*$", "", field[: match.start()]) or None, parse_well(match[0])


def is_accessory(name: str) -> bool:
    """Converters keep a slide's label and overview, which can identify a patient, as further images."""
    return name.casefold().removesuffix(" image").rpartition(" - ")[2] in ("label", "macro", "thumbnail", "overview")


def natural_order(text: str) -> list[tuple[int, str]]:
    """A key that puts s2 before s10."""
    return [(len(part), part) if k % 2 else (0, part) for k, part in enumerate(re.split("([0-9]+)", text))]
