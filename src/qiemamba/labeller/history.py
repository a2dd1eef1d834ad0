"""Edits that can be taken back, unless another program has changed the same cells since."""

from dataclasses import dataclass, field
from typing import NamedTuple

from qiemamba.errors import InputError
from qiemamba.labeller.geopackage import FeatureTable, Row

Legend = dict[str, str]  # colours by name, in the order that the page lists them
About = dict[str, int]  # a feature's `key`, or a suggestion's `row` and `col`


class RowChange(NamedTuple):
    """Of one row. None stands for no row; otherwise, these are the cells that differ."""

    key: int
    before: Row | None
    after: Row | None


@dataclass
class Edit:
    """All that one action of the user's did to the file."""

    legend_before: Legend
    legend_after: Legend
    about: About | None = None  # where the page goes back to when this is undone
    changes: list[RowChange] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.changes) or self.legend_before != self.legend_after

    def insert(self, table: FeatureTable, row: Row) -> int:
        key = table.insert(row)
        self.changes.append(RowChange(key, None, table.get(key)))
        return key

    def update(self, table: FeatureTable, key: int, cells: Row) -> None:
        before = table.get(key) or {}
        table.update(key, cells)
        after = table.get(key) or {}  # as the column's type has stored them
        if before != after:
            old, new = ({name: row[name] for name in cells} for row in (before, after))
            self.changes.append(RowChange(key, old, new))

    def delete(self, table: FeatureTable, key: int) -> None:
        self.changes.append(RowChange(key, table.get(key), None))
        table.delete(key)

    def reverse(self, table: FeatureTable) -> "Edit":
        """Take this edit back. Reversing the result makes it again."""
        changes = [RowChange(key, after, before) for key, before, after in reversed(self.changes)]
        for change in changes:
            _apply(table, change)
        if self.legend_before != self.legend_after:
            table.set_legend(self._restored(table.legend()))
        return Edit(self.legend_after, self.legend_before, self.about, changes)

    def _restored(self, legend: Legend) -> Legend:
        """Today's legend, with only those classes put back that this edit changed."""
        before, after = self.legend_before, self.legend_after
        changed = {name for name in before | after if before.get(name) != after.get(name)}
        if any(legend.get(name) != after.get(name) for name in changed):
            raise ChangedOutside(
                "Another program has changed that class since, so it stays as it is now."
            )
        colours = {
            name: (before if name in changed else legend).get(name) for name in before | legend
        }
        return {name: colour for name, colour in colours.items() if colour}


class ChangedOutside(InputError):
    """What an edit wrote is no longer there."""


def _apply(table: FeatureTable, change: RowChange) -> None:
    key, before, after = change
    if not _is_as_left(table.get(key), change):
        raise ChangedOutside(
            "Another program has changed that label since, so it stays as it is now."
        )
    if after is None:
        table.delete(key)
    elif before is None:
        table.insert(after, key)
    else:
        table.update(key, after)


def _is_as_left(row: Row | None, change: RowChange) -> bool:
    if row is None or change.before is None:
        return row is change.before
    at_stake = row if change.after is None else change.before
    return all(row.get(name) == change.before.get(name) for name in at_stake)
