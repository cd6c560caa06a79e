"""The command for blood smears."""

from typing import Any

import paracount
from paracount.cli.options import Command, Inputs, Output, arguments
from paracount.cli.runs import assay_command, conclude


@assay_command
def malaria(inputs: Inputs, output: Output, **options: Any) -> None:
    """Give the parasitaemia of thin blood smears.

    Put each slide's pictures in a folder of their own. For research, not diagnosis.
    """
    conclude(paracount.malaria(**arguments(locals()), progress=True), output)


COMMANDS: tuple[Command, ...] = (malaria,)
