"""AVIRIS-3 and AVIRIS-NG in NetCDF, which follows the CF conventions inside groups."""

from qiemamba.formats import hdf5
from qiemamba.formats.cf.rasters import raster_of
from qiemamba.formats.expected import Expected
from qiemamba.formats.files import File
from qiemamba.formats.source import Source
from qiemamba.geo.raster import Raster

# JPL's ENVI deliveries name their layers alike.
SIDE_LAYERS = (
    r"^(av[35]|ang|f)[0-9]{6,8}t[0-9].*_"
    r"(glt|igm|loc|obs|unc|uncert|h2o|atm|state|bandmask|ql|rgb)(?![a-z])"
)
CUBES = ("reflectance/reflectance", "radiance/radiance")


def is_aviris(file: File) -> bool:
    return hdf5.holds(file, *CUBES)


def open_aviris(file: File, source: Source, expected: Expected) -> Raster:
    with hdf5.opened(file) as root:
        variables = hdf5.variables_of(root, file)
        usual = next(path for path in CUBES if path in root).replace("/", ".")
        return raster_of(
            variables, variables.choose(source.use("name"), expected, usual), source, expected
        )
