"""Results in the project: loaded with their styles, opened, and refreshed as they change."""

from __future__ import annotations

import os
from pathlib import Path

from qgis.core import (
    QgsDataProvider,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingLayerPostProcessorInterface,
    QgsProject,
    QgsProviderRegistry,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QObject, QUrl, pyqtSignal
from qgis.PyQt.QtGui import QDesktopServices

from .layers import file_of

MOSAIC, MODEL, REPORT = "mosaic.vrt", "model.safetensors", "report.html"


def layers_in(output: Path) -> dict[str, str]:
    """The name of each layer that an output holds, by its source. A run has none to show."""
    if (output / MOSAIC).exists():
        return {str(output / MOSAIC): output.name}
    if output.is_dir():
        files = [] if (output / MODEL).exists() else sorted(output.iterdir())
        shown = (file for file in files if file.suffix in (".tif", ".gpkg"))
        return {source: name for file in shown for source, name in layers_in(file).items()}
    if output.suffix.lower() != ".gpkg":
        return {str(output): output.stem}
    listed = QgsProviderRegistry.instance().providerMetadata("ogr").querySublayers(str(output))
    names = [own.name() for own in listed if own.wkbType() != QgsWkbTypes.Type.NoGeometry]
    return {f"{output}|layername={name}": name if len(names) > 1 else output.stem for name in names}


class Styler(QgsProcessingLayerPostProcessorInterface):
    """Processing loads a layer without the style that lies beside it or in it."""

    def postProcessLayer(self, layer: QgsMapLayer, *_: object) -> None:
        # If a file was replaced, Processing reuses the project's layer, which shows the old one.
        options = QgsDataProvider.ProviderOptions()
        layer.setDataSource(layer.source(), layer.name(), layer.providerType(), options)
        layer.loadDefaultStyle()
        layer.triggerRepaint()


_stylers: list[Styler] = []  # QGIS does not keep their Python side alive


def load_on_completion(
    output: Path, name: str, parameter: str, project: QgsProject, context: QgsProcessingContext
) -> None:
    """A lone layer is given the `name`, unless that is empty."""
    layers = layers_in(output)
    for source, own_name in layers.items():
        shown = name if name and len(layers) == 1 else own_name
        details = QgsProcessingContext.LayerDetails(shown, project, parameter)
        details.forceName = True
        _stylers.append(Styler())
        details.setPostProcessor(_stylers[-1])
        context.addLayerToLoadOnCompletion(source, details)


class MainThread(QObject):
    """What an algorithm's thread may not do itself. It emits these signals instead."""

    open_page = pyqtSignal(str)
    show_layer = pyqtSignal(str)
    refresh = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.open_page.connect(self._open_page)
        self.show_layer.connect(self._show_layer)
        self.refresh.connect(self._refresh)

    def _open_page(self, path: str) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(os.path.abspath(path)))

    def _show_layer(self, path: str) -> None:
        if not _layers_from(path):
            for source, name in layers_in(Path(path)).items():
                QgsProject.instance().addMapLayer(QgsVectorLayer(source, name, "ogr"))

    def _refresh(self, path: str) -> None:
        for layer in _layers_from(path):
            layer.reload()
            layer.triggerRepaint()


MAIN_THREAD = MainThread()


def _layers_from(path: str) -> list[QgsMapLayer]:
    in_files = (layer for layer in QgsProject.instance().mapLayers().values() if file_of(layer))
    return [own for own in in_files if os.path.realpath(file_of(own)) == os.path.realpath(path)]


class EditedFile:
    """A GeoPackage that a running command edits. It is shown once it exists, and kept fresh."""

    def __init__(self, given: str) -> None:
        self.path = given if os.path.exists(given) else given.rsplit("#", 1)[0]
        self._seen: list[tuple[int, int]] = []

    def follow(self) -> None:
        stamps = [_stamp(self.path), _stamp(f"{self.path}-wal")]
        if stamps != self._seen and os.path.exists(self.path):
            (MAIN_THREAD.refresh if self._seen else MAIN_THREAD.show_layer).emit(self.path)
            self._seen = stamps


def _stamp(path: str) -> tuple[int, int]:
    """Zeros for a missing or empty file, such as the log that a mere reader leaves."""
    try:
        status = os.stat(path)
    except OSError:
        return 0, 0
    return (status.st_size, status.st_mtime_ns) if status.st_size else (0, 0)
