"""Coordinates as field apps, GPS units and GIS programs write them give the same pixels."""

import csv
import json
import struct
import zipfile

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from helpers import CRS, X, Y, box, write_vector
from hypothesis import given, settings
from hypothesis import strategies as st

from qiemamba.errors import InputError
from qiemamba.formats.source import Source
from qiemamba.formats.vectors import read_features
from qiemamba.labeller.geopackage import all_decoded
from qiemamba.labels.reading import read_labels

PIXELS = [[1, 2], [1, 9], [3, 20], [6, 4], [12, 25], [17, 11]]
KINDS = ["oak", "pine", "oak", "pine", "oak", "pine"]
NORTH, EAST = (np.array(PIXELS) * (-1, 1) + (Y - 0.5, X + 0.5)).T
POINTS = shapely.points(EAST, NORTH)
SHAPES, AREAS = [box(1, 1, 3, 4), box(5, 8, 4, 5)], {"oak": 12, "pine": 20}


def to(crs):
    return pyproj.Transformer.from_crs(CRS, crs, always_xy=True).transform


def in_degrees(shapes):
    return shapely.transform(shapes, to("EPSG:4326"), interleaved=False)


LON, LAT = to("EPSG:4326")(EAST, NORTH)
OLD_LON, OLD_LAT = to("EPSG:4267")(EAST, NORTH)
EAST_16, NORTH_16 = to("EPSG:32616")(EAST, NORTH)
HALF_IN_16 = {"x": [*EAST[:3], *EAST_16[3:]], "y": [*NORTH[:3], *NORTH_16[3:]]}


def table(path, columns, delimiter=","):
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = zip(*columns.values(), strict=True)
        csv.writer(file, delimiter=delimiter).writerows([list(columns), *rows])
    return path


def counts(path, tiles, field=None):
    labels = read_labels(path, tiles, field)
    return dict(zip(labels.classes.names, labels.counts.tolist(), strict=True))


def assert_stems(path, tiles, field=None):
    labels = read_labels(path, tiles, field)
    assert labels.position.tolist() == PIXELS
    assert [labels.classes.names[at] for at in labels.target] == KINDS


def seconds(degrees, letter):
    whole, rest = np.divmod(np.abs(degrees) * 60, 60)
    parts = zip(whole, rest, strict=True)
    return [f"{d:.0f}°{m // 1:.0f}'{m % 1 * 60:.3f}\"{letter}" for d, m in parts]


def minutes(degrees, letter):
    return [f"{letter}{d // 1:.0f} {d % 1 * 60:.5f}" for d in np.abs(degrees)]


