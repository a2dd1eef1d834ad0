"""Every format gives the same labels, and damaged ones give a clear error."""

import csv
import sqlite3
import zipfile
from contextlib import closing, suppress

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from affine import Affine
from formats.serving import served
from helpers import CRS, X, Y, box, write_vector
from hypothesis import given, settings
from hypothesis import strategies as st

from qiemamba.errors import InputError
from qiemamba.formats.vectors import Features
from qiemamba.geo.grid import Grid, Tile
from qiemamba.labels.reading import read_labels

SHAPES = {"oak": box(1, 1, 3, 4), "pine": box(5, 8, 4, 5).difference(box(6, 9, 1, 1))}
CLEAN = {"oak": 12, "pine": 19}
TO_DEGREES = pyproj.Transformer.from_crs(CRS, "EPSG:4326", always_xy=True).transform


def counts(given, tiles, field=None):
    labels = read_labels(given, tiles, field)
    return dict(zip(labels.classes.names, labels.counts.tolist(), strict=True))


def kml(folders):
    """`folders` maps each folder to its placemarks' names and polygons."""
    text = ""
    for folder, marks in folders.items():
        text += f"<Folder><name>{folder}</name>"
        for name, shape in marks.items():
            text += f"<Placemark><name>{name}</name><Polygon>"
            rings = shapely.get_rings(shapely.transform(shape, TO_DEGREES, interleaved=False))
            for side, ring in zip(("outer", "inner"), rings, strict=False):
                points = " ".join(f"{x},{y},0" for x, y in ring.coords)
                text += f"<{side}BoundaryIs><LinearRing><coordinates>{points}</coordinates>"
                text += f"</LinearRing></{side}BoundaryIs>"
            text += "</Polygon></Placemark>"
        text += "</Folder>"
    return f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{text}</Document></kml>'


def regions(shapes=SHAPES, crs=pyproj.CRS(CRS).to_wkt("WKT1_ESRI")):  # noqa: B008
    text = ""
    for (name, shape), colour in zip(shapes.items(), ("255,0,0", "0,0,255"), strict=True):
        text += f'<Region name="{name}" color="{colour}"><GeometryDef>'
        text += f"<CoordSysStr>{crs}</CoordSysStr><Polygon>"
        for side, ring in zip(("Exterior", "Interior"), shapely.get_rings(shape), strict=False):
            points = " ".join(f"{x} {y}" for x, y in ring.coords)
            text += f"<{side}><LinearRing><Coordinates>{points}</Coordinates></LinearRing></{side}>"
        text += "</Polygon></GeometryDef></Region>"
    return f'<?xml version="1.0"?><RegionsOfInterest version="1.1">{text}</RegionsOfInterest>'


WKT_TABLE = "WKT,species\n" + "".join(f'"{shape}",{name}\n' for name, shape in SHAPES.items())


@pytest.mark.parametrize(
    "folders",
    [
        {"plots": SHAPES},
        {"north": {"oak": SHAPES["oak"]}, "south": {"pine": SHAPES["pine"]}},
        {"oak": {"Untitled Polygon": SHAPES["oak"]}, "pine": {"Pine 7": SHAPES["pine"]}},
    ],
)
def test_kmz_by_placemark_or_by_folder(tmp_path, tiles, folders):
    with zipfile.ZipFile(tmp_path / "y.kmz", "w") as archive:
        archive.writestr("doc.kml", kml(folders))
    assert counts(tmp_path / "y.kmz", tiles) == CLEAN


def test_kml_folders_of_numbered_trees_are_not_classes(tmp_path, tiles):
    folders = {"north": {"T1": SHAPES["oak"]}, "south": {"T2": SHAPES["pine"]}}
    (path := tmp_path / "y.kml").write_text(kml(folders))
    with pytest.raises(InputError, match="#join="):
        read_labels(path, tiles)
    (tmp_path / "t.csv").write_text("name,species\nT1,oak\nT2,pine")
    assert counts(f"{path}#join=t.csv", tiles) == CLEAN


