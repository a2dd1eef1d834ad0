"""The user's GeoPackage as the page edits it.

The file is the only state. It is read again whenever it has changed, and each edit starts from
what it then holds.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from qiemamba.cache import digest
from qiemamba.errors import InputError
from qiemamba.formats.columns import write_layer
from qiemamba.formats.vectors import SUGGESTED
from qiemamba.formats.vectors.values import cleaned
from qiemamba.geo.grid import Tile
from qiemamba.guard import claim, finished, writing
from qiemamba.labeller.canvas import Stroke
from qiemamba.labeller.geopackage import FeatureTable, opened
from qiemamba.labeller.history import ChangedOutside, Edit
from qiemamba.labeller.painting import Painter
from qiemamba.labeller.snapshot import Contents, layer_of
from qiemamba.labels.class_column import CLASS, class_cells
from qiemamba.labels.class_matching import folded
from qiemamba.labels.colours import colours_for, parse_colour
from qiemamba.labels.from_vectors import means_no_class
from qiemamba.limits import check_limit

LONGEST_NAME = 100
MOST_UNDONE = 500


class LabelFile:
    def __init__(
        self, path: Path, tiles: Sequence[Tile], layer: str | None = None, field: str | None = None
    ) -> None:
        if not path.exists():
            _create(path, layer or path.stem, field or CLASS, tiles[0].grid.crs)
        self.path, self.tiles = path, tiles
        with opened(path, layer) as table:
            self.layer, self.column = table.name, _class_column(table, path, field)
        self.done: list[Edit] = []
        self.undone: list[Edit] = []
        self._lock = threading.RLock()
        self._latest: tuple[str, Contents] | None = None
        _ = self.contents.is_sample  # a file that cannot be read is refused now

    @property
    def version(self) -> str:
        """Changes whenever any program changes the file."""
        stamps = []
        for file in (self.path, Path(f"{self.path}-wal")):
            with suppress(FileNotFoundError):
                status = file.stat()
                if status.st_size:  # a reader may leave an empty log
                    stamps.append((status.st_ino, status.st_size, status.st_mtime_ns))
        return digest(stamps, len(self.done), len(self.undone))

    @property
    def contents(self) -> Contents:
        with self._lock:
            version = self.version
            if self._latest is None or self._latest[0] != version:
                with opened(self.path, self.layer) as table:
                    self._latest = version, Contents.read(table, self.path, self.column, self.tiles)
            return self._latest[1]

    def paint(self, stroke: Stroke, name: str | None, suggested: bool = False) -> None:
        """Give pixels a class or, with None, erase their labels."""
        with self._editing() as painter:
            if painter.contents.is_sample:
                raise InputError("A sample's points are fixed. Only their classes can be given.")
            if name is None:
                painter.erase(stroke)
            else:
                painter.paint(stroke, _known(name, painter.contents), suggested)

    def fill(self, key: int, name: str | None) -> None:
        """Give one row a class, or none."""
        with self._editing() as painter:
            features = np.flatnonzero(painter.contents.keys == key)
            if not len(features):
                raise InputError(f"That point is no longer in {self.path.name}.")
            painter.fill(features[0], None if name is None else _known(name, painter.contents))

    def add_class(self, name: str) -> str:
        """Returns the name as it is stored."""
        with self._editing() as painter:
            legend = painter.edit.legend_after
            name = self._usable(name, painter.table, list(legend))
            check_limit(self.path, "classes", len(legend) + 1, "Use one of those that it has.")
            legend[name] = colours_for([*legend, name], dict(enumerate(legend.values())))[-1]
        return name

    def restyle_class(self, old: str, name: str, colour: str) -> str:
        """Returns the new name as it is stored."""
        with self._editing() as painter:
            legend = painter.contents.legend
            others = [other for other in legend if other != _known(old, painter.contents)]
            name, parsed = self._usable(name, painter.table, others), parse_colour(colour)
            if parsed is None:
                raise InputError("Write a colour as in #2e8b57.")
            painter.restyle(old, name, parsed)
            entries = ((name, parsed) if entry[0] == old else entry for entry in legend.items())
            painter.edit.legend_after = dict(entries)
        return name

    def remove_class(self, name: str) -> None:
        with self._editing() as painter:
            if _known(name, painter.contents) in painter.contents.names:
                raise InputError(f"Some ground is labelled {name}. Erase or repaint it first.")
            del painter.edit.legend_after[name]

    def undo(self) -> None:
        self._reverse(self.done, self.undone)

    def redo(self) -> None:
        self._reverse(self.undone, self.done)

    def _reverse(self, source: list[Edit], target: list[Edit]) -> None:
        with self._lock:
            if not source:
                return
            try:
                with opened(self.path, self.layer, write=True) as table:
                    reversal = source[-1].reverse(table)
            except ChangedOutside:
                source.pop()
                raise
            source.pop()
            target.append(reversal)
            self._latest = None

    @contextmanager
    def _editing(self) -> Iterator[Painter]:
        with self._lock:
            with opened(self.path, self.layer, write=True) as table:
                contents = Contents.read(table, self.path, self.column, self.tiles)
                edit = Edit(contents.legend, dict(contents.legend))
                yield Painter(table, contents, table.ensure(self.column, "TEXT"), edit)
                if edit:
                    table.set_legend(edit.legend_after)
            if edit:
                self.done = [*self.done[-MOST_UNDONE:], edit]
                self.undone, self._latest = [], None

    def _usable(self, name: str, table: FeatureTable, others: Sequence[str]) -> str:
        """The name as it will be read back."""
        (cell,) = cleaned([name])
        if means_no_class(cell) or len(name) > LONGEST_NAME:
            raise InputError(
                f"A class needs a name of up to {LONGEST_NAME} characters that does not read as "
                "a blank, as NA, Unclassified and negative numbers do."
            )
        kind = table.types.get(self.column, "TEXT")
        if not isinstance(cell, int) and not kind.startswith(("TEXT", "VARCHAR")):
            raise InputError(f"The column {self.column} holds numbers. Give the class a number.")
        if folded(str(cell)) in map(folded, others):
            raise InputError(f"There is already a class named {cell}.")
        return str(cell)


def _known(name: str, contents: Contents) -> str:
    if name not in contents.legend:
        raise InputError(f"There is no class named {name} any more. Choose another.")
    return name


def _create(path: Path, layer: str, column: str, crs: str | None) -> None:
    text, numbers = np.array([], object), np.array([], "int32")
    fields = {column: text, "colour": text, SUGGESTED: numbers}
    with claim([path]), writing(path, RuntimeError), finished(path) as partial:
        write_layer(partial, layer, np.array([], object), fields, crs, "MultiPolygon")


def _class_column(table: FeatureTable, path: Path, field: str | None) -> str:
    """The column that `train` would read. Only the usual one is added if it is missing."""
    found = table.find(field or CLASS)
    if found:
        return found
    layer = layer_of(table, path, [name for name in table.types if name != table.geometry])
    del layer.fields[table.key]
    if field == CLASS or (field is None and not (len(layer) and layer.fields)):
        return CLASS
    try:
        return class_cells(str(path), [layer], field, None).field or CLASS
    except InputError as error:
        raise InputError(f"{error} To add a column for them, say --label-field {CLASS}.") from error
