"""What `inspect` returns, whether it is given a scene, a run or a map."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qiemamba.api.arguments import output_path
from qiemamba.call import one_call
from qiemamba.formats.aliases import AnyPath
from qiemamba.geo.crs import crs_name
from qiemamba.geo.grid import Tile
from qiemamba.guard import claim, finished, protect
from qiemamba.rules.result import Result, Table

if TYPE_CHECKING:
    from qiemamba.report.charts import Chart


@dataclass(frozen=True, eq=False, repr=False)
class Description(Result):
    """What `inspect` returns. The keys of its `data` can be read from it too.

    >>> qiemamba.inspect(scene)["hsi"]["bands"]
    64
    """

    _found: dict[str, Any]
    inputs: list[Path]

    def __getitem__(self, key: str) -> Any:
        return self._found[key]

    def _data(self) -> dict[str, Any]:
        return self._found

    @abstractmethod
    def _draw(self) -> "Chart": ...

    @cached_property
    def _chart(self) -> "Chart":
        return self._draw()

    @one_call()
    def save_picture(self, path: AnyPath, *, overwrite: bool = False) -> None:
        """Write a quick look at a scene or a map, or a run's confusion matrix.

        `path` is a PNG file, and only `overwrite` replaces one.

        >>> qiemamba.inspect(mapped).save_picture("look.png")
        """
        output_path(path, ".png")
        protect(self.inputs)
        with claim([Path(path)], overwrite), finished(Path(path)) as partial:
            partial.write_bytes(self._chart.png)

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(note)}</p>" for note in self["notes"])
        picture = "" if self["kind"] == "run" else f'<img src="{self._chart.uri}">'
        return super()._repr_html_() + notes + picture

    @staticmethod
    def _facts_table(heading: str, facts: Mapping[str, Any]) -> Table:
        rows = ([key.replace("_", " "), brief(key, value)] for key, value in facts.items())
        return Table([[heading, ""], *rows], numbers=False)


def grid_facts(tiles: Sequence[Tile]) -> dict[str, Any]:
    first = tiles[0]
    return {
        "files": len(tiles),
        "first_shape": list(first.stored.shape),
        "first_extent": str(first.grid),
        "crs": crs_name(first.grid.crs) if first.grid.crs else None,
        "pixel_m": first.grid.pixel_m,
    }


def brief(key: str, value: Any) -> str:
    """A fact as a table shows it. Its `key` may start with a source's name."""
    if value is None or value == []:
        return "none"
    if key.endswith("wavelength_nm"):
        return f"{min(value):g} to {max(value):g}"
    if key.endswith("bands_dropped"):
        spans = np.split(value, np.flatnonzero(np.diff(value) > 1) + 1)
        return ", ".join(
            f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans
        )
    if isinstance(value, list):
        return (" x " if key == "first_shape" else ", ").join(map(str, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if key == "coverage":
        return f"{value:.1%}"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
