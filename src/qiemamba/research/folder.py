"""The folder that a study writes: its tables, figures and page, and its maps as GeoTIFFs."""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from qiemamba.cache import digest
from qiemamba.classifier.run_folder import MODEL_FILE
from qiemamba.errors import OutputError
from qiemamba.geo.grid import Tile
from qiemamba.guard import claim, finished
from qiemamba.mapping.writing.destinations import Destinations
from qiemamba.mapping.writing.writer import Layout
from qiemamba.report.sections import PAGE_FILE, Results
from qiemamba.scene.preview import Panel, Preview
from qiemamba.training.protocol.study import Study
from qiemamba.wording import file_stem

MAPS = "maps"


def map_patterns(models: Iterable[str]) -> list[str]:
    return [f"{MAPS}/{file_stem(model)}{end}" for model in models for end in (".tif", "/*.tif")]


@dataclass(frozen=True)
class Folder:
    path: Path
    overwrite: bool
    ours: Callable[[Path], bool]  # which files may be replaced without `overwrite`

    @property
    def trials(self) -> Path:
        """Where finished trials wait until the results are saved."""
        return self.path / ".trials"

    def write(self, files: Mapping[str, bytes]) -> None:
        """Write the files in their order, or none if one is refused."""
        with claim([self.path / name for name in files], self.overwrite, self.ours):
            for name, content in files.items():
                with finished(self.path / name) as partial:
                    partial.write_bytes(content)

    def write_maps(
        self, results: Results, study: Study, preview: Preview, earlier: Collection[str]
    ) -> None:
        """The maps of `earlier` models are left as they are, if they are there."""
        ending = ".tif" if len(preview.panels) == 1 else ""
        for section in results.sections:
            for model, canvas in section.maps.items():
                path = self.path / MAPS / f"{file_stem(model)}{ending}"
                if not (model in earlier and path.exists()):
                    tags = {"MODEL": model, "BUDGET": results.budget}
                    self._write_map(path, canvas, study, preview, tags)

    def _write_map(
        self, path: Path, canvas: np.ndarray, study: Study, preview: Preview, tags: dict[str, str]
    ) -> None:
        view, classes = study.view, study.labels.classes
        tiles = [_ground(view.tiles[panel.tile], panel) for panel in preview.panels]
        codes = np.array([*classes.codes, classes.nodata], classes.dtype)[canvas]
        key = digest(view.key, tags, codes.data)
        destinations = Destinations(
            {"map": str(path)}, tiles, None, classes, key, view.check_unchanged, self.overwrite
        )
        with destinations.claimed():
            for index, (tile, panel) in enumerate(zip(tiles, preview.panels, strict=True)):
                if not destinations.existing("map", index):
                    with destinations.sink("map", index, Layout.of("map", classes)) as sink:
                        sink.tag(tags)
                        sink.write(tile.grid.window, codes[None][panel.place.slices])
            destinations.commit()

    def forget_trials(self) -> None:
        shutil.rmtree(self.trials, ignore_errors=True)


def _ground(tile: Tile, panel: Panel) -> Tile:
    """The part of the tile that the panel shows, on the file's own grid."""
    return Tile(tile.name, tile.stored.part(tile.stored_window(panel.window)))


@contextmanager
def results_folder(
    out: str | PathLike[str] | None,
    patterns: Iterable[str],
    overwrite: bool,
    ours: Callable[[Path], bool] = lambda path: False,
) -> Iterator[Folder | None]:
    """Claim what a study will write in `out`, if it is given, so that a refusal is quick.

    Files in subfolders are claimed here only if they exist: their names depend on the results.
    """
    if not out:
        yield None
        return
    folder = Folder(Path(out), overwrite, ours)
    page, paths = folder.path / PAGE_FILE, set[Path]()
    if (folder.path / MODEL_FILE).exists():
        raise OutputError(f"{out} is a trained run. Choose another --out.")
    if page.exists() and not (overwrite or ours(page)):
        raise OutputError(f"{out} holds results. Choose another --out, or --overwrite.")
    for pattern in patterns:
        paths.update(folder.path.glob(pattern) if "/" in pattern else [folder.path / pattern])
    with claim(sorted(paths), overwrite, ours):
        yield folder
