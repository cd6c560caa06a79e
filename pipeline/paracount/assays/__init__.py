"""The assays. Each gets a command and a function of its name."""

from paracount.assay import Assay
from paracount.assays.leishmania import Leishmania
from paracount.assays.malaria import Malaria
from paracount_storage.errors import InputError

ASSAYS: dict[str, Assay] = {assay.name: assay for assay in (Leishmania(), Malaria())}


def assay_named(name: str) -> Assay:
    if name not in ASSAYS:
        raise InputError(f"there is no assay {name!r}: choose {' or '.join(ASSAYS)}")
    return ASSAYS[name]
