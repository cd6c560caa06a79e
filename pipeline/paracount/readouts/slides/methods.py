"""A paragraph for a paper, saying what this run did."""

from paracount.reporting.methods import default_method, opening
from paracount.reporting.notices import Run, Tables
from paracount_storage.phrases import counted


def slide_methods(tables: Tables, run: Run) -> str:
    slides, excluded = tables["slides"], tables["fields"]["excluded"].sum()
    flagged = slides["flagged_fields"].sum()
    paper = "the method of Rosado et al. (Sensors, 2017), as trained on other images"
    sentences = [
        opening(run, paper if run["settings"]["method"] == "published" else default_method(run)),
        f"In all, {int(slides['red_cells'].sum()):,} red cells were counted on {counted(len(slides), 'thin film')}.",
        f"The user excluded {counted(excluded, 'field')}." if excluded else "",
        f"Quality checks rejected {counted(flagged, 'field')}." if flagged else "",
        "A slide was called positive if its finds, other than lone dots, were more than false finds would give on one "
        "uninfected slide in a hundred, and negative if they were no more than such slides usually give.",
        "Parasitaemia is the percentage of red cells holding an asexual parasite, pooled over a slide's fields, with "
        "Wilson's 95% interval, widened for the differences between fields. A cell with several parasites counts once, "
        "and gametocytes are reported apart. Stages and species were assigned automatically. Parasites per microlitre "
        "were calculated from the infected cells, assuming 5 million red cells per microlitre.",
    ]
    return " ".join(filter(None, sentences))
