"""report.html: one file that holds its own data, pictures and scripts."""

from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps

from paracount.readouts.slides.verdict import RESEARCH_ONLY, slide_verdict
from paracount.readouts.wells.verdict import plate_verdict
from paracount.reporting import page_data
from paracount.reporting.methods import plate_methods, slide_methods
from paracount.reporting.notices import Run, Tables
from paracount_storage.phrases import counted, some

# Pictures fill what room the tables leave.
LARGEST_PAGE_BYTES = 45_000_000
_SCRIPTS = {"plate": ("parts.js", "wells.js", "compounds.js", "controls.js"), "slide": ("parts.js", "slides.js")}


def report_page(tables: Tables, run: Run) -> str:
    if "slides" in tables:
        kind, data = "slide", {"slides": page_data.columns(tables["slides"])}
        verdict, methods = slide_verdict(tables, run), slide_methods(tables, run)
        pictures = page_data.gallery_by_interest(tables) if "gallery" in tables else None
    else:
        kind, data = "plate", page_data.plate_data(tables, run)
        verdict, methods = plate_verdict(tables, run), plate_methods(tables, run)
        pictures = page_data.previews_by_interest(tables) if "previews" in tables else None
    names = tables["fields"][kind].unique()
    plotly, tables_json = _plotly_script(), _json(data)
    room_bytes = LARGEST_PAGE_BYTES - len(plotly) - len(tables_json)
    shown = {"jpeg": []} if pictures is None else page_data.with_pictures(pictures, room_bytes)
    own = files("paracount.reporting") / "templates"
    templates = Environment(
        loader=PackageLoader("paracount.reporting", "templates"), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("report.html").render(
        kind=kind,
        subject=some(names, 3) if len(names) <= 3 else counted(len(names), kind),
        run=run,
        verdict=verdict,
        methods=methods,
        research_only=RESEARCH_ONLY,
        mapped="plates" in tables,
        has_compounds="compounds" in tables and tables["compounds"]["wells"].any(),
        has_series="compounds" in tables and (tables["compounds"]["doses"] > 1).any(),
        pictures_left_out=0 if pictures is None else len(pictures) - len(shown["jpeg"]),
        tables_json=tables_json,
        pictures_json=_json(shown),
        style=(own / "report.css").read_text("utf-8"),
        plotly=plotly,
        script="\n".join((own / name).read_text("utf-8") for name in _SCRIPTS[kind]),
    )


def _json(data: object) -> str:
    return htmlsafe_json_dumps(data, separators=(",", ":"), allow_nan=False)


def _plotly_script() -> str:
    """Read from the plotly package's files, since importing it would slow a short run."""
    package = find_spec("plotly")
    if not (package and package.origin):
        raise ModuleNotFoundError("the report needs the package plotly", name="plotly")
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")
