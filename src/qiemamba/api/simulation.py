"""Small simulated scenes, written as the files that a survey would deliver.

In the town, Road and Flat roof share one spectrum, as do Shrub and Broadleaf: only height separates
them. The town is flown again later, and is also seen in coarse pixels. The wood has three species.
Its crowns are labelled by id, and a field table gives their species and stem diameters.

So that a map has errors to find, edges are mixed, tall things cast shadows, and the classes that
LOOKS_LIKE pairs grade into each other, as dry grass does into weedy soil.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.features import rasterize
from scipy import ndimage
from scipy.special import expit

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
STANDS = "wood/stands.gpkg"
COARSE = ("coarse/hsi.tif", "coarse/library.csv", "coarse/plots.csv")
FILES = (HSI, CHM, LABELS, DISTRICTS, LEGEND, *LATER, *COARSE, *WOOD, STANDS)
COARSE_PIXEL_M = 5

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
LOOKS_LIKE = {"Grass": "Soil", "Broadleaf": "Conifer", "Oak": "Birch"}
LOOKS_LIKE |= {second: first for first, second in LOOKS_LIKE.items()}
MATERIALS = {"Road": "Impervious", "Flat roof": "Impervious"}  # the coarse scene's classes
MATERIALS |= {"Shrub": "Tree", "Broadleaf": "Tree", "Conifer": "Tree"}
SKYLIGHT = 0.45 * (400 / WAVELENGTH_NM)  # the share of the light that reaches shade: mostly blue


def write_scenes(folder: Path) -> None:
    """Write the simulated town and wood into `folder`, as the files that FILES lists."""
    _write_town(folder, np.random.default_rng(1))
    _write_later_town(folder, np.random.default_rng(1))  # the same seed gives the same ground
    _write_wood(folder, np.random.default_rng(2))


def town_things() -> Things:
    """The outline and cover of everything in the town but its background of grass."""
    roads = [shapely.box(x, 86, x + 26, 93) for x in range(0, TOWN_SHAPE[1], 26)]
    roads += [
        shapely.box(x, y, x + 6, y + 29) for x in (70, 185) for y in (-1, 28, 57, 93, 122, 151)
    ]
    wanted = {"Water": (5, 11), "Soil": (9, 9), "Flat roof": (18, 6), "Broadleaf": (40, 5)}
    wanted |= {"Conifer": (40, 4), "Shrub": (30, 3), "Grass": (70, 5)}
    things = [(road, "Road") for road in roads]
    return _scattered(things, wanted, TOWN_SHAPE, np.random.default_rng(0))


def later_things() -> Things:
    """The town at its second flight. The east has lost trees, and the centre has new roofs."""

    def later(outline: shapely.Geometry, cover: str) -> str:
        if cover in ("Broadleaf", "Conifer") and outline.centroid.x > 200 > 3 * outline.centroid.y:
            return "Soil"
        return "Flat roof" if cover == "Soil" and 73 < outline.centroid.x < 188 else cover

    return [(outline, later(outline, cover)) for outline, cover in town_things()]


def wood_things() -> Things:
    """The outline and species of each tree in the wood."""
    wanted = {"Oak": (50, 4.5), "Pine": (90, 3), "Birch": (60, 2.6)}
    return _scattered([], wanted, WOOD_SHAPE, np.random.default_rng(1))


def true_cover(things: Things, shape: tuple[int, int] = TOWN_SHAPE) -> np.ndarray:
    """The name of the cover at the centre of each pixel."""
    return np.array(["Grass", *(name for _, name in things)])[_numbered(things, shape)]


def _write_town(folder: Path, random: np.random.Generator) -> None:
    things = town_things()
    cube, heights = _imaged(things, TOWN_SHAPE, random)
    _write_raster(folder / HSI, cube)
    _write_raster(folder / CHM, heights)
    _write_polygons(folder / LABELS, [thing for thing in things if random.random() < 0.7], "cover")
    wards = [("West", 0, 73), ("Centre", 73, 188), ("East", 188, TOWN_SHAPE[1])]
    districts = [(shapely.box(left, 0, right, TOWN_SHAPE[0]), name) for name, left, right in wards]
    _write_polygons(folder / DISTRICTS, districts, "district")
    write_text(folder / LEGEND, "class,name,colour\nBroadleaf,Tree,#2e8b57\nConifer,Tree,\n")
    materials = [(outline, MATERIALS.get(cover, cover)) for outline, cover in things]
    _write_coarse_town(folder, cube, true_cover(materials), random)


def _write_later_town(folder: Path, random: np.random.Generator) -> None:
    """A second flight, in other light and with noise of its own."""
    cube, heights = _imaged(later_things(), TOWN_SHAPE, random)
    gains = np.linspace(1.3, 0.9, len(cube))[:, None, None]
    cube = (cube * gains + random.normal(0, 40, cube.shape)).clip(1).astype("int16")
    heights = np.abs(heights + random.normal(0, 0.1, heights.shape)).astype("float32")
    for name, values in zip(LATER, (cube, heights), strict=True):
        _write_raster(folder / name, values)


def _write_coarse_town(
    folder: Path, cube: np.ndarray, cover: np.ndarray, random: np.random.Generator
) -> None:
    """The town in coarse pixels, a library of pure spectra, and true shares at random pixels."""
    hsi, library, plots = (folder / name for name in COARSE)
    transform, names = TRANSFORM @ Affine.scale(COARSE_PIXEL_M), np.unique(cover)
    _write_raster(hsi, _coarsened(cube).astype("int16"), transform)

    pure = {name: cube[:, ndimage.binary_erosion(cover == name)].T for name in names}
    spectra = [(name, *spectrum) for name in names for spectrum in random.choice(pure[name], 20)]
    _write_table(library, ["class", *WAVELENGTH_NM.round(1)], spectra)

    shares = _coarsened(cover == names[:, None, None])
    drawn = random.choice(np.argwhere(np.ones(shares.shape[1:])), 150, replace=False)
    rows = [(*transform @ (col + 0.5, row + 0.5), *shares[:, row, col]) for row, col in drawn]
    _write_table(plots, ["x", "y", *names], rows)


def _write_wood(folder: Path, random: np.random.Generator) -> None:
    hsi, chm, crowns, table = (folder / name for name in WOOD)
    trees = wood_things()
    cube, heights = _imaged(trees, WOOD_SHAPE, random)
    _write_raster(hsi, cube)
    _write_raster(chm, heights)
    stands = [(shapely.box(0, 0, 60, 110), "West"), (shapely.box(60, 0, 150, 110), "East")]
    _write_polygons(folder / STANDS, stands, "stand")

    numbered, outlines, rows = _numbered(trees, WOOD_SHAPE), [], []
    for number, (outline, species) in enumerate(trees, 1):
        if random.random() < 0.5:  # half of the trees are surveyed
            size = heights[0, numbered == number].max() * np.sqrt(outline.area)
            outlines.append((outline, f"T{number:03}"))
            rows.append((f"T{number:03}", species, round(size**0.8 * random.lognormal(-0.4, 0.1))))
    _write_polygons(crowns, outlines, "tree_id")
    _write_table(table, ["tree_id", "species", "dbh_cm"], rows)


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
    things: Things, shape: tuple[int, int], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate the cube and the heights, as (bands, rows, cols)."""
    thing, kinds = _numbered(things, shape), ["Grass", *(name for _, name in things)]
    height, reflectance = _heights(thing, kinds, random), _reflectance(thing, kinds, random)
    light = np.where(_shade(height)[..., None], SKYLIGHT, 1)
    cube = ndimage.gaussian_filter(reflectance * light, (0.8, 0.8, 0))  # mixes the edges
    cube = 10_000 * (cube + random.normal(0, 0.004, cube.shape)).clip(1e-4)
    height = np.abs(ndimage.gaussian_filter(height, 0.6) + random.normal(0, 0.08, shape))
    return cube.transpose(2, 0, 1).astype("int16"), height[None].astype("float32")


