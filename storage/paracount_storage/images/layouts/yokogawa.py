"""The indexes that Yokogawa's CV7000 and CV8000 write."""

from pathlib import Path

from paracount_storage.errors import InputError, reading
from paracount_storage.images.indexes import attributes, elements
from paracount_storage.images.layouts.assembly import Found, PlaneFile, Site, assemble, channels_by_action
from paracount_storage.images.layouts.folders import IndexedFiles, Listing
from paracount_storage.images.layouts.schemes import INSTRUMENTS
from paracount_storage.images.layouts.stacks import ChannelMetadata
from paracount_storage.images.sources import plausible_pixel_um
from paracount_storage.wells import well_name

INDEX = r"measurementdata\.mlf"


def read_index(index: Path, listing: Listing, label: str) -> Found:
    def described(pattern: str, tag: str) -> list[dict[str, str]]:
        paths = [path for path in listing.named_indexes(pattern) if path.parent == index.parent]
        return [attributes(element) for path in paths[:1] for _, element in elements(path, (tag,))]

    detail = r"measurementdetail\.mrf"
    plate = next((item.get("Name") for item in described(detail, "MeasurementSamplePlate")), None) or label
    files, planes, actions, failed = IndexedFiles(listing, index), [], [], {}
    with reading(index.name):
        for _, element in elements(index, ("MeasurementRecord",)):
            record, text = attributes(element), (element.text or "").strip()
            if record.get("Type") == "IMG":
                depth = int(record["ZIndex"])
                planes.append(PlaneFile(_site(record, plate), f"ch{record['Ch']}", depth, files.take(text)))
                actions.append(int(record.get("ActionIndex", 0)))
            elif record.get("Type") == "ERR" and "FieldIndex" in record:
                failed[_site(record, plate)] = f"the instrument did not record this field: {text}"
        cameras = {item["Ch"]: item for item in described(detail, "MeasurementChannel")}
        settings = {item.get("Ch"): item for item in described(r".*\.mes", "Channel")}
        planes = channels_by_action(planes, actions)
        numbers = {plane.channel: plane.channel.removeprefix("ch").partition("_")[0] for plane in planes}
        metadata = {
            channel: _channel_metadata(cameras[number], settings.get(number, {}))
            for channel, number in numbers.items()
            if number in cameras
        }
    for name in [name for name in listing.images[index.parent] if name.startswith(INSTRUMENTS["Yokogawa"].calibration)]:
        listing.leave_out(index.parent / name, "the instrument's calibration")
    return Found(assemble(planes, "plate" if failed else "listed", metadata, failed))


def _site(record: dict[str, str], plate: str) -> Site:
    if not (well := well_name(int(record["Row"]), int(record["Column"]))):
        raise InputError(f"plate {plate} lists row {record['Row']}, column {record['Column']}, beyond 1536 wells")
    return Site(plate, well, f"{well}_F{int(record['FieldIndex']):03}", int(record.get("TimePoint", 1)))


def _channel_metadata(camera: dict[str, str], setting: dict[str, str]) -> ChannelMetadata:
    name = "/".join(filter(None, (setting.get("Target"), setting.get("Acquisition"))))
    shape = int(camera["VerticalPixels"]), int(camera["HorizontalPixels"])
    return ChannelMetadata(name, shape, plausible_pixel_um(float(camera["HorizontalPixelDimension"])))
