"""The everyday commands' own declarations, as the plain data that the plugin builds dialogs from.

The word that stands for an option's value in `--help` says what the option takes.
"""

import re
from collections.abc import Collection
from dataclasses import fields
from inspect import Parameter, signature
from typing import Any, get_args, get_origin

import typer

from qiemamba import cli, settings
from qiemamba.cli import options as o

NOT_EVERYDAY = ("Work in QGIS", "6. Publish")
NUMBERS_AND_FLAGS = {bool: "flag", int: "integer", float: "number"}
KIND_OF_WORD = {
    "RASTER": "raster",
    "NAME=RASTER": "named raster",
    "LIDAR": "lidar",  # a raster or a point cloud
    "LAYER": "layer",  # features or a raster
    "POLYGONS": "features",
    "TABLE": "features",
    "MAP": "map",
    "[RUN|MAP]": "map",
    "MAP|TREES": "map or crowns",
    "GEOPACKAGE": "edited",
    "RUN": "run",
    "FOLDER": "folder",
    "CONFIG": "file",
    "COLUMN": "column",
    "COLUMNS": "columns",  # one, or several with commas between
    "KIND": "choice",  # among those of the setting of the same name
    **dict.fromkeys(["NAME", "TEXT", "HOW", "SHIFT", "ADDRESS", "FILE:CLASS"], "text"),
}
OUTPUT_WORD = re.compile(r"[A-Z]+(/|\.[a-z]+(\|\.[a-z]+)*)")  # RUN/, PAGE.html or MAP.tif|.gpkg
SPELLINGS = {"Hsi": "HSI", "hsi": "HSI", "Lidar": "LiDAR", "lidar": "LiDAR", "Json": "JSON"}


def everyday_commands() -> list[dict[str, Any]]:
    commands = vars(typer.main.get_command(cli.app))["commands"]
    return [
        {
            "name": name,
            "group": step,
            "help": commands[name].help.replace("`", ""),
            "options": _options(commands[name]),
        }
        for step, names in cli.THE_JOB.items()
        if step not in NOT_EVERYDAY
        for name in names
    ]


def _options(command: Any) -> list[dict[str, Any]]:
    declared = signature(command.callback).parameters
    options = [_option(own, declared[own.name], declared) for own in command.params]
    return sorted(options, key=_place)


def _place(option: dict[str, Any]) -> int:
    """A dialog is filled in from the top: arguments, the scene, further layers, and the rest."""
    if option["flag"] is None:
        return 0
    if option["advanced"]:
        return 4
    if option["of_scene"]:
        return 1
    return 2 if option["kind"] in ("layer", "edited", "map") or option["layer"] else 3


def _option(parsed: Any, declared: Parameter, siblings: Collection[str]) -> dict[str, Any]:
    annotation, info = get_args(declared.annotation)
    types = _parts(annotation)
    flag = parsed.opts[0] if parsed.opts[0].startswith("--") else None
    name = (flag or declared.name).removeprefix("--").replace("-", "_")
    word = info.metavar or name.upper()
    kind = _kind(word, types)
    is_main_input = info.rich_help_panel == o.SCENE and kind in ("raster", "lidar")
    return {
        "name": name.upper(),
        "flag": flag,
        "kind": kind,
        "title": " ".join(SPELLINGS.get(part, part) for part in name.capitalize().split("_")),
        "help": info.help.replace("`", ""),
        "required": parsed.required,
        "repeated": list in types,
        "default": None if parsed.required else declared.default,
        "minimum": info.min,
        "of_scene": is_main_input,
        "advanced": bool(info.rich_help_panel) and not is_main_input,
        "choices": _choices(name, info.help) if kind == "choice" else [],
        "suffixes": re.findall(r"\.([a-z]+)", word),
        "layer": _layer_of(name, siblings) if kind in ("column", "columns") else None,
    }


def _kind(word: str, types: set[Any]) -> str | None:
    """None if the word does not say. The plugin then asks for text."""
    for number_or_flag in types & NUMBERS_AND_FLAGS.keys():
        return NUMBERS_AND_FLAGS[number_or_flag]
    return "output" if OUTPUT_WORD.fullmatch(word) else KIND_OF_WORD.get(word)


def _parts(annotation: Any) -> set[Any]:
    """Every type that is named in it: `list[str] | None` names `list` and `str`, among others."""
    return {get_origin(annotation) or annotation}.union(*map(_parts, get_args(annotation)))


def _choices(name: str, help: str) -> list[str]:
    """Those of a setting's choices that its option offers."""
    groups = settings.ProtocolSettings, settings.NetworkSettings, settings.TrainingSettings
    allowed = {item.name: item.metadata["allowed"] for group in groups for item in fields(group)}
    return [choice for choice in allowed[name].choices if choice in help]


def _layer_of(column: str, siblings: Collection[str]) -> str:
    """`--zone-field` is a column of `--zones`. One that names no layer is of the labels."""
    named = f"{column.partition('_')[0]}s"
    return (named if named in siblings else "labels").upper()
