"""Make the pictures of the README and the guides, by running qiemamba.

    python docs/pictures/make.py DATA [NAME ...]

DATA holds `muufl/west/` and `idtrees/`, as the manual lists them under Accuracy. The other pictures
are of the demo's simulated files. Each NAME is one of PICTURES, and by default all are made.
"""

import contextlib
import io
import sys
import tempfile
from functools import cache
from pathlib import Path

import geopandas
import numpy as np
import pandas
import rasterio
from matplotlib import pyplot
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from PIL import Image
from rasterio.plot import plotting_extent

import qiemamba
from qiemamba import Scene
from qiemamba.api import simulation
from qiemamba.labels.reading import read_labels
from qiemamba.labels.splits import block_splits, random_split
from qiemamba.scene.looks import nearest_bands

HERE = Path(__file__).resolve().parent
TOWN, LATER = (simulation.HSI, simulation.CHM), simulation.LATER
MUUFL = ("muufl/west/hsi.tif", "muufl/west/lidar.tif", "muufl/west/labels.tif")
MUUFL_LEGEND = [
    (1, "Trees", "#1b7837"),
    (2, "Grass", "#a6d854"),
    (3, "Mixed ground", "#c9a66b"),
    (5, "Road", "#555c68"),
    (7, "Building shadow", "#7b5aa6"),
    (8, "Building", "#cc3311"),
    (9, "Sidewalk", "#8ecae6"),
    (10, "Yellow curb", "#f0e442"),
]
SHOWN_PLOTS = ("MLBS_10", "MLBS_12", "OSBS_10")
COLOURS = ("#56b4e9", "#e69f00", "#f0e442", "#cc79a7", "#ffffff", "#d55e00", "#00e0c0", "#9f8fff")


def muufl(data):
    hsi, lidar, labels = (data / name for name in MUUFL)
    scene = Scene.open(hsi, lidar)
    few = random_split(read_labels(labels, scene.tiles), seed=0, per_class=20).train
    mapped = qiemamba.train(scene, few, split="none").predict(scene)
    legend = pandas.DataFrame(MUUFL_LEGEND, columns=["class", "name", "colour"])
    figure, axes = panels(["Hyperspectral image", "LiDAR height", "Map"], height=3.1)
    show_imagery(axes[0], hsi)
    show_values(axes[1], lidar, "cividis")
    qiemamba.finish(mapped, legend=legend).plot(ax=axes[2])
    return figure


def land_cover(data):
    mapped = town_map()
    truth = simulation.true_cover(simulation.town_things())
    wrong = np.array(mapped.classes.names)[mapped.read() - 1] != truth
    titles = ["Imagery", "Map", "Wrong pixels, known from the simulation", "Confidence"]
    figure, axes = panels(titles, height=6, rows=2)
    show_imagery(axes[0], simulation.HSI)
    mapped.plot(ax=axes[1])
    axes[2].imshow(wrong, ListedColormap(["#eeeeee", "#222222"]), interpolation="nearest")
    confidence = axes[3].imshow(mapped.read("confidence"), "magma", vmin=0.3, vmax=1)
    figure.colorbar(confidence, axes[3].inset_axes((1.03, 0, 0.04, 1)))
    return figure


def trees(data):
    hsi, chm, crowns, table = simulation.WOOD
    scene = Scene.open(hsi, chm)
    run = qiemamba.train(scene, f"{crowns}#join={table}", split="none")
    found = qiemamba.trees(scene, run=run).to_geopandas()
    colours = dict(zip(run.classes.names, COLOURS, strict=False))
    figure, axes = panels(["Imagery", "Canopy height model", "Crowns, by species"], height=2.5)
    show_imagery(axes[0], hsi)
    show_values(axes[1], chm, "cividis")
    found.plot(ax=axes[2], color=found["class"].map(colours), edgecolor="black", linewidth=0.4)
    axes[2].axis(axes[1].axis())
    add_legend(axes[2], colours)
    return figure


def trees_idtrees(data):
    def plots(names):
        folders = (data / "idtrees/hsi", data / "idtrees/chm")
        return Scene.open(*([folder / f"{name}.tif" for name in names] for folder in folders))

    others = {path.stem for path in data.glob("idtrees/hsi/*.tif")} - set(SHOWN_PLOTS)
    labels = geopandas.read_file(data / "idtrees/crowns.gpkg")
    labels["class"] = labels.scientific_name.str.split().str[:2].str.join(" ")
    run = qiemamba.train(plots(sorted(others)), labels, split="none")
    found = qiemamba.trees(plots(SHOWN_PLOTS), run=run).to_geopandas()
    colours = dict(zip(sorted(set(found["class"])), COLOURS, strict=False))
    figure, axes = panels(["Virginia", "Virginia", "Florida"], height=3)
    for ax, name in zip(axes, SHOWN_PLOTS, strict=True):
        photograph, extent = read(data / f"idtrees/rgb/{name}.tif")
        ax.imshow(np.moveaxis(photograph, 0, -1) / 255, extent=extent)
        inset = found.buffer(-0.12, join_style="mitre")  # so that neighbours' outlines both show
        inset.plot(ax=ax, facecolor="none", edgecolor=found["class"].map(colours), linewidth=1.6)
        ax.axis(extent)
    add_legend(axes[2], colours)
    return figure


