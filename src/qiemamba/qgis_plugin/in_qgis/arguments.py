"""From the values of an algorithm's parameters to the arguments of its command."""

from __future__ import annotations

import glob
import os
import shlex
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingUtils,
    QgsProperty,
    QgsVectorLayer,
)

from . import layers
from .installation import Declaration, Option
from .parameters import LAYERS, MAPS, MORE, NEW, TEXT


def listed(value: Any) -> list[Any]:
    """A parameter's values: none, one or several."""
    values = value if isinstance(value, (list, tuple)) else [value]
    return [own for own in values if not _is_empty(own)]


def _is_empty(value: Any) -> bool:
    is_null = type(value).__name__ == "QVariant"  # how Qt 5 passes on an empty value
    return value is None or is_null or (isinstance(value, str) and not value.strip())


class Arguments:
    """The `values` of each option as the command takes them. Defaults are left to the command."""

    def __init__(
        self, command: Declaration, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> None:
        self.command, self._parameters, self._context = command, parameters, context
        self._read: list[str] = []  # the files behind the layers, some of which were copied
        self.values: dict[str, list[str]] = {}
        for option in sorted(command.options, key=lambda option: option.kind == "output"):
            self.values[option.name] = self._values(option)
            self._check_count(option)

    @property
    def words(self) -> list[str]:
        options, arguments = [], []
        for option in self.command.options:
            for value in self.values[option.name]:
                if option.flag is None:
                    arguments.append(value)
                else:
                    options += [option.flag] if option.kind == "flag" else [option.flag, value]
        return [self.command.name, *arguments, *options]

    def __str__(self) -> str:
        return f"qiemamba {shlex.join(self.words)}"

    def _given(self, name: str) -> list[Any]:
        return listed([self._plain(value) for value in listed(self._parameters.get(name))])

    def _plain(self, value: Any) -> Any:
        """The path of a destination, or the result of an expression."""
        if isinstance(value, QgsProcessingOutputLayerDefinition):
            value = value.sink
        if isinstance(value, QgsProperty):
            return value.value(self._context.expressionContext())[0]
        return value

    def _values(self, option: Option) -> list[str]:
        values = self._given(option.name)
        if option.kind == "output":
            return [self._destination(option, value) for value in values]
        if option.kind in LAYERS:
            return self._inputs(option, values + self._given(option.name + MORE))
        if option.kind == "edited":
            new = [self._named(path, "gpkg") for path in self._given(option.name + NEW)]
            return [_lasting(path) for path in [*map(self._edited, values), *new]]
        if option.kind == "flag":
            return ["true" for value in values if str(value).lower() not in ("false", "0")]
        if option.kind == "column" and option.repeated:
            return [column for value in values for column in value.split(";")]
        values += self._given(option.name + TEXT)
        if option.kind == "integer":
            values = [int(float(value)) for value in values]
        return [str(value) for value in values if value != option.default]

    def _check_count(self, option: Option) -> None:
        count = len(self.values[option.name])
        if option.required and not count:
            raise QgsProcessingException(f"{option.title} is needed. {option.help}")
        if count > 1 and not option.repeated:
            raise QgsProcessingException(
                f"{option.title} takes one value, and has {count}. Some may be under Advanced."
            )

    def _inputs(self, option: Option, values: list[Any]) -> list[str]:
        paths = [self._input(option, value) for value in values]
        for text in (str(text).strip() for text in self._given(option.name + TEXT)):
            if not text.startswith("#"):
                paths.append(text)
            elif paths:
                paths = [path + text for path in paths]
            else:
                raise QgsProcessingException(f"{option.title} has the hint {text}, but no layer.")
        return paths

    def _input(self, option: Option, value: Any) -> str:
        path, layer = layers.path_of(value, self._context), layers.layer_of(value, self._context)
        if layer is not None:
            self._read.append(layers.file_of(layer))
        if option.kind == "named raster" and (layer is not None or os.path.exists(path)):
            return f"{Path(path).stem if layer is None else layer.name()}={path}"
        return path

    def _edited(self, value: Any) -> str:
        """The command writes to this, so a copy would not do."""
        layer = layers.layer_of(value, self._context)
        if layer is None:
            return str(value)
        saved = layers.saved_features(layer) if isinstance(layer, QgsVectorLayer) else None
        if saved is None:
            raise QgsProcessingException(
                f"{layer.name()} cannot be edited as it is. Choose a layer that is saved in a "
                "GeoPackage, with no unsaved edit, filter, join or virtual field."
            )
        return saved

    def _destination(self, option: Option, value: Any) -> str:
        suffix = next(iter(option.suffixes), "")
        path = self._named(value, suffix, option.name.lower())
        if any(os.path.realpath(path) == os.path.realpath(file) for file in self._read if file):
            raise QgsProcessingException(f"{path} holds an input. Choose another output.")
        if _is_temporary(path) and suffix == "tif" and self._has_several_tiles():
            return os.path.splitext(path)[0] + os.sep
        return path

    def _named(self, value: Any, suffix: str, name: str = "labels") -> str:
        """The path of a destination, which may be temporary."""
        if value != QgsProcessing.TEMPORARY_OUTPUT:
            return str(value)
        stem = self.command.name if name == "out" else name
        return QgsProcessingUtils.generateTempFilename(f"{stem}.{suffix}" if suffix else stem)

    def _has_several_tiles(self) -> bool:
        """Whether the main input may be several files, whose maps would need a folder."""
        main = (own for own in self.command.options if own.kind in MAPS or own.of_scene)
        paths = next((self.values[own.name] for own in main if self.values[own.name]), [])
        files = [file for path in paths for file in _files(path.partition("#")[0])]
        return len(files) > 1 or any(map(os.path.isdir, files))


def _is_temporary(path: str) -> bool:
    return Path(QgsProcessingUtils.tempFolder()) in Path(path).parents


def _lasting(edited: str) -> str:
    if _is_temporary(edited):
        raise QgsProcessingException(
            f"{Path(edited).name} is a temporary file, so its labels would be lost when QGIS "
            "closes. Save it in a folder of your own, and choose that."
        )
    return edited


def _files(pattern: str) -> list[str]:
    return [pattern] if os.path.exists(pattern) else glob.glob(pattern) or [pattern]
