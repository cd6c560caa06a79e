"""The command for blood smears."""

from typing import Any

import paracount
from paracount.cli.options import Command, Inputs, Output, arguments
from paracount.cli.runs import assay_command, conclude


@assay_command
def malaria(inputs: Inputs, output: Output, **options: Any) -> None:
    """Count red cells and parasites in thin smears, one folder a slide. For research, not diagnosis."""
    conclude(paracount.malaria(**arguments(locals()), progress=True), output)


COMMANDS: tuple[Command, ...] = (malaria,)
