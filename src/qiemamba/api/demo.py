"""A small simulated scene, written as the files that a survey would deliver.

Road and Flat roof share one spectrum, as do Shrub and Broadleaf: only height separates them.
Broadleaf and Conifer are equally tall, and Grass, Soil and Water equally flat: only spectra do.
"""

from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely
from affine import Affine
from rasterio.features import rasterize
from scipy import ndimage

from qiemamba.guard import finished

CRS = "EPSG:32633"
TRANSFORM = Affine(1, 0, 500_000, 0, -1, 5_400_000)
SHAPE = (180, 260)
WAVELENGTH_NM = np.linspace(400, 1000, 64)
FILES = ("simulated_hsi.tif", "simulated_chm.tif", "simulated_labels.gpkg")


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


def _objects(random: np.random.Generator) -> list[tuple[shapely.Geometry, str]]:
    """Things on the ground, in pixel coordinates. None overlaps another."""
    rows, cols = SHAPE
    roads = [shapely.box(x, 86, x + 26, 93) for x in range(0, cols, 26)]
    roads += [
        shapely.box(x, y, x + 6, y + 29) for x in (70, 185) for y in (-1, 28, 57, 93, 122, 151)
    ]
    objects = [(road, "Road") for road in roads]
    wanted = {"Water": (5, 11), "Soil": (9, 9), "Flat roof": (18, 6), "Broadleaf": (40, 5)}
    wanted |= {"Conifer": (40, 4), "Shrub": (30, 3), "Grass": (24, 4)}
    for name, (count, size) in wanted.items():
        for _ in range(30 * count):
            centre = shapely.Point(random.uniform((6, 6), (cols - 6, rows - 6)))
            cap = "square" if name in ("Soil", "Flat roof") else "round"
            shape = centre.buffer(size * random.uniform(0.8, 1.25), cap_style=cap)
            if count and not shapely.intersects([taken for taken, _ in objects], shape).any():
                objects.append((shape, name))
                count -= 1
    return objects


def write_scene(folder: Path, seed: int = 0) -> list[Path]:
    """Write FILES, and return their paths."""
    random, names = np.random.default_rng(seed), list(COVERS)
    objects = _objects(random)
    thing = rasterize(
        ((shape, i + 1) for i, (shape, _) in enumerate(objects)), SHAPE, dtype="int32"
    )
    kinds = np.array([0, *(names.index(name) for _, name in objects)])
    spectra, heights = (np.array(column)[kinds] for column in zip(*COVERS.values(), strict=True))
    tilt = random.normal(0, 0.05, (len(kinds), 1)) * np.linspace(-1, 1, len(WAVELENGTH_NM))
    spectra = spectra * (random.lognormal(0, 0.1, (len(kinds), 1)) + tilt)
    light = 1 + 0.5 * ndimage.gaussian_filter(random.normal(size=SHAPE), 2)
    cube = ndimage.gaussian_filter(spectra[thing] * light[..., None], (0.6, 0.6, 0))  # mixed pixels
    cube = 10_000 * (cube + random.normal(0, 0.004, cube.shape)).clip(1e-4)
    height = (heights * random.uniform(0.8, 1.2, len(kinds)))[thing]
    height = np.abs(ndimage.gaussian_filter(height, 0.6) + random.normal(0, 0.08, SHAPE))
    paths = [folder / name for name in FILES]
    _write_raster(paths[0], cube.transpose(2, 0, 1).astype("int16"))
    _write_raster(paths[1], height[None].astype("float32"))
    labelled = [(shape, name) for shape, name in objects if random.random() < 0.7]
    polygons = shapely.transform(
        [s for s, _ in labelled], lambda *xy: TRANSFORM @ xy, interleaved=False
    )
    with finished(paths[2]) as partial:
        columns = [np.array([name for _, name in labelled], object)]
        options = {"layer": "labels", "driver": "GPKG", "geometry_type": "Polygon", "crs": CRS}
        pyogrio.raw.write(partial, shapely.to_wkb(polygons), columns, ["cover"], **options)
    return paths


def _write_raster(path: Path, values: np.ndarray) -> None:
    layout = "GTiff", SHAPE[1], SHAPE[0], len(values), CRS, TRANSFORM, values.dtype
    with finished(path) as partial, rasterio.open(partial, "w", *layout) as dataset:
        dataset.write(values)
        dataset.update_tags(TIFFTAG_IMAGEDESCRIPTION="Simulated by qiemamba demo")
        if len(values) > 1:
            dataset.descriptions = [f"{nm:.1f} nm" for nm in WAVELENGTH_NM]
            dataset.scales = [1e-4] * len(values)
