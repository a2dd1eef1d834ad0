"""Filling the templates. Everything put into a page is escaped, so users' text stays text."""

import base64
import csv
import io
import re
import time
from collections.abc import Sequence
from importlib.metadata import version
from platform import machine, python_version, system
from typing import Any

import jinja2
from markupsafe import Markup, escape

from qiemamba import __version__
from qiemamba.guard import protected
from qiemamba.wording import percent, spellings_of, without_home

COMMAND = r"[a-z][a-z -]*"


def _with_code(sentence: str) -> Markup:
    """One of our sentences, with each `command` in it set as code. All else stays text."""
    return Markup(re.sub(f"`({COMMAND})`", r"<code>\1</code>", str(escape(without_home(sentence)))))


def _shareable(value: Any) -> Any:
    """Text without the user's home folder, since pages are sent on to others."""
    return without_home(value) if type(value) is str and not value.startswith("data:") else value


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("qiemamba.report"),
    autoescape=True,
    finalize=_shareable,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters.update(percent=percent, thousands="{:,}".format, with_code=_with_code)


def versions() -> str:
    packages = [f"{name} {version(name)}" for name in ("torch", "numpy", "rasterio")]
    platform = f"Python {python_version()}", f"{system()} {machine()}"
    return ", ".join([f"qiemamba {__version__}", *packages, *platform])


def render(template: str, **values: Any) -> str:
    today = time.strftime("%Y-%m-%d")
    return _ENVIRONMENT.get_template(template).render(versions=versions(), date=today, **values)


def csv_text(rows: Sequence[Sequence[Any]]) -> str:
    """With a quote before any text that a spreadsheet would run as a formula."""

    def inert(cell: Any) -> Any:
        risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if risky else cell

    csv.writer(file := io.StringIO()).writerows([inert(cell) for cell in row] for row in rows)
    return file.getvalue()


def spreadsheet(rows: Sequence[Sequence[Any]]) -> str:
    """A CSV file as a link's target, with the mark by which Excel knows UTF-8."""
    return f"data:text/csv;base64,{base64.b64encode(csv_text(rows).encode('utf-8-sig')).decode()}"


def without_folders(notes: Sequence[str]) -> list[str]:
    """A page is for sending on, so it does not say where the user keeps this call's inputs."""
    folders = {folder for file in protected() for folder in file.absolute().parents[:-1]}
    for folder in sorted(folders, key=lambda folder: len(str(folder)), reverse=True):
        notes = [re.sub(rf"{spellings_of(folder)}[/\\]", "", text) for text in notes]
    return list(notes)
