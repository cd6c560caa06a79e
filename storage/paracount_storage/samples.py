"""A sample sheet: which condition, replicate and time each file, folder or well belongs to."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from paracount_storage.errors import InputError
from paracount_storage.plate_maps.words import heading_key, split_heading
from paracount_storage.sheets import Sheet, read_sheets
from paracount_storage.typed_tables import is_blank

# By meaning, its headings, the best first.
_HEADINGS = {
    "name": "file filename image field folder directory coverslip sample samplename sampleid name",
    "plate": "plate slide",
    "well": "well wells",
    "condition": "condition group genotype strain treatment",
    "replicate": "biologicalreplicate bioreplicate biorep experiment replicate rep repeat",
    "time": "time timepoint hpi dpi hours days day",
}
_UNITS = {"hpi": "h", "hours": "h", "dpi": "d", "days": "d", "day": "d"}
_HEADER_WITHIN_ROWS = 20


@dataclass(frozen=True)
class Sample:
    name: str
    plate: str
    well: str
    condition: str
    replicate: str
    time: str
    place: str


@dataclass(frozen=True)
class SampleSheet:
    samples: list[Sample]


def heading_of(headings: Iterable[str], meaning: str) -> str | None:
    keyed = {heading_key(split_heading(heading)[0]): heading for heading in headings}
    return next((keyed[key] for key in _HEADINGS[meaning].split() if key in keyed), None)


def _header_row(sheet: Sheet) -> int | None:
    rows = enumerate(sheet.rows[:_HEADER_WITHIN_ROWS])
    return next(
        (
            n
            for n, row in rows
            if heading_of(row, "condition") and any(heading_of(row, key) for key in ("name", "plate", "well"))
        ),
        None,
    )


def read_sample_sheet(path: Path) -> SampleSheet:
    if not (sheets := read_sheets(path, lambda sheet: _header_row(sheet) is not None)):
        raise InputError(f"{path.name} needs a column condition, and one for the file, folder, slide or well")
    if len(sheets) > 1:
        raise InputError(f"{path.name} has {len(sheets)} sheets of samples. Keep one")
    sheet, samples = sheets[0], []
    header = sheet.rows[first := _header_row(sheet) or 0]
    headings = {meaning: heading for meaning in _HEADINGS if (heading := heading_of(header, meaning))}
    # A strain and a treatment together make a condition.
    further = [name for name in header if heading_of([name], "condition") and name != headings["condition"]]
    further = [] if heading_key(headings["condition"]) == "condition" else further
    words, unit = split_heading(headings.get("time", ""))
    for row in range(first + 1, len(sheet.rows)):
        cells = {
            meaning: sheet.cell(row, header.index(headings[meaning])).text if meaning in headings else ""
            for meaning in _HEADINGS
        }
        place = sheet.cell(row, header.index(headings["condition"])).place
        if not (cells["name"] or cells["plate"] or cells["well"]):
            continue
        for meaning in {"condition", "replicate"} & set(headings):
            if not cells[meaning]:
                raise InputError(f"{place}: the {meaning} is empty. Fill it in, or delete the row")
        cells["condition"] = " ".join(
            filter(None, [cells["condition"], *(sheet.cell(row, header.index(name)).text for name in further)])
        )
        time = "" if is_blank(cells["time"]) else cells["time"]
        cells["time"] = (
            f"{time} {unit or _UNITS.get(heading_key(words), '')}".strip()
            if time[-1:].isdigit() and time[0].isdigit()
            else time
        )
        samples.append(Sample(**cells, place=place))
    if not samples:
        raise InputError(f"{path.name} names no sample")
    return SampleSheet(samples)
