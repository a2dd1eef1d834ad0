"""The Processing parameters of an option.

Each option has one of its own name. No list of QGIS offers all that an input may be, so an input
has up to two more, under Advanced: NAME_MORE for further layers, and NAME_TEXT for hints or a path.
"""

from __future__ import annotations

import re

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
    QgsProcessingParameterVectorLayer,
)
from qgis.core import QgsProcessingParameterDefinition as Parameter

from .installation import Option

Source = QgsProcessing.SourceType
Number = QgsProcessingParameterNumber
MORE, TEXT, NEW = "_MORE", "_TEXT", "_NEW"
MAPS = ("map", "map or crowns")
LAYERS = ("raster", "named raster", "lidar", "layer", "features", *MAPS)
PAGES = ("html", "png")  # outputs that are opened, and not loaded
LIDAR = [Source.TypeRaster, Source.TypePointCloud]


def parameters_of(option: Option) -> list[Parameter]:
    own = _destination(option) if option.kind == "output" else _input(option)
    own.setHelp(option.help + " Rasters are chosen under Advanced." * (option.kind == "layer"))
    further = _further(option)
    is_optional = not option.required or option.kind in ("layer", "edited")  # those have two ways
    _flag(own, is_optional and not _has_usual_place(option), option.advanced)
    return [own, *further]


def _label(option: Option) -> str:
    """The option's name, and the first clause of its help."""
    return f"{option.title}: {re.split(r'[.:](?: |$)', option.help)[0]}"


def _input(option: Option) -> Parameter:
    named, kind = (option.name, _label(option)), option.kind
    if kind in ("raster", "map"):
        return QgsProcessingParameterRasterLayer(*named)
    if kind == "named raster":
        return QgsProcessingParameterMultipleLayers(*named, Source.TypeRaster)
    if kind == "lidar":
        return QgsProcessingParameterMapLayer(*named, types=LIDAR)
    if kind == "map or crowns":
        types = [Source.TypeRaster, Source.TypeVectorPolygon]
        return QgsProcessingParameterMapLayer(*named, types=types)
    if kind in ("layer", "features"):
        return QgsProcessingParameterFeatureSource(*named, [Source.TypeVector])
    if kind == "edited":
        return QgsProcessingParameterVectorLayer(*named)
    if kind in ("column", "columns"):
        return QgsProcessingParameterField(
            *named, parentLayerParameterName=option.layer, allowMultiple=option.repeated
        )
    if kind in ("run", "folder"):
        return QgsProcessingParameterFile(*named, QgsProcessingParameterFile.Behavior.Folder)
    if kind == "file":
        return QgsProcessingParameterFile(*named)
    if kind == "choice":
        return QgsProcessingParameterEnum(*named, option.choices, usesStaticStrings=True)
    if kind == "flag":
        return QgsProcessingParameterBoolean(*named, option.default)
    if kind in ("integer", "number"):
        number_type = Number.Type.Integer if kind == "integer" else Number.Type.Double
        number = Number(*named, number_type, option.default)
        if option.minimum is not None:
            number.setMinimum(option.minimum)
        return number
    return QgsProcessingParameterString(*named, option.default)


class _OwnFormats:
    """A destination that offers the formats of its option, and not all those of QGIS."""

    suffixes: list[str]

    def createFileFilter(self) -> str:
        return _file_filter(self.suffixes)


class RasterDestination(_OwnFormats, QgsProcessingParameterRasterDestination):
    pass


class VectorDestination(_OwnFormats, QgsProcessingParameterVectorDestination):
    pass


def _destination(option: Option) -> Parameter:
    named, first = (option.name, _label(option)), next(iter(option.suffixes), None)
    if first is None:
        destination = QgsProcessingParameterFolderDestination(*named)
    elif first in ("tif", "gpkg"):
        destination = (RasterDestination if first == "tif" else VectorDestination)(*named)
        destination.suffixes = option.suffixes
    else:
        destination = QgsProcessingParameterFileDestination(*named, _file_filter(option.suffixes))
    destination.setCreateByDefault(option.required or _has_usual_place(option) or first in PAGES)
    return destination


def _has_usual_place(option: Option) -> bool:
    """Such an output would go to the current folder, which means nothing to a user of QGIS."""
    return option.kind == "output" and option.default is not None


def _file_filter(suffixes: list[str]) -> str:
    return ";;".join(f"{suffix.upper()} files (*.{suffix})" for suffix in suffixes)


def _further(option: Option) -> list[Parameter]:
    def named(ending: str, what: str) -> tuple[str, str]:
        return option.name + ending, f"{option.title}: {what}"

    further, kind = [], option.kind
    if option.repeated and kind in ("raster", "lidar", "layer"):
        what = "Rasters, or further layers" if kind == "layer" else "Further layers"
        of_type = Source.TypeRaster if kind == "raster" else Source.TypeMapLayer
        further.append(QgsProcessingParameterMultipleLayers(*named(MORE, what), of_type))
    elif kind == "layer":
        further.append(QgsProcessingParameterRasterLayer(*named(MORE, "Or a raster")))
    if kind in LAYERS:
        is_always_chosen = option.required and kind in MAPS
        what = "Its #hints" if is_always_chosen else "Its #hints, or a folder, glob or address"
        further.append(QgsProcessingParameterString(*named(TEXT, what)))
    if kind == "columns":
        what = "Or several, or one that is not listed"
        further.append(QgsProcessingParameterString(*named(TEXT, what)))
    if kind == "edited":
        what, formats = "Or a new GeoPackage", _file_filter(["gpkg"])
        further.append(QgsProcessingParameterFileDestination(*named(NEW, what), formats))
        further[-1].setCreateByDefault(False)
    for parameter in further:
        _flag(parameter, optional=True, advanced=kind != "edited")
    return further


def _flag(parameter: Parameter, optional: bool, advanced: bool) -> None:
    if optional and not isinstance(parameter, QgsProcessingParameterBoolean):
        parameter.setFlags(parameter.flags() | Parameter.Flag.FlagOptional)
    if advanced:
        parameter.setFlags(parameter.flags() | Parameter.Flag.FlagAdvanced)
