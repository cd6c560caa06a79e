"""What is said of compounds: their order, their figures in words, and the curves that need attention."""

import re
from collections.abc import Iterator

import pandas as pd

from paracount.readouts.time_points import TIME
from paracount.readouts.wells.qualities import Remark
from paracount.reporting.notices import Level, Notice, Tables, figure, places
from paracount_storage.phrases import counted, some
from paracount_storage.plate_maps.words import SAMPLE

_CALLS = ("hit", "control", "inconclusive", "toxic", "inactive")
_DAYS_AGREE_FOLD = 3
_CURVES = {"ec50": "inhibition", "cc50": "toxicity"}
_ADVICE: dict[Remark, tuple[Level, str]] = {
    Remark.BELL: (
        "warning",
        "The {effect} curve is bell-shaped for {names}. The {figure} comes from the rising part. Check the top doses "
        "for precipitation or missed wells.",
    ),
    Remark.FALLING: (
        "warning",
        "The {effect} falls as the dose rises for {names}, so there is no {figure}. Check the map's doses.",
    ),
    Remark.CONFLICTING: (
        "warning",
        "The wells disagree on whether there is any {effect} for {names}, so there is no {figure}. Test again.",
    ),
    Remark.SCATTERED: (
        "warning",
        "The wells scatter widely about the {effect} curve for {names}, so there is no exact {figure}.",
    ),
    Remark.STEP: (
        "note",
        "No dose is on the slope of the {effect} curve for {names}, so there is no exact {figure}. Test doses in "
        "between.",
    ),
    Remark.IMPRECISE: ("note", "The wells are too few or too noisy for an exact {figure} of {names}."),
}


def ranked(compounds: pd.DataFrame) -> pd.DataFrame:
    """Hits first, the most potent at the top. An EC50 that is only known to exceed a dose shows no potency."""
    keys = compounds.assign(
        order=compounds["call"].map(dict(zip(_CALLS, range(len(_CALLS)), strict=True))).astype(float),
        ec50=compounds["ec50"].mask(compounds["ec50_relation"].isin([">"])),
    )
    return compounds.loc[keys.sort_values(["order", "ec50", "max_inhibition"], ascending=[True, True, False]).index]


def stated(compounds: pd.DataFrame, name: str) -> pd.Series:
    """Each compound's `ec50`, `cc50` or `selectivity` as a value, a bound or a range."""

    def text(value: float, relation: str | None, low: float, high: float) -> str:
        if pd.isna(relation) or relation == "=":
            return figure(value)
        return f"{relation} {figure(value)}" if pd.isna(low) else f"{figure(low)} to {figure(high)}"

    value = "selectivity_index" if name == "selectivity" else name
    rows = compounds[[value, f"{name}_relation", f"{name}_low", f"{name}_high"]].itertuples(index=False)
    return pd.Series([text(*row) for row in rows], compounds.index, "string")


def hits_headline(compounds: pd.DataFrame) -> str:
    calls, hits = compounds["call"], compounds["hit"].sum()
    judged, unclear = calls.isin(set(_CALLS) - {"control"}).sum(), calls.isin(["inconclusive"]).sum()
    if not judged:
        return "No compound could be judged." if (compounds["role"] == SAMPLE).any() else ""
    if len(set(drugs := compounds.get("drug", compounds["compound"])[calls.isin(set(_CALLS) - {"control"})])) < judged:
        found = counted(drugs[compounds["hit"].isin([True])].nunique(), "hit") if hits else "No hit"
        tests = f"in {hits:,} of {counted(judged, 'test')} by strain, condition or time"
        return f"{found} among {counted(drugs.nunique(), 'compound')}, {tests}."
    found = f"{counted(hits, 'hit') if hits else 'No hit'} among {counted(judged, 'compound')}"
    return f"{found}, with {unclear:,} inconclusive." if unclear else f"{found}."


