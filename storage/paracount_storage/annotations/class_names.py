"""What the name of a marked object means. A name has a meaning only if every word of it has one, and they agree."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

PARASITE, HOST, DOUBTFUL, OTHER = "parasite", "host", "doubtful", "other"
_LONGEST_NAME = 200

_INFECTED = r"infected|parasiti[sz]ed|positive"
_NEGATED = rf"(parasites?|amastigotes?|malaria|plasmodium|infection|{_INFECTED})"
_UNINFECTED = rf"(no|non|not|un|without) ?{_NEGATED}|{_NEGATED} (free|negative)|negative|neg|healthy|normal"
_ARTEFACT = r"art[ei]facts?|debris|dust|dirt|background|noise|(stain )?(deposits?|precipitates?)"
_STAGES = {
    "ring": r"rings?( (stage |form )?troph(ozoite)?s?)?",
    "trophozoite": r"trophozoites?|trophs?|tro",
    "schizont": r"schizonts?|schiz?",
    "gametocyte": r"(micro|macro)? ?gametocytes?|gam(et)?",
}
_SPECIES = {
    "falciparum": r"p?falciparum|p ?f",
    "vivax": r"p?vivax|p ?v",
    "ovale": r"p?ovale|p ?o",
    "malariae": r"p?malariae|p ?m",
}
# Each is tried in this order, so a phrase comes before the words in it.
_SMEAR_WORDS = {
    "uninfected": _UNINFECTED,
    "doubt": r"ignored?|difficult|doubt(ful)?|uncertain|unsure|not sure|unclear|possible|suspect(ed)?|\?",
    "other": rf"{_ARTEFACT}|white (blood )?cells?|wbcs?|leu[ck]ocytes?|(neutro|eosino|baso)phils?|platelets?"
    r"|(lympho|mono|thrombo|schisto)cytes?|cabot rings?|howell jolly( body| bodies)?",
    "red cell": r"red (blood )?cells?|rbcs?|erythrocytes?|reticulocytes?",
    **_STAGES,
    **_SPECIES,
    "another species": r"non falciparum|knowlesi|berghei|yoelii|chabaudi|mixed",
    "parasite": rf"parasites?|plasmodium|malaria|irbcs?|{_INFECTED}",
    "": r"cells?|stage|form|early|late|young|mature|immature|male|female|asexual|p|spp?|with|of",
}
_CULTURE_WORDS = {
    "state": rf"{_UNINFECTED}|{_INFECTED}|with (parasites?|amastigotes?)",
    "other": _ARTEFACT,
    "parasite": r"parasites?|amastigotes?|leishmania|(t |trypanosoma )?cruzi"
    r"|(l )?(donovani|infantum|amazonensis|mexicana|braziliensis)|(l|(?<=leishmania)) ?major",
    "host": r"hosts?|macrophages?|cells?",
    "nucleus": r"nucleus|nuclei",
    "": r"(intra|extra) ?cellular|spp?",
}


class Meaning(NamedTuple):
    """The stage and the species are empty where the name does not say."""

    role: str
    stage: str = ""
    species: str = ""


def _words(name: str) -> str:
    """In lower case, each followed by a space. A sign such as a question mark or a closing minus is a word."""
    text = re.sub(r"^[0-9]+[_.:)-] *(?=[^\W\d])", "", unicodedata.normalize("NFKC", name).strip())
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    text = re.sub(r"(?<=\w) ?[-\u2010-\u2014] ?(?=\w)|[_.,:/()]", " ", text)
    return "".join(f"{word} " for word in re.findall(r"\w+|\S", text))


def _kinds_of_words(name: str, vocabulary: Mapping[str, str]) -> set[str] | None:
    """None if any word is outside the vocabulary."""
    if len(name) > _LONGEST_NAME:
        return None
    words, start, kinds = _words(name), 0, set()
    while start < len(words):
        matches = ((kind, re.compile(f"({pattern}) ").match(words, start)) for kind, pattern in vocabulary.items())
        kind, match = next(((kind, match) for kind, match in matches if match), ("", None))
        if not match:
            return None
        kinds.add(kind)
        start = match.end()
    return kinds - {""}


@lru_cache(maxsize=1024)
def smear_meaning(name: str) -> Meaning | None:
    """Of a class of boxes in a blood smear, or None if it is not understood."""
    if not (kinds := _kinds_of_words(name, _SMEAR_WORDS)):
        return None
    if "doubt" in kinds:
        return Meaning(DOUBTFUL)
    if kinds <= {"uninfected", "other", "red cell"}:
        return Meaning(OTHER)
    # "Vivax red cell" can be an infected cell, or any cell of that patient.
    if kinds & {"uninfected", "other"} or ("red cell" in kinds and not kinds & {"parasite", *_STAGES}):
        return None
    stages, species = kinds & set(_STAGES), kinds & {*_SPECIES, "another species"}
    return Meaning(PARASITE, _only(stages), _only(species) if species <= set(_SPECIES) else "")


def _only(names: set[str]) -> str:
    return next(iter(names)) if len(names) == 1 else ""


@lru_cache(maxsize=1024)
def culture_role(name: str) -> str | None:
    """`HOST`, `PARASITE` or `OTHER` for a type of marker in the infection assay, or None if it is not understood."""
    kinds = _kinds_of_words(name, _CULTURE_WORDS)
    if not kinds or kinds == {"state"}:
        return None
    if kinds <= {"host", "nucleus", "state"}:
        return HOST
    if kinds <= {"parasite", "nucleus"}:
        return PARASITE
    return OTHER if kinds == {"other"} else None
