"""A map of fractions or of a number, in memory or on disk."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from qiemamba.geo.grid import Tile
from qiemamba.geo.raster import Raster
from qiemamba.mapping.gaps import Gaps
from qiemamba.mapping.maps import Map
from qiemamba.mapping.writing.targets import AmountTarget, FractionTarget, MapTarget
from qiemamba.rules.result import Table
from qiemamba.wording import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AmountMap(Map):
    """The `Map` that a model of fractions or of a number returns.

    `classes` names its bands, and `counts` is (tiles, 1): the pixels that are mapped.
    """

    amounts: AmountTarget
    sums: np.ndarray  # of each band's true values

    @classmethod
    def tallied(
        cls,
        target: AmountTarget,
        layers: Mapping[str, Sequence[Raster | Path]],
        tiles: Sequence[Tile],
        tallies: np.ndarray,
        gaps: Sequence[Gaps],
    ) -> "AmountMap":
        """From the target's tally of each tile."""
        counted = Map.of(target.classes, layers, tiles, tallies[:, :1].astype("int64"), gaps)
        return cls(**vars(counted), amounts=target, sums=tallies[:, 1:].sum(axis=0))

    @property
    def target(self) -> MapTarget:
        return self.amounts

    @property
    def means(self) -> dict[str, float | None]:
        """Each band's mean over the mapped pixels, by its name."""
        pixels = int(self.counts.sum())
        means = [total / pixels if pixels else None for total in self.sums.tolist()]
        return dict(zip(self.classes.names, means, strict=True))

    def tables(self) -> list[Table]:
        if isinstance(self.amounts, FractionTarget):
            rows = [[name, percent(mean)] for name, mean in self.means.items()]
            return [Table([["Class", "Mean cover"], *rows])]
        rows = [[name, "" if mean is None else f"{mean:.5g}"] for name, mean in self.means.items()]
        return [Table([["Quantity", "Mean"], *rows])]

    def _contents(self) -> dict[str, object]:
        bands = [{"name": name, "mean": mean} for name, mean in self.means.items()]
        return {"target": self.amounts.name, "bands": bands, "pixels": int(self.counts.sum())}

    def _plot(self, rasters: list[Raster], axes: "Axes | None") -> "Axes":
        from qiemamba.mapping.plotting import plot_amounts  # slow to import

        return plot_amounts(rasters, self.amounts, axes)

    def _repr_html_(self) -> str:
        from matplotlib.figure import Figure

        figure, file = Figure(layout="compressed"), io.BytesIO()
        self.plot(0, ax=figure.subplots())
        figure.savefig(file, format="png")
        picture = base64.b64encode(file.getvalue()).decode()
        return (
            f'<p>{escape(self.summary())}</p><img alt="map" src="data:image/png;base64,{picture}">'
            + "".join(table._repr_html_() for table in self.tables())
        )
