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
    INFECTED: "infected, infection, vehicle, solvent, untreated, non treated, not treated, no treatment, no drug, dmso",
    UNINFECTED: "uninfected, non infected, not infected, no infection, mock, mock infected, no parasites, cells only, "
    "cells alone, macrophages only, macrophages alone",
    DRUG: "drug, reference, reference drug, reference compound",
    SAMPLE: "sample, samples, test, compound, test compound, treated, treatment",
    EMPTY: "empty, blank, unused, no cells",
}
# Wells that differ in one of these are different experiments.
_CONDITIONS = "strain, parasite strain, isolate, species, parasite, cell line, cell type, host, host cell, moi"


def _key(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


_MEANINGS = {
    _key(word): (name, rank) for name, words in _HEADINGS.items() for rank, word in enumerate(words.split(","))
}
_ROLES = {_key(word): role for role, words in _ROLE_WORDS.items() for word in words.split(",")}
_UNINFECTED, _INFECTED = (
    re.compile("|".join(key for key in _ROLES if _ROLES[key] == role)) for role in (UNINFECTED, INFECTED)
)
_CONTROL = f"(?:{_UNINFECTED.pattern}|{_INFECTED.pattern})"
_UNTREATED = re.compile(f"{_CONTROL}(?:{_CONTROL}|cells|macrophages|only|alone|with|and)*")
_STRENGTH = re.compile(r"[0-9][0-9.,]* ?%")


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


def conditions_among(headings: Iterable[str]) -> list[str]:
    known = set(map(_key, _CONDITIONS.split(",")))
    return [heading for heading in headings if _key(heading).removeprefix("metadata") in known]


def same_meaning(first: str, second: str) -> bool:
    return first.casefold() == second.casefold() or (bool(_meaning(first)) and _meaning(first) == _meaning(second))


@lru_cache(maxsize=4096)
def role_named(text: str) -> str | None:
    """Also of a phrase such as `uninfected cells + 0.5% DMSO`, if it says nothing but that."""
    key = re.sub("controls?|ctrl|wells?$", "", _key(_STRENGTH.sub("", text)))
    if _UNTREATED.fullmatch(key):
        return UNINFECTED if _UNINFECTED.search(key) else INFECTED
    return _ROLES.get(key)


def doubt_about(compound: str) -> str | None:
    """Why a name in place of a compound, which gives no role, cannot be taken for a sample either."""
    if re.fullmatch(r"(pos|neg)((itive|ative)(controls?|ctrl)?|controls?|ctrl)|controls?|ctrl", _key(compound)):
        return "which laboratories use for opposite things"
    if re.search(r"(?i)\b(un|non|not)[ -]?infected", compound):
        return "which would pass for a cure if it were a sample"
    return None
