"""Print, as JSON, what QGIS shows of each file: its legend, and its picture as hex colours.

This runs under the Python that has QGIS's bindings, which is not the project's.
"""

import json
import sys

from qgis.core import (
    QgsApplication,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize

ROWS, COLS = map(int, sys.argv[1:3])


def view(path):
    if path.endswith(".gpkg"):
        layer = QgsVectorLayer(path, "map")
        items = layer.renderer().legendSymbolItems()
        legend = [(item.label(), item.symbol().color().name()) for item in items]
    else:
        layer = QgsRasterLayer(path, "map")
        legend = [(name, colour.name()) for name, colour in layer.legendSymbologyItems()]
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setExtent(layer.extent())
    settings.setOutputSize(QSize(10 * COLS, 10 * ROWS))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    image = job.renderedImage()
    picture = [
        [image.pixelColor(10 * col + 5, 10 * row + 5).name() for col in range(COLS)]
        for row in range(ROWS)
    ]
    return {"legend": legend, "picture": picture}


application = QgsApplication([], False)
application.initQgis()
print(json.dumps([view(path) for path in sys.argv[3:]]))
