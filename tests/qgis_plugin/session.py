"""QGIS with the plugin loaded. Each line of input is Python code as JSON, and gets one answer.

This runs under the Python that has QGIS's bindings, which is not the project's.
"""

import ast
import json
import os
import sys
import traceback

import qgis.core
from qgis.core import (
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)

answers = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
application = QgsApplication([], True)
application.initQgis()
project = QgsProject.instance()
plugin = __import__("qiemamba_qgis").classFactory(None)
plugin.initGui()
# As on Windows and macOS, where these lead to QGIS's own. The command must not get them.
os.environ.update(PYTHONHOME="/qgis/python", PROJ_DATA="/qgis/proj", GDAL_SKIP="GTiff")


class Feedback(QgsProcessingFeedback):
    def __init__(self, cancel_at=None):
        super().__init__()
        self.notes, self.steps, self.percents, self.cancel_at = [], [], [], cancel_at
        self.progressChanged.connect(self.percents.append)

    def pushWarning(self, text):
        self.notes.append(text)

    def setProgressText(self, text):
        self.steps.append(text)
        if text == self.cancel_at:
            self.cancel()


def algorithm(name):
    return application.processingRegistry().createAlgorithmById(f"qiemamba:{name}")


def new_context():
    context = QgsProcessingContext()
    context.setProject(project)
    return context


def add(source, name="layer", provider="ogr"):
    kind = QgsRasterLayer if provider in ("gdal", "wms") else QgsVectorLayer
    return project.addMapLayer(kind(source, name, provider))


def loaded(path="TEMPORARY_OUTPUT"):
    """An output with "Open output file after running algorithm" ticked."""
    return QgsProcessingOutputLayerDefinition(path, project)


def values(name, **parameters):
    """What the command would be given."""
    from qiemamba_qgis.arguments import Arguments

    return Arguments(algorithm(name).command, parameters, new_context()).values


def run(name, feedback=None, **parameters):
    """The results, and the legend of each layer that Processing then loads."""
    from processing.gui.Postprocessing import handleAlgorithmResults

    chosen, context, earlier = algorithm(name), new_context(), set(project.mapLayers())
    feedback = feedback or Feedback()
    is_valid, message = chosen.checkParameterValues(parameters, context)
    assert is_valid, message
    results, _ = chosen.run(parameters, context, feedback, {}, False)
    handleAlgorithmResults(chosen, context, feedback)
    new = [layer for key, layer in project.mapLayers().items() if key not in earlier]
    return results | {"legends": {layer.name(): legend(layer) for layer in new}}


def legend(layer):
    if isinstance(layer, QgsVectorLayer):
        return [item.label() for item in layer.renderer().legendSymbolItems()]
    return [label for label, _ in layer.renderer().legendSymbologyItems()]


names = vars(qgis.core) | globals()
for line in sys.stdin:
    *statements, last = ast.parse(json.loads(line)).body
    try:
        exec(compile(ast.Module(statements, []), "test", "exec"), names)
        answer = {"value": eval(compile(ast.Expression(last.value), "test", "eval"), names)}
    except Exception:
        answer = {"error": traceback.format_exc()}
    print(json.dumps(answer), file=answers, flush=True)
os._exit(0)  # QGIS may crash as Python frees its objects
