"""The verdict on a run of plates."""

from collections.abc import Iterator

import pandas as pd

from paracount.readouts.wells.compound_notices import best_hits, curve_notices, experiment_notices, hits_headline
from paracount.readouts.wells.infection import FEW_HOSTS_IN_A_WELL
from paracount.readouts.wells.map_notices import layout_notices
from paracount.reporting.notices import (
    Level,
    Notice,
    Run,
    Tables,
    Verdict,
    by_gravity,
    field_notices,
    pixel_sizes,
    places,
)
from paracount_storage.phrases import counted, some
from paracount_storage.plate_maps.words import EMPTY, INFECTED, UNINFECTED

_HIGH_FALSE_INFECTION_PERCENT = 5
_BRING_BACK = "since blur hides parasites. `paracount report --include` brings a field back"
FLAG_WORDS = {
    "out_of_focus": "out of focus",
    "saturated": "overexposed",
    "debris": "with bright debris",
    "clumps": "with clumps of nuclei that could not be counted",
    "low_resolution": "with pixels too coarse to show parasites well",
    "free_parasites": "with no cell stain and so many free parasites that the run cannot tell which cells are infected",
    "too_few_cells": "with hardly any cells",
}
_PATTERNS = {
    "edge": "an edge effect, as {subject} in the outer wells differs from that inside",
    "row_drift": "{subject} drifts from the first row to the last",
    "column_drift": "{subject} drifts from the first column to the last",
}


def plate_verdict(tables: Tables, run: Run) -> Verdict:
    wells = tables["wells"]
    notices = field_notices(tables["fields"], run, "plate", FLAG_WORDS) + _well_notices(wells)
    if sizes := pixel_sizes(run, estimated=True):
        text = f"The files give no pixel size, so it was estimated from the cells as {sizes} um"
        notices.append(Notice("warning", f"{text}. The search for parasites depends on it: give --pixel-size."))
    notices += _calibration_notices(run)
    if "plates" not in tables:
        return _counts_verdict(wells, by_gravity(notices))
    plates, compounds = tables["plates"], tables["compounds"]
    notices += [*layout_notices(tables, run), *_plate_notices(plates, run), *_pattern_notices(plates)]
    notices += [*curve_notices(compounds), *experiment_notices(tables)]
    calls = compounds["call"].value_counts()
    z_primes = plates["z_prime"].dropna()
    figures = {
        "Z'" if len(plates) == 1 else "median Z'": f"{z_primes.median():.2f}" if len(z_primes) else "-",
        **{call: f"{calls.get(call, 0):,}" for call in ("hit", "toxic", "inactive") if len(calls)},
        **({"inconclusive": f"{calls['inconclusive']:,}"} if "inconclusive" in calls else {}),
        "wells counted": f"{plates['wells'].sum():,}",
        "host cells": f"{wells['hosts'].sum():,}",
    }
    level, quality = _quality(plates)
    return Verdict(
        level, f"{hits_headline(compounds)} {quality}".strip(), best_hits(compounds), figures, by_gravity(notices)
    )


def _calibration_notices(run: Run) -> Iterator[Notice]:
    plates = pd.DataFrame(run["calibration"])
    if "apparent_pixel_um" not in plates:
        return
    text = "the cells and parasites contradict the pixel size, and were sought at the size that they show"
    text += ". Check it, since areas still rest on it"
    sizes = plates["pixel_um"].map("{:.3g} um stated, ".format) + plates["apparent_pixel_um"].astype(float).map(
        "about {:.2g} seen".format
    )
    yield from _of_plates("warning", plates, plates["apparent_pixel_um"].notna(), text, sizes)
    text = "the parasites' DNA does not show, so spots were counted on their stain alone"
    yield from _of_plates("note", plates, plates["parasite_dna_visible"].isin([False]), text)
    text = f"spots as faint as those in the {UNINFECTED}s were not counted as parasites"
    yield from _of_plates("note", plates, plates["least_score"] + plates["least_brightness"] > 0, text)


def _counts_verdict(wells: pd.DataFrame, notices: list[Notice]) -> Verdict:
    hosts, infected, parasites, fields = wells[["hosts", "infected_hosts", "parasites", "fields"]].sum(min_count=1)
    hosts = 0 if pd.isna(hosts) else hosts
    figures = {"fields counted": fields, "host cells": hosts, "infected": infected, "parasites in hosts": parasites}
    return Verdict(
        "note" if hosts else "problem",
        _counts_headline(wells[wells["hosts"] > 0]) if hosts else "No host cell was counted.",
        "With a plate map (--plate-map), the report also judges the controls and the compounds.",
        {caption: f"{value:,}" for caption, value in figures.items() if pd.notna(value)},
        notices,
    )


