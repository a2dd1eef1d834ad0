"""`label`: a page on this machine to label in, with a draft map that follows each edit."""

from contextlib import ExitStack
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qiemamba.api.collecting import Search
from qiemamba.errors import InputError, import_extra
from qiemamba.formats.remote import is_address
from qiemamba.formats.source import Source
from qiemamba.labeller.label_file import LabelFile
from qiemamba.labeller.runs import Result, Runs
from qiemamba.labeller.workspace import Workspace
from qiemamba.labels.pixels import Labels
from qiemamba.scene.scene import Scene

if TYPE_CHECKING:
    from qiemamba.labeller.server import Page

EXTRA_MODULES = ("starlette", "uvicorn", "pydantic", "limits", "xstatic.pkg.leaflet")


def label(
    scene: Scene,
    labels: str | PathLike[str],
    *,
    port: int = 0,
    browser: bool = True,
    wait: bool = True,
    out: str | PathLike[str] | None = None,
    config: str | PathLike[str] | None = None,
    label_field: str | None = None,
    mask: Any = None,
    min_height: float | None = None,
    heights: str = "auto",
    offset: str = "auto",
) -> "Page":
    """Serve the page, print its address, and save each edit to the GeoPackage `labels`.

    It serves until Ctrl+C. With `wait=False` it returns at once, and serves until `close()`.
    The page's runs go into the folder `out`, and are trained with the settings in `config`.
    """
    for module in EXTRA_MODULES:
        import_extra(module, "label")
    from qiemamba.labeller.server import Page, listening

    scene, (path, layer) = Scene.of(scene), _editable(labels)
    search = Search.of(scene, mask, min_height or 0, heights, offset)
    given = {"heights": heights, "offset": offset, "min_height": min_height}
    settings = {name: value for name, value in given.items() if value not in ("auto", None)}
    if config:
        from qiemamba.classifier.configuration import layered

        layered(None, config, settings, None)  # a fault shows now, and not after the labelling
    folder = Path(out or path.with_name(f"{path.stem}-runs"))
    runs = Runs(folder, partial(_train_and_map, scene, mask, config, settings))
    with ExitStack() as on_failure:
        listener = on_failure.enter_context(listening(port))
        file = LabelFile(path, scene.tiles, layer, label_field)
        space = Workspace(scene, search.view, file, runs, search.mask, search.min_height)
        page = Page(space, listener)
        on_failure.pop_all()
    if browser:
        page.open_browser()
    if wait:
        print(page.directions(), flush=True)
        page.wait()
    return page


def _editable(labels: Any) -> tuple[Path, str | None]:
    """The GeoPackage, and the layer that `#NAME` asks for."""
    source = Source.of(labels)
    name = str(source.data)
    if source.in_memory or is_address(name) or not name.lower().endswith(".gpkg"):
        raise InputError(
            f"{source} cannot be edited. Give --labels a GeoPackage on this machine, whose name "
            "ends in .gpkg. It is made if it does not exist; any GIS converts other formats."
        )
    return Path(name), source.name


def _train_and_map(
    scene: Scene, mask: Any, config: Any, settings: dict[str, Any], labels: Labels, folder: Path
) -> Result:
    from qiemamba.api.train import train
    from qiemamba.assessment.verdict import verdict
    from qiemamba.classifier.run_folder import REPORT_FILE

    classifier = train(scene, labels, out=folder, config=config, **settings)
    target = folder / ("map.tif" if len(scene.tiles) == 1 else "maps")
    mapped = classifier.predict(scene, target, mask=mask)
    return Result(folder / REPORT_FILE, target, mapped, verdict(classifier.metrics)[:2])
