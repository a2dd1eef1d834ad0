"""What `qiemamba qgis` recorded: where qiemamba is, and what its commands take."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Option:
    name: str  # of its parameter
    flag: str | None  # None for an argument
    kind: str | None
    title: str
    help: str
    required: bool
    repeated: bool
    default: Any
    minimum: float | None
    of_scene: bool
    advanced: bool
    choices: list[str]
    suffixes: list[str]  # of an output. A folder has none.
    layer: str | None  # the parameter that a column belongs to


@dataclass(frozen=True)
class Declaration:
    name: str
    group: str
    help: str
    options: list[Option]


_recorded = json.loads(Path(__file__).with_name("installation.json").read_text("utf-8"))
VERSION, PYTHON, PLACES = (_recorded[key] for key in ("version", "python", "environment"))
COMMANDS = [
    Declaration(**{**command, "options": [Option(**option) for option in command["options"]]})
    for command in _recorded["commands"]
]