def _heights(thing: np.ndarray, kinds: list[str], random: np.random.Generator) -> np.ndarray:
    """Each pixel's height in metres. Crowns are domes, and roofs are flat."""
    tops = [(COVERS | SPECIES)[name][1] * random.uniform(0.7, 1.3) for name in kinds]
    dome = 1 - 0.5 * np.exp(-ndimage.distance_transform_edt(thing) / 2)
    return np.array(tops)[thing] * np.where(np.array(kinds)[thing] == "Flat roof", 1, dome)


def _reflectance(thing: np.ndarray, kinds: list[str], random: np.random.Generator) -> np.ndarray:
    """Each pixel's spectrum, as (rows, cols, bands). Patches grade into their look-alikes."""
    own = np.array([(COVERS | SPECIES)[name][0] for name in kinds])
    alike = np.array([(COVERS | SPECIES)[LOOKS_LIKE.get(name, name)][0] for name in kinds])
    likeness = expit(1.5 * _patches(thing.shape, 4, random) - 1.6)
    tilt = 0.03 * _patches(thing.shape, 4, random) * np.linspace(-1, 1, len(WAVELENGTH_NM))
    brightness = 1 + 0.08 * _patches(thing.shape, 1, random)
    return (own[thing] + likeness * (alike - own)[thing]) * (brightness + tilt)


def _patches(shape: tuple[int, ...], size: float, random: np.random.Generator) -> np.ndarray:
    """Noise of unit spread that is smooth over `size` pixels, as (rows, cols, 1)."""
    noise = ndimage.gaussian_filter(random.normal(size=shape), size)
    return (noise / noise.std())[..., None]


def _shade(height: np.ndarray) -> np.ndarray:
    """Where something hides the sun, which stands in the south-east, 60 degrees high."""
    rise = np.sqrt(2) * np.tan(np.radians(60))  # of its rays, over one diagonal step
    sunward = [ndimage.shift(height, -step, order=0) - step * rise for step in range(1, 10)]
    return np.max(sunward, axis=0) > height


def _coarsened(values: np.ndarray) -> np.ndarray:
    """The mean of (bands, rows, cols) over each coarse pixel."""
    bands, rows, _ = values.shape
    side = COARSE_PIXEL_M
    return values.reshape(bands, rows // side, side, -1, side).mean(axis=(2, 4))


def _write_table(path: Path, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    write_text(path, "".join(",".join(map(str, row)) + "\n" for row in (header, *rows)))


def _write_polygons(path: Path, things: Things, column: str) -> None:
    outlines, names = zip(*things, strict=True)
    placed = shapely.transform(outlines, lambda *xy: TRANSFORM @ xy, interleaved=False)
    with finished(path) as partial:
        write_layer(partial, path.stem, placed, {column: np.array(names, object)}, CRS, "Polygon")


def _write_raster(path: Path, values: np.ndarray, transform: Affine = TRANSFORM) -> None:
    bands, rows, cols = values.shape
    layout = "GTiff", cols, rows, bands, CRS, transform, values.dtype
    with finished(path) as partial, rasterio.open(partial, "w", *layout) as dataset:
        dataset.write(values)
        dataset.update_tags(TIFFTAG_IMAGEDESCRIPTION="Simulated by qiemamba demo")
        if bands > 1:
            dataset.descriptions = [f"{nm:.1f} nm" for nm in WAVELENGTH_NM]
            dataset.scales = [1e-4] * bands
