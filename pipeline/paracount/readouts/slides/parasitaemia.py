"""Parasitaemia and the species call of each slide."""

import math

import numpy as np
import pandas as pd

from paracount.readouts.exclusions import rows_among
from paracount.readouts.intervals import share_interval
from paracount.readouts.slides.calls import POSITIVE, SENSITIVITY, call_slides, false_rates
from paracount.reporting.notices import Run

COUNTS = ("red_cells", "infected_red_cells", "parasites", "rings", "trophozoites", "schizonts", "gametocytes")
FORMULAS = {
    "parasitaemia": "100 x infected_red_cells / red_cells",
    "parasites_per_ul": "5,000,000 x infected_red_cells / red_cells",
}
_RED_CELLS_PER_UL, FEW_CELLS = 5_000_000, 2000
_FALCIPARUM, _OTHER = "falciparum", "non-falciparum"
# A slide's parasites share its stain and its faults, so n of them count as the square root of n witnesses.
_ENOUGH_EVIDENCE = 0.6
_FEWEST_OF_EACH, _LEAST_SHARE_OF_EACH, _CLEAR_EVIDENCE = 5, 0.3, 1.0
# In multiples of the binomial variance, which the fields of one film exceed a little.
_UNEVEN_VARIANCE, _UNLIKELY = 4, 0.001


def counted_smears(fields: pd.DataFrame) -> pd.Series:
    """Which fields go into their slides' figures."""
    return (
        fields["status"].isin(["ok"])
        & (fields["flags"].isna() | fields["included"] & fields["red_cells"].notna())
        & ~fields["excluded"]
    ).astype(bool)


def with_parasitaemia(counts: pd.DataFrame) -> pd.DataFrame:
    infected, cells = counts[["infected_red_cells", "red_cells"]].to_numpy(float, na_value=np.nan).T
    return counts.assign(parasitaemia=100 * infected / np.where(cells > 0, cells, np.nan))


def pool_slides(fields: pd.DataFrame, parasites: pd.DataFrame, run: Run) -> pd.DataFrame:
    """Counts are pooled over the fields that could be read, before dividing."""
    counted, done = fields["counted"].isin([True]), fields["status"] == "ok"
    parts = fields[list(COUNTS)].astype("Int64").where(counted)
    parts = parts.assign(
        fields=counted,
        failed_fields=~done,
        flagged_fields=done & ~counted,
        uncounted_parasites=fields["parasites"].where(~counted).fillna(0).astype(int),
    )
    by_slide, names = parts.groupby(fields["slide"], sort=False), ["infected_red_cells", "red_cells"]
    slides = by_slide.sum(min_count=1)
    infected, cells = parts[names].to_numpy(float, na_value=np.nan).T
    low, high = share_interval(infected, cells, by_slide.ngroup().to_numpy())
    infected, cells = slides[names].to_numpy(float, na_value=np.nan).T
    calls = {slide: call_species(found) for slide, found in parasites.groupby("slide", sort=False)}
    slides = slides[["fields", "failed_fields", "flagged_fields", *COUNTS, "uncounted_parasites"]].assign(
        parasitaemia=100 * infected / cells,
        parasitaemia_low=100 * low,
        parasitaemia_high=100 * high,
        # WHO's thin-film count (MM-SOP-09) is of infected cells, however many parasites each holds.
        parasites_per_ul=pd.array(np.round(_RED_CELLS_PER_UL * infected / cells), "Int64"),
        species=pd.array([calls.get(slide) for slide in slides.index], "string"),
        too_few_cells=~(cells >= FEW_CELLS),
    )
    slides = slides.reset_index()
    call = call_slides(slides, parasites[rows_among(parasites, fields[counted], ["slide", "field"])], false_rates(run))
    return slides.assign(
        species=slides["species"].mask((call != POSITIVE) & slides["species"].notna(), "undetermined"),
        call=call,
        parasitaemia_ruled_out=np.where(call == POSITIVE, np.nan, np.minimum(100 * high / SENSITIVITY, 100)),
    )


def uneven_slides(fields: pd.DataFrame) -> list[str]:
    """Slides whose fields differ in parasitaemia more than one film's do, as when a folder holds several patients."""
    uneven = []
    for slide, members in fields[fields["counted"].isin([True])].groupby("slide", sort=False):
        cells, infected = members[["red_cells", "infected_red_cells"]].to_numpy(float).T
        expected, degrees = cells * infected.sum() / cells.sum(), len(members) - 1
        if degrees and 0 < infected.sum() < cells.sum():
            from scipy.special import chdtri  # Late, since it is slow to load.

            pearson = ((infected - expected) ** 2 / (expected * (1 - expected / cells))).sum()
            if pearson > max(_UNEVEN_VARIANCE * degrees, chdtri(degrees, _UNLIKELY)):
                uneven.append(slide)
    return uneven


def call_species(parasites: pd.DataFrame) -> str:
    """The most that the evidence supports: a species, `non-falciparum`, `mixed` or `undetermined`."""
    named = parasites[parasites["species"] != "undetermined"]
    groups = named["species"].where(named["species"] == _FALCIPARUM, _OTHER)
    clear = groups[named["species_evidence"] >= _CLEAR_EVIDENCE].value_counts()
    if len(clear) == 2 and clear.min() >= max(_FEWEST_OF_EACH, _LEAST_SHARE_OF_EACH * clear.sum()):
        return "mixed"
    for names in (named["species"], groups):
        totals = named["species_evidence"].groupby(names).agg(math.fsum)
        if len(totals) and 2 * totals.max() - totals.sum() >= _ENOUGH_EVIDENCE * math.sqrt(len(parasites)):
            return str(totals.idxmax())
    return "undetermined"
