"""The `qiemamba` command. Each subcommand parses, calls the library and prints."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from qiemamba import __version__
from qiemamba.cli.help import Command, Program
from qiemamba.errors import ON_WINDOWS, QiemambaError
from qiemamba.process import reuse_freed_memory
from qiemamba.progress import Watch

app = typer.Typer(cls=Program, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"qiemamba {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Land-cover and tree-species maps from a hyperspectral image, LiDAR and some labels."""


# Each is the function of that name in the file of that name, under `commands`.
THE_JOB = {
    "Try it": ["demo"],
    "Work in QGIS": ["qgis"],
    "1. Open what was delivered": ["inspect"],
    "2. Label as little as possible": ["suggest", "label"],
    "3. Learn, and map this flight or the next": ["train", "predict"],
    "4. Turn the map into what was ordered": ["trees", "change", "finish"],
    "5. Show that it can be trusted": ["sample", "evaluate", "explain"],
    "6. Publish": ["compare", "tune", "reproduce", "models", "export"],
}
for step, names in THE_JOB.items():
    for name in names:
        command = getattr(import_module(f"qiemamba.cli.commands.{name}"), name)
        app.command(cls=Command, rich_help_panel=step)(command)


def _set_encoding() -> None:
    """Names and tables may not fit a stream's encoding, least of all Windows' own for files."""
    encoding = "utf-8" if ON_WINDOWS and "PYTHONIOENCODING" not in os.environ else None
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def _typed() -> list[str]:
    """The command line. Windows' shells leave ~ to the program.

    Left to read it there, Typer would also expand each glob, into words that no option takes.
    """
    homes = ("~/", "~\\") if ON_WINDOWS else ()
    return [os.path.expanduser(word) if word.startswith(homes) else word for word in sys.argv[1:]]


def main(arguments: list[str] | None = None) -> None:
    # Importing torch makes a million objects that live to the end. Sweeping them for garbage, as
    # they appear and again at exit, would be a third of a short job.
    gc.set_threshold(400_000)
    atexit.register(gc.freeze)
    # By default idle OpenMP threads spin for so long that, on a busy machine, training crawls.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    reuse_freed_memory()
    _set_encoding()
    try:
        with Watch(on_note=lambda text: print(text, file=sys.stderr)):
            app(_typed() if arguments is None else arguments, prog_name="qiemamba")
    except QiemambaError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}. Check the path, its permissions and the free disk space.")
