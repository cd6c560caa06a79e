"""Wells that hold several compounds. Each mixture gets a name of its own, and so a curve."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from paracount_storage.plate_maps.doses import in_usual_unit
from paracount_storage.plate_maps.words import EMPTY, INFECTED, UNINFECTED, role_named

Row = dict[str, Any]
# Rounded doses put the wells of one ratio a few percent apart.
_SAME_RATIO = 1.08


def one_row_each(wells: Sequence[list[Row]]) -> list[Row]:
    """A row for each well, given one for each thing that was put in it."""
    contents = [rows if len(rows) == 1 else _active(rows) for rows in wells]
    mixtures: dict[frozenset[str], list[int]] = defaultdict(list)
    for number, rows in enumerate(contents):
        if len(rows) > 1:
            mixtures[frozenset(row["compound"] for row in rows)].append(number)
    result = [rows[0] for rows in contents]
    for numbers in mixtures.values():
        for number, row in zip(numbers, _named([contents[number] for number in numbers]), strict=True):
            result[number] = row
    return result


def _active(rows: list[Row]) -> list[Row]:
    """Without the vehicle, and with the doses of a compound that was added twice summed."""
    if without_infection := [row for row in rows if row["role"] in (UNINFECTED, EMPTY)]:
        return without_infection[:1]
    active: dict[str, Row] = {}
    for row in rows:
        if row["compound"] and row["concentration"] != 0 and role_named(row["compound"]) != INFECTED:
            if earlier := active.get(row["compound"]):
                (first, unit), (second, other) = _dose(earlier), _dose(row)
                row = row | {"concentration": first + second if unit == other else float("nan"), "unit": unit}
            active[row["compound"]] = row
    return list(active.values()) or [next((row for row in rows if row["compound"]), rows[0])]


def _dose(row: Row) -> tuple[float, str | None]:
    return in_usual_unit(row["concentration"], row["unit"])


def _named(wells: list[list[Row]]) -> list[Row]:
    """The compound with the most doses gives the curve, and the others join its name."""
    by_name = [{row["compound"]: row for row in rows} for rows in wells]
    levels = {name: len({_label(rows[name]) for rows in by_name}) for name in by_name[0]}
    main, *others = sorted(levels, key=lambda name: -levels[name])
    labels = [" + ".join(_label(rows[name]) for name in others) for rows in by_name]
    if len(others) == 1:
        first, second = levels
        ratios = _ratios([(rows[first], rows[second]) for rows in by_name])
        if ratios and 2 * len(set(ratios)) <= len(set(labels)):
            main, labels = first, [f"{second} (1:{ratio:.3g})" for ratio in ratios]
    return [rows[main] | {"compound": f"{main} + {label}"} for rows, label in zip(by_name, labels, strict=True)]


def _label(row: Row) -> str:
    value, unit = _dose(row)
    return f"{row['compound']} {value:.4g} {unit or ''}".strip() if value > 0 else str(row["compound"])


def _ratios(pairs: list[tuple[Row, Row]]) -> list[float]:
    """Of the second dose to the first, for compounds that were diluted together. Empty if they do not compare."""
    doses = [(*_dose(first), *_dose(second)) for first, second in pairs]
    if not all(first > 0 and second > 0 and unit == other for first, unit, second, other in doses):
        return []
    ratios = [second / first for first, _, second, _ in doses]
    groups: list[list[float]] = []
    for ratio in sorted(ratios):
        if not groups or ratio > groups[-1][0] * _SAME_RATIO:
            groups.append([])
        groups[-1].append(ratio)
    medians = {ratio: group[len(group) // 2] for group in groups for ratio in group}
    return [medians[ratio] for ratio in ratios]
