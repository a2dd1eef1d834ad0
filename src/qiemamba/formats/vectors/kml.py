"""Google Earth's KML and KMZ. Each folder is a layer."""

import re
from dataclasses import replace

from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.formats.vectors.features import Features
from qiemamba.formats.vectors.ogr import read_path
from qiemamba.formats.zipped import checked_path

DISPLAY = {  # GDAL gives every layer these columns, which only say how to draw it
    "timestamp", "begin", "end", "altitudeMode", "tessellate", "extrude", "visibility",
    "drawOrder", "icon", "snippet",
}  # fmt: skip


def read(file: File, source: Source) -> list[Features]:
    path = checked_path(file) if file.suffix == ".kmz" else file.local()
    return [
        replace(
            layer,
            fields={name: values for name, values in layer.fields.items() if name not in DISPLAY},
            title=re.sub(r" \(#\d+\)$", "", layer.title),  # GDAL numbers folders of one name
        )
        for layer in read_path(file, path, source, stand_alone=False)
    ]
