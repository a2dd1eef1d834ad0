"""Small simulated point clouds."""

import laspy
import numpy as np
import pyproj
from helpers import CRS, X, Y, whole
from laspy.vlrs.known import GeoKeyEntryStruct

from qiemamba import Scene


def points(density=8, seed=0):
    """Ground on a slope, and a canopy 12 m up over the left half: x, y, z and class."""
    random = np.random.default_rng(seed)
    col, row = random.uniform(0.01, (47.99, 35.99), (36 * 48 * density, 2)).round(2).T + 0.003
    tree = (col < 24) & (random.random(len(col)) < 0.75)
    return X + col, Y - row, (500 + 0.1 * col + 12.5 * tree).round(2), np.where(tree, 5, 2)


def write_cloud(path, x, y, z, kind, crs=CRS, version="1.2", geokeys=(), vlrs=(), **fields):
    header = laspy.LasHeader(point_format=6 if version == "1.4" else 1, version=version)
    header.offsets, header.scales = [*np.round([x[:1].sum(), y[:1].sum()]), 0], [0.001] * 3
    if crs:
        header.add_crs(pyproj.CRS(crs))
    for key, value in geokeys:
        directory = header.vlrs.get("GeoKeyDirectoryVlr")[0]
        directory.geo_keys.append(GeoKeyEntryStruct(id=key, count=1, value_offset=value))
        directory.geo_keys_header.number_of_keys += 1
    header.vlrs.extend(vlrs)
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z, cloud.classification = x, y, z, kind
    for name, values in fields.items():
        cloud[name] = values
    path.parent.mkdir(exist_ok=True)
    cloud.write(path)
    return path


def features(hsi, lidar):
    _, values, valid = whole(Scene.open(hsi, lidar))
    assert valid.all()
    return values


def forest(rows, cols, density=2, height=20, seed=0):
    """A level canopy everywhere, over level ground: x, y, z and class."""
    random = np.random.default_rng(seed)
    col, row = random.uniform(0.01, (cols - 0.01, rows - 0.01), (int(rows * cols * density), 2)).T
    tree = random.random(len(col)) < 0.7
    return np.array([X + col, Y - row, 100.0 + height * tree]), np.where(tree, 5, 2)
