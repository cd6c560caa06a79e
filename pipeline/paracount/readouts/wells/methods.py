"""A paragraph for a paper, saying what this run did."""

from paracount.readouts.wells.compound_notices import wells_set_aside
from paracount.readouts.wells.imported import IMPORTED
from paracount.reporting.methods import default_method, opening
from paracount.reporting.notices import Run, Tables
from paracount_storage.phrases import counted

_MEASURES = {"infection_index": "infection index", "percent_infected": "percentage of infected cells"}


def plate_methods(tables: Tables, run: Run) -> str:
    settings, wells = run["settings"], tables["wells"]
    channels = settings["channels"]
    paper = "the method of Neves et al. (Cytometry A, 2014, doi:10.1002/cyto.a.22465)"
    border = "left out with their parasites" if settings["border"] == "drop" else "kept"
    excluded = (wells["excluded_fields"] > 0).sum()
    blurred, included = wells["blurred_fields"].sum(), tables["fields"]["included"].sum()
    counting = [
        opening(run, paper if settings["method"] == "published" else default_method(run)),
        f"Host cells were found from their nuclei{' and a cell stain' if channels['cytoplasm'] else ''}, "
        f"and parasites from {'a parasite stain' if channels['parasites'] else 'their DNA'}.",
        f"Cells at the edge of a field were {border}, "
        f"and a cell with at least {counted(settings['min_parasites'], 'parasite')} was taken as infected.",
    ]
    imported = [f"Counts that were made by other means were summarised with paracount {run['paracount_version']}."]
    sentences = [
        *(imported if settings["method"] == IMPORTED else counting),
        f"Counts from {counted(wells['fields'].sum(), 'field')} were pooled by well. The infection index is the "
        "percentage of infected cells multiplied by the mean number of parasites per infected cell.",
        "A well's 95% intervals are score intervals, widened for the differences between its fields.",
        f"Fields of {counted(excluded, 'well')} were excluded by the user." if excluded else "",
        f"The user brought back {counted(included, 'field')} whatever the focus." if included else "",
        f"For being out of focus, {counted(blurred, 'field')} counted towards viability only." if blurred else "",
    ]
    return " ".join(filter(None, sentences + (_screen_methods(tables, run) if "plates" in tables else [])))


def _screen_methods(tables: Tables, run: Run) -> list[str]:
    plates, compounds, criteria = tables["plates"], tables["compounds"], run["criteria"]
    if not plates["infected_wells"].any():
        return []
    cleared = " or ".join(f"the mean of its {role}s" for role in plates["cleared_control"].dropna().unique())
    least_selectivity = criteria["min_selectivity"]
    failed, fitted = (plates["quality"] == "failed").sum(), compounds["ec50_quality"].notna().any()
    return [
        f"On each plate, the {_MEASURES[criteria['measure']]} was scaled between the mean of its infected controls "
        f"{'of the same condition ' if 'controls_of' in plates else ''}"
        f"(0% inhibition) and {cleared or 'zero'} (100%), and viability was the number of host cells per field "
        "relative to the infected controls.",
        "Plate quality was assessed by Z' = 1 - 3 (SD1 + SD2) / |mean1 - mean2| between these controls."
        if plates["z_prime"].notna().any()
        else "",
        f"Plates whose controls were inverted, or whose Z' and robust Z' were both below {criteria['min_z_prime']:g}, "
        f"were left out ({failed} of {len(plates)})."
        if failed
        else "",
        "Four-parameter logistic curves in log concentration were fitted by least squares to the wells of each "
        f"compound, leaving wells under {criteria['min_viability']:g}% viability out of the inhibition curve and "
        "holding any plateau that the doses did not define at its control's level. Outlying wells, found by stepwise "
        "deletion with a Bonferroni-corrected t test, and the falling side of bell-shaped curves were set aside "
        f"({counted(len(wells_set_aside(compounds)), 'well')}). EC50 and CC50 are relative, midway between the "
        "plateaus, with 95% intervals from the t distribution on the log scale. A value outside the tested range, with "
        "no dose on its slope or with an interval over 20-fold wide is given as a bound or as a range between tested "
        "doses. The selectivity index is CC50 / EC50."
        if fitted
        else "",
        "Each experiment was fitted alone. Values are geometric means over experiments, with t intervals."
        if (compounds["experiments"] > 1).any() and fitted
        else "",
        "Samples were scored against the others on their plate by robust z-scores and, after median polish, B-scores."
        if "cherry_picks" in tables
        else "",
        f"A hit gave at least {criteria['min_inhibition']:g}% inhibition at a concentration that left at least "
        f"{criteria['min_viability']:g}% viability"
        + (f", unless its wells disagreed or its selectivity index was below {least_selectivity:g}." if fitted else ".")
        if len(compounds)
        else "",
    ]
