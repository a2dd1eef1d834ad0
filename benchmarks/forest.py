"""The peer: a scikit-learn forest from file to file, on all cores, as an analyst would write it.

python benchmarks/forest.py MODEL HSI CHM OUT
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import rasterio

STRIP_PIXELS = 250_000


def map_file(forest, hsi: Path, chm: Path, out: Path) -> None:
    with rasterio.open(chm) as heights:
        profile = heights.profile | {"dtype": "uint8", "nodata": 0, "compress": "deflate"}
        if hsi.suffix == ".h5":
            import h5py

            cube = h5py.File(hsi)["SITE/Reflectance/Reflectance_Data"]
        else:
            cube = rasterio.open(hsi)
        step = 256 if getattr(cube, "is_tiled", False) else max(STRIP_PIXELS // heights.width, 1)
        with rasterio.open(out, "w", **profile) as mapped:
            for top in range(0, heights.height, step):
                window = (top, min(top + step, heights.height)), (0, heights.width)
                if hsi.suffix == ".h5":
                    spectra = cube[top : top + step]
                else:
                    spectra = cube.read(window=window).transpose(1, 2, 0)
                pixels = np.empty((*spectra.shape[:2], spectra.shape[2] + 1), "float32")
                pixels[..., :-1], pixels[..., -1] = spectra, heights.read(1, window=window)
                classes = forest.predict(pixels.reshape(-1, pixels.shape[2]))
                mapped.write(classes.reshape(pixels.shape[:2]).astype("uint8"), 1, window=window)


def main(model: Path, hsi: Path, chm: Path, out: Path) -> None:
    forest = pickle.loads(model.read_bytes())
    if not hsi.is_dir():
        return map_file(forest, hsi, chm, out)
    from joblib import Parallel, delayed

    out.mkdir()
    forest.n_jobs = 1  # small files are faster side by side than tree by tree
    work = (delayed(map_file)(forest, p, chm / p.name, out / p.name) for p in hsi.iterdir())
    Parallel(-1, prefer="threads")(work)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