def best_hits(compounds: pd.DataFrame) -> str:
    hits, sentences = ranked(compounds[compounds["hit"]]).head(3), []
    hits = hits.assign(name=_names(hits), potency=stated(hits, "ec50"), selectivity=stated(hits, "selectivity"))
    for hit in hits.itertuples():
        unit = "" if pd.isna(hit.unit) else f" {re.sub('^u(?=M$|g/mL$)', 'µ', hit.unit)}"
        text = f"{hit.max_inhibition:.0f}% inhibition" if pd.isna(hit.ec50) else f"EC50 {hit.potency}{unit}"
        caveats = []
        if pd.notna(hit.ec50) and hit.ec50_relation == "=":
            caveats.append(f"95% interval {figure(hit.ec50_low)} to {figure(hit.ec50_high)}")
        caveats += [counted(hit.experiments, "experiment")] if hit.experiments > 1 else []
        if pd.notna(hit.ec50_remark) and hit.ec50_remark != Remark.COMPLETE:
            caveats.append(f"{hit.ec50_quality} curve: {hit.ec50_remark}")
        text += f" ({'; '.join(caveats)})" if caveats else ""
        text += f", selectivity {hit.selectivity}" if pd.notna(hit.selectivity_index) else ""
        sentences.append(f"{hit.name}: {text}.")
    return " ".join(sentences)


def wells_set_aside(compounds: pd.DataFrame) -> list[str]:
    """Each as PLATE:WELL (compound)."""
    return [
        f"{place} ({name})"
        for curve in _CURVES
        for name, wells in zip(compounds["compound"], compounds[f"{curve}_set_aside"], strict=True)
        if pd.notna(wells)
        for place in wells.split("; ")
    ]


def curve_notices(compounds: pd.DataFrame) -> Iterator[Notice]:
    compounds = ranked(compounds)
    names = _names(compounds)
    if wells := wells_set_aside(compounds):
        text = f"{counted(len(wells), 'well')} set aside for lying far from a rising curve: {some(wells)}"
        yield Notice("warning", f"{text}. compounds.csv lists each one.")
    for curve, effect in _CURVES.items():
        for remark, (level, text) in _ADVICE.items():
            if len(chosen := names[compounds[f"{curve}_remark"].isin([remark])]):
                yield Notice(level, text.format(effect=effect, figure=curve.upper(), names=some(chosen)))
    lone = compounds["hit"] & compounds["ec50_quality"].notna() & (compounds["active_wells"] == 1)
    if lone.any():
        yield Notice("warning", f"The hit rests on a single well for {some(names[lone])}. Test again.")


def experiment_notices(tables: Tables) -> Iterator[Notice]:
    compounds, potency = tables["compounds"], tables["potency"]
    if (apart := compounds["ec50_spread"] > _DAYS_AGREE_FOLD).any():
        names = _names(compounds)[apart] + compounds["ec50_spread"][apart].map(" ({:.1f}-fold)".format)
        yield Notice("warning", f"The EC50 differs between experiments for {some(names)}. potency.csv has each.")
    calls = potency.dropna(subset="call")
    if len(mixed := _names(calls)[calls["hit"].groupby(_names(calls)).transform("nunique") > 1]):
        yield Notice("warning", f"A hit in only some experiments: {some(mixed)}. potency.csv has each.")
    if "reference_drug" in tables:
        drug = tables["reference_drug"]
        fold = drug["ec50"] / drug.groupby("compound")["ec50"].transform("median")
        if (odd := (fold > _DAYS_AGREE_FOLD) | (fold < 1 / _DAYS_AGREE_FOLD)).any():
            text = f"The reference drug's EC50 is over {_DAYS_AGREE_FOLD}-fold from its usual value"
            yield Notice("warning", f"{text} on {some(drug['plate'][odd])}.")
    if "cherry_picks" in tables and len(doubtful := tables["cherry_picks"].query("not stands_out")):
        text = f"{counted(len(doubtful), 'hit well')} ({places(doubtful, 'plate', 'well')}) may be due"
        yield Notice("warning", f"{text} to noise or to a row or column. cherry_picks.csv lists the others first.")


def _names(compounds: pd.DataFrame) -> pd.Series:
    if TIME not in compounds:
        return compounds["compound"]
    return compounds["compound"] + (" at t" + compounds[TIME].astype("string")).fillna("")
