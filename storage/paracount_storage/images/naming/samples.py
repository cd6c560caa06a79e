"""Which fields are of one sample, and may be pooled: the parts of names that give plate, condition and time."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Sized
from itertools import pairwise

from paracount_storage.images.layouts.assembly import Site
from paracount_storage.images.names import natural_order
from paracount_storage.images.naming.parts import Name, Part, Role
from paracount_storage.images.naming.refusal import unclear_naming
from paracount_storage.images.naming.variation import Column, Difference, columns, sibling_groups
from paracount_storage.images.naming.views import WITHIN_FIELD
from paracount_storage.wells import parse_well

_SITES = (Role.SITE, Role.COUNTER, Role.STAMP)
_LABELS = (Role.WORD, Role.NUMBER, Role.CONDITION, Role.DATE)
_SHORT_DATE = re.compile(r"[12][0-9](0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])")
_HOURS = {"w": 168, "d": 24, "h": 1, "m": 1 / 60, "s": 1 / 3600}


def sites_of(names: Sequence[Name], label: str, prefix: str, *, smears: bool) -> dict[Name, Site]:
    """`label` is the plate of names that give none. `prefix` goes before a plate that a condition names."""
    in_wells = [name for name in names if name.having(Role.WELL)]
    others = [name for name in names if not name.having(Role.WELL)]
    sites = _in_wells(in_wells, label)
    conditions = _conditions(others, smears)
    for name in others:
        plate = prefix + conditions[name] if conditions.get(name) else label
        sites[name] = Site(plate, None, _field(name) or label.rpartition("/")[2], _numbered_time(name))
    for part in (part for name in names for part in name.having(Role.WORD, Role.NUMBER)):
        part.role = Role.REMARK
    return sites


def _field(name: Name) -> str:
    return name.keeping({part for part in name.parts if part.role not in WITHIN_FIELD})


def _numbered_time(name: Name) -> int | None:
    return next((part.number for part in reversed(name.having(Role.TIME))), None)


def _assign_sites(names: Sequence[Name], smears: bool) -> None:
    """Where no word announces the site, it is the last number that varies, or else a last letter."""
    varying = {part for column in columns(names, Role.NUMBER, *_SITES).values() for part in column.values()}
    for name in names:
        last_site = max((place for place, part in enumerate(name.parts) if part.role in _SITES), default=-1)
        after = [part for part in name.parts[last_site + 1 :] if part.role in _LABELS]
        words = {part.start for part in after if part.role is Role.WORD and not re.fullmatch("[a-z]", part.text)}
        numbers = [part for part in after if part.role is Role.NUMBER and part.stop not in words]
        following = [part for part in numbers if part is after[0] and last_site >= 0]
        has_site = last_site >= 0 and not smears and name.parts[last_site] in varying
        numbers = following + ([] if has_site else [part for part in numbers if part in varying][-1:])
        is_letter = after and re.fullmatch("[a-z]" if len(name.parts) > 1 else "[A-Za-z]", after[-1].text)
        for part in numbers + (after[-1:] if is_letter else []):
            part.role = Role.SITE
        for word, number in pairwise(name.parts):
            if word.role is Role.WORD and number in numbers and word.stop == number.start and name.having(Role.WELL):
                word.role = Role.SITE


def _recurs(names: Sequence[Name], *roles: Role) -> bool:
    """Whether two fields would have one name without these parts."""
    return len({name.without(*WITHIN_FIELD, *roles) for name in names}) < len(
        {name.without(*WITHIN_FIELD) for name in names}
    )


def _in_wells(names: Sequence[Name], label: str) -> dict[Name, Site]:
    wells = {name: parse_well(name.having(Role.WELL)[0].text) for name in names}
    of_site = {
        part
        for column in columns(names, Role.SITE, Role.STAMP).values()
        if _is_of_site(column, wells)
        for part in column.values()
    }
    plates = {}
    for name in names:
        for part in name.plate_parts:
            if part.role not in WITHIN_FIELD and part not in of_site and part.value != "well":
                part.role = Role.PLATE
        plates[name] = name.keeping(name.having(Role.PLATE))
        for part in name.having(Role.NUMBER, Role.STAMP):
            part.role = Role.DATE if part.role is Role.STAMP or _SHORT_DATE.fullmatch(part.text) else part.role
    has_site_word = all(name.having(Role.SITE, Role.COUNTER) for name in names)
    _assign_sites(names, smears=False)
    times = _dated_times(names, plates)
    conditions = _conditions_in_wells(names, has_site_word)
    return {
        name: Site(
            "_".join(filter(None, (plates[name] or label, conditions.get(name)))),
            wells[name],
            _field(name),
            times.get(name, _numbered_time(name)),
        )
        for name in names
    }


def _is_of_site(column: Column, wells: dict[Name, str | None]) -> bool:
    """A time stamp that several wells share is the plate's."""
    if next(iter(column.values())).role is Role.SITE:
        return True
    pairs = {(part.value, wells[name]) for name, part in column.items()}
    return len({value for value, _ in pairs}) == len(pairs) and len({well for _, well in pairs}) > 1


