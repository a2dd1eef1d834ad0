"""Land-cover and tree-species maps from a hyperspectral image, LiDAR and some labels.

Each command is a function of the same name. Each returns a `Result`, which has `summary()`,
`tables()` and `data`. Each error that is meant for users is a `QiemambaError`.

The parameters below mean the same in every function. A path may be text or a `Path`. An input may
be a file, a folder, a glob, an archive or a URL, with hints after a "#" or in a `Source`.

Parameters
----------
scene
    A `Scene`, or a cube alone as a path or an array.
labels, test_labels
    Polygons, points or a raster of classes: a path, a GeoDataFrame, an array, or a list of paths
    and frames. With `test_labels`, only those are scored.
map
    A `Map`, or any program's class codes as a path or an array.
run
    A run's folder, its model file, or a `Classifier`.
network
    The class of your own network, or "FILE.py:Class". A run of it needs it to open.
label_field
    The labels' column that holds the class. By default it is found.
mask
    Polygons, or a raster's nonzero pixels. Ground outside is left out.
zones, zone_field
    Polygons or a raster of districts, and the column that names them.
heights
    What a LiDAR raster holds: "auto", "above-ground" or "surface".
offset
    The LiDAR's shift against the cube, in pixels: "auto", "none", "ROWS,COLS" or (rows, cols).
min_height
    Metres below which ground is left out. 0 keeps all of it, and "auto" is the function's default.
match
    How a cube is fitted to the run's flight: "auto", "none", or as in an earlier `Map` or its file.
seed
    Another seed gives another draw.
config, settings
    A TOML file or a preset's name, and any of `Settings` by name, which overrule it.
seeds, quick
    How many times each model is trained, and whether on a small budget, as a trial.
device
    "auto", "cpu", "cuda" or "cuda:N".
workers, scheduler
    Share the work among this many processes, or on the Dask scheduler at this address.
overwrite
    Whether an output may replace a file. No output ever replaces an input.

Examples
--------
All examples go on from these, with the simulated files that `qiemamba demo` writes.

>>> import qiemamba
>>> scene = qiemamba.Scene.open("demo/simulated_hsi.tif", "demo/simulated_chm.tif")
>>> labels = "demo/simulated_labels.gpkg"
>>> classifier = qiemamba.train(scene, labels, max_steps=30)
>>> mapped = classifier.predict(scene, probabilities=True)
>>> crowns = qiemamba.trees(qiemamba.Scene.open("demo/wood/hsi.tif", "demo/wood/chm.tif"))
"""

import lazy_loader

__version__ = "0.4.0"

# The names of `__init__.pyi` are imported on first use, so that the command starts without torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
