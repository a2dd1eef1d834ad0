"""`label`: a page on this machine to label in, with a draft map that follows each edit."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qiemamba.api.collecting import Search
from qiemamba.call import one_call
from qiemamba.classifier.doubtful import DoubtfulLabels
from qiemamba.classifier.run_folder import DOUBTFUL_FILE
from qiemamba.errors import InputError, import_extra
from qiemamba.formats.aliases import AnyPath
from qiemamba.formats.remote import is_address
from qiemamba.formats.source import AreaInput, RasterInput, open_input
from qiemamba.labeller.backdrop import Backdrop
from qiemamba.labeller.label_file import LabelFile
from qiemamba.labeller.runs import Runs
from qiemamba.labeller.workspace import Workspace
from qiemamba.labels.pixels import Labels
from qiemamba.rules.given import refuse_unused
from qiemamba.scene.scene import Scene, SceneInput
from qiemamba.settings import MinHeight, Shift

if TYPE_CHECKING:
    from qiemamba.labeller.server import Page
    from qiemamba.mapping.maps import Map

EXTRA_MODULES = ("starlette", "uvicorn", "pydantic", "xstatic.pkg.leaflet")


def label(
    scene: SceneInput,
    labels: AnyPath,
    *,
    backdrop: RasterInput | None = None,
    doubtful: AnyPath | None = None,
    port: int = 0,
    browser: bool = True,
    wait: bool = True,
    out: AnyPath | None = None,
    config: AnyPath | None = None,
    label_field: str | None = None,
    mask: AreaInput | None = None,
    min_height: MinHeight = "auto",
    heights: str = "auto",
    offset: Shift = "auto",
) -> "Page":
    """Serve a page on this machine to label a scene in. Each edit is saved at once.

    Parameters
    ----------
    labels
        The GeoPackage to edit, with `#NAME` for one of several layers. It is made if it is not
        there. A file from `sample` opens as a blind walk through its points.
    backdrop
        Sharper imagery to look at: any raster, folder or address, in any CRS. No model reads it.
    doubtful
        The folder of a run that learned from these labels, to go through those that it doubts.
        By default, the page's own last run.
    port
        By default, any that is free.
    browser
        Whether to open the page in the default browser.
    wait
        Whether to print the address and serve until Ctrl+C. If not, this returns at once.
    out
        The folder for the page's runs. By default it lies beside the labels.
    scene, config, label_field, mask, min_height, heights, offset
        See `help(qiemamba)`. They apply to the page's suggestions, runs and maps.

    Returns
    -------
    Page
        With `wait=False` it serves at its `url` until `close()`, or the end of a `with` block.

    Examples
    --------
    >>> with qiemamba.label(scene, "labels.gpkg", browser=False, wait=False) as page:
    ...     print(page.url)
    http://127.0.0.1:...
    """
    for module in EXTRA_MODULES:
        import_extra(module, "label")
    from qiemamba.labeller.server import Page, listening

    # The call ends once the page is open, so that it keeps no file open while the page serves.
    with one_call(), ExitStack() as on_failure:
        scene, (path, layer) = Scene.of(scene), _editable(labels)
        search = Search.of(scene, mask, min_height, heights, offset)
        photograph = None if backdrop is None else Backdrop(backdrop, search.view.tiles)
        given = {"heights": heights, "offset": offset, "min_height": min_height}
        settings = {name: value for name, value in given.items() if value not in ("auto", None)}
        if config:
            from qiemamba.classifier.configuration import layered

            layered(None, config, settings, None)  # a fault shows now, and not after the labelling
        folder = Path(out or path.with_name(f"{path.stem}-runs"))
        runs = Runs(folder, scene.tiles, partial(_train_and_map, scene, mask, config, settings))
        listener = on_failure.enter_context(listening(port))
        if doubtful is not None and not path.exists():
            raise InputError(f"{path} is not there. Give the labels that {doubtful} learned from.")
        file = LabelFile(path, scene.tiles, layer, label_field)
        if doubtful is not None:
            runs.doubtful = _doubts_about(file, Path(doubtful).expanduser())
        elif file.lists_doubts:
            runs.doubtful = DoubtfulLabels.read(path, file.layer)
        space = Workspace(
            scene, search.view, file, runs, search.mask, search.min_height, photograph
        )
        page = Page(space, listener)
        on_failure.pop_all()
    if browser:
        page.open_browser()
    if wait:
        print(page.directions(), flush=True)
        page.wait()
    return page


def _editable(labels: AnyPath) -> tuple[Path, str | None]:
    """The GeoPackage, and the layer that `#NAME` asks for."""
    with open_input(labels, "labels to edit") as source:
        name = str(source.data)
        if source.in_memory or is_address(name) or not name.lower().endswith(".gpkg"):
            raise InputError(
                f"{source} cannot be edited. Give --labels a GeoPackage on this machine, whose "
                "name ends in .gpkg. It is made if it does not exist; any GIS converts other "
                "formats."
            )
        return Path(name).expanduser(), source.use("name")


def _doubts_about(file: LabelFile, run: Path) -> DoubtfulLabels:
    """The list of a run that learned from this file. The run may be named by that list."""
    from qiemamba.labeller.review import matches  # slow to import

    if file.contents.is_sample:
        refuse_unused(["--doubtful"], "a sample is filled in blind")
    listed = DoubtfulLabels.of_run(run.parent if run.name == DOUBTFUL_FILE else run)
    if listed is None:
        raise InputError(
            f"{run} has no {DOUBTFUL_FILE}. Give --doubtful the folder of a run that has a score."
        )
    if not len(matches(listed, file.contents)[0]):
        raise InputError(
            f"None of the labels of {run} is in {file.path}. Give --labels the file that it "
            f"learned from or, if that is no GeoPackage, a copy of its {DOUBTFUL_FILE}."
        )
    return listed


def _train_and_map(
    scene: Scene,
    mask: AreaInput | None,
    config: AnyPath | None,
    settings: dict[str, Any],
    labels: Labels,
    folder: Path,
) -> tuple["Map", list[str]]:
    from qiemamba.api.train import train
    from qiemamba.assessment.verdict import verdict

    classifier = train(scene, labels, out=folder, config=config, **settings)
    target = folder / ("map.tif" if len(scene.tiles) == 1 else "maps")
    return classifier.predict(scene, target, mask=mask), verdict(classifier.metrics)