def fractions(data):
    hsi, library, _ = simulation.COARSE
    mapped = qiemamba.train(hsi, library, target="fractions").predict(hsi)
    figure, axes = panels(["Imagery", *mapped.classes.names], height=4.8, rows=2)
    show_imagery(axes[0], hsi)
    for ax, share in zip(axes[1:], mapped.read(), strict=True):
        image = ax.imshow(share, vmin=0, vmax=1, interpolation="nearest")
    figure.colorbar(image, ax=axes, label="Share of the pixel", shrink=0.7)
    return figure


def change(data):
    before, after = Scene.open(*TOWN), Scene.open(*LATER)
    found = qiemamba.change(town_map(), before_hsi=before, hsi=after, min_area=10)
    figure, axes = panels(["Before", "After", "Change"], height=2.3)
    show_imagery(axes[0], TOWN[0])
    show_imagery(axes[1], LATER[0])
    found.plot(ax=axes[2])
    largest = np.argsort(-found.counts.sum(axis=0))[:6]
    add_legend(axes[2], {found.classes.names[at]: found.classes.colours[at] for at in largest})
    return figure


def splits(data):
    hsi, _, labelled = (data / name for name in MUUFL)
    scene = Scene.open(hsi)
    labels = read_labels(labelled, scene.tiles)
    both = random_split(labels, seed=0), block_splits(labels, buffer=14, seed=0)[0]
    colours = {"Learned from": "#0060a8", "Tested": "#e69f00", "Left out": "#b8b8b8"}
    figure, axes = panels(["Imagery", "Random, as in the paper", "Spatial blocks"], height=3.1)
    show_imagery(axes[0], hsi)
    for ax, split in zip(axes[1:], both, strict=True):
        side = np.full(scene.tiles[0].grid.shape, np.nan)
        for number, part in ((2, labels), (0, split.train), (1, split.test)):
            side[part.row, part.col] = number
        ax.imshow(side, ListedColormap([*colours.values()]), vmax=2, interpolation="nearest")
    add_legend(axes[2], colours)
    return figure


PICTURES = {
    "muufl.png": muufl,
    "land-cover.png": land_cover,
    "trees.png": trees,
    "trees-idtrees.jpg": trees_idtrees,
    "fractions.png": fractions,
    "change.png": change,
    "splits.png": splits,
}


@cache
def town_map():
    """The map that `qiemamba demo` makes."""
    scene = Scene.open(*TOWN)
    return qiemamba.train(scene, simulation.LABELS).predict(scene, confidence=True)


def read(path):
    with rasterio.open(path) as dataset:
        return dataset.read(), plotting_extent(dataset)


def panels(titles, height, rows=1):
    size = (10.5, height)
    figure, axes = pyplot.subplots(rows, len(titles) // rows, figsize=size, layout="compressed")
    for ax, title in zip(axes.flat, titles, strict=True):
        ax.set_title(title)
        ax.set_axis_off()
    return figure, list(axes.flat)


def show_imagery(ax, path):
    cube, extent = read(path)
    true_colour = cube[nearest_bands(Scene.open(path).tiles[0].wavelength_nm, (640, 550, 465))]
    stretched = (true_colour / np.percentile(true_colour, 99.5)).clip(0, 1) ** 0.8
    ax.imshow(np.moveaxis(stretched, 0, -1), extent=extent, interpolation="nearest")


def show_values(ax, path, colours):
    values, extent = read(path)
    low, high = np.percentile(values[0], (1, 99))
    ax.imshow(values[0], colours, vmin=low, vmax=high, extent=extent, interpolation="nearest")


def add_legend(ax, colours):
    keys = [Patch(facecolor=colour, edgecolor="grey") for colour in colours.values()]
    ax.legend(keys, list(colours), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def save(figure, path):
    """A PNG is cut to 256 colours, to keep it small."""
    figure.savefig(drawn := io.BytesIO(), dpi=110, bbox_inches="tight")
    image = Image.open(drawn).convert("RGB")
    if path.suffix == ".png":
        image = image.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=3)
    image.save(path, optimize=True, quality=88)


if __name__ == "__main__":
    data, names = Path(sys.argv[1]).resolve(), sys.argv[2:] or PICTURES
    pyplot.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        simulation.write_scenes(Path(folder))
        for name in names:
            save(PICTURES[name](data), HERE / name)
