"""One command as a Processing algorithm."""

from __future__ import annotations

from html import escape
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputHtml,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
)
from qgis.PyQt.QtGui import QIcon

from . import process, project
from .arguments import Arguments, listed
from .installation import Declaration, Option
from .parameters import PAGES, parameters_of

FINDINGS, JSON, OPEN, REPORT = "FINDINGS", "JSON", "OPEN", "REPORT"
CHECKED_BY_QGIS = ("flag", "integer", "number", "choice")
Values = dict[str, Any]


class Algorithm(QgsProcessingAlgorithm):
    last_run: str | None = None  # which the next dialog offers

    def __init__(self, command: Declaration) -> None:
        super().__init__()
        self.command = command
        self._outputs = [option for option in command.options if option.kind == "output"]

    def createInstance(self) -> Algorithm:
        return Algorithm(self.command)

    def name(self) -> str:
        return self.command.name

    def displayName(self) -> str:
        return self.command.name.capitalize()

    def group(self) -> str:
        return self.command.group

    def groupId(self) -> str:
        return "".join(filter(str.isalnum, self.command.group.lower()))

    def icon(self) -> QIcon:
        return self.provider().icon()

    def shortDescription(self) -> str:
        return self.command.help.splitlines()[0]

    def shortHelpString(self) -> str:
        lines = [escape(self.command.help, quote=False)]
        for option in self.command.options:
            meaning = self.parameterDefinition(option.name).help()
            lines.append(f"<b>{option.title}</b>: {escape(meaning, quote=False)}")
        return "\n".join(lines)

    def initAlgorithm(self, configuration: object = None) -> None:
        for option in self.command.options:
            own, *further = parameters_of(option)
            if option.kind == "run" and option.required:
                own.setGuiDefaultValueOverride(Algorithm.last_run)
            for parameter in (own, *further):
                self.addParameter(parameter)
        if any(map(_is_main_folder, self._outputs)):
            self.addOutput(QgsProcessingOutputHtml(REPORT, "Report"))
        if self.outputDefinition(REPORT) or any(map(_is_page, self._outputs)):
            opening = QgsProcessingParameterBoolean(OPEN, "Open the report or picture", False)
            opening.setGuiDefaultValueOverride(True)  # a script opens nothing unasked
            self.addParameter(opening)
        if self.parameterDefinition(JSON):
            self.addOutput(QgsProcessingOutputString(FINDINGS, "The findings, with JSON ticked"))

    def checkParameterValues(
        self, parameters: Values, context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """Files are left for the command to judge, since it reads more kinds than QGIS does."""
        unknown = [name for name in parameters if not self.parameterDefinition(name)]
        if unknown:
            return False, f"{self.id()} has no parameter {unknown[0]}."
        for option in self.command.options:
            value, definition = parameters.get(option.name), self.parameterDefinition(option.name)
            is_checked = option.kind in CHECKED_BY_QGIS and listed(value)
            if is_checked and not definition.checkValueIsAcceptable(value, context):
                return False, f"{option.title} cannot be {value}. {option.help}"
        return True, ""

    def processAlgorithm(
        self, parameters: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        arguments = Arguments(self.command, parameters, context)
        feedback.pushCommandInfo(str(arguments))
        edited = [
            project.EditedFile(arguments.values[option.name][0])
            for option in self.command.options
            if option.kind == "edited"
        ]
        if edited:
            feedback.pushInfo("This goes on until you press Cancel, which loses no edit.")

        def follow_edits() -> None:
            for file in edited:
                file.follow()

        printed = process.run(arguments.words, feedback, follow_edits)
        if feedback.isCanceled():
            return {}
        results = {FINDINGS: printed} if arguments.values.get(JSON) else {}
        for option in self._outputs:
            for path in map(Path, arguments.values[option.name]):
                results.update(self._results(option, path))
                self._load(option, path, parameters[option.name], context)
        if self.parameterAsBoolean(parameters, OPEN, context):
            for page in (path for path in results.values() if path.endswith(PAGES)):
                project.MAIN_THREAD.open_page.emit(page)
        return results

    def _results(self, option: Option, path: Path) -> Values:
        mosaic = path / project.MOSAIC
        results = {option.name: str(mosaic if mosaic.exists() else path)}
        for run in (path, path / "run"):  # the demo's is inside its folder
            if (run / project.MODEL).exists():
                Algorithm.last_run = str(run)
                if _is_main_folder(option) and (run / project.REPORT).exists():
                    results[REPORT] = str(run / project.REPORT)
        return results

    def _load(self, option: Option, path: Path, value: Any, context: QgsProcessingContext) -> None:
        """A dialog asks for a layer to be loaded by naming a project. For a folder it cannot."""
        into = getattr(value, "destinationProject", None)
        if not option.suffixes:
            into = context.project()
        if into is not None and not _is_page(option) and path.exists():
            name = getattr(value, "destinationName", "")  # which a model gives
            project.load_on_completion(path, name, option.name, into, context)


def _is_main_folder(option: Option) -> bool:
    """Such a folder may hold a run, whose report is then the algorithm's."""
    return not option.suffixes and not option.advanced


def _is_page(option: Option) -> bool:
    return any(suffix in PAGES for suffix in option.suffixes)