FIXES = [f"{lat} {lon} 12.0 4.5" for lat, lon in zip(LAT, LON, strict=True)]
TABLES = {
    "arcgis": {"POINT_X": EAST, "POINT_Y": NORTH},
    "qgis": {"xcoord": EAST, "ycoord": NORTH},
    "utm": {"UTM_E": EAST, "UTM_N": NORTH},
    "survey": {"N": NORTH, "E": EAST},
    "google_earth": {"x": [f"{x} m E" for x in EAST], "y": [f"{y}m" for y in NORTH]},
    "r_sp": {"coords.x1": EAST, "coords.x2": NORTH},
    "spanish": {"Este": EAST, "Norte": NORTH},
    "one_cell": {"Coordinates": [f"{lat}, {lon}" for lat, lon in zip(LAT, LON, strict=True)]},
    "rover_and_base": {"x": EAST, "y": NORTH, "Base x": [X + 9.2] * 6, "Base y": [Y - 9.2] * 6},
    "whole_metres_beside_degrees": {
        "x": EAST // 1,
        "y": NORTH // 1,
        "lon": LON.round(6),
        "lat": LAT.round(6),
    },
    "german": {"Rechtswert": EAST, "Hochwert": NORTH},
    "kobo": {"gps": FIXES, "_gps_latitude": LAT, "_gps_longitude": LON},
    "odk": {"tree-geopoint": FIXES},
    "collect_earth": {
        "location_srs": ["EPSG:4326"] * 6,
        "location_x": LON,
        "location_y": LAT,
        "geometry": ["points"] * 6,
    },
    "survey123_degrees_in_xy": {"x": LON, "y": LAT},
    "arcgis_online": dict(zip("xy", to("EPSG:3857")(EAST, NORTH), strict=True)),
    "x_is_northing": {"X": NORTH, "Y": EAST},
    "lat_is_longitude": {"lat": LON, "lon": LAT},
    "both_pairs_agree": {"x": EAST, "y": NORTH, "lon": LON.round(5), "lat": LAT.round(5)},
    "second_pair_is_in_the_plot": {"x": EAST - X, "y": NORTH - Y, "lon": LON, "lat": LAT},
    "r_row_numbers": {"X": range(1, 7), "x": EAST, "y": NORTH},
    "pandas_merge": {"x": EAST, "y": NORTH, "dbh_x": [1.5] * 6, "dbh_y": ["n.d.", *[2.5] * 5]},
    "seconds": {"lat": seconds(LAT, "N"), "lon": seconds(LON, "W")},
    "minutes": {"lat": minutes(LAT, "N"), "lon": minutes(LON, "W")},
    "one_group_of_thousands": {
        "x": [f"{x // 1:,.0f}" for x in EAST],
        "y": [f"{y:,.1f}" for y in NORTH],
    },
    "crs_of_degrees": {"lon": OLD_LON, "lat": OLD_LAT, "crs": ["EPSG:4267"] * 6},
    "datum_of_degrees": {"lon": OLD_LON, "lat": OLD_LAT, "geodeticDatum": ["NAD27"] * 6},
    "crs_of_each_row": {**HALF_IN_16, "epsg": [32617] * 3 + [32616] * 3},
    "zone_of_each_row": {**HALF_IN_16, "utmZone": ["17N"] * 3 + ["16N"] * 3},
    "earth_engine": {".geo": shapely.to_geojson(in_degrees(POINTS))},
    "earth_engine_without_geometry": {
        "longitude": LON,
        "latitude": LAT,
        ".geo": ['{"type":"MultiPoint","coordinates":[]}'] * 6,
    },
    "postgis": {
        "geom": shapely.to_wkb(
            shapely.set_srid(in_degrees(POINTS), 4326), hex=True, include_srid=True
        )
    },
    "r_sf": {"geometry": [f"c({x}, {y})" for x, y in zip(EAST, NORTH, strict=True)]},
    "wkt_in_degrees": {"WKT": shapely.to_wkt(in_degrees(POINTS), rounding_precision=9)},
}


@pytest.mark.parametrize("name", TABLES)
def test_tables_of_points(tmp_path, tiles, name):
    assert_stems(table(tmp_path / "y.csv", {**TABLES[name], "kind": KINDS}), tiles, "kind")


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    form=st.sampled_from(["csv", "gpkg", "shp", "geojson", "sqlite"]),
    crs=st.sampled_from([CRS, "EPSG:4326", "EPSG:3857", "EPSG:32616", "EPSG:2264"]),
    name=st.sampled_from(["species", "Tree species", "CLASS", "Baumart"]),
    order=st.permutations(range(6)),
    swapped=st.booleans(),
)
@pytest.mark.filterwarnings("ignore:Normalized/laundered field name")
def test_any_format_crs_and_order_gives_the_same_labels(
    tmp_path_factory, tiles, form, crs, name, order, swapped
):
    path = tmp_path_factory.mktemp("stems") / f"y.{form}"
    x, y = to(crs)(EAST[order], NORTH[order])[:: -1 if swapped else 1]
    columns = {"tree_id": order, name: [KINDS[at] for at in order], "dbh": EAST % 7}
    if form == "csv":
        table(path, {"x": x, "y": y, "crs": [crs] * 6, **columns})
    else:
        write_vector(path, shapely.points(x, y), crs, **columns)
    assert_stems(path, tiles)
    assert_stems(path, tiles, name)


def test_a_named_text_file_is_a_table(tmp_path, tiles):
    assert_stems(table(tmp_path / "y.txt", {"x": EAST, "y": NORTH, "kind": KINDS}, "\t"), tiles)


def test_one_mistyped_degree_costs_only_its_row(tmp_path, tiles):
    columns = {"lon": [*LON, -80999972], "lat": [*LAT, 36.1], "kind": [*KINDS, "oak"]}
    assert_stems(table(tmp_path / "y.csv", columns), tiles)


def test_pairs_that_disagree_are_a_stop_that_names_both(tmp_path, tiles):
    marker = {"easting": [X + 9.5] * 3 + [X + 20.5] * 3, "northing": [Y - 9.5] * 6}
    columns = {"kind": KINDS, **marker, "itcEasting": EAST, "itcNorthing": NORTH}
    path = table(tmp_path / "y.csv", columns)
    with pytest.raises(InputError, match=r"#xy=easting,northing.*#xy=itcEasting,itcNorthing"):
        read_labels(path, tiles)
    assert_stems(f"{path}#xy=itcEasting,itcNorthing", tiles, "kind")


