"""Simulated products in the layouts of their makers. All hold the same ground."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pyproj
import rasterio
from affine import Affine
from helpers import CRS, X, Y, write_tif

ROWS, COLS, BANDS = 20, 28, 10
UTM_30 = Affine(30, 0, X, 0, -30, Y)
DEGREES = Affine(0.0005, 0, -81, 0, -0.0005, 36)
WAVELENGTHS = np.linspace(420, 2400, BANDS)
CLOUD, HAZE = np.s_[2:5, 3:7], np.s_[10:12, 20:24]

TRUTH = np.ones((ROWS, COLS), "uint8")
TRUTH[:8, 10:] = 2  # in one corner, so that any flip or turn shows
_ramp = np.linspace(0.1, 0.5, BANDS)[:, None, None]
_noise = np.random.default_rng(0).normal(0, 0.01, (BANDS, ROWS, COLS))
REFLECTANCE = (np.where(TRUTH == 1, _ramp, _ramp[::-1]) + _noise).round(4).astype("float32")
PACKED = (REFLECTANCE * 10_000).round().astype("int16")


@dataclass
class Product:
    image: Path
    other_ways: tuple[str, ...]  # to name it, inside its folder
    transform: Affine = UTM_30
    crs: str = CRS
    bad: tuple[int, ...] = ()
    cloudy: bool = True


def flags(place, dtype="uint8"):
    layer = np.zeros((ROWS, COLS), dtype)
    layer[place] = 1
    return layer


def dimension(group, name, values, **attrs):
    """A NetCDF-4 coordinate or, given only a length, a bare dimension."""
    is_bare = isinstance(values, int)
    made = group.create_dataset(name, data=np.zeros(values, "f4") if is_bare else values)
    made.make_scale("This is a netCDF dimension but not a netCDF variable." if is_bare else name)
    made.attrs.update(attrs)
    return made


def variable(group, name, values, dims=(), **attrs):
    made = group.create_dataset(name, data=values)
    made.attrs.update(attrs)
    for axis, dim in enumerate(dims):
        made.dims[axis].attach_scale(dim)
    return made


def emit(folder):
    """The swath lies across the map and mirrored; the lookup table undoes both."""
    names = {
        kind: folder / f"EMIT_L2A_{kind}_001_20240101T120000_2400101_001.nc"
        for kind in ("RFL", "RFLUNCERT", "MASK")
    }
    masks = np.stack([flags(CLOUD, "f4"), flags(HAZE, "f4"), *[0 * REFLECTANCE[0]] * 6])
    layers = {
        "RFL": ("reflectance", REFLECTANCE),
        "RFLUNCERT": ("reflectance_uncertainty", REFLECTANCE / 50),
        "MASK": ("mask", masks),
    }
    rows, cols = np.indices((ROWS, COLS))
    for kind, (name, values) in layers.items():
        with h5py.File(names[kind], "w") as file:
            swath = values.T[::-1]
            sizes = zip(("downtrack", "crosstrack", "bands"), swath.shape, strict=True)
            dims = [dimension(file, *size) for size in sizes]
            variable(file, name, swath, dims, _FillValue=np.float32([-9999]))
            file["location/glt_y"], file["location/glt_x"] = COLS - cols, rows + 1
            variable(file, "location/elev", TRUTH.T[::-1] * 100.0, dims[:2], units="m")
            file.attrs.update(geotransform=DEGREES.to_gdal(), spatial_ref=pyproj.CRS(4326).to_wkt())
            if kind != "MASK":
                bands = file.create_group("sensor_band_parameters")
                variable(bands, "wavelengths", WAVELENGTHS, dims[2:], units="nm")
                variable(bands, "good_wavelengths", np.uint8(np.arange(BANDS) != 4), dims[2:])
    image = names["RFL"]
    return Product(image, (f"{image.name}#reflectance",), DEGREES, "EPSG:4326", bad=(4,))


def prisma(folder):
    image = folder / "PRS_L2D_STD_20240101120000_20240101120004_0001.he5"
    detectors = {"Vnir": (slice(0, 4), 0.0, 0.8), "Swir": (slice(4, BANDS), -0.05, 0.7)}
    with h5py.File(image, "w") as file:
        fields = file.create_group("HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields")
        for name, (bands, low, high) in detectors.items():
            stored = ((REFLECTANCE[bands] - low) / (high - low) * 65535).round().astype("uint16")
            slots = np.concatenate([0 * stored[:1], stored[::-1]]).transpose(1, 0, 2)
            errors = np.zeros(slots.shape, "uint8")
            errors[CLOUD[0], :, CLOUD[1]], errors[:, 2, 9], errors[15] = 1, 1, 2
            fields[f"{name.upper()}_Cube"] = slots
            fields[f"{name.upper()}_PIXEL_L2_ERR_MATRIX"] = errors
            file.attrs[f"List_Cw_{name}"] = np.r_[0, WAVELENGTHS[bands][::-1]]
            file.attrs.update({f"L2Scale{name}Min": low, f"L2Scale{name}Max": high})
        for corner, place in {"UL": (0.5, 0.5), "LR": (COLS - 0.5, ROWS - 0.5)}.items():
            for axis, value in zip(("easting", "northing"), UTM_30 @ place, strict=True):
                file.attrs[f"Product_{corner}corner_{axis}"] = np.float32(value)
        file.attrs["Epsg_Code"] = 32617
    return Product(image, ())


def band_list(tag, gain, offset):
    return "".join(
        f"<{tag}><wavelengthCenterOfBand>{centre}</wavelengthCenterOfBand>"
        f"<{gain}>0.0001</{gain}><{offset}>0</{offset}></{tag}>"
        for centre in WAVELENGTHS
    )


def enmap(folder):
    start = "ENMAP01-____L2A-DT0000000001_20240101T120000Z_001_V010402_20240102T000000Z"
    image = write_tif(folder / f"{start}-SPECTRAL_IMAGE.TIF", PACKED, UTM_30)
    layers = {"CLOUD": flags(CLOUD), "HAZE": flags(HAZE), "CIRRUS": flags(HAZE), "CLASSES": TRUTH}
    for name, layer in layers.items():
        write_tif(folder / f"{start}-QL_QUALITY_{name}.TIF", layer, UTM_30)
    write_tif(folder / f"{start}-QL_PIXELMASK.TIF", 0 * PACKED, UTM_30)
    write_tif(folder / f"{start}-QL_VNIR.TIF", PACKED[:3], UTM_30)
    means = "".join(
        f"<bandID><mean>{-1e6 if b == 6 else 0.2}</mean></bandID>" for b in range(BANDS)
    )
    (folder / f"{start}-METADATA.XML").write_text(
        "<level_X><specific><backgroundValue>-32768</backgroundValue><bandCharacterisation>"
        f"{band_list('bandID', 'GainOfBand', 'OffsetOfBand')}</bandCharacterisation></specific>"
        f"<product><bandStatistics>{means}</bandStatistics></product></level_X>"
    )
    return Product(image, (f"{start}-METADATA.XML",), bad=(6,))


def desis(folder):
    start = "DESIS-HSI-L2A-DT0000000001_001-20240101T120000-V0220"
    image = write_tif(folder / f"{start}-SPECTRAL_IMAGE.tif", PACKED, UTM_30, compress="lzw")
    image.with_suffix(".hdr").write_text(
        f"ENVI\nsamples = {COLS}\nlines = {ROWS}\nbands = {BANDS}\nfile type = TIFF\n"
        f"wavelength = {{{', '.join(map(str, WAVELENGTHS))}}}\ndata ignore value = -32768\n"
        f"data gain values = {{{', '.join(['0.0001'] * BANDS)}}}\n"
    )
    quality = np.zeros((10, ROWS, COLS), "uint8")
    quality[3], quality[5], quality[8:] = flags(HAZE), flags(CLOUD), 1
    write_tif(folder / f"{start}-QL_QUALITY-2.tif", quality, UTM_30)
    write_tif(folder / f"{start}-QL_QUALITY.tif", 0 * PACKED, UTM_30)
    write_tif(folder / f"{start}-QL_IMAGE.tif", PACKED[:3], UTM_30)
    (folder / f"{start}-METADATA.xml").write_text(
        "<hsi_doc><specific><bandCharacterisation>"
        f"{band_list('band', 'gainOfBand', 'offsetOfBand')}</bandCharacterisation>"
        "</specific></hsi_doc>"
    )
    return Product(image, (f"{start}-METADATA.xml", f"{start}-SPECTRAL_IMAGE.hdr"))


STRUCTURE = (
    f"GROUP=GRID_1\n\tXDim={COLS}\n\tYDim={ROWS}\n\tUpperLeftPointMtrs=({X}.00,{Y}.00)\n"
    f"\tLowerRightMtrs=({X + 30 * COLS}.00,{Y - 30 * ROWS}.00)\n\tZoneCode=17\nEND_GROUP=GRID_1"
)


def tanager(folder, kind="ortho"):
    image = folder / f"20240101_120000_00_4001_{kind}_sr_hdf5.h5"
    with h5py.File(image, "w") as file:
        group = "GRIDS" if kind == "ortho" else "SWATHS"
        fields = file.create_group(f"HDFEOS/{group}/HYP/Data Fields")
        cube = fields.create_dataset("surface_reflectance", data=REFLECTANCE, compression="gzip")
        cube.attrs.update(wavelengths=WAVELENGTHS, good_wavelengths=np.arange(BANDS) != 7)
        fields["surface_reflectance_uncertainty"] = REFLECTANCE / 50
        fields["beta_cloud_mask"], fields["beta_cirrus_mask"] = flags(CLOUD), flags(HAZE)
        fields["nodata_pixels"] = 0 * TRUTH
        file["HDFEOS INFORMATION/StructMetadata.0"] = np.bytes_(STRUCTURE)
    write_tif(folder / f"20240101_120000_00_4001_{kind}_visual.tif", PACKED[:3], UTM_30)
    return Product(image, (f"{image.name}#surface_reflectance",), bad=(7,))


def aviris(folder):
    for kind, name in {"UNC": "uncertainty", "RFL": "reflectance"}.items():
        image = folder / f"AV320240101t120000_000_L2A_OE_f576f24d_{kind}_ORT.nc"
        with h5py.File(image, "w") as file:
            east = dimension(file, "easting", X + 15 + 30.0 * np.arange(COLS))
            north = dimension(file, "northing", Y - 15 - 30.0 * np.arange(ROWS))
            place = " ".join(map(str, UTM_30.to_gdal()))
            wkt = rasterio.CRS.from_string(CRS).to_wkt()
            variable(
                file, "transverse_mercator", np.bytes_(""), spatial_ref=wkt, GeoTransform=place
            )
            group = file.create_group(name)
            bands = dimension(group, "wavelength", WAVELENGTHS, unit="nm")
            attrs = {"_FillValue": -9999.0, "grid_mapping": "transverse_mercator"}
            variable(group, name, REFLECTANCE, (bands, north, east), **attrs)
            variable(file, "water_vapor/water_vapor", REFLECTANCE[0], (north, east), **attrs)
    return Product(image, (f"{image.name}#reflectance",), cloudy=False)


PRODUCTS = {make.__name__: make for make in (emit, prisma, enmap, desis, tanager, aviris)}
