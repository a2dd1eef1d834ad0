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
from qiemamba.classifier.doubtful import DOUBT, LIKELY
from qiemamba.errors import InputError
from qiemamba.formats.columns import write_layer
from qiemamba.formats.vectors import SUGGESTED
from qiemamba.formats.vectors.values import cleaned
from qiemamba.geo.grid import Tile
from qiemamba.guard import claim, finished, writing
from qiemamba.labeller.class_synonyms import usual_values
from qiemamba.labeller.geopackage import FeatureTable, Row, opened
from qiemamba.labeller.history import About, ChangedOutside, Edit
from qiemamba.labeller.painting import Painter, is_pages_column
from qiemamba.labeller.snapshot import Contents, class_key, layer_of
from qiemamba.labeller.stroke import Stroke
from qiemamba.labels.class_column import CLASS, class_cells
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
            self.lists_doubts = {DOUBT, LIKELY} <= table.types.keys()  # as a run's own list does
        self.done: list[Edit] = []
        self.undone: list[Edit] = []
        self._lock = threading.RLock()
        self._latest: tuple[str, Contents] | None = None
        # The classes that cannot be renamed or removed: those of a sample's map.
        self.fixed = set(self.contents.legend if self.contents.is_sample else ())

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

    def paint(
        self, stroke: Stroke, name: str, about: About | None = None, cut_any: bool = False
    ) -> int:
        """Give pixels a class. Returns how many features were spared: see `Painter`.

        `about` is the suggestion that this answers.
        """
        with self._editing(about) as painter:
            _refuse_drawing_on_sample(painter.contents)
            return painter.paint(stroke, _known(name, painter.contents), bool(about), cut_any)

    def erase(self, stroke: Stroke, name: str | None = None, cut_any: bool = False) -> int:
        """Erase one class or, with None, all. Returns how many features were spared."""
        with self._editing() as painter:
            _refuse_drawing_on_sample(painter.contents)
            return painter.erase(stroke, name, cut_any)

    def fill(self, key: int, name: str | None, is_doubted: bool = False) -> None:
        """Give one row a class, or none. If a run doubts it, it is marked as kept or corrected."""
        with self._editing({"key": key}) as painter:
            feature = painter.contents.feature(key)
            is_kept = name == painter.contents.names[feature]
            if not is_kept:
                painter.reclassify(feature, name and _known(name, painter.contents))
            if is_doubted:
                painter.mark_checked(feature, is_kept)

    def row(self, key: int) -> Row:
        """A feature's columns, with its key first and without its shape."""
        with opened(self.path, self.layer) as table:
            cells = {table.key: key} | (table.get(key) or {})
        return {name: cell for name, cell in cells.items() if name != table.geometry}

    def mismatches(self, key: int) -> Row:
        """The cells that a feature would need, to agree with the others of its class."""
        contents = self.contents
        with opened(self.path, self.layer) as table:
            return self._mismatches(table, contents, key)

    def match_columns(self, key: int) -> None:
        with self._editing({"key": key}) as painter:
            if cells := self._mismatches(painter.table, painter.contents, key):
                painter.edit.update(painter.table, key, cells)

    def _mismatches(self, table: FeatureTable, contents: Contents, key: int) -> Row:
        own, row = contents.names[contents.feature(key)], table.get(key) or {}
        names = dict(zip(contents.keys, contents.names, strict=True)) | {key: None}
        users = (name for name in row if not is_pages_column(name, table, self.column))
        columns = [name for name in users if name != LIKELY]
        keys, *cells = zip(*table.select([table.key, *columns]), strict=True)
        classes = [names.get(other) for other in keys]
        wanted = [usual_values(classes, column).get(own or "") for column in cells]
        return {
            name: cell
            for name, cell in zip(columns, wanted, strict=True)
            if cell not in (None, row[name])
        }

    def search(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield the key of each row that has the text in a cell, and that cell."""
        with opened(self.path, self.layer) as table:
            names = [name for name in table.types if name not in (table.key, table.geometry)]
            rows = table.select([table.key, *names])
        for key, *cells in rows:
            texts = (str(cell) for cell in cells if isinstance(cell, str | int))
            if found := next((own for own in texts if text.casefold() in own.casefold()), None):
                yield key, found

    def add_class(self, name: str) -> str:
        """Returns the name as it is stored."""
        with self._editing() as painter:
            legend = painter.edit.legend_after
            name = self._usable(name, painter.table, list(legend))
            check_limit(self.path, "classes", len(legend) + 1, "Use one of those that it has.")
            legend[name] = colours_for([*legend, name], dict(enumerate(legend.values())))[-1]
        return name

    def restyle_class(self, old: str, name: str | None = None, colour: str | None = None) -> str:
        """Rename or recolour a class. Returns its name as it is stored."""
        with self._editing() as painter:
            old, legend = _known(old, painter.contents), painter.contents.legend
            others = [other for other in legend if other != old]
            name = old if name is None else self._usable(name, painter.table, others)
            if name != old:
                self._refuse_fixed(old)
            parsed = parse_colour(colour or legend[old])
            if parsed is None:
                raise InputError("Write a colour as in #2e8b57.")
            painter.restyle(old, name, parsed)
            entries = ((name, parsed) if entry[0] == old else entry for entry in legend.items())
            painter.edit.legend_after = dict(entries)
        return name

    def remove_class(self, name: str, into: str | None = None) -> None:
        """Merge a class `into` another or, with None, delete it with its labels."""
        with self._editing() as painter:
            self._refuse_fixed(_known(name, painter.contents))
            if into == name:
                raise InputError(f"Choose another class to merge {name} into.")
            painter.dissolve(name, None if into is None else _known(into, painter.contents))
            del painter.edit.legend_after[name]

    def undo(self) -> About | None:
        """Returns the feature or the suggestion that the edit was about, if any."""
        return self._reverse(self.done, self.undone)

    def redo(self) -> About | None:
        return self._reverse(self.undone, self.done)

    def _reverse(self, source: list[Edit], target: list[Edit]) -> About | None:
        with self._lock:
            if not source:
                return None
            try:
                with opened(self.path, self.layer, write=True) as table:
                    reversal = source[-1].reverse(table)
            except ChangedOutside:
                source.pop()
                raise
            source.pop()
            target.append(reversal)
            self._latest = None
        return reversal.about

    @contextmanager
    def _editing(self, about: About | None = None) -> Iterator[Painter]:
        with self._lock:
            with opened(self.path, self.layer, write=True) as table:
                contents = Contents.read(table, self.path, self.column, self.tiles)
                edit = Edit(contents.legend, dict(contents.legend), about)
                yield Painter(table, contents, table.ensure(self.column, "TEXT"), edit)
                if edit:
                    table.set_legend(edit.legend_after)
            if edit:
                self.done = [*self.done[-MOST_UNDONE:], edit]
                self.undone, self._latest = [], None

    def _refuse_fixed(self, name: str) -> None:
        if name in self.fixed:
            raise InputError(
                f"A sample's answers are matched to its map by name, so {name} must stay as it is."
            )

    def _usable(self, name: str, table: FeatureTable, others: Sequence[str]) -> str:
        """The name as it will be read back."""
        (cell,) = cleaned([name])
        if means_no_class(cell) or len(name) > LONGEST_NAME:
            raise InputError(
                f"A class needs a name of up to {LONGEST_NAME} characters that does not read as "
                "a blank, as NA, Unclassified and negative numbers do."
            )
        holds_text = table.types.get(self.column, "TEXT").startswith(("TEXT", "VARCHAR"))
        if not isinstance(cell, int) and not holds_text:
            raise InputError(f"The column {self.column} holds numbers. Give the class a number.")
        for other in others:
            if class_key(other) == class_key(name):
                raise InputError(f"There is already a class named {other}.")
        return name.strip() if holds_text and isinstance(cell, int) else str(cell)


def _known(name: str, contents: Contents) -> str:
    if name not in contents.legend:
        raise InputError(f"There is no class named {name} any more. Choose another.")
    return name


def _refuse_drawing_on_sample(contents: Contents) -> None:
    if contents.is_sample:
        raise InputError("A sample's points are fixed. Only their classes can be given.")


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
