"""Google Earth's KML and KMZ. Each folder is a layer."""

import html
import re
from dataclasses import replace

import numpy as np

from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.vectors.features import Features
from qiemamba.formats.vectors.ogr import read_path
from qiemamba.formats.zipped import checked_path

DISPLAY = {  # GDAL gives every layer these columns, which only say how to draw it
    "timestamp", "begin", "end", "altitudeMode", "tessellate", "extrude", "visibility",
    "drawOrder", "icon", "snippet",
}  # fmt: skip
BALLOON_ROW = re.compile(r"<tr[^<>]*>\s*<t[dh]>([^<]+)</t[dh]>\s*<td>([^<]*)</td>", re.IGNORECASE)


def read(file: File, source: Source) -> list[Features]:
    path = checked_path(file) if file.suffix == ".kmz" else file.local()
    return [
        replace(
            layer,
            fields=_attributes(layer.fields),
            title=re.sub(r" \(#\d+\)$", "", layer.title),  # GDAL numbers folders of one name
        )
        for layer in read_path(file, path, source, stand_alone=False)
    ]


def _attributes(fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The columns that hold data. ArcGIS writes a layer's own as a table in each description."""
    fields = {name: values for name, values in fields.items() if name not in DISPLAY}
    texts = next((fields[name] for name in fields if name.lower() == "description"), ())
    tables = [
        {html.unescape(name): html.unescape(cell) for name, cell in BALLOON_ROW.findall(text or "")}
        for text in texts
    ]
    taken = {name.lower() for name in fields}
    for name in dict.fromkeys(name for table in tables for name in table):
        if name.lower() not in taken:
            fields[name] = np.array([table.get(name) for table in tables], object)
    return fields
