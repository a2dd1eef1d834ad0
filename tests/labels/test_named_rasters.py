"""Label rasters that name their classes, alone and several together."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from helpers import DATA, TRANSFORM, needs_data, write_envi, write_tif

from qiemamba import Scene
from qiemamba.errors import InputError
from qiemamba.labels.reading import read_labels

CODES = np.repeat([0, 1, 2], [10, 4, 6])[:, None] * np.ones((1, 30), "uint8")


def named(path, codes, names, **profile):
    with rasterio.open(write_tif(path, codes.astype("uint8"), **profile), "r+") as dataset:
        dataset.update_tags(1, **{f"CLASS_{code}": name for code, name in names.items()})
    return path


def legend(given, tiles):
    labels = read_labels(given, tiles)
    classes = labels.classes
    return list(zip(classes.codes, classes.names, labels.counts.tolist(), strict=True))


@pytest.mark.parametrize(
    "header",
    [
        "class names = {, Oak, Pine}",
        "class names = {Unclassified, Oak, Pine}\ndata ignore value = 255",
        "class names = {Background, Oak, Pine}\ndata ignore value = 255",
    ],
)
def test_envi_classifications(tmp_path, tiles, header):
    codes = CODES.copy()
    codes[0] = 255 * ("255" in header)
    path = write_envi(tmp_path / "y.img", codes[None], extra=header)
    assert legend(path, tiles) == [(1, "Oak", 120), (2, "Pine", 180)]


def test_a_named_zero_is_a_class_or_a_stop(tmp_path, tiles):
    names = {0: "Water", 1: "Oak", 2: "Pine"}
    assert legend(named(tmp_path / "a.tif", CODES, names, nodata=255), tiles)[0] == (
        0,
        "Water",
        300,
    )
    with pytest.raises(InputError, match=r"0 \(Water\).*#ignore"):
        read_labels(named(tmp_path / "b.tif", CODES, names), tiles)
    with pytest.raises(InputError, match="'Oak' and 'OAK'"):
        read_labels(named(tmp_path / "c.tif", CODES, {1: "Oak", 2: "OAK"}), tiles)


def test_rasters_with_other_legends_match_by_name(tmp_path, tiles, caplog):
    named(tmp_path / "a.tif", CODES, {1: "Oak", 2: "Pine"})
    second = np.zeros_like(CODES)
    second[:2], second[2], second[10] = 1, 2, 2
    named(tmp_path / "b.tif", second, {1: "pine", 2: "Yew"})
    assert legend(tmp_path, tiles) == [(1, "Oak", 90), (2, "Pine", 240), (3, "Yew", 30)]
    assert "Left 30 pixels unlabelled" in caplog.text


def test_masks_are_named_by_their_files_but_tiles_are_not(tmp_path, tiles):

    for code, name in ((1, "oak"), (2, "pine")):
        write_tif(tmp_path / f"masks/{name}.tif", (code == CODES).astype("uint8"))
        beside = TRANSFORM @ Affine.translation(5 * code, 0)
        write_tif(tmp_path / f"tiles/{name}.tif", np.ones((5, 5), "uint8"), beside)
    assert legend(tmp_path / "masks", tiles) == [(1, "oak", 120), (2, "pine", 180)]
    assert legend(tmp_path / "tiles", tiles) == [(1, "1", 50)]


@needs_data
def test_five_envi_masks_are_five_classes():
    folder = DATA / "formats/tiff_with_hdr"
    found = legend(folder / "masks", Scene.open(folder / "DLR_HySU_HS_full.tif").tiles)
    assert [code for code, _, _ in found] == [1, 2, 3, 4, 5]
    assert found[0][1].startswith("Bitumen") and all(count for _, _, count in found)
