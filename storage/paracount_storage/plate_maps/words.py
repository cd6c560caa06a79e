"""What the headings and the roles of a plate map mean, however they are spelt."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from paracount_storage.plate_maps.doses import is_unit

INFECTED, UNINFECTED, DRUG, SAMPLE, EMPTY = ROLES = (
    "infected control",
    "uninfected control",
    "drug control",
    "sample",
    "empty",
)

CONDITION, IGNORE = "condition", "ignore"
MEANINGS = (
    *("well", "row", "column", "plate", "role", "compound", "concentration", "unit", "exclude"),
    *("compound 2", "concentration 2", "unit 2", CONDITION, IGNORE),
)
# What the user says that columns mean, by heading.
# By heading, the meanings that --map-column gives.
UserMeanings = Mapping[str, str]

# Where a map has two headings of one meaning, the earlier here has it, and the other is passed through.
_HEADINGS = {
    "well": "well, wells, well id, well position, well name, well address, destination well, dest well, "
    "dispensed well, position",
    "row": "row, well row, plate row, dispensed row",
    "column": "column, col, well column, well col, plate column, dispensed col",
    "plate": "plate, barcode, plate barcode, assay plate barcode, plate id, plate name, destination plate barcode, "
    "destination plate name, destination plate",
    "layout": "plate map name, plate map, layout, layout name, map",
    "compound": "compound, compounds, compound name, compound id, cpd, cmpd, drug, drugs, drug name, treatment, "
    "inhibitor, sample, sample name, sample id, fluid name",
    "concentration": "concentration, concentrations, conc, final concentration, final conc, dose, doses, "
    "compound concentration, drug concentration, compound conc, drug conc, drug dose, destination concentration, "
    "dispensed concentration, dispensed conc",
    "unit": "unit, units, concentration unit, concentration units, conc unit, conc units, dose unit, dose units, "
    "destination concentration units, destination concentration unit",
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
# Wells that differ in one of these need controls of their own.
_ORGANISMS = (
    "strain, parasite strain, isolate, species, parasite, cell line, cell type, host, host cell, moi, genotype, "
    "parasite line"
)
_TIMES = "time, time point, timepoint, duration, incubation, incubation time, exposure time, treatment time, hpi, dpi"
_DURATION_UNIT = r"(?:h|hrs?|hours?|hpi|d|days?|dpi|min|minutes?)"
_DURATION = re.compile(rf"t? ?[0-9]+(?:[.,][0-9]+)? ?{_DURATION_UNIT}|day ?[0-9]+", re.IGNORECASE)
_ORDINALS = {"1": "1", "a": "1", "first": "1", "2": "2", "b": "2", "second": "2", "3": "3", "c": "3", "third": "3"}


@lru_cache(maxsize=4096)
def heading_key(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold()) or text


def _keys(words: str) -> set[str]:
    return set(map(heading_key, words.split(",")))


_MEANINGS = {
    heading_key(word): (name, rank) for name, words in _HEADINGS.items() for rank, word in enumerate(words.split(","))
}
_ROLES = {heading_key(word): role for role, words in _ROLE_WORDS.items() for word in words.split(",")}
_UNINFECTED, _INFECTED = (
    re.compile("|".join(key for key in _ROLES if _ROLES[key] == role)) for role in (UNINFECTED, INFECTED)
)
_CONTROL = f"(?:{_UNINFECTED.pattern}|{_INFECTED.pattern})"
_UNTREATED = re.compile(f"{_CONTROL}(?:{_CONTROL}|cells|macrophages|only|alone|with|and)*")
_STRENGTH = re.compile(r"[0-9][0-9.,]* ?%")


def _plain_heading(heading: str) -> str:
    """`u M` is not molar."""
    return re.sub(r"(?<![^\W_])([muμnp])[ _]M\b", r"\1M", unicodedata.normalize("NFKC", heading))


def split_heading(heading: str) -> tuple[str, str]:
    """The words of a heading, and the unit that ends it as in `Conc. (nM)` or `dose_uM`."""
    heading = _plain_heading(heading)
    if match := re.fullmatch(r"(.*?)[(\[](.*)[)\]]", heading):
        return match[1], match[2].strip()
    match = re.fullmatch(r"([a-z0-9 .]+?|[a-z0-9_]+?)(?: in)?[ _,/]+([^ ]+)", heading, re.IGNORECASE)
    return (match[1], match[2]) if match and is_unit(match[2]) else (heading, "")


def unit_in_heading(heading: str) -> str:
    """A unit of concentration anywhere in it, as in `[drug] uM`."""
    last = split_heading(heading)[1]
    words = re.findall(r"[^\W\d_]+(?:/[^\W\d_]+)?", _plain_heading(heading).removesuffix(f"({last})"))
    # As typed, `mm`, `nm` and `pm` are lengths and times, and a lone M is a unit only at the end.
    units = (word for word in (last, *words) if is_unit(word) and word not in ("mm", "nm", "pm", "m"))
    return next((unit for unit in units if unit != "M" or unit == last), "")


@lru_cache(maxsize=4096)
def _meaning(heading: str) -> tuple[str, int] | None:
    heading = re.sub(r"(?i)^metadata[ _]", "", heading)
    if plain := _plain_meaning(heading):
        return plain
    # As in `compound_2`, `Drug B conc (uM)` or `second drug`.
    for word in re.finditer(r"[0-9]+|[^\W\d_]+", heading):
        number = _ORDINALS.get(word[0].casefold())
        rest = number and _plain_meaning((heading[: word.start()] + heading[word.end() :]).replace("__", "_"))
        if rest and rest[0] in ("compound", "concentration", "unit"):
            return (rest[0], rest[1] + 100) if number == "1" else (f"{rest[0]} {number}", rest[1])
    return None


def _plain_meaning(heading: str) -> tuple[str, int] | None:
    with_unit = _MEANINGS.get(heading_key(split_heading(heading)[0]))
    return with_unit if with_unit and with_unit[0] == "concentration" else _MEANINGS.get(heading_key(heading))


def user_meaning(heading: str, user_meanings: UserMeanings | None) -> str | None:
    return next(
        (meaning for key, meaning in (user_meanings or {}).items() if heading_key(key) == heading_key(heading)), None
    )


def _ranked_meaning(heading: str, user_meanings: UserMeanings | None) -> tuple[str, int] | None:
    meaning = user_meaning(heading, user_meanings)
    return None if meaning in (CONDITION, IGNORE) else (meaning, -1) if meaning else _meaning(heading)


def standard_headings(headings: Iterable[str], user_meanings: UserMeanings | None = None) -> dict[str, str]:
    """By standard name, the heading that has that meaning."""
    ranked = sorted((meaning, heading) for heading in headings if (meaning := _ranked_meaning(heading, user_meanings)))
    return {name: heading for (name, _), heading in reversed(ranked)}


def identity(heading: str, user_meanings: UserMeanings) -> object:
    """Equal for two headings that a map cannot have both of."""
    return _ranked_meaning(heading, user_meanings) or heading.casefold()


def names_an_organism(heading: str) -> bool:
    return heading_key(heading).removeprefix("metadata") in _keys(_ORGANISMS)


def is_condition(heading: str, values: Collection[str]) -> bool:
    """Whether wells that differ in this column are different experiments, whatever their results."""
    words, unit = split_heading(heading)
    key = heading_key(words).removeprefix("metadata")
    numeric = all(re.fullmatch(r"[0-9]{1,4}([.,][0-9]{1,2})?", value) for value in values)
    if key in ("line", CONDITION):  # A line may be one of the file, or a row of the plate.
        return not numeric and not all(len(value) == 1 for value in values)
    timed = key in _keys(_TIMES) or bool(re.fullmatch(_DURATION_UNIT, unit))
    # A lone 1d or 2h is as likely a compound's number or a place in a rack.
    durations = all(map(_DURATION.fullmatch, values)) and any(len(value) > 2 for value in values)
    return names_an_organism(heading) or (timed and numeric) or durations


@lru_cache(maxsize=4096)
def role_named(text: str) -> str | None:
    """Also of a phrase such as `uninfected cells + 0.5% DMSO`, if it says nothing but that."""
    key = re.sub("controls?|ctrl|wells?$", "", heading_key(_STRENGTH.sub("", text)))
    if _UNTREATED.fullmatch(key):
        return UNINFECTED if _UNINFECTED.search(key) else INFECTED
    return _ROLES.get(key)


def doubt_about(compound: str) -> str | None:
    """Why a name in place of a compound, which gives no role, cannot be taken for a sample either."""
    if re.fullmatch(r"(pos|neg)((itive|ative)(controls?|ctrl)?|controls?|ctrl)|controls?|ctrl", heading_key(compound)):
        return "which laboratories use for opposite things"
    if re.search(r"(?i)\b(un|non|not)[ -]?infected", compound):
        return "which would pass for a cure if it were a sample"
    return None