def _dated_times(names: Sequence[Name], plates: dict[Name, str]) -> dict[Name, int]:
    """Each round of a plate is a time point. Its wells may be minutes apart, so it ends when a site comes again."""
    by_plate: dict[str, dict[tuple[str, ...], list[Name]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        if dates := name.values(Role.DATE):
            by_plate[plates[name]][dates].append(name)
    times: dict[Name, int] = {}
    for by_date in by_plate.values():
        point, seen = 1, set[tuple[str, ...]]()
        rounds: dict[Name, int] = {}
        for dates in sorted(by_date, key=_chronological):
            sites = {name.without(*WITHIN_FIELD, Role.DATE, Role.COUNTER) for name in by_date[dates]}
            point, seen = (point + 1, sites) if sites & seen else (point, seen | sites)
            rounds |= dict.fromkeys(by_date[dates], point)
        # Pictures that are known by their clock alone are as likely to be sites.
        is_series = point > 1 and (all(name.having(Role.SITE) for name in rounds) or not _minutes_apart(list(by_date)))
        times |= rounds if is_series else {}
        for part in (part for name in rounds for part in name.having(Role.DATE)):
            part.role = Role.TIME if is_series else Role.REMARK
            part.slot = "date"
    return times


def _minutes_apart(stamps: Sequence[tuple[str, ...]]) -> bool:
    digits = [re.sub("[^0-9]", "", "".join(stamp)) for stamp in stamps]
    if any(len(text) < 12 for text in digits) or len({text[:8] for text in digits}) > 1:
        return False
    minutes = sorted(60 * int(text[8:10]) + int(text[10:12]) for text in digits)
    return all(after - before < 10 for before, after in pairwise(minutes))


def _chronological(dates: tuple[str, ...]) -> tuple[float, list[tuple[int, str]]]:
    text = " ".join(dates)
    if match := re.fullmatch(r"([0-9]{2})[-.]([0-9]{2})[-.]([0-9]{2,4})", text):
        text = "".join(match.groups()[::-1])
    spans = [] if "y" in text[:5].strip("day") else re.findall(r"([0-9]+(?:\.[0-9]+)?)([wdhms])", text)
    return sum(float(length) * _HOURS[unit] for length, unit in spans), natural_order(text)


def _conditions_in_wells(names: Sequence[Name], has_site_word: bool) -> dict[Name, str]:
    """What tells apart the images of one site. `has_site_word` is whether a word says which part is the site."""
    if not _recurs(names, *_LABELS):
        return {}
    dividing = set()
    for column in columns(names, Role.WORD, Role.NUMBER).values():
        if groups := sibling_groups(column, set()):
            is_word = column[groups[0][0]].role is Role.WORD
            if not has_site_word and not (is_word and groups[0][0].having(Role.SITE)):
                raise unclear_naming(names, groups[0], column, Difference.CELLS)
    siblings: dict[tuple[str, ...], list[set[str]]] = defaultdict(list)
    for name in names:
        siblings[name.without(*WITHIN_FIELD, *_LABELS)].append(set(name.values(*_LABELS)))
    for labels in siblings.values():
        dividing |= set.union(*labels) - set.intersection(*labels)
    conditions = {}
    for name in names:
        kept = [part for part in name.having(*_LABELS) if part.value in dividing]
        kept += [part for part in name.having(Role.WORD) if any(part.stop == other.start for other in kept)]
        conditions[name] = _as_condition(name, kept)
    return conditions


def _as_condition(name: Name, parts: Sequence[Part]) -> str:
    for part in parts:
        part.role = Role.CONDITION
    return name.keeping(parts).strip("_- .")


def _conditions(names: Sequence[Name], smears: bool) -> dict[Name, str]:
    """Whatever is not the site tells samples apart, unless it is a remark on single pictures."""
    _assign_sites(names, smears)
    placed = [name for name in names if name.having(*_SITES)]
    fields: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for name in names:
        for value in name.values(*_LABELS):
            fields[value].add(name.without(*WITHIN_FIELD))
    remarks = {name: _after_site(name) for name in placed}
    bare = {
        tuple(part.value for part in name.parts if part.role not in WITHIN_FIELD and part not in remarks[name])
        for name in placed
    }
    are_remarks = len(bare) == len({name.without(*WITHIN_FIELD) for name in placed})
    # A remark is the exception. If every picture has a different word, and no code, the words name the samples.
    if not smears and all(_has_unique_word(parts, fields) for parts in remarks.values()):
        are_remarks = False
    labels = {
        name: [
            part
            for part in name.having(*_LABELS)
            if not (are_remarks and part in remarks.get(name, ()) and (smears or len(fields[part.value]) == 1))
        ]
        for name in names
    }
    days = {} if smears else _days(names)
    keys = {name: (*(part.value for part in parts), days.get(name)) for name, parts in labels.items()}
    if len(set(keys.values())) < 2 or (smears and not _several_slides(keys, _recurs(placed, *_LABELS))):
        return {}
    spellings: dict[object, str] = {}
    for name, parts in labels.items():
        spellings.setdefault(keys[name], "_".join(filter(None, (_as_condition(name, parts), days.get(name)))))
    return {name: spellings[key] for name, key in keys.items()}


def _has_unique_word(parts: Sequence[Part], fields: Mapping[str, Sized]) -> bool:
    return all(part.text.isalpha() for part in parts) and any(len(fields[part.value]) == 1 for part in parts)


def _after_site(name: Name) -> list[Part]:
    site = name.having(*_SITES)[0]
    return [part for part in name.having(Role.WORD, Role.NUMBER) if part.start > site.start]


def _days(names: Sequence[Name]) -> dict[Name, str]:
    """Of time stamps that span several days. A camera's own prefix marks one person's pictures of one sample."""
    stamps = {name: part.text for name in names for part in name.having(Role.STAMP) if part.text[0].isdigit()}
    days = {name: re.sub("[^0-9]", "", text)[:8] for name, text in stamps.items()}
    return days if len(set(days.values())) > 1 else {}


def _several_slides(keys: dict[Name, tuple[str | None, ...]], sites_recur: bool) -> bool:
    """A folder of smears is one slide, however its pictures are named, unless the names clearly say otherwise."""
    conditions = {name.values(Role.CONDITION, Role.DATE) for name in keys} - {()}
    sizes = Counter(key for name, key in keys.items() if any(key) and name.having(*_SITES))
    return sites_recur or len(conditions) > 1 or (len(sizes) > 1 and max(sizes.values()) > 1)