def test_geodatabases_and_zips(tmp_path, tiles):
    wkb, names = shapely.to_wkb(list(SHAPES.values())), np.array(list(SHAPES), object)
    for name, driver in (("a/y.gdb", "OpenFileGDB"), ("b/y.shp", "ESRI Shapefile")):
        (path := tmp_path / name).parent.mkdir()
        options = {"driver": driver, "crs": CRS, "geometry_type": "Polygon"}
        pyogrio.raw.write(path, wkb, [names], ["species"], **options)
        with zipfile.ZipFile(zipped := path.parent.with_suffix(".zip"), "w") as archive:
            for member in path.parent.rglob("*"):
                archive.write(member, member.relative_to(tmp_path))
        assert [counts(given, tiles) for given in (path, path.parent, zipped)] == [CLEAN] * 3


def test_a_workbook_with_a_title_and_a_sheet_of_notes(tmp_path, tiles):
    rows = [["Survey", "", ""], ["Easting", "Northing", "species"]]
    rows += [[str(X + 1.5), str(Y - 1.5), "Érable"], [str(X + 5.5), str(Y - 1.5), "oak"]]
    for sheet, cells in (("notes", [["a", "b", "c"]]), ("stems", rows)):
        columns = list(np.array(cells, object).T)
        pyogrio.raw.write(
            tmp_path / "y.xlsx", None, columns, ["A", "B", "C"], layer=sheet, append=True
        )
    assert counts(tmp_path / "y.xlsx", tiles) == {"oak": 1, "Érable": 1}
    columns = [np.array([X + 1.5]), np.array([Y - 1.5]), np.array(["yew"], object)]
    pyogrio.raw.write(
        tmp_path / "y.xlsx", None, columns, ["x", "y", "kind"], layer="b", append=True
    )
    with pytest.raises(InputError, match="layers stems, b"):
        read_labels(tmp_path / "y.xlsx", tiles)
    assert counts(f"{tmp_path}/y.xlsx#b", tiles) == {"yew": 1}


def test_envi_regions_on_the_map_or_in_pixels(tmp_path, tiles):
    (path := tmp_path / "y.xml").write_text(regions())
    (tmp_path / "cube.tif.aux.xml").write_text("<PAMDataset/>")
    assert counts(path, tiles) == counts(tmp_path, tiles) == CLEAN
    labels = read_labels(path, tiles)
    assert labels.classes.colours == ("#ff0000", "#0000ff")

    in_pixels = {
        k: shapely.transform(v, lambda xy: (xy - (X, Y)) * (1, -1)) for k, v in SHAPES.items()
    }
    path.write_text(regions(in_pixels, "none"))
    unplaced = read_labels(path, [Tile("scene", Grid(20, 30))])
    np.testing.assert_array_equal(unplaced.position, labels.position)

    path.write_text(regions().replace("GeometryDef", "PixelDef"))
    with pytest.raises(InputError, match=r"'oak'.*export"):
        read_labels(path, tiles)


