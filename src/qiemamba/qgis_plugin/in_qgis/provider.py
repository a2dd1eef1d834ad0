"""The entry in the Processing Toolbox."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsApplication, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .algorithm import Algorithm
from .installation import COMMANDS, PYTHON, VERSION


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "qiemamba"

    def name(self) -> str:
        return "qiemamba"

    def longName(self) -> str:
        return f"qiemamba {VERSION}, run by {PYTHON}"

    def icon(self) -> QIcon:
        return QIcon(str(Path(__file__).with_name("icon.svg")))

    def loadAlgorithms(self) -> None:
        for command in COMMANDS:
            self.addAlgorithm(Algorithm(command))

    def supportsNonFileBasedOutput(self) -> bool:
        return False

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["tif"]

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg"]

    def isSupportedOutputValue(self, *_: object) -> tuple[bool, str]:
        """The commands check their own outputs, which may be folders."""
        return True, ""


class ProviderPlugin:
    def __init__(self) -> None:
        self.provider: Provider | None = None

    def initProcessing(self) -> None:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        if self.provider is not None:
            QgsApplication.processingRegistry().removeProvider(self.provider)
            self.provider = None
