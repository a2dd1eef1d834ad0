"""The work that speed.py times through the command and from Python, on two sizes of scene."""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bench import Bench
from timing import Line, run

COMMAND = sys.executable, "-m", "qiemamba"
SCENE, OPENED = "--hsi {hsi} --lidar {chm}", "Scene.open({hsi}, {chm})"


class Work(NamedTuple):
    """One job, both ways. A name in braces is one of `file`'s."""

    described: str
    command: str
    python: str  # with every public name imported

    def lines(self, bench: Bench, size: float) -> tuple[Line, Line]:
        words = _words(self.command, bench, size)
        names = [word[1:-1] for word in self.command.split() if word[0] == "{"]
        code = self.python.format(**{name: repr(str(file(name, bench, size))) for name in names})
        called = "import qiemamba as q; from qiemamba import Scene; " + code
        inputs = [word for word in words if isinstance(word, Path)]  # to be brought into memory
        return (*COMMAND, *words), (sys.executable, "-c", called, *inputs)


def _words(command: str, bench: Bench, size: float) -> list[str | Path]:
    return [file(word[1:-1], bench, size) if word[0] == "{" else word for word in command.split()]


MADE = {  # inputs that are the results of other commands
    "species.tif": f"predict {{model}} {SCENE} --min-height 0",
    "later.tif": "predict {model} --hsi {later_hsi} --lidar {later_chm} --min-height 0",
    "trees.gpkg": f"trees {{model}} {SCENE}",
    "run": f"train {SCENE} --labels {{crowns}}",
}
GIVEN: dict[str, Callable[[Bench, float], Path]] = {
    "hsi": lambda bench, size: bench.scene(size) / "hsi.tif",
    "chm": lambda bench, size: bench.scene(size) / "chm.tif",
    "later_hsi": lambda bench, size: bench.later_scene(size) / "hsi.tif",
    "later_chm": lambda bench, size: bench.later_scene(size) / "chm.tif",
    "crowns": lambda bench, size: bench.real_labels(size) / "crowns.tif",
    "plots": lambda bench, size: bench.real_labels(size) / "plots.gpkg",
    "map": lambda bench, size: bench.labels(size) / "map.tif",
    "zones": lambda bench, size: bench.labels(size) / "zones.gpkg",
    "model": lambda bench, _: bench.model(),
    "fractions": lambda bench, _: bench.model(target="fractions"),
    "number": lambda bench, _: bench.model(target="number"),
}


@cache
def file(name: str, bench: Bench, size: float) -> Path:
    if name in GIVEN:
        return GIVEN[name](bench, size)
    (made,) = (own for own in MADE if own.partition(".")[0] == name)
    path = bench.work / f"{size}-{made}"
    run((*COMMAND, *_words(MADE[made], bench, size), "--out", path))
    return path


WORK = {
    "predict": Work(
        "`predict`",
        f"predict {{model}} {SCENE} --out a.tif",
        f"q.load({{model}}).predict({OPENED}, 'a.tif')",
    ),
    "layers": Work(
        "`predict` with confidence and applicability",
        f"predict {{model}} {SCENE} --out a.tif --confidence b.tif --applicability c.tif",
        f"q.load({{model}}).predict({OPENED}, 'a.tif', confidence='b.tif', applicability='c.tif')",
    ),
    "fractions": Work(
        "`predict`, fractions",
        f"predict {{fractions}} {SCENE} --out a.tif",
        f"q.load({{fractions}}).predict({OPENED}, 'a.tif')",
    ),
    "number": Work(
        "`predict`, a number",
        f"predict {{number}} {SCENE} --out a.tif",
        f"q.load({{number}}).predict({OPENED}, 'a.tif')",
    ),
    "inspect": Work("`inspect`, a scene", f"inspect {SCENE}", f"print(q.inspect({OPENED}))"),
    "inspect-map": Work("`inspect`, a map", "inspect {species}", "print(q.inspect({species}))"),
    "suggest": Work(
        "`suggest`, 50 places",
        f"suggest {SCENE} --count 50 --out a.gpkg",
        f"q.suggest({OPENED}, count=50, out='a.gpkg')",
    ),
    "train-crowns": Work(
        "`train`",
        f"train {SCENE} --labels {{crowns}} --out run",
        f"q.train({OPENED}, {{crowns}}, out='run')",
    ),
    "train-number": Work(
        "`train --target number`",
        f"train {SCENE} --labels {{plots}} --target number --out run",
        f"q.train({OPENED}, {{plots}}, target='number', out='run')",
    ),
    "trees": Work(
        "`trees`, from LiDAR alone",
        "trees --lidar {chm} --out a.gpkg",
        "q.trees(Scene.open(None, {chm}), 'a.gpkg')",
    ),
    "species": Work(
        "`trees`, with a run, 100 zones and a report",
        f"trees {{model}} {SCENE} --zones {{zones}} --report a.html --out a.gpkg",
        f"q.trees({OPENED}, 'a.gpkg', run={{model}}, zones={{zones}}, report='a.html')",
    ),
    "change": Work(
        "`change`, from imagery, with the new map",
        "change {species} --before-hsi {hsi} --before-lidar {chm} --hsi {later_hsi} "
        "--lidar {later_chm} --out a.tif --map-out b.tif",
        "q.change({species}, 'a.tif', before_hsi={hsi}, before_lidar={chm}, hsi={later_hsi}, "
        "lidar={later_chm}, map_out='b.tif')",
    ),
    "change-maps": Work(
        "`change`, from two maps",
        "change {species} --after {later} --out a.tif",
        "q.change({species}, 'a.tif', after={later})",
    ),
    "finish": Work(
        "`finish --min-area 25`, to a raster",
        "finish {species} --min-area 25 --out a.tif",
        "q.finish({species}, 'a.tif', min_area=25)",
    ),
    "polygons": Work(
        "`finish --min-area 25`, to polygons",
        "finish {species} --min-area 25 --out a.gpkg",
        "q.finish({species}, 'a.gpkg', min_area=25)",
    ),
    "sample": Work(
        "`sample`, 1,000 points",
        "sample {map} --count 1000 --out a.gpkg",
        "q.sample({map}, 1000, 'a.gpkg')",
    ),
    "sample-trees": Work(
        "`sample`, 400 trees",
        "sample {trees} --count 400 --out a.gpkg",
        "q.sample({trees}, 400, 'a.gpkg')",
    ),
    "zones": Work(
        "`evaluate`, with 100 zones and a report",
        "evaluate {map} --zones {zones} --report a.html",
        "q.evaluate({map}, zones={zones}, report='a.html')",
    ),
    "zones-trees": Work(
        "`evaluate`, trees in 100 zones",
        "evaluate {trees} --zones {zones}",
        "q.evaluate({trees}, zones={zones})",
    ),
    "explain": Work(
        "`explain`",
        f"explain {{run}} {SCENE} --labels {{crowns}} --report a.html",
        f"q.explain({{run}}, {OPENED}, {{crowns}}, report='a.html')",
    ),
    "compare": Work(
        "`compare`, `qie` and `forest` on one seed",
        f"compare {SCENE} --labels {{crowns}} --models qie,forest --seeds 1 --out table",
        f"q.compare({OPENED}, {{crowns}}, ['qie', 'forest'], seeds=1, out='table')",
    ),
}
