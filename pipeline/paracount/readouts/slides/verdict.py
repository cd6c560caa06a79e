"""The verdict on a run of blood smears."""

from typing import Any

import pandas as pd

from paracount.readouts.slides.parasitaemia import FEW_CELLS, uneven_slides
from paracount.reporting.notices import Notice, Run, Tables, Verdict, by_gravity, field_notices, figure, places
from paracount_storage.phrases import counted, some

RESEARCH_ONLY = "For research use only, not for diagnosis."
# About the rate of false finds in uninfected smears from a new laboratory. See docs/accuracy.md.
_LIGHT_PERCENT = 2
_FLAG_WORDS = {
    "too_thick": "too thick to count",
    "not_a_smear": "not recognised as a thin smear",
}


def slide_verdict(tables: Tables, run: Run) -> Verdict:
    slides, fields = tables["slides"], tables["fields"]
    read = slides[slides["red_cells"].fillna(0) > 0]
    positive = read[read["parasites"] > 0]
    if read.empty:
        headline, detail = "No red cell was counted.", ""
    elif len(slides) == 1:
        headline, detail = _one_slide(next(read.itertuples()))
    else:
        light = (positive["parasitaemia"] < _LIGHT_PERCENT).sum()
        doubt = f", on {light:,} of them no more than debris can give" if light else ""
        headline = f"Parasites found on {len(positive):,} of {counted(len(read), 'slide')} counted{doubt}."
        highest = positive.nlargest(3, "parasitaemia")
        listed = ", ".join(f"{slide.slide} ({figure(slide.parasitaemia)}%)" for slide in highest.itertuples())
        detail = listed and f"Highest parasitaemia: {listed}."
    totals = {"fields": "fields", "red_cells": "red cells", "infected_red_cells": "infected", "parasites": "parasites"}
    figures = {caption: f"{int(slides[column].sum()):,}" for column, caption in totals.items()}
    notices = field_notices(fields, run, "slide", _FLAG_WORDS) + _slide_notices(slides, fields)
    return Verdict("problem" if read.empty else "note", headline, detail, figures, by_gravity(notices))


def _one_slide(slide: Any) -> tuple[str, str]:
    low, high, cells = figure(slide.parasitaemia_low), figure(slide.parasitaemia_high), int(slide.red_cells)
    if not slide.parasites:
        return f"No parasite found in {counted(cells, 'red cell')}.", f"That shows only a parasitaemia below {high}%."
    sexual = f", and {counted(int(slide.gametocytes), 'gametocyte')}" if slide.gametocytes else ""
    species = "" if pd.isna(slide.species) else f" Species: {slide.species}."
    doubt = " Debris alone can give so few." if slide.parasitaemia < _LIGHT_PERCENT else ""
    return (
        f"Parasitaemia {figure(slide.parasitaemia)}%{sexual}.{doubt}",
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
    if (light := ((slides["parasites"] > 0) & (slides["parasitaemia"] < _LIGHT_PERCENT)).isin([True])).any():
        advice = "Debris alone can give so few, so check them in the gallery."
        notices.append(Notice("warning", f"Under {_LIGHT_PERCENT}% infected: {some(slides['slide'][light])}. {advice}"))
    if (sparse := (slides["too_few_cells"] & (slides["parasitaemia"] < _LIGHT_PERCENT)).isin([True])).any():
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
