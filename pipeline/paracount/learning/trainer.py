"""What training any assay involves."""

import sys
from collections.abc import Sequence

from paracount.learning.completeness import Finds, check_complete
from paracount.learning.coordinates import check_coordinates
from paracount.options import TrainingOptions


def check_marks(fields: Sequence[Finds], options: TrainingOptions) -> None:
    check_coordinates([finds.field for finds in fields])
    if not options.marks_are_complete:
        check_complete(fields)


def announce_fitting(options: TrainingOptions) -> None:
    if options.progress:
        print("Fitting and cross-validating the model, which takes minutes.", file=sys.stderr)
