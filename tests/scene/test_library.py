"""Spectral libraries in each format, on a scene's bands and in its unit."""

import json
import pickle
import sqlite3

import numpy as np
import pytest
import shapely
from helpers import DATA, X, Y, needs_data, write_tif, write_vector

from qiemamba import InputError, Scene, Source, Watch
from qiemamba.formats.spectral_library import holds_spectra, read_libraries
from qiemamba.scene.library import is_library, read_library

FINE = np.arange(400, 901, 5.0)
CUBE_NM = np.arange(450, 1001, 25.0)
CLASSES = ["grass", "grass", "soil", "soil"]
NAMES = ["lawn", "meadow", "sand", "loam"]


def spectra_at(nm):
    """Straight lines, which any resampling must keep exactly."""
    along = (np.asarray(nm) - 400) / 600
    return np.array([0.05 + 0.4 * along, 0.1 + 0.4 * along, 0.4 - 0.2 * along, 0.3 - 0.1 * along])


def scene_of(folder, unit=1, shape=1):
    shares = np.random.default_rng(0).dirichlet(np.ones(4), (12, 10))
    cube = (shares @ (spectra_at(CUBE_NM) * shape)).transpose(2, 0, 1) * unit
    path = write_tif(folder / "cube.tif", cube.astype("float32"), wavelengths=CUBE_NM.tolist())
    return Scene.open(path)


def as_envi(folder, spectra, extra="", order=(0, 1, 2, 3)):
    spectra.astype(">f4").tofile(folder / "lib.sli")
    (folder / "lib.hdr").write_text(
        f"ENVI\nsamples = {len(FINE)}\nlines = 4\nbands = 1\ndata type = 4\nbyte order = 1\n"
        f"file type = ENVI Spectral Library\nspectra names = {{{', '.join(NAMES)}}}\n"
        f"wavelength = {{{', '.join(map(str, FINE / 1000))}}}\n{extra}"
    )
    rows = "".join(f"{NAMES[row]},{CLASSES[row]}\n" for row in order)
    (folder / "lib.csv").write_text(f"spectra names,cover\n{rows}")
    return folder / "lib.sli"


def as_csv(folder, spectra):
    rows = [["cover", *(f"X{nm:g}" for nm in FINE)]]
    rows += [[name, *map(str, own)] for name, own in zip(CLASSES, spectra, strict=True)]
    (folder / "wide.csv").write_text("\n".join(";".join(r).replace(".", ",") for r in rows))
    return folder / "wide.csv"


def as_geopackage(folder, spectra, encode=json.dumps, place=(0, 0)):
    path = folder / "lib.gpkg"
    write_vector(path, [shapely.Point(place)] * 4, cover=CLASSES, profiles=["x"] * 4)
    with sqlite3.connect(path) as database:
        for (trigger,) in database.execute(
            "select name from sqlite_master where type='trigger'"
        ).fetchall():
            database.execute(f'drop trigger "{trigger}"')
        if encode is not json.dumps:
            database.execute("alter table lib drop column profiles")
            database.execute("alter table lib add column profiles BLOB")
        for fid, own in enumerate(spectra, 1):
            profile = encode({"x": FINE.tolist(), "y": own.tolist(), "xUnit": "nm"})
            database.execute("update lib set profiles=? where fid=?", (profile, fid))
    database.close()
    return path