def _counts_headline(wells: pd.DataFrame) -> str:
    """Wells and samples may have been treated differently, so they get no common percentage."""
    hosts, shares = counted(wells["hosts"].sum(), "host cell"), wells["percent_infected"]
    if shares.isna().all():
        return f"{hosts.capitalize()} counted."
    if len(wells) == 1:
        return f"{shares.iloc[0]:.1f}% of {hosts} infected."
    samples = counted(len(wells), "well" if wells["well"].notna().all() else "sample")
    return f"{shares.min():.1f}% to {shares.max():.1f}% infected in {samples}, with {hosts} in all."


def _quality(plates: pd.DataFrame) -> tuple[Level, str]:
    tally = plates["quality"].value_counts()
    level: Level = "problem" if "failed" in tally else "good" if list(tally.index) == ["good"] else "warning"
    if len(plates) > 1:
        parts = [f"{tally[name]:,} {name}" for name in ("good", "marginal", "failed", "unchecked") if name in tally]
        return level, f"Plates: {', '.join(parts)}."
    return level, {
        "good": "The plate's controls separate well.",
        "marginal": "The plate's controls separate only narrowly.",
        "failed": "The plate failed: its controls do not separate.",
        "unchecked": "The plate has too few controls to be checked.",
    }[tally.index[0]]


def _well_notices(wells: pd.DataFrame) -> list[Notice]:
    sparse = wells["too_few_cells"].fillna(False)
    if "role" in wells:
        sparse &= ~wells["role"].isin([EMPTY]) & ~(wells["toxic"].fillna(False) & wells["compound"].notna())
    noun = "well" if wells["well"].notna().any() else "sample"
    cases: list[tuple[Level, pd.Series, str]] = [
        ("warning", sparse, f"with under {FEW_HOSTS_IN_A_WELL} hosts, which makes the figures noisy"),
        ("warning", wells["blurred_fields"] > 0, f"whose blurred fields are left out, {_BRING_BACK}"),
        ("note", wells["excluded_fields"] > 0, "excluded in whole or in part"),
    ]
    return [
        Notice(
            level,
            f"{counted(chosen.sum(), noun)} {text} ({places(wells[chosen], 'plate', 'well')}).",
        )
        for level, chosen, text in cases
        if chosen.any()
    ]


def _plate_notices(plates: pd.DataFrame, run: Run) -> Iterator[Notice]:
    quality, false_infection = plates["quality"], plates["false_infection_percent"]
    inverted = plates["infected_mean"] <= plates["cleared_mean"].fillna(0)
    uncontrolled, z_primes = plates["infected_wells"] == 0, plates["z_prime"].map("Z' {:.2f}".format)
    unjudged = "so its compounds are not judged"
    text = f"the infected controls are no more infected than a cured well, {unjudged}. Check the map's roles"
    yield from _of_plates("problem", plates, inverted, text)
    text = f"Z' is below {run['criteria']['min_z_prime']:g}, {unjudged}. Exclude faulty wells, or lower --min-z-prime"
    yield from _of_plates("problem", plates, (quality == "failed") & ~inverted, text, z_primes)
    yield from _of_plates(
        "problem", plates, uncontrolled, f"no well with the role '{INFECTED}' was counted, {unjudged}"
    )
    text = "Z' needs two infected controls, and two uninfected or two drug controls"
    yield from _of_plates("warning", plates, (quality == "unchecked") & ~uncontrolled, text)
    text = "Z' is below 0.5, so single wells can mislead"
    yield from _of_plates("warning", plates, quality == "marginal", text, z_primes)
    text, high = f"many hosts in {UNINFECTED}s count as infected", false_infection > _HIGH_FALSE_INFECTION_PERCENT
    yield from _of_plates("warning", plates, high, text, false_infection.map("{:.1f}%".format))


def _pattern_notices(plates: pd.DataFrame) -> Iterator[Notice]:
    for name in sorted({name for names in plates["patterns"].dropna() for name in names.split()}):
        subject, _, pattern = name.partition("_")
        text = _PATTERNS[pattern].format(subject="the host count" if subject == "hosts" else subject)
        chosen = plates["patterns"].str.contains(name, na=False)
        yield from _of_plates("warning", plates, chosen, text, plates[name].map("{:+.0f}%".format))


def _of_plates(
    level: Level, plates: pd.DataFrame, chosen: pd.Series, text: str, values: pd.Series | None = None
) -> Iterator[Notice]:
    """A notice that names the chosen plates, if there are any."""
    names = (plates["plate"] if values is None else plates["plate"] + " (" + values + ")")[chosen]
    if len(names):
        yield Notice(level, f"{'Plate' if len(names) == 1 else 'On each of plates'} {some(names)}: {text}.")
