"""The verdict on a run of blood smears."""

from typing import Any

import pandas as pd

from paracount.readouts.slides.calls import FEWEST_CELLS_FOR_NEGATIVE, NEGATIVE, POSITIVE, UNSURE
from paracount.readouts.slides.parasitaemia import FEW_CELLS, uneven_slides
from paracount.reporting.notices import Notice, Run, Tables, Verdict, by_gravity, field_notices, figure, places
from paracount_storage.phrases import counted, some

RESEARCH_ONLY = "For research use only, not for diagnosis."
# Below this, a few hundred cells give no useful figure.
_LIGHT_PERCENT = 2
FLAG_WORDS = {
    "too_thick": "too thick to count",
    "not_a_smear": "not recognised as a thin smear",
}


def slide_verdict(tables: Tables, run: Run) -> Verdict:
    slides, fields = tables["slides"], tables["fields"]
    read = slides[slides["red_cells"].fillna(0) > 0]
    positive = read[read["call"] == POSITIVE]
    if read.empty:
        headline, detail = "No red cell was counted.", ""
    elif len(slides) == 1:
        headline, detail = _one_slide(next(read.itertuples()))
    else:
        calls = ", ".join(f"{(slides['call'] == call).sum():,} {call}" for call in (POSITIVE, NEGATIVE, UNSURE))
        headline = f"{counted(len(slides), 'slide')}: {calls}."
        highest = positive.nlargest(3, "parasitaemia")
        listed = ", ".join(f"{slide.slide} ({figure(slide.parasitaemia)}%)" for slide in highest.itertuples())
        detail = listed and f"Highest parasitaemia: {listed}."
    totals = {
        "fields": "fields counted",
        "red_cells": "red cells",
        "infected_red_cells": "infected",
        "parasites": "parasites",
    }
    figures = {caption: f"{int(slides[column].sum()):,}" for column, caption in totals.items()}
    notices = field_notices(fields, run, "slide", FLAG_WORDS) + _slide_notices(slides, fields)
    return Verdict("problem" if read.empty else "note", headline, detail, figures, by_gravity(notices))


def _one_slide(slide: Any) -> tuple[str, str]:
    low, high, cells = figure(slide.parasitaemia_low), figure(slide.parasitaemia_high), int(slide.red_cells)
    if slide.call != POSITIVE:
        found = (
            f"{counted(int(slide.parasites), 'find')}, which could be false,"
            if slide.parasites
            else "no parasite found"
        )
        return (
            f"{slide.call.capitalize()}: {found} in {counted(cells, 'red cell')}.",
            f"That rules out a parasitaemia above {figure(slide.parasitaemia_ruled_out, 2)}%, but not a lighter one.",
        )
    sexual = f", and {counted(int(slide.gametocytes), 'gametocyte')}" if slide.gametocytes else ""
    species = "" if pd.isna(slide.species) else f" Species: {slide.species}."
    return (
        f"Positive: parasitaemia {figure(slide.parasitaemia)}%{sexual}.",
        f"95% interval {low} to {high}%, in {cells:,} red cells of {counted(slide.fields, 'field')}.{species}",
    )


def _slide_notices(slides: pd.DataFrame, fields: pd.DataFrame) -> list[Notice]:
    notices = []
    unread = slides["red_cells"].fillna(0) == 0
    if unread.any():
        notices.append(
            Notice("problem", f"No red cell was counted, so there is no result, for {some(slides['slide'][unread])}.")
        )
    if (uncounted := slides["uncounted_parasites"] > 0).any():
        total = counted(slides["uncounted_parasites"].sum(), "parasite")
        notices.append(
            Notice("warning", f"Flagged fields of {some(slides['slide'][uncounted])} hold {total}, not counted above.")
        )
    if (doubted := (slides["call"] == UNSURE) & (slides["parasites"] > 0).isin([True])).any():
        advice = "Look at them in the gallery, or confirm one in `paracount review`."
        text = f"The finds on {some(slides['slide'][doubted])} could be debris or lone dots, or a light infection"
        notices.append(Notice("warning", f"{text}. {advice}"))
    if (few := (slides["call"] == UNSURE) & (slides["red_cells"] < FEWEST_CELLS_FOR_NEGATIVE).isin([True])).any():
        text = f"To be called negative a slide needs {FEWEST_CELLS_FOR_NEGATIVE:,} red cells"
        notices.append(Notice("note", f"{text}, and there are fewer on {some(slides['slide'][few])}."))
    if (
        sparse := (
            slides["too_few_cells"] & (slides["call"] == POSITIVE) & (slides["parasitaemia"] < _LIGHT_PERCENT)
        ).isin([True])
    ).any():
        text = f"Too few red cells to measure a light infection on {some(slides['slide'][sparse])}"
        notices.append(Notice("warning", f"{text}. Add fields until there are {FEW_CELLS:,}."))
    if uneven := uneven_slides(fields):
        text = f"The fields of {some(uneven)} differ too much to be of one film, and are pooled as one"
        notices.append(Notice("problem", f"{text}. If they are of several patients, give each a folder."))
    left_out = (fields["status"] == "ok") & ~fields["counted"].isin([True]) & ~fields["excluded"]
    for chosen, cause in ((left_out, "left out of the counts because of a flag"), (fields["excluded"], "excluded")):
        if chosen.any():
            where = places(fields[chosen], "slide", "field")
            notices.append(Notice("note", f"{counted(chosen.sum(), 'field')} {cause} ({where})."))
    return notices
