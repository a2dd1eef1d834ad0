"""The least that any program must do: decode a file with its usual library, and keep nothing.

python benchmarks/decoding.py FILE
"""

import sys


def decode(path: str) -> None:
    if path.endswith(".laz"):
        import laspy

        for _ in laspy.open(path).chunk_iterator(1_000_000):  # on all cores
            pass
    elif path.endswith(".h5"):
        import h5py

        cube = h5py.File(path)["SITE/Reflectance/Reflectance_Data"]  # it has one thread
        for top in range(0, len(cube), cube.chunks[0]):
            cube[top : top + cube.chunks[0]]
    else:
        import numpy as np
        import rasterio

        with rasterio.Env(GDAL_CACHEMAX=2**25), rasterio.open(path, num_threads="ALL_CPUS") as cube:
            step = max(cube.block_shapes[0][0], 16)
            for top in range(0, cube.height, step):
                rows = min(step, cube.height - top)
                pixels = np.empty((rows, cube.width, cube.count), cube.dtypes[0])
                cube.read(
                    window=((top, top + rows), (0, cube.width)), out=pixels.transpose(2, 0, 1)
                )


if __name__ == "__main__":
    decode(sys.argv[1])
