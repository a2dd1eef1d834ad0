"""What `change` returns, and how it reads in words and tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from qiemamba.changes.transitions import FromTo, change_name, kept_lost_gained, names_with_unknown
from qiemamba.classifier.classifier import Classifier
from qiemamba.labels.classes import Classes
from qiemamba.mapping.maps import Map
from qiemamba.rules.result import Table
from qiemamba.wording import M2_A_HECTARE, AreaUnit, percent

AS_MAPPED = (
    "These areas are as mapped, and have not been checked. For areas with intervals, use "
    "`qiemamba sample` and `qiemamba evaluate` on the change map."
)
MOST_LISTED = 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Change(Map):
    """What `change` returns: the change map, as a `Map`, with the areas of each change.

    `new_map` is the later date's map, if `map_out` asked for it, and `classifier` is the model
    that was learned for that date. A comparison of two maps has neither.

    >>> same = qiemamba.change(mapped, after=mapped)
    >>> same.classes.names, same.changed_share
    (('No change',), 0.0)
    """

    covers: Classes  # of the two dates
    from_to: FromTo
    placed: bool  # without georeferencing, areas are in pixels
    zone_names: Sequence[str] = ()
    accuracies: Sequence[float | None] | None = None  # of two finished maps, where they are known
    shift_px: tuple[int, int] = (0, 0)  # by which the earlier date was moved
    new_map: Map | None = None
    classifier: Classifier | None = field(default=None, repr=False)

    @property
    def changed_share(self) -> float:
        """Of the ground that could be compared."""
        return self._changed / float(self.from_to.areas.sum())

    @property
    def _changed(self) -> float:
        return float(kept_lost_gained(self.from_to.areas)[1].sum())

    @property
    def cover_names(self) -> list[str]:
        return names_with_unknown(self.covers)

    def largest(self) -> list[tuple[int, int]]:
        """The changes that happened, as the positions of their two classes, the largest first."""
        areas = self.from_to.areas
        pairs = [(old, new) for old, new in np.argwhere(self.from_to.pixels).tolist() if old != new]
        return sorted(pairs, key=lambda pair: -areas[pair])

    def size(self, area: float, sign: bool = False) -> str:
        """An area of `from_to` in words, in the one unit of this result."""
        hectares = self._hectares(float(self.from_to.areas.sum()))
        unit = AreaUnit.suiting(hectares) if hectares else AreaUnit.pixels()
        text = unit.text(self._hectares(abs(area)) or abs(area)) if area else "0"
        return ("+" if area > 0 else "-") + text if sign and area else text

    def _hectares(self, area: float) -> float | None:
        return float(area) / M2_A_HECTARE if self.placed else None

    def findings(self) -> list[str]:
        """Sentences for everyone, the headline first."""
        compared, names = self.size(self.from_to.areas.sum()), self.cover_names
        verb = "changed" if self.accuracies is None else "differs between the maps"
        said = [f"No change was found in the {compared} compared."]
        if self._changed:
            old, new = self.largest()[0]
            share = percent(self.changed_share) if self.changed_share >= 5e-4 else "under 0.1%"
            said = [
                f"{self.size(self._changed)} {verb}, which is {share} of the {compared} compared.",
                f"The largest change is from {names[old]} to {names[new]}, with "
                f"{self.size(self.from_to.areas[old, new])}.",
            ]
        if unknown := self.from_to.areas[:, -1].sum():
            said.append(f"{self.size(unknown)} became something that no class describes.")
        if self.from_to.cloudy_area:
            cloudy = self.size(self.from_to.cloudy_area)
            said.append(f"Another {cloudy} lay under cloud or its shadow, and was left out.")
        return said

    def caveats(self) -> list[str]:
        """What the findings must not be quoted without."""
        if self.accuracies is None or not self._changed:
            return [AS_MAPPED]
        advice = "To tell change from error, give the imagery in place of --after."
        return [self._on_errors(), advice, AS_MAPPED]

    @property
    def _could_differ(self) -> float | None:
        """Two maps of unchanged ground differ only where one of them is wrong."""
        known = [accuracy for accuracy in self.accuracies or () if accuracy is not None]
        return min(2 - sum(known), 1) if len(known) == 2 else None

    def _on_errors(self) -> str:
        if self._could_differ is None:
            return (
                "The maps do not both record an accuracy. Two that are each "
                f"{1 - self.changed_share / 2:.1%} right could differ this much with no change."
            )
        scores = " and ".join(f"{accuracy:.0%}" for accuracy in self.accuracies or ())
        part = self._could_differ / self.changed_share
        return (
            f"The maps' runs scored {scores}, so their errors alone could make "
            f"{percent(self._could_differ)} of the ground differ: "
            f"{'all' if part >= 1 else f'{part:.0%}'} of this difference. "
            "A map of another flight than its run's is usually worse than that score."
        )

    def summary(self) -> str:
        return "\n".join([" ".join(self.findings()), *self.caveats()])

    def changes_table(self) -> Table:
        names, areas, pairs = self.cover_names, self.from_to.areas, self.largest()
        rows = [(change_name(names[old], names[new]), areas[old, new]) for old, new in pairs]
        if len(rows) > MOST_LISTED:
            rest = rows[MOST_LISTED - 1 :]
            rows[MOST_LISTED - 1 :] = [(f"{len(rest)} others", sum(area for _, area in rest))]
        cells = [[name, self.size(area), percent(area / self._changed)] for name, area in rows]
        return Table([["Change", "Area", "Share of all change"], *cells])

    def balance_table(self, balance: np.ndarray, title: str = "") -> Table:
        """Each class that occurs, from its area kept, lost and gained."""
        rows = []
        for name, areas in self._occurring(balance):
            net = self.size(areas["gained"] - areas["lost"], sign=True)
            rows.append([name, *map(self.size, areas.values()), net])
        return Table([["Class", "Before", "Lost", "Gained", "After", "Net"], *rows], title)

    def zones_table(self) -> Table:
        rows = []
        for name, (kept, lost, _) in zip(self.zone_names, self.from_to.zones, strict=True):
            compared = kept.sum() + lost.sum()
            changed = [self.size(lost.sum()), percent(lost.sum() / compared)] if compared else []
            rows.append([name, self.size(compared), *(changed or ["not compared", ""])])
        return Table([["Zone", "Compared", "Changed", "Share"], *rows])

    def tables(self) -> list[Table]:
        tables = [self.changes_table(), self.balance_table(kept_lost_gained(self.from_to.areas))]
        return [table for table in (*tables, self.zones_table()) if len(table) > 1]

    def _data(self) -> dict[str, object]:
        names, (pixels, areas) = self.cover_names, (self.from_to.pixels, self.from_to.areas)
        codes = dict(zip(self.classes.names, self.classes.codes, strict=True))
        zones = zip(self.zone_names, self.from_to.zones, strict=True)
        errors = {"accuracies": self.accuracies, "could_differ": self._could_differ}
        return super()._data() | {
            "unit": "hectares" if self.placed else "pixels",
            "compared": self.in_unit(areas.sum()),
            "changed": self.in_unit(self._changed),
            "changed_share": self.changed_share,
            "cloudy": self.in_unit(self.from_to.cloudy_area),
            "shift_px": self.shift_px,
            "changes": [
                {
                    "code": codes[change_name(names[old], names[new])],
                    "from": names[old],
                    "to": names[new],
                    "pixels": int(pixels[old, new]),
                    "area": self.in_unit(areas[old, new]),
                }
                for old, new in self.largest()
            ],
            "balance": self.balance_rows(kept_lost_gained(areas)),
            "zones": [{"name": name, "balance": self.balance_rows(own)} for name, own in zones],
            "errors": None if self.accuracies is None else errors,
            "caveats": self.caveats(),
        }

    def balance_rows(self, balance: np.ndarray) -> list[dict[str, str | float]]:
        return [
            {"name": name, **{key: self.in_unit(area) for key, area in areas.items()}}
            for name, areas in self._occurring(balance)
        ]

    def _occurring(self, balance: np.ndarray) -> Iterator[tuple[str, dict[str, float]]]:
        for name, (kept, lost, gained) in zip(self.cover_names, balance.T, strict=True):
            areas = {"before": kept + lost, "lost": lost, "gained": gained, "after": kept + gained}
            if kept or lost or gained:
                yield name, areas

    def in_unit(self, area: float) -> float:
        return self._hectares(area) or float(area)
