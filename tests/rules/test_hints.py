"""Every hint on every kind of input changes what is read, or is refused."""

import laspy
import numpy as np
import pytest
from helpers import CRS, X, Y, box, write_envi, write_tif, write_vector
from pyproj import CRS as Crs

import qiemamba
from qiemamba import InputError, Scene
from qiemamba.labels.reading import read_labels
from qiemamba.scene.mask import Mask

ROWS, COLS = 12, 16
CODES = np.repeat(np.arange(ROWS)[:, None] // 4 + 1, COLS, axis=1).astype("uint8")  # 1, 2 and 3
CUBE = (np.random.default_rng(0).integers(10, 99, (6, ROWS, COLS)) * CODES).astype("int16")
CUBE[:, 0, 0] = 2
HEIGHTS = (2.0 * (CODES - 1)).astype("float32")
COLOURS = np.array([[255, 0, 0], [0, 255, 0], [2, 2, 2]], "uint8")
STRIPES = [box(4 * row, 0, 4, 8) for row in range(3)]

HINTS = [  # each would change an input that it applies to
    "nothing",
    "crs=EPSG:32618",
    "nodata=2",
    "scale=2",
    "band-axis=2",
    "bands=2",
    "z-unit=ft",
    "dtm={folder}/ground.tif",
    "ignore=2",
    "xy=east,north",
    "colours=ff0000",
    "join={folder}/field.csv",
    "on=tree",
]
ASKING_NOTHING = ["scale=1", "z-unit=m", "clouds=keep", "clouds=mask", f"crs={CRS}"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_tif(folder / "cube.tif", CUBE)
    write_envi(folder / "cube.img", CUBE)
    np.save(folder / "cube.npy", CUBE)
    write_tif(folder / "heights.tif", HEIGHTS)
    write_tif(folder / "ground.tif", np.full_like(HEIGHTS, -1))
    write_tif(folder / "codes.tif", CODES)
    write_tif(folder / "picture.tif", COLOURS[CODES - 1].transpose(2, 0, 1))
    write_vector(folder / "shapes.gpkg", STRIPES, tree=["a", "b", "c"], **{"class": [1, 2, 3]})
    (folder / "field.csv").write_text("tree,class,name\na,3,north\nb,1,middle\nc,2,south\n")
    (folder / "legend.csv").write_text("class,name\n1,oak\n2,oak\n3,pine\n")
    norths = {"a": Y - 2.5, "b": Y - 6.5, "c": Y - 10.5}
    points = (f"{X + 1.5},{y},{X + 5.5},{y},{tree},{tree * 3}" for tree, y in norths.items())
    (folder / "points.csv").write_text("\n".join(["x,y,east,north,tree,class", *points]))
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = [0.01] * 3, [X, Y, 0]
    header.add_crs(Crs(CRS))
    cloud, (row, col) = laspy.LasData(header), np.indices(CODES.shape).reshape(2, -1)
    cloud.x, cloud.y, cloud.z = X + col + 0.5, Y - row - 0.5, HEIGHTS.ravel()
    cloud.classification = np.where(CODES.ravel() == 1, 2, 5)
    cloud.write(folder / "points.las")
    return folder


def scene_as_read(scene):
    grid = scene.tiles[0].grid
    block = scene.read(0, grid.window)
    values = [(block.sources[name] * scale).tolist() for name, scale in scene.view.scales.items()]
    return grid.crs and Crs(grid.crs).to_epsg(), values, block.valid.tolist()


def labels_as_read(given, folder):
    labels = read_labels(given, Scene.open(folder / "cube.tif").tiles)
    return labels.position.tolist(), labels.target.tolist(), labels.classes


def mask_as_read(given, folder):
    tiles = Scene.open(folder / "cube.tif").tiles
    return Mask(given, tiles).read(tiles[0].grid).tolist()


def map_as_read(given, folder):
    return qiemamba.evaluate(given)["area"], qiemamba.Map.open(given).rasters["map"][0].grid.crs


def legend_as_read(given, folder):
    return qiemamba.finish(folder / "codes.tif", legend=given).classes


ROLES = {
    "cube": lambda given, folder: scene_as_read(Scene.open(given)),
    "lidar": lambda given, folder: scene_as_read(Scene.open(folder / "cube.tif", given)),
    "extra": lambda given, f: scene_as_read(Scene.open(f / "cube.tif", extra={"radar": given})),
    "labels": labels_as_read,
    "mask": mask_as_read,
    "map": map_as_read,
    "zones": lambda given, folder: qiemamba.evaluate(folder / "codes.tif", zones=given)["zones"],
    "legend": legend_as_read,
}
INPUTS = [
    *(("cube", name) for name in ("cube.tif", "cube.img", "cube.npy#band-axis=0")),
    *(("lidar", name) for name in ("heights.tif", "points.las")),
    ("extra", "cube.tif"),
    *(
        ("labels", name)
        for name in ("codes.tif", "picture.tif", "shapes.gpkg", "points.csv#xy=x,y")
    ),
    *(("mask", name) for name in ("codes.tif", "shapes.gpkg")),
    ("map", "codes.tif"),
    *(("zones", name) for name in ("codes.tif", "shapes.gpkg")),
    ("legend", "legend.csv"),
]


@pytest.mark.parametrize(("role", "name"), INPUTS)
def test_each_hint_changes_what_is_read_or_is_refused(folder, role, name):
    plain, ignored = ROLES[role](f"{folder / name}", folder), []
    for hint in HINTS:
        try:
            if ROLES[role](f"{folder / name}#{hint.format(folder=folder)}", folder) == plain:
                ignored.append(hint)
        except InputError:
            continue
    assert not ignored


@pytest.mark.parametrize(("role", "name"), [each for each in INPUTS if each[0] != "legend"])
def test_a_hint_that_asks_for_what_happens_anyway_is_no_error(folder, role, name):
    plain = ROLES[role](f"{folder / name}", folder)
    for hint in ASKING_NOTHING[: -1 if ".npy" in name else None]:
        assert ROLES[role](f"{folder / name}#{hint}", folder) == plain


def test_a_refusal_names_the_hint_and_the_item_of_a_list_that_has_it(folder):
    given = [f"{folder}/codes.tif#nodata=2", f"{folder}/shapes.gpkg#nodata=2"]
    with pytest.raises(InputError, match=r"#nodata= would have no effect, because \S+shapes.gpkg"):
        labels_as_read(given, folder)
    with pytest.raises(InputError, match="#bands= twice"):
        Scene.open(f"{folder}/cube.tif#bands=1-3#bands=2")
    assert Scene.open(f"{folder}/cube.tif#nodata=nan").pixels == ROWS * COLS


def test_an_iterator_of_paths_is_read_as_their_list(folder):
    codes, shapes = folder / "codes.tif", folder / "shapes.gpkg"
    listed = qiemamba.evaluate([codes], zones=[shapes])
    assert qiemamba.evaluate(iter([codes]), zones=iter([shapes])) == listed
    assert qiemamba.inspect(folder.glob("cube.tif"))["pixels"] == ROWS * COLS
    with pytest.raises(InputError, match="is empty"):
        qiemamba.evaluate(folder.glob("none*.tif"))


def test_slips_that_would_pass_unseen_are_refused(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="cannot use the hint"):
        Scene.open(f"{folder}/cube.tif#bands=1,3-2")
    with pytest.raises(qiemamba.OutputError, match="folder named ~"):
        qiemamba.finish(folder / "codes.tif", "~/map.tif")
