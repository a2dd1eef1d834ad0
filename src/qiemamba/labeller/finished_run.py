"""A run that has its map. A record in its folder lets the page show it again after a restart."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qiemamba.cache import digest
from qiemamba.classifier.doubtful import DoubtfulLabels
from qiemamba.classifier.run_folder import REPORT_FILE
from qiemamba.formats.expected import Expected
from qiemamba.formats.opening import open_rasters
from qiemamba.formats.source import Source
from qiemamba.geo.grid import Tile
from qiemamba.guard import write_text
from qiemamba.labeller.canvas import Canvas, paste, stepped
from qiemamba.labeller.history import Legend
from qiemamba.labeller.imagery import blank_tile, png
from qiemamba.labeller.snapshot import Contents, class_key
from qiemamba.labels.classes import Classes

if TYPE_CHECKING:
    from qiemamba.mapping.maps import Map

RECORD_FILE = "labelling.json"


def ground_key(tiles: Sequence[Tile]) -> str:
    return digest([(tile.stored.shape, tile.stored.transform[:6]) for tile in tiles])


@dataclass(frozen=True)
class FinishedRun:
    folder: Path
    ground: str  # the `ground_key` of its scene
    labels: str  # the fingerprint of those that it learned from
    maps: list[str]  # each tile's file, from the folder
    legend: list[tuple[int, str, str]]
    min_height: float
    verdict: list[str]

    @classmethod
    def saved(
        cls, folder: Path, contents: Contents, mapped: "Map", verdict: list[str]
    ) -> "FinishedRun":
        maps = [Path(os.path.relpath(own.name, folder)).as_posix() for own in mapped.rasters["map"]]
        ground, legend = ground_key(contents.tiles), mapped.classes.legend
        run = cls(folder, ground, contents.fingerprint, maps, legend, mapped.min_height_m, verdict)
        record = {name: value for name, value in asdict(run).items() if name != "folder"}
        write_text(folder / RECORD_FILE, json.dumps(record, indent=1))
        return run

    @classmethod
    def found_in(cls, folder: Path, tiles: Sequence[Tile]) -> "FinishedRun | None":
        """None unless the folder holds a whole run of this scene."""
        try:
            run = cls(folder, **json.loads((folder / RECORD_FILE).read_text("utf-8")))
        except (OSError, ValueError, TypeError):
            return None
        is_whole = all((folder / name).is_file() for name in run.maps)
        return run if is_whole and run.ground == ground_key(tiles) else None

    @property
    def report(self) -> Path:
        return self.folder / REPORT_FILE

    def doubtful(self) -> DoubtfulLabels | None:
        return DoubtfulLabels.of_run(self.folder)

    def described(self, contents: Contents) -> dict[str, Any]:
        today = set(map(class_key, contents.legend))
        return {
            "map": str(self.folder / Path(self.maps[0]).parts[0]),
            "verdict": self.verdict,
            "min_height": self.min_height,
            "stale": contents.fingerprint != self.labels,
            "gone": [entry[1:] for entry in self.legend if class_key(entry[1]) not in today],
        }

    def tile(self, canvas: Canvas, legend: Legend, step: int, row: int, col: int) -> bytes:
        """A PNG of its map, laid out as the imagery's are, in the colours of today's `legend`."""
        today = {class_key(name): colour for name, colour in legend.items()}
        entries = [(code, name, today.get(class_key(name), own)) for code, name, own in self.legend]
        classes = Classes.from_legend(entries, textual=False)
        window, image = blank_tile(step, row, col)
        rasters = {}
        for piece in canvas.pieces(window, step, window.rows):
            if piece.tile not in rasters:
                source = Source(self.folder / self.maps[piece.tile])
                (rasters[piece.tile],) = open_rasters(source, Expected("map"))
            codes, valid = rasters[piece.tile].pixels(piece.window)
            colours = classes.paint(classes.positions(codes[0, ::step, ::step]))
            paste(image, stepped(window, step), colours, valid[::step, ::step], piece.place)
        return png(image)