def test_wkt_in_a_table(tmp_path, tiles):
    (path := tmp_path / "y.csv").write_text(WKT_TABLE)
    assert counts(path, tiles) == CLEAN
    limit, rows = csv.field_size_limit(), ["species;geom"]
    for name, shape in SHAPES.items():
        long = shapely.transform(shape.segmentize(0.004), TO_DEGREES, interleaved=False)
        rows.append(f'{name};"SRID=4326;{long}"')
    path.write_text("\n".join(rows))
    assert len(rows[-1]) > limit
    assert (counts(path, tiles), csv.field_size_limit()) == (CLEAN, limit)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WKT_TABLE.replace('))",pine', '",pine'), "line 3: .* not a whole geometry"),
        (f'x,y,kind\n{X},{Y},"oak\n{X},{Y},pine', "line 2: a quotation mark"),
        (f"x,y,east,north,kind\n{X},{Y},{X + 9},{Y - 9},oak", "#xy="),
        (f"WKT,kind\n{'GEOMETRYCOLLECTION(' * 9999},oak", "levels of nesting"),
    ],
    ids=["cut", "quote", "pairs", "nested"],
)
def test_unclear_tables_stop(tmp_path, tiles, text, message):
    (tmp_path / "y.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / "y.csv", tiles)


@pytest.mark.parametrize(
    "row",
    [
        "500,002.5;3,999,998",
        "500.002,5;3.999.998",
        "500\xa0002,5;3'999'998.0",
        "m;m;-\n500002.5;3999998",
    ],
)
def test_coordinates_as_people_write_them(tmp_path, tiles, row):
    (tmp_path / "y.csv").write_text(f"x;y;kind\n{row};oak", "utf-8")
    labels = read_labels(tmp_path / "y.csv", tiles)
    assert (labels.position.tolist(), labels.classes.names) == ([[2, 2]], ("oak",))


def test_a_local_or_undefined_crs_is_the_scenes(tmp_path, tiles):
    shapes, names = list(SHAPES.values()), list(SHAPES)
    write_vector(tmp_path / "y.shp", shapes, species=names)
    (tmp_path / "y.prj").write_text('LOCAL_CS["Site",UNIT["metre",1]]')
    assert counts(tmp_path / "y.shp", tiles) == CLEAN
    for code in (-1, 0):
        path = write_vector(tmp_path / f"y{code}.gpkg", shapes, species=names)
        with closing(sqlite3.connect(path)) as database, database:
            for table in ("gpkg_contents", "gpkg_geometry_columns"):
                database.execute(f"UPDATE {table} SET srs_id = {code}")
        assert counts(path, tiles) == CLEAN


@given(seed=st.integers(0, 999))
def test_a_large_polygon_holds_exactly_its_pixels_centres(seed):
    corners = np.random.default_rng(seed).uniform(-40, 340, (12, 2)).round(seed % 2)
    shape = shapely.make_valid(shapely.Polygon(corners)).buffer(0)
    grid = Grid(200, 300, Affine.identity(), placed=True)
    _, rows, cols = Features("y", np.array([shape]), {}, None).covered(grid)
    y, x = np.indices(grid.shape) + 0.500001
    np.testing.assert_array_equal((rows, cols), np.nonzero(shapely.contains_xy(shape, x, y)))


SOUND = {
    "y.xml": regions(),
    "y.csv": WKT_TABLE,
    "y.tsv": f"x\ty\tcrs\tclass\tcolour\n{X}\t{Y}\t32617\toak\tred\n{X + 5}\t{Y - 5}\t\t7\t",
}
SPLINTERS = st.sampled_from(
    [
        *'",;\t\n\0<>() -.e9',
        "",
        "nan",
        "inf",
        "1e308",
        "9" * 30,
        "EMPTY",
        "\ufeff",
        "²",
        "</Polygon>",
    ]
)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=250)
@given(
    name=st.sampled_from(list(SOUND)),
    edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), SPLINTERS), max_size=4),
)
def test_any_damage_gives_labels_or_a_clear_error(tmp_path_factory, tiles, name, edits):
    text = SOUND[name]
    for share, cut, splinter in edits:
        at = int(share * len(text))
        text = text[:at] + splinter + text[at + cut :]
    (path := tmp_path_factory.getbasetemp() / name).write_text(text, "utf-8")
    with suppress(InputError):
        labels = read_labels(path, tiles)
        assert (labels.target < len(labels.classes)).all() and (labels.row < 20).all()


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_only_our_own_points_lie_on_a_scene_without_georeferencing(tmp_path):
    point, scene = [shapely.Point(2.5, -1.5)], [Tile("scene", Grid(20, 30))]
    ours = write_vector(tmp_path / "a.gpkg", point, None, suggested=[1], **{"class": ["oak"]})
    assert read_labels(ours, scene).position.tolist() == [[1, 2]]
    with pytest.raises(InputError, match="no georeferencing"):
        read_labels(write_vector(tmp_path / "b.gpkg", point, None, kind=["oak"]), scene)


def test_labels_and_their_table_come_from_a_server(tmp_path, tiles, monkeypatch, caplog):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    write_vector(tmp_path / "y.shp", list(SHAPES.values()), treeID=[7, 8])
    (tmp_path / "t.csv").write_text("treeID,species\n7,oak\n8,pine")
    (tmp_path / "y.xml").write_text(regions())
    (tmp_path / "y.kml").write_text(kml({"plots": SHAPES}))
    with served(tmp_path) as server:
        signed = f"{server.url}/t.csv?token=hush"
        for name in ("y.xml", "y.kml", "y.shp#join=t.csv", f"y.shp?token=hush#join={signed}"):
            labels = read_labels(f"{server.url}/{name}", tiles)
            assert labels.counts.tolist() == list(CLEAN.values()) and "hush" not in labels.name
    assert "Joined" in caplog.text and "hush" not in caplog.text
