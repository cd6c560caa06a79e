"""Which column of a plate map holds what: as the user says, else by its heading, else by its values."""

import re
import shlex
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

import numpy as np
import pandas as pd

from paracount_storage.errors import InputError
from paracount_storage.phrases import some
from paracount_storage.plate_maps import doses
from paracount_storage.plate_maps.words import (
    CONDITION,
    IGNORE,
    INFECTED,
    MEANINGS,
    SAMPLE,
    UNINFECTED,
    UserMeanings,
    heading_key,
    is_condition,
    role_named,
    standard_headings,
    unit_in_heading,
    user_meaning,
)
from paracount_storage.typed_tables import is_blank

MAP_COLUMNS = ("well", "role", "compound", "concentration", "unit", "exclude")
# Headings that often hold the roles, but as often something else.
_MAYBE_ROLES = ("type", "control", "controls", "content", "condition", "sample type")
_STOCK = re.compile("stock|source|src|mother|intermediate")


def parse_meanings(given: str | Iterable[str] | Mapping[str, str] | None) -> dict[str, str]:
    """Meanings by heading, from texts such as `Menge=concentration` or from a mapping."""
    if isinstance(given, Mapping):
        given = [f"{heading}={meaning}" for heading, meaning in given.items()]
    user_meanings = {}
    for text in [given] if isinstance(given, str) else given or ():
        heading, _, meaning = (" ".join(part.split()) for part in text.rpartition("="))
        if not heading or meaning.casefold() not in MEANINGS:
            raise InputError(f"--map-column takes HEADING=MEANING, not {text!r}. The meanings: {', '.join(MEANINGS)}")
        user_meanings[heading] = meaning.casefold()
    return user_meanings


def option(heading: str, meaning: str) -> str:
    return f"--map-column {shlex.quote(f'{heading}={meaning}')}"


def meanings_by_heading(headings: Iterable[str], user_meanings: UserMeanings) -> dict[str, str]:
    """The user's meanings for these headings, under the map's spelling of each."""
    return {heading: meaning for heading in headings if (meaning := user_meaning(heading, user_meanings))}


def check_user_meanings(user_meanings: UserMeanings, headings: Iterable[str], name: str) -> None:
    keys = {heading_key(heading): heading for heading in headings}
    for heading in user_meanings:
        if heading_key(heading) not in keys:
            raise InputError(f"{name} has no column {heading}. It has {some(keys.values(), 30)}")
    meanings = [meaning for meaning in user_meanings.values() if meaning not in (CONDITION, IGNORE)]
    if twice := [heading for heading, meaning in user_meanings.items() if meanings.count(meaning) > 1]:
        raise InputError(f"--map-column gives {some(twice)} the same meaning, which only one column can have")


def chosen_headings(texts: Mapping[str, set[str]], user_meanings: UserMeanings) -> dict[str, str]:
    """By standard name, the heading to read. `texts` are each column's values."""
    filled = [heading for heading, values in texts.items() if not all(map(is_blank, values))]
    # A dispenser writes every column, whether or not it has anything to put there.
    chosen = standard_headings(texts, user_meanings) | standard_headings(
        [*filled, *meanings_by_heading(texts, user_meanings)], user_meanings
    )
    for heading in (heading for heading in filled if heading not in chosen.values()):
        roles = {role_named(text) for text in texts[heading] if not is_blank(text)}
        certain = heading.casefold() in _MAYBE_ROLES or (SAMPLE in roles and None not in roles)
        if certain and roles & {INFECTED, UNINFECTED} and not user_meaning(heading, user_meanings):
            chosen.setdefault("role", heading)
    for number in "23":
        # With no column of doses beside it, `Drug B` is as likely to hold them.
        partner = chosen.get(f"compound {number}")
        if not partner or (f"concentration {number}" not in chosen and numbers_in(texts[partner])):
            chosen = {name: heading for name, heading in chosen.items() if not name.endswith(number)}
    return chosen


def other_columns(wells: pd.DataFrame) -> list[str]:
    """Those that pass through as text and could say something of a well besides its place."""
    places = standard_headings(wells.columns)
    skipped = {*MAP_COLUMNS, "plate", "layout", places.get("row"), places.get("column")}
    return [heading for heading in wells.columns if heading not in skipped]


