"""The index that Harmony writes for Operetta and Opera Phenix plates."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from paracount_storage.errors import InputError, reading
from paracount_storage.images.indexes import elements, local_name
from paracount_storage.images.layouts.assembly import Found, PlaneFile, Site, assemble
from paracount_storage.images.layouts.folders import IndexedFiles, Listing
from paracount_storage.images.layouts.stacks import ChannelMetadata
from paracount_storage.images.sources import plausible_pixel_um
from paracount_storage.wells import well_name

INDEX = r"index(\.idx|\.ref)?\.xml"
_KEYS = ("Row", "Col", "FieldID", "TimepointID", "ChannelID", "PlaneID")


class _Place(NamedTuple):
    """The values of `_KEYS`."""

    row: int
    column: int
    field: int
    time: int
    channel: int
    depth: int


def read_index(index: Path, listing: Listing, label: str) -> Found:
    """Finds nothing if the file is another program's Index.xml."""
    plate, channels, records = label, {}, []
    with reading(index.name):
        for tag, element in elements(index, ("PlateID", "Entry", "Image")):
            if tag == "PlateID":
                plate = (element.text or "").strip() or label
                continue
            # Wells refer to their images by empty elements of the same name.
            if not len(element):
                continue
            prefix = element.tag.removesuffix(tag)
            channel = element.get("ChannelID") or element.findtext(f"{prefix}ChannelID")
            # Version 5 describes the channel in every image, and version 7 once, in a map.
            if f"ch{channel}" not in channels and element.find(f"{prefix}ChannelName") is not None:
                channels[f"ch{channel}"] = _channel_metadata(
                    {local_name(item.tag): item.text or "" for item in element}
                )
            if tag == "Image" and channel:
                place = _Place(*(int(element.findtext(prefix + key) or "") for key in _KEYS))
                records.append((place, (element.findtext(f"{prefix}URL") or "").strip()))
    recorded = defaultdict(set)
    for (*_, number, depth), url in records:
        if url:
            recorded[number].add(depth)
    files, planes = IndexedFiles(listing, index), []
    first_time = min((place.time for place, _ in records), default=0)
    for (row, column, field, time, number, depth), url in records:
        if not (well := well_name(row, column)):
            raise InputError(f"{index.name} lists row {row}, column {column}, which is beyond a 1536-well plate")
        # A channel that is imaged at one depth is listed at them all.
        if url or depth in recorded[number] or not recorded[number]:
            site = Site(plate, well, f"r{row:02}c{column:02}f{field:02}", time - first_time + 1)
            file = files.take(url) if url else f"the instrument did not record plane {depth} of channel {number}"
            planes.append(PlaneFile(site, f"ch{number}", depth, file))
    return Found(
        assemble(planes, "listed", {plane.channel: channels.get(plane.channel, ChannelMetadata()) for plane in planes})
    )


def _channel_metadata(values: dict[str, str]) -> ChannelMetadata:
    shape = (int(values["ImageSizeY"]), int(values["ImageSizeX"])) if "ImageSizeX" in values else None
    return ChannelMetadata(
        values["ChannelName"].strip(), shape, plausible_pixel_um(float(values.get("ImageResolutionX") or 0) * 1e6)
    )
