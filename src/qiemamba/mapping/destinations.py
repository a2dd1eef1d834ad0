"""Naming a prediction's files, keeping earlier results safe, and resuming."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from qiemamba.errors import OutputError
from qiemamba.guard import refuse_existing
from qiemamba.mapping.writer import job_of
from qiemamba.progress import note
from qiemamba.scene.view import View

SIDECARS = (".aux.xml", ".ovr")  # a GIS would show these in place of a new file's own content


def name_outputs(given: Mapping[str, str], scene: View) -> dict[str, list[Path]]:
    """One path for each layer and tile. With several tiles, or a folder, names follow the cubes."""
    paths, tiles, source = {}, scene.tiles, scene.grid_source
    listed = source and source.text and not os.path.isfile(source.data)  # a folder or glob of one
    for layer, text in given.items():
        path = Path(text)
        if len(tiles) > 1 and (path.is_file() or path.suffix.lower() in (".tif", ".tiff")):
            raise OutputError(
                f"{path} names a file, but there are {len(tiles)} tiles. Give a folder."
            )
        folder = len(tiles) > 1 or path.is_dir() or text.endswith(("/", os.sep))
        folder = folder or bool(listed and not path.suffix)
        paths[layer] = [path / f"{Path(t.name).stem}.tif" for t in tiles] if folder else [path]
    return paths


def refuse_clashes(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    taken = {str(path.resolve()).casefold() for path in inputs}
    for path in outputs:
        if (name := str(path.resolve()).casefold()) in taken:
            raise OutputError(
                f"{path} would be both an output and an input or another output. "
                "Choose another output, or rename cubes that share a name."
            )
        taken.add(name)


def claim(path: Path, others: Iterable[Path], overwrite: bool) -> None:
    """Refuse a single output that is one of `others`, or that exists."""
    refuse_clashes([path], others)
    refuse_existing(path, overwrite)


class Destinations:
    """Where each file is written. Replacements wait beside the old files until all are ready.

    A file that an interrupted run of the very same job finished is kept.
    """

    def __init__(self, paths: Mapping[str, list[Path]], job: str, overwrite: bool) -> None:
        every = [path for layer in paths.values() for path in layer]
        self.finished = {path for path in every if path.exists() and job_of(path) == job}
        if len(self.finished) == len(every):
            self.finished = set()  # nothing to resume: this is a repeat
        self.waiting = {
            path: path.with_name(f".{path.name}.new")
            for path in every
            if path.exists() and path not in self.finished
        }
        for path, replacement in self.waiting.items():
            refuse_existing(path, overwrite)
            if replacement.exists() and job_of(replacement) == job:
                self.finished.add(path)
        self.paths = paths
        if self.finished:
            note(f"Resuming: {len(self.finished)} of {len(every)} files are already done.")

    def path(self, layer: str, tile: int) -> Path:
        return self.waiting.get(self.paths[layer][tile], self.paths[layer][tile])

    def is_done(self, tile: int) -> bool:
        return all(layer[tile] in self.finished for layer in self.paths.values())

    def commit(self) -> None:
        for path, replacement in self.waiting.items():
            os.replace(replacement, path)
        for path in (path for layer in self.paths.values() for path in layer):
            for suffix in SIDECARS:
                Path(f"{path}{suffix}").unlink(missing_ok=True)
