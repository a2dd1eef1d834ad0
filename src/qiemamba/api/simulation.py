"""Two small simulated scenes, written as the files that a survey would deliver.

In the town, Road and Flat roof share one spectrum, as do Shrub and Broadleaf: only height separates
them. Broadleaf and Conifer are equally tall, and Grass, Soil and Water equally flat: only spectra
do. The wood has three species. Its crowns are labelled by id, and a field table names them.
"""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.features import rasterize
from scipy import ndimage

from qiemamba.formats.columns import write_layer
from qiemamba.guard import finished, write_text

CRS = "EPSG:32633"
TRANSFORM = Affine(1, 0, 500_000, 0, -1, 5_400_000)
TOWN_SHAPE, WOOD_SHAPE = (180, 260), (110, 150)
WAVELENGTH_NM = np.linspace(400, 1000, 64)
HSI, CHM, LABELS = "simulated_hsi.tif", "simulated_chm.tif", "simulated_labels.gpkg"
DISTRICTS, LEGEND = "simulated_districts.gpkg", "simulated_legend.csv"
WOOD = ("wood/hsi.tif", "wood/chm.tif", "wood/crowns.gpkg", "wood/field.csv")
LATER = ("later/hsi.tif", "later/chm.tif")
FILES = (HSI, CHM, LABELS, DISTRICTS, LEGEND, *LATER, *WOOD)

Things = list[tuple[shapely.Geometry, str]]  # outlines in pixel coordinates, and their covers


def _leaf(green: float, infrared: float, edge_nm: float) -> np.ndarray:
    nm = WAVELENGTH_NM
    plateau = infrared * (1 - 0.12 * np.exp(-(((nm - 970) / 30) ** 2)))
    return (
        0.03
        + green * np.exp(-(((nm - 552) / 35) ** 2))
        + plateau / (1 + np.exp((edge_nm - nm) / 13))
    )


ASPHALT = 0.08 + 0.05 * (WAVELENGTH_NM - 400) / 600
COVERS = {  # spectrum, and height in metres
    "Grass": (_leaf(0.09, 0.42, 712), 0.1),
    "Soil": (0.07 + 0.25 * ((WAVELENGTH_NM - 400) / 600) ** 0.7, 0.0),
    "Water": (0.008 + 0.05 * np.exp(-(((WAVELENGTH_NM - 520) / 110) ** 2)), 0.0),
    "Road": (ASPHALT, 0.0),
    "Flat roof": (ASPHALT, 8.0),
    "Shrub": (_leaf(0.055, 0.45, 722), 2.0),
    "Broadleaf": (_leaf(0.055, 0.45, 722), 17.0),
    "Conifer": (_leaf(0.04, 0.33, 718), 17.0),
}
SPECIES = {"Oak": (_leaf(0.055, 0.45, 722), 19.0), "Birch": (_leaf(0.065, 0.43, 719), 15.0)}
SPECIES |= {"Pine": (_leaf(0.04, 0.33, 718), 21.0)}


def write_scenes(folder: Path) -> None:
    """Write the simulated town and wood into `folder`, as the files that FILES lists."""
    _write_town(folder, np.random.default_rng(0))
    _write_wood(folder, np.random.default_rng(1))


def town_things(random: np.random.Generator) -> Things:
    """The outline and cover of everything in the town but its background of grass."""
    roads = [shapely.box(x, 86, x + 26, 93) for x in range(0, TOWN_SHAPE[1], 26)]
    roads += [
        shapely.box(x, y, x + 6, y + 29) for x in (70, 185) for y in (-1, 28, 57, 93, 122, 151)
    ]
    wanted = {"Water": (5, 11), "Soil": (9, 9), "Flat roof": (18, 6), "Broadleaf": (40, 5)}
    wanted |= {"Conifer": (40, 4), "Shrub": (30, 3), "Grass": (24, 4)}
    return _scattered([(road, "Road") for road in roads], wanted, TOWN_SHAPE, random)


def _write_town(folder: Path, random: np.random.Generator) -> None:
    things = town_things(random)
    _write_later_town(folder, things, deepcopy(random))
    cube, heights = _imaged(things, COVERS, TOWN_SHAPE, random)
    _write_raster(folder / HSI, cube)
    _write_raster(folder / CHM, heights)
    _write_polygons(folder / LABELS, [thing for thing in things if random.random() < 0.7], "cover")
    wards = [("West", 0, 73), ("Centre", 73, 188), ("East", 188, TOWN_SHAPE[1])]
    districts = [(shapely.box(left, 0, right, TOWN_SHAPE[0]), name) for name, left, right in wards]
    _write_polygons(folder / DISTRICTS, districts, "district")
    write_text(folder / LEGEND, "class,name,colour\nBroadleaf,Tree,#2e8b57\nConifer,Tree,\n")