def numbers_in(texts: Iterable[str]) -> dict[str, float]:
    """Roughly, the number in each text. Empty unless most have one, since a column may say `vehicle` among them."""
    typed = {text: doses.split_dose(text)[0].replace(",", ".") for text in texts if not is_blank(text)}
    numbers = {
        text: float(number)
        for text, number in typed.items()
        if re.fullmatch(r"-?[0-9]{0,30}\.?[0-9]{1,30}([eE][-+]?[0-9]{1,2})?", number)
    }
    return numbers if 2 * len(numbers) > len(typed) else {}


def missing_doses(wells: pd.DataFrame, user_meanings: UserMeanings, name: str) -> str | None:
    """The column that plainly holds the doses that these wells lack. One that only may hold them is refused."""
    samples = wells[wells["role"] == SAMPLE]
    named, undosed = samples["compound"].notna().any(), not (samples["concentration"] > 0).any()
    if named:
        samples = samples[samples.groupby("compound")["concentration"].transform("nunique") <= 1]
    compounds = samples["compound"].fillna("")
    certain: list[str] = []
    possible: list[str] = []
    for heading in other_columns(wells):
        texts = samples[heading].dropna().unique()
        if user_meaning(heading, user_meanings) or standard_headings([heading]).keys() & {
            "compound 2",
            "concentration 2",
        }:
            continue
        if not (numbers := numbers_in(texts)) or is_condition(heading, texts):
            continue
        values = samples[heading].map(numbers).astype(float)
        levels = values.groupby(compounds).nunique().max()
        stock, says_dose = bool(_STOCK.search(heading.casefold())), _reads_like_a_dose(heading)
        has_unit = unit_in_heading(heading) or any(doses.is_unit(doses.split_dose(text)[1]) for text in texts)
        dose_like = (has_unit or (says_dose and named)) and not stock
        controls = wells[heading][wells["role"] == INFECTED].dropna()
        in_controls = any(numbers_in(controls.unique()).values())  # As an ingredient of the medium is.
        if dose_like and named and undosed and not in_controls and (levels > 1 or says_dose):
            (certain if says_dose or levels > 2 else possible).append(heading)
        elif (dose_like and levels > 2) or (named and undosed and _is_dilution_series(values, compounds)):
            possible.append(heading)
    if len(certain) == 1 and "log" not in certain[0].casefold():
        return certain[0]
    if doubtful := certain or possible:
        first = doubtful[0]
        raise InputError(
            f"{name} has a column that looks like doses, but it is not clear that it gives each compound's "
            f"concentration in the well: {some(doubtful)}. If it does, add {option(first, 'concentration')}. Otherwise "
            f"add {option(first, CONDITION)} to keep its values apart, or {option(first, IGNORE)} to pool them"
            + ("" if named else f". No column names the compounds: add {option('HEADING', 'compound')}")
        )
    return None


def _reads_like_a_dose(heading: str) -> bool:
    """Only a unit, or a word near enough to be a misspelling or a cognate."""
    words = re.findall(r"[^\W\d_]{4,}", heading.casefold())
    near = any(get_close_matches(word, ("concentration", "conc", "dose", "dosage", "dosis"), 1, 0.75) for word in words)
    return doses.is_unit(heading.strip("()[] ")) or (near and (len(words) == 1 or bool(unit_in_heading(heading))))


def _is_dilution_series(values: pd.Series, compounds: pd.Series) -> bool:
    """Whether most compounds' values rise by like factors, as doses do and the numbers of rows or replicates do not."""
    if values.dropna().is_unique and compounds.nunique() > 1:
        return False
    verdicts = []
    several = values.groupby(compounds).transform("nunique") > 3
    for _, series in values[several & (values != 0)].dropna().groupby(compounds):
        levels = np.unique(series)
        if len(levels) > 3:
            steps = np.diff(levels if levels[0] < 0 else np.log10(levels))  # Negative values are logarithms already.
            verdicts.append(0.12 < steps.min() > steps.max() / 3.5 and (levels[0] < 0 or np.ptp(np.diff(levels)) > 0))
    return 2 * sum(verdicts) > len(verdicts)