def test_arcgis_keeps_the_columns_of_a_kml_in_its_balloons(tmp_path, tiles):
    marks = (
        f"<Placemark><name>{row}</name><description><![CDATA[<table><tr><td>FID</td><td>{row}</td>"
        f"</tr><tr bgcolor='#D4E4F3'>\n<td>Species</td>\n<td>{kind}</td></tr></table>]]>"
        f"</description><Point><coordinates>{lon},{lat}</coordinates></Point></Placemark>"
        for row, (kind, lon, lat) in enumerate(zip(KINDS, LON, LAT, strict=True))
    )
    (path := tmp_path / "y.kml").write_text(f"<kml><Document>{''.join(marks)}</Document></kml>")
    assert_stems(path, tiles)


def test_stems_that_all_have_their_plots_coordinates_are_a_stop(tmp_path, tiles):
    plots = [0, 0, 0, 0, 1, 2]
    columns = {"decimalLongitude": LON[plots], "decimalLatitude": LAT[plots], "kind": KINDS}
    with pytest.raises(InputError, match="plots' coordinates"):
        read_labels(table(tmp_path / "y.csv", columns), tiles)


def test_degrees_that_a_spreadsheet_rounded_are_a_stop(tmp_path, tiles):
    columns = {"lon": LON.round(4), "lat": LAT.round(4), "kind": ["oak"] * 6}
    with pytest.raises(InputError, match="steps of 11 m"):
        read_labels(table(tmp_path / "y.csv", columns), tiles)


def test_polygons_may_have_round_corners(tmp_path, tiles):
    counties = [shapely.box(west, 36, west + 2, 37).wkt for west in range(-86, -76, 2)]
    path = table(tmp_path / "y.csv", {"WKT": counties, "crs": [4326] * 5, "kind": list("abcde")})
    assert counts(path, tiles)["c"] == 600


def geoshape(shape):
    return ";".join(f"{lat} {lon} 0.0 0.0" for lon, lat in in_degrees(shape).exterior.coords)


def curved(shape):
    return f"MultiSurface (CurvePolygon (CompoundCurve ({shape.exterior.wkt[11:]})))"


@pytest.mark.parametrize(
    "columns",
    [
        {".geo": shapely.to_geojson(in_degrees(SHAPES))},
        {"geoshape": list(map(geoshape, SHAPES))},
        {"wkt_geom": list(map(curved, SHAPES))},
        dict(zip(("xmin", "ymin", "xmax", "ymax"), shapely.bounds(SHAPES).T, strict=True)),
    ],
    ids=["geojson", "odk", "curved", "boxes"],
)
def test_tables_of_polygons(tmp_path, tiles, columns):
    assert counts(table(tmp_path / "y.csv", {**columns, "kind": list(AREAS)}), tiles) == AREAS


def write(path, wkb, driver=None, crs=CRS, kind="Polygon", layer=None, **columns):
    fields = [np.array(cells, object) for cells in columns.values()]
    options = {"driver": driver, "crs": crs, "geometry_type": kind, "layer": layer}
    pyogrio.raw.write(path, np.array(wkb, object), fields, list(columns), **options)
    return path


@pytest.mark.parametrize(
    ("name", "driver"),
    [
        ("y.sqlite", "SQLite"),
        ("y.db", "SQLite"),
        ("y.geojsonl", "GeoJSONSeq"),
        ("y.tab", "MapInfo File"),
    ],
)
def test_gdal_decides_what_it_can_open(tmp_path, tiles, name, driver):
    path = write(tmp_path / name, shapely.to_wkb(SHAPES), driver, species=list(AREAS))
    assert counts(path, tiles) == AREAS