def _write_later_town(folder: Path, things: Things, random: np.random.Generator) -> None:
    """A second flight, in other light. The east has lost trees, and the centre has new roofs."""

    def later(outline: shapely.Geometry, cover: str) -> str:
        if cover in ("Broadleaf", "Conifer") and outline.centroid.x > 200 > 3 * outline.centroid.y:
            return "Soil"
        return "Flat roof" if cover == "Soil" and 73 < outline.centroid.x < 188 else cover

    things = [(outline, later(outline, cover)) for outline, cover in things]
    cube, heights = _imaged(things, COVERS, TOWN_SHAPE, random)
    gains = np.linspace(1.3, 0.9, len(cube))[:, None, None]
    cube = (cube * gains + random.normal(0, 40, cube.shape)).clip(1).astype("int16")
    heights = np.abs(heights + random.normal(0, 0.1, heights.shape)).astype("float32")
    for name, values in zip(LATER, (cube, heights), strict=True):
        _write_raster(folder / name, values)


def _write_wood(folder: Path, random: np.random.Generator) -> None:
    hsi, chm, crowns, table = (folder / name for name in WOOD)
    trees = _scattered(
        [], {"Oak": (50, 4.5), "Pine": (90, 3), "Birch": (60, 2.6)}, WOOD_SHAPE, random
    )
    cube, heights = _imaged(trees, {"Grass": COVERS["Grass"], **SPECIES}, WOOD_SHAPE, random)
    inward = ndimage.distance_transform_edt(_numbered(trees, WOOD_SHAPE))
    _write_raster(hsi, cube)
    _write_raster(chm, heights * (1 - 0.5 * np.exp(-inward / 2)).astype("float32"))  # domes
    surveyed = {f"T{index:03}": tree for index, tree in enumerate(trees) if random.random() < 0.5}
    _write_polygons(crowns, [(outline, tag) for tag, (outline, _) in surveyed.items()], "tree_id")
    rows = (f"{tag},{species}\n" for tag, (_, species) in surveyed.items())
    write_text(table, "tree_id,species\n" + "".join(rows))


def _scattered(
    things: Things,
    wanted: Mapping[str, tuple[int, float]],
    shape: tuple[int, int],
    random: np.random.Generator,
) -> Things:
    """`things` and random new ones, none overlapping. `wanted` has each cover's count and size."""
    for name, (count, radius) in wanted.items():
        cap = "square" if name in ("Soil", "Flat roof") else "round"
        for _ in range(30 * count):
            centre = shapely.Point(random.uniform((6, 6), (shape[1] - 6, shape[0] - 6)))
            outline = centre.buffer(radius * random.uniform(0.8, 1.25), cap_style=cap)
            if count and not shapely.intersects([taken for taken, _ in things], outline).any():
                things.append((outline, name))
                count -= 1
    return things


def _numbered(things: Things, shape: tuple[int, int]) -> np.ndarray:
    """Which thing covers each pixel, counted from 1."""
    outlines = ((outline, number) for number, (outline, _) in enumerate(things, 1))
    return rasterize(outlines, shape, dtype="int32")


def _imaged(
    things: Things,
    covers: Mapping[str, tuple[np.ndarray, float]],
    shape: tuple[int, int],
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate the cube and the heights, as (bands, rows, cols). No two things are quite alike."""
    thing, kinds = _numbered(things, shape), ["Grass", *(name for _, name in things)]
    spectra, heights = (np.array([covers[name][part] for name in kinds]) for part in (0, 1))
    tilt = random.normal(0, 0.05, (len(kinds), 1)) * np.linspace(-1, 1, len(WAVELENGTH_NM))
    spectra = spectra * (random.lognormal(0, 0.1, (len(kinds), 1)) + tilt)
    light = 1 + 0.5 * ndimage.gaussian_filter(random.normal(size=shape), 2)
    cube = ndimage.gaussian_filter(spectra[thing] * light[..., None], (0.6, 0.6, 0))  # mixed pixels
    cube = 10_000 * (cube + random.normal(0, 0.004, cube.shape)).clip(1e-4)
    height = (heights * random.uniform(0.8, 1.2, len(kinds)))[thing]
    height = np.abs(ndimage.gaussian_filter(height, 0.6) + random.normal(0, 0.08, shape))
    return cube.transpose(2, 0, 1).astype("int16"), height[None].astype("float32")


def _write_polygons(path: Path, things: Things, column: str) -> None:
    outlines, names = zip(*things, strict=True)
    placed = shapely.transform(outlines, lambda *xy: TRANSFORM @ xy, interleaved=False)
    with finished(path) as partial:
        write_layer(partial, path.stem, placed, {column: np.array(names, object)}, CRS, "Polygon")


def _write_raster(path: Path, values: np.ndarray) -> None:
    bands, rows, cols = values.shape
    layout = "GTiff", cols, rows, bands, CRS, TRANSFORM, values.dtype
    with finished(path) as partial, rasterio.open(partial, "w", *layout) as dataset:
        dataset.write(values)
        dataset.update_tags(TIFFTAG_IMAGEDESCRIPTION="Simulated by qiemamba demo")
        if bands > 1:
            dataset.descriptions = [f"{nm:.1f} nm" for nm in WAVELENGTH_NM]
            dataset.scales = [1e-4] * bands
