"""The page on which `evaluate` draws paracount's counts against a person's or another program's."""

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps

from paracount.reporting.page import plotly_script, template_text
from paracount.reporting.page_data import columns

AGREEMENT = "agreement.html"


def agreement_page(pairs: pd.DataFrame) -> str:
    """`pairs` has a row for each `place` and `count`, with what is `true` and what was `found`."""
    environment = Environment(loader=PackageLoader(str(__package__)), autoescape=True, undefined=StrictUndefined)
    return environment.get_template(AGREEMENT).render(
        pairs=htmlsafe_json_dumps(columns(pairs)),
        style=template_text(__package__, "report.css"),
        scripts=[plotly_script(), *(template_text(__package__, name) for name in ("parts.js", "agreement.js"))],
    )