def test_a_file_that_only_refers_to_another_is_refused(tmp_path, tiles):
    write_vector(tmp_path / "y.gpkg", SHAPES, kind=list(AREAS))
    layer = f'<OGRVRTLayer name="y"><SrcDataSource>{tmp_path}/y.gpkg</SrcDataSource></OGRVRTLayer>'
    (tmp_path / "y.json").write_text(f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")
    with pytest.raises(InputError, match="only refers to other data"):
        read_labels(tmp_path / "y.json", tiles)


def test_the_training_input_of_scp(tmp_path, tiles):
    inner = write_vector(tmp_path / "t.gpkg", SHAPES, MC_ID=[3, 8], MC_name=list(AREAS))
    with zipfile.ZipFile(tmp_path / "t.scp", "w") as archive:
        archive.write(inner, inner.name)
    assert counts(tmp_path / "t.scp", tiles) == AREAS


def test_the_waypoints_of_a_gps_unit(tmp_path, tiles):
    marks = "".join(
        f'<wpt lat="{lat}" lon="{lon}"><ele>12</ele><name>{n:03}</name><desc>{kind}</desc>'
        f"<sym>Flag, {'Blue' if n > 2 else 'Red'}</sym><type>user</type></wpt>"
        for n, (lat, lon, kind) in enumerate(zip(LAT, LON, KINDS, strict=True))
    )
    walk = "".join(f'<trkpt lat="{LAT[n]}" lon="{LON[n]}"/>' for n in range(3))
    track = f"<trk><name>walk</name><trkseg>{walk}</trkseg></trk>"
    (tmp_path / "y.gpx").write_text(f'<?xml version="1.0"?><gpx version="1.1">{marks}{track}</gpx>')
    assert_stems(tmp_path / "y.gpx", tiles)


def test_a_circle_is_read_as_a_polygon(tmp_path, tiles):
    arc = struct.pack("<BII6d", 1, 8, 3, X + 5, Y - 10, X + 15, Y - 10, X + 5, Y - 10)
    circle = struct.pack("<BII", 1, 10, 1) + arc
    path = write(tmp_path / "y.gpkg", [circle], kind="Unknown", species=["oak"])
    rows, cols = np.indices((20, 30)) - 9.5
    assert counts(path, tiles) == {"oak": np.sum(np.hypot(rows, cols) < 5)}

    header = b"GP\0\1\0\0\0\0"  # as the labelling page finds them in a GeoPackage
    drawn, missing, square = all_decoded([header + circle, None, header + SHAPES[0].wkb])
    assert drawn.area == pytest.approx(25 * np.pi, 0.01)
    assert missing is None and square == SHAPES[0]


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_a_shapefile_in_degrees_without_its_prj(tmp_path, tiles):
    path = write_vector(tmp_path / "y.shp", in_degrees(SHAPES), None, kind=list(AREAS))
    assert counts(path, tiles) == AREAS


def test_geojson_with_latitude_first(tmp_path, tiles):
    features = [
        {"type": "Feature", "properties": {"kind": kind}, "geometry": point.__geo_interface__}
        for kind, point in zip(KINDS, shapely.points(LAT, LON), strict=True)
    ]
    collection = {"type": "FeatureCollection", "features": features}
    (tmp_path / "y.geojson").write_text(json.dumps(collection))
    assert_stems(tmp_path / "y.geojson", tiles)


def test_overlapping_parts_of_one_shape_leave_no_hole(tmp_path, tiles):
    parts = shapely.MultiPolygon([box(0, 0, 4, 4), box(2, 2, 4, 4)])
    assert counts(write_vector(tmp_path / "y.gpkg", [parts], kind=["oak"]), tiles) == {"oak": 28}


def test_closed_lines_are_outlines_and_open_ones_are_strokes(tmp_path, tiles):
    outlines = write_vector(tmp_path / "a.gpkg", shapely.boundary(SHAPES), kind=list(AREAS))
    assert counts(outlines, tiles) == AREAS
    road = shapely.LineString([(X + 0.5, Y - 0.5), (X + 9.5, Y - 0.5)])
    others = write_vector(tmp_path / "b.gpkg", [road, shapely.multipoints(POINTS)], kind=[1, 2])
    assert counts(others, tiles) == {"1": 10, "2": 6}


@pytest.mark.parametrize(
    ("shape", "pixels"),
    [(shapely.box(-180, -90, 180, 90), 600), (shapely.box(-84, 30, -78, LAT[3] + 4e-6), 14 * 30)],
    ids=["the world", "south of a parallel"],
)
def test_a_vast_polygon_in_degrees_keeps_its_ground(tmp_path, tiles, shape, pixels):
    path = write_vector(tmp_path / "y.gpkg", [shape], "EPSG:4326", kind=["a"])
    assert len(read_features(Source.of(path), tiles).covered(tiles[0].grid).row) == pixels
