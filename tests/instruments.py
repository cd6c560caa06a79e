"""Small exports, as instruments lay them out."""

from itertools import product

import numpy as np
import tifffile


def write_images(folder, *names, **options):
    """The image of each name is filled with its place in the list, from 1."""
    for value, name in enumerate(names, 1):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / name, np.full((6, 8), value, np.uint16), **options)
    return folder


def tags(**values):
    return "".join(f"<{key}>{value}</{key}>" for key, value in values.items())


def write_harmony(folder, wells=((1, 1), (32, 48)), depths=2, version=5, images="Images", prolog=""):
    """Channel c at depth z is filled with 10 c + z. The TIFFs claim pixels of 3.25 um, and the index 0.5."""
    channels = {
        number: tags(ChannelName=name, ImageResolutionX=5e-7, ImageSizeX=8, ImageSizeY=6)
        for number, name in enumerate(("HOECHST 33342", "Alexa 488"), 1)
    }
    (folder / images).mkdir(parents=True, exist_ok=True)
    listed = []
    for (row, column), depth, number in product(wells, range(1, depths + 1), channels):
        name = f"r{row:02}c{column:02}f01p{depth:02}-ch{number}sk1fk1fl1.tiff"
        pixels = np.full((6, 8), 10 * number + depth, np.uint16)
        tifffile.imwrite(folder / images / name, pixels, resolution=(1e4 / 3.25,) * 2, resolutionunit="CENTIMETER")
        place = tags(URL=name, Row=row, Col=column, FieldID=1, PlaneID=depth, TimepointID=0, ChannelID=number)
        listed.append(f"<Image>{place}{channels[number] * (version == 5)}</Image>")
    entries = "".join(f'<Entry ChannelID="{number}">{text}</Entry>' for number, text in channels.items())
    body = tags(Plates=tags(Plate=tags(PlateID="007")), Maps=tags(Map=entries * (version == 7)), Images="".join(listed))
    index = folder / ("Index.idx.xml" if version == 5 else "Index.xml")
    index.write_text(f'{prolog}<EvaluationInputData xmlns="urn:HarmonyV{version}">{body}</EvaluationInputData>')
    return index


def write_yokogawa(folder, records):
    """Each record is a type, a row, a column, a depth and a file's name."""
    lines = [
        f'<b:MeasurementRecord b:Type="{kind}" b:Row="{row}" b:Column="{column}" b:TimePoint="1" b:FieldIndex="1" '
        f'b:ZIndex="{depth}" b:Ch="1">{name}</b:MeasurementRecord>'
        for kind, row, column, depth, name in records
    ]
    camera = (
        '<b:MeasurementChannel b:Ch="1" b:HorizontalPixelDimension="0.65" b:HorizontalPixels="8" b:VerticalPixels="6"/>'
    )
    for name, text in (("MeasurementData.mlf", "".join(lines)), ("MeasurementDetail.mrf", camera)):
        (folder / name).write_text(f'<b:Root xmlns:b="urn:bts">{text}</b:Root>')


def write_htd(path, depths):
    """Wells A01 and A02, with one site and two waves."""
    lines = ['"HTSInfoFile", Version 1.0', '"Description", "10 \xb5m"', '"ZSeries", TRUE', f'"ZSteps", {depths}']
    lines += ['"WellsSelection1", TRUE, TRUE, FALSE', '"Sites", FALSE', '"WaveName1", "DAPI"', '"WaveName2", "FITC"']
    path.write_bytes("\r\n".join(lines).encode("cp1252"))
