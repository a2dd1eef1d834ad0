"""Giving the user's polygons, such as crowns or parcels, a class each."""

from pathlib import Path

import numpy as np
import pyogrio
import shapely

from qiemamba.errors import OutputError
from qiemamba.formats.vectors import Features
from qiemamba.geo.grid import Window
from qiemamba.guard import finished
from qiemamba.mapping.maps import Map


def polygon_votes(mapped: Map, features: Features) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's commonest class (-1 for none), its confidence in it, and its mapped pixels.

    Confidence is the calibrated probability of the pixels that vote for that class, summed and
    divided by all the feature's pixels. It is NaN if the map has no confidence layer.
    """
    votes, belief = np.zeros((2, len(features.geometries), len(mapped.classes)))
    for tile, raster in enumerate(mapped.rasters["map"]):
        sureness = mapped.rasters["confidence"][tile] if "confidence" in mapped.layers else None
        for feature, rows, cols in features.cover(raster.grid):
            window = Window.around(rows + 0.5, cols + 0.5)
            at = 0, rows - window.row, cols - window.col
            kinds = mapped.classes.positions(raster.read(window)[at])
            weights = (
                sureness.true_values(sureness.read(window))[at] if sureness else kinds * np.nan
            )
            votes[feature] += np.bincount(kinds + 1, minlength=votes.shape[1] + 1)[1:]
            belief[feature] += np.bincount(kinds + 1, weights, votes.shape[1] + 1)[1:]
    pixels, best = votes.sum(axis=1), (votes + 1e-9 * np.nan_to_num(belief)).argmax(axis=1)
    confidence = belief[np.arange(len(best)), best] / np.where(pixels, pixels, np.nan)
    return np.where(pixels, best, -1), confidence, pixels.astype(int)


def write_polygons(mapped: Map, features: Features, path: Path) -> None:
    best, confidence, pixels = polygon_votes(mapped, features)
    added = {
        "class": np.array([*mapped.classes.names, None], object)[best],
        "class_code": np.array(mapped.classes.codes)[best],
        "confidence": confidence,
        "pixels": pixels,
    }
    reserved = {*added, "fid", "geom"}
    own = {f"input_{k}" if k.lower() in reserved else k: v for k, v in features.fields.items()}
    fields = own | added
    try:
        with finished(path) as partial:
            pyogrio.raw.write(
                partial,
                shapely.to_wkb(features.geometries),
                list(fields.values()),
                list(fields),
                field_mask=[best < 0 if name == "class_code" else None for name in fields],
                layer=path.stem,
                driver="GPKG",
                geometry_type="Unknown",
                crs=features.crs,
            )
    except (OSError, RuntimeError) as error:
        raise OutputError(f"{path} could not be written: {error}. Check the disk.") from error
