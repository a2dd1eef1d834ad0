"""A `Map` is saved, plotted and turned into xarray without losing what it knows."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from helpers import write_tif
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from qiemamba import InputError, Map, OutputError, evaluate, finish

CODES = np.array([[1, 1, 1, 2, 2, 2], [1, 1, 1, 2, 2, 2], [3, 3, 3, 3, 0, 0]], "uint8")
NAMES = ("Flat roof", "Red_oak", "Água $5 $6")
COLOURS = ("#ff0000", "#00ff00", "#0000ff")
NORTH_UP = Affine(2, 0, 500_000, 0, -2, 5_400_000)
GRIDS = [NORTH_UP, NORTH_UP @ Affine.scale(1, -1), NORTH_UP @ Affine.rotation(30)]


def named(folder, *transforms):
    for index, transform in enumerate(transforms):
        write_tif(folder / f"codes/{index}.tif", CODES, transform, nodata=0)
    rows = (f"{at + 1},{name},{COLOURS[at]}\n" for at, name in enumerate(NAMES))
    (folder / "legend.csv").write_text("class,name,colour\n" + "".join(rows), "utf-8")
    return finish(folder / "codes", legend=folder / "legend.csv")


def contents(path):
    with rasterio.open(path) as file:
        tags = {key: value for key, value in file.tags().items() if "SEAL" not in key}
        return file.read().tolist(), file.profile, file.scales, tags, file.tags(1)


def test_a_saved_map_is_the_file_that_predict_writes(world, tmp_path):
    world.classifier.predict(world.scene, tmp_path / "direct.tif", min_height=2)
    mapped = world.classifier.predict(world.scene, min_height=2)
    saved = mapped.save(tmp_path / "saved.tif")
    assert contents(saved) == contents(tmp_path / "direct.tif") and mapped.gap_pixels
    assert (tmp_path / "saved.qml").read_bytes() == (tmp_path / "direct.qml").read_bytes()


def test_other_layers_are_saved_too(world, tmp_path):
    world.classifier.predict(world.scene, applicability=tmp_path / "direct.tif")
    mapped = world.classifier.predict(world.scene, applicability=True)
    saved = mapped.save(tmp_path / "saved.tif", "applicability")
    assert contents(saved) == contents(tmp_path / "direct.tif")
    with pytest.raises(InputError, match="no confidence"):
        mapped.save(tmp_path / "confidence.tif", "confidence")


def test_saving_replaces_nothing_unasked_and_never_an_input(world, tmp_path):
    mapped = world.classifier.predict(world.scene, tmp_path / "map.tif")
    (tmp_path / "other.tif").write_text("someone's work")
    with pytest.raises(OutputError):
        mapped.save(tmp_path / "other.tif")
    mapped.save(tmp_path / "other.tif", overwrite=True)
    for used in (tmp_path / "map.tif", world.hsi):
        with pytest.raises(OutputError):
            mapped.save(used, overwrite=True)


@pytest.mark.parametrize("transform", GRIDS)
def test_tiles_are_saved_to_a_folder(tmp_path, transform):
    mapped = named(tmp_path, transform, transform @ Affine.translation(6, 0))
    mapped.save(tmp_path / "maps")
    again = Map.open(tmp_path / "maps")
    assert again.classes.legend == mapped.classes.legend and (tmp_path / "maps/mosaic.vrt").exists()
    assert np.array_equal(again.read(tile=1), CODES)


@pytest.mark.parametrize("transform", GRIDS)
def test_xarray_keeps_the_legend_and_the_place(tmp_path, transform):
    mapped = named(tmp_path, transform)
    array = mapped.to_xarray()
    assert array.attrs["flag_meanings"].split()[0] == "Flat_roof"
    array.to_netcdf(tmp_path / "map.nc")
    for given in (array, tmp_path / "map.nc"):
        again = Map.open(given)
        assert (again.classes.names, again.classes.colours) == (NAMES, COLOURS)
        assert evaluate(given)["area"] == evaluate(mapped)["area"]


def test_xarray_keeps_the_gaps_and_what_the_model_learned_from(world):
    mapped = world.classifier.predict(world.scene, min_height=2)
    expected = evaluate(mapped, world.labels)
    assert expected["trained_share"] > 0.5 and expected["gaps"]["pixels"]
    assert evaluate(mapped.to_xarray(), world.labels) == expected


@pytest.mark.parametrize("transform", GRIDS)
def test_a_plot_has_each_colour_in_its_place(tmp_path, transform):
    mapped = named(tmp_path, transform, transform @ Affine.translation(6, 0))
    canvas = FigureCanvasAgg(Figure())
    axes = mapped.plot(ax=canvas.figure.subplots())
    canvas.draw()
    drawn = np.asarray(canvas.buffer_rgba())[::-1]
    for (row, col), code in np.ndenumerate(np.tile(CODES, 2)):
        x, y = axes.transData.transform(transform @ (col + 0.5, row + 0.5))
        assert to_hex(drawn[int(y), int(x)] / 255) == ("#ffffff", *COLOURS)[code]
    assert tuple(text.get_text() for text in axes.get_legend().get_texts()) == NAMES


@pytest.mark.parametrize(
    ("dtype", "fill", "hint"),
    [("int16", -9999, ""), ("float32", np.nan, ""), ("uint8", 9, "#ignore=9")],
)
def test_another_programs_nodata_does_not_become_a_class(tmp_path, dtype, fill, hint):
    codes = np.where(CODES, CODES - 1.0, fill).astype(dtype)
    mapped = Map.open(f"{write_tif(tmp_path / 'theirs.tif', codes)}{hint}")
    for given in (mapped.save(tmp_path / "saved.tif"), mapped.to_xarray()):
        again = Map.open(given)
        assert (again.classes.codes, again.nodata_pixels) == ((0, 1, 2), 2)
