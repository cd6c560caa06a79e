"""What the headings and the roles of a plate map mean, however they are spelt."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from paracount_storage.doses import is_unit

INFECTED, UNINFECTED, DRUG, SAMPLE, EMPTY = ROLES = (
    "infected control",
    "uninfected control",
    "drug control",
    "sample",
    "empty",
)

# Where a map has two headings of one meaning, the earlier here has it, and the other is passed through.
_HEADINGS = {
    "well": "well, wells, well id, well position, well name, well address, destination well, position",
    "row": "row, well row, plate row",
    "column": "column, col, well column, well col, plate column",
    "plate": "plate, barcode, plate barcode, assay plate barcode, plate id, plate name, destination plate barcode",
    "layout": "plate map name, plate map, layout, layout name, map",
    "compound": "compound, compounds, compound name, compound id, cpd, cmpd, drug, drugs, drug name, treatment, "
    "inhibitor, sample, sample name, sample id",
    "concentration": "concentration, concentrations, conc, final concentration, final conc, dose, doses, "
    "compound concentration, drug concentration",
    "unit": "unit, units, concentration unit, concentration units, conc unit, conc units, dose unit, dose units",
    "role": "role, roles, well role, well type, control type",
    "exclude": "exclude, excluded, omit",
}
_ROLE_WORDS = {
    INFECTED: "infected, infection, infected untreated, untreated infected, vehicle, untreated, dmso",
    UNINFECTED: "uninfected, non infected, not infected, no infection, mock, mock infected, no parasites, cells only",
    DRUG: "drug, reference, reference drug, reference compound",
    SAMPLE: "sample, samples, test, compound, test compound, treated, treatment",
    EMPTY: "empty, blank, unused, no cells",
}


def _key(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


_MEANINGS = {
    _key(word): (name, rank) for name, words in _HEADINGS.items() for rank, word in enumerate(words.split(","))
}
_ROLES = {_key(word): role for role, words in _ROLE_WORDS.items() for word in words.split(",")}


def split_heading(heading: str) -> tuple[str, str]:
    """The words of a heading, and the unit that ends it as in `Conc. (nM)` or `dose_uM`."""
    if match := re.fullmatch(r"(.*?)[(\[](.*)[)\]]", heading):
        return match[1], match[2].strip()
    match = re.fullmatch(r"([a-z .]+?|[a-z_]+?)(?: in)?[ _,/]+([^ ]+)", heading, re.IGNORECASE)
    return (match[1], match[2]) if match and is_unit(match[2]) else (heading, "")


@lru_cache(maxsize=4096)
def _meaning(heading: str) -> tuple[str, int] | None:
    heading = re.sub(r"(?i)^metadata[ _]", "", heading)
    with_unit = _MEANINGS.get(_key(split_heading(heading)[0]))
    return with_unit if with_unit and with_unit[0] == "concentration" else _MEANINGS.get(_key(heading))


def standard_headings(headings: Iterable[str]) -> dict[str, str]:
    """By standard name, the heading that has that meaning."""
    ranked = sorted((meaning, heading) for heading in headings if (meaning := _meaning(heading)))
    return {name: heading for (name, _), heading in reversed(ranked)}


def same_meaning(first: str, second: str) -> bool:
    return first.casefold() == second.casefold() or (bool(_meaning(first)) and _meaning(first) == _meaning(second))


@lru_cache(maxsize=4096)
def role_named(text: str) -> str | None:
    return _ROLES.get(re.sub("controls?|ctrl|wells?$", "", _key(text)))