WRITERS = {
    "envi": as_envi,
    "envi with its table in another order": lambda *given: as_envi(*given, order=(2, 0, 3, 1)),
    "csv": as_csv,
    "geopackage": as_geopackage,
    "pickled geopackage": lambda *given: as_geopackage(*given, encode=pickle.dumps),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize(("own_unit", "cube_unit"), [(10_000, 1), (100, 10_000)])
def test_every_format_comes_out_on_the_cubes_bands_and_unit(tmp_path, write, own_unit, cube_unit):
    scene, path = scene_of(tmp_path, cube_unit), write(tmp_path, spectra_at(FINE) * own_unit)
    assert is_library(path, scene)
    with Watch() as watch:
        library = read_library(path, scene)

    shared = CUBE_NM[CUBE_NM <= 900]
    assert library.scene.bands.kept_nm == shared.tolist()
    assert library.scene.view.counts["hsi"] == len(shared)
    np.testing.assert_allclose(library.spectra / cube_unit, spectra_at(shared), atol=0.003)
    assert [library.classes.names[at] for at in library.target] == CLASSES
    assert any("lacks: 20-23" in note for note in watch.notes)


def test_bad_bands_are_not_bridged(tmp_path):
    is_good = (FINE < 640) | (FINE > 710)
    spectra = np.where(is_good, spectra_at(FINE), 9)
    path = as_envi(tmp_path, spectra, f"bbl = {{{', '.join(map(str, is_good * 1))}}}")
    library = read_library(path, scene_of(tmp_path))
    assert {625, 725} <= set(library.scene.bands.kept_nm)
    assert not {650, 675, 700} & set(library.scene.bands.kept_nm)


def test_one_short_spectrum_does_not_cost_the_others_their_bands(tmp_path):
    spectra = spectra_at(FINE)
    spectra[1, 40:] = -1.23e34
    with Watch() as watch:
        library = read_library(as_envi(tmp_path, spectra), scene_of(tmp_path))
    assert library.spectra.shape == (3, 19)
    assert "Left out spectra that lack many bands: meadow." in watch.notes


def test_an_unusual_unit_stops_and_names_the_hint_that_mends_it(tmp_path):
    scene, path = scene_of(tmp_path), as_envi(tmp_path, spectra_at(FINE) * 1000)
    with pytest.raises(InputError, match=r"#scale=0\.001"):
        read_library(path, scene)
    assert read_library(f"{path}#scale=0.001", scene).spectra.max() == pytest.approx(0.43, abs=0.01)


def test_a_cube_of_radiance_stops(tmp_path):
    sunlight = np.exp(-(((CUBE_NM - 550) / 90) ** 2)) + 0.05
    with pytest.raises(InputError, match="radiance"):
        read_library(as_envi(tmp_path, spectra_at(FINE)), scene_of(tmp_path, shape=sunlight))


def test_spectra_with_places_on_the_scene_are_points(tmp_path):
    path = as_geopackage(tmp_path, spectra_at(FINE), place=(X + 3, Y - 3))
    assert not is_library(path, scene_of(tmp_path))


@pytest.mark.parametrize(
    "bands",
    ["450-510nm,530-590nm,0.64-0.67um,865", "B2 (480 nm),B3 (560 nm),B4 (655 nm),B5 (865 nm)"],
)
def test_columns_named_for_ranges_or_bands_are_at_their_centres(tmp_path, bands):
    path = tmp_path / "bands.csv"
    path.write_text(f"cover,{bands}\nsoil,1,2,3,4\n")
    (library,) = read_libraries(Source.of(path))
    assert library.parts[0].wavelength_nm == (480, 560, 655, 865)


def test_a_row_of_small_coordinates_is_no_header_of_wavelengths(tmp_path):
    (tmp_path / "points.csv").write_text("id,class,lat,lon\n1,3,5.6,10.2\n2,1,5.61,10.21\n")
    assert not holds_spectra(Source.of(tmp_path / "points.csv"))


def test_a_row_of_shares_is_no_header_of_wavelengths(tmp_path):
    (tmp_path / "plots.csv").write_text("a,b,c,d\n0.27,0.22,0.21,0.3\n0.2,0.25,0.26,0.29\n")
    assert not is_library(tmp_path / "plots.csv", scene_of(tmp_path))


def test_a_pickle_that_names_code_is_no_profile(tmp_path):
    path = as_geopackage(tmp_path, spectra_at(FINE), lambda p: pickle.dumps(p | {"x": range(3)}))
    assert not is_library(path, scene_of(tmp_path))


@pytest.mark.parametrize("write", [as_envi, as_csv, as_geopackage])
def test_a_library_given_as_an_image_says_what_it_is(tmp_path, write):
    with pytest.raises(InputError, match="is a spectral library"):
        Scene.open(write(tmp_path, spectra_at(FINE)))


@needs_data
def test_berlins_library_is_the_same_in_both_formats():
    scene, stem = Scene.open(DATA / "berlin/hymap.tif"), DATA / "berlin/library_berlin"
    envi, box = (read_library(f"{stem}.{end}", scene, "level_3") for end in ("sli", "gpkg"))
    np.testing.assert_allclose(envi.spectra, box.spectra, rtol=1e-5)
    assert envi.spectra.shape == (75, 105) and 0.15 < envi.spectra.mean() < 0.2
    assert envi.classes.names == box.classes.names
    with pytest.raises(InputError, match="level_1, level_2, level_3"):
        read_library(f"{stem}.sli", scene)
