"""report.html: one file with all its data, pictures and scripts. This is the frame that a readout's section goes in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps

from paracount.reporting.notices import Run, Verdict
from paracount.reporting.page_data import columns, with_pictures

# Pictures fill what room the tables leave.
LARGEST_PAGE_BYTES = 45_000_000


@dataclass(frozen=True)
class Section:
    """The folder `templates` of `package` holds the `scripts`, and section.html, which is given the `variables`.

    The scripts find `data` in TABLES, and in PICTURES as many of the first rows of `pictures` as fit.
    """

    package: str
    scripts: Sequence[str]
    data: Mapping[str, Any]
    pictures: pd.DataFrame | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)


def report_page(
    subject: str, run: Run, verdict: Verdict, sections: Sequence[Section], methods: str, left_out: pd.DataFrame
) -> str:
    """The first section gives the page its template and its pictures. Any other is included by that."""
    section, data = sections[0], {name: value for one in sections for name, value in one.data.items()}
    plotly, tables_json, pictures = plotly_script(), _json(data | {"left_out": columns(left_out)}), section.pictures
    room_bytes = LARGEST_PAGE_BYTES - len(plotly) - len(tables_json)
    shown = {"jpeg": []} if pictures is None else with_pictures(pictures, room_bytes)
    scripts = [
        *(template_text(__package__, name) for name in ("parts.js", "report.js")),
        *(template_text(one.package, name) for one in sections for name in one.scripts),
    ]
    loader = ChoiceLoader([*(PackageLoader(one.package) for one in sections), PackageLoader(__package__)])
    template = Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template("section.html")
    return template.render(
        section.variables,
        subject=subject,
        run=run,
        verdict=verdict,
        methods=methods,
        left_out=len(left_out),
        pictures_left_out=0 if pictures is None else len(pictures) - len(shown["jpeg"]),
        tables_json=tables_json,
        pictures_json=_json(shown),
        style=template_text(__package__, "report.css"),
        plotly=plotly,
        script="\n".join(scripts),
    )


def template_text(package: str, name: str) -> str:
    return (files(package) / "templates" / name).read_text("utf-8")


def _json(data: object) -> str:
    return htmlsafe_json_dumps(data, separators=(",", ":"), allow_nan=False)


def plotly_script() -> str:
    """Read from the plotly package's files, since importing it would slow a short run."""
    package = find_spec("plotly")
    if not (package and package.origin):
        raise ModuleNotFoundError("the report needs the package plotly", name="plotly")
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")
