"""Coordinates and geometries as they are written in the cells of a table."""

import re
import unicodedata
from collections.abc import Iterable

import shapely

from qiemamba.formats.columns import without_curves
from qiemamba.limits import check_limit

DEGREES = "EPSG:4326"
GROUPED = re.compile(r"-?\d{1,3}(?P<mark>[ ',.])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?")
ONE_MARK = re.compile(r"-?\d+[.,]\d+")  # 500,002 may have thousands or decimals
METRES = re.compile(r" ?m( ?[ENS])?$")  # as in Google Earth's 500002.50 m E
PART = r"(\d+(?:[.,]\d+)?)"
ANGLE = re.compile(  # such as 52°12'30.5"N, or N52 12.508
    rf"(?P<before>[-NSEW]?) *{PART}(?:[°o ]+{PART}(?:['\u2032\u2019 ]+{PART})?)?"
    rf"[°o'\"\u2032\u2019\u201d ]*(?P<after>[NSEW]?)"
)
WKT = re.compile(
    r"(?:SRID=(\d+);)?\s*((?:MULTI|POINT|LINE|POLY|GEOM|CURVE|COMPOUND|CIRC)[A-Z ]*(?:\(.*|EMPTY))",
    re.IGNORECASE | re.DOTALL,
)
CURVED = re.compile("CURVE|SURFACE|CIRCULAR", re.IGNORECASE)
WKB = re.compile(r"0[01][0-9A-Fa-f]{40,}")
R_POINT = re.compile(r"c\((-?[\d.e+]+), (-?[\d.e+]+)\)")
LAT_LON = re.compile(r"\(?(-?\d+\.\d+)[,; ] *(-?\d+\.\d+)\)?")  # as web maps copy a place
ODK = re.compile(r"(-?[\d.]+( -?[\d.]+){3}(; ?|$))+")  # latitude, longitude, altitude, accuracy


def thousands_mark(cells: Iterable[str]) -> str | None:
    """The mark that sets thousands apart in some cell that can be read in no other way."""
    beyond_doubt = (GROUPED.fullmatch(cell) for cell in cells if not ONE_MARK.fullmatch(cell))
    return next((grouped["mark"] for grouped in beyond_doubt if grouped), None)


def parse_coordinate(text: str, thousands: str | None = None) -> float:
    """A number with a decimal point or comma, or degrees and minutes. Fails with ValueError."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    text = METRES.sub("", text)
    grouped = GROUPED.fullmatch(text)
    if grouped and (grouped["mark"] == thousands or not ONE_MARK.fullmatch(text)):
        text = text.replace(grouped["mark"], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        angle = ANGLE.fullmatch(text)
        if angle is None:
            raise
    degrees, minutes, seconds = (float(p.replace(",", ".")) for p in angle.groups("0")[1:4])
    if max(minutes, seconds) > 60:
        raise ValueError(text)
    sign = -1 if {angle["before"], angle["after"]} & {"-", "S", "W"} else 1
    return sign * (degrees + minutes / 60 + seconds / 3600)


def looks_like_geometry(text: str) -> bool:
    is_written = (form.fullmatch(text) for form in (WKT, WKB, R_POINT, LAT_LON, ODK))
    return any(is_written) or (text.startswith("{") and '"type"' in text)


def parse_geometry(text: str, where: str) -> tuple[shapely.Geometry | None, str | None]:
    """A geometry and its CRS, from WKT, GeoJSON, WKB in hexadecimal, ODK's lists or a pair.

    The geometry is None if the text is none of these. `where` names the cell in an error.
    """
    check_limit(where, "levels of nesting", text.upper().count("COLLECTION"))
    if written := WKT.fullmatch(text):
        crs = written[1] and f"EPSG:{written[1]}"
        if CURVED.search(text):
            return without_curves([written[2]])[0], crs
        return shapely.from_wkt(written[2], on_invalid="fix"), crs
    if WKB.fullmatch(text):
        shape = shapely.from_wkb(text, on_invalid="fix")
        return shape, f"EPSG:{srid}" if (srid := shapely.get_srid(shape)) > 0 else None
    if point := R_POINT.fullmatch(text):
        return shapely.Point(float(point[1]), float(point[2])), None
    if point := LAT_LON.fullmatch(text):
        return shapely.Point(float(point[2]), float(point[1])), DEGREES
    if ODK.fullmatch(text):
        return _odk_geometry(text), DEGREES
    return shapely.from_geojson(text, on_invalid="ignore"), DEGREES


def _odk_geometry(text: str) -> shapely.Geometry:
    """A geopoint, a geotrace, or a geoshape, which ends where it began."""
    fixes = (fix.split() for fix in text.split(";") if fix.strip())
    corners = [(float(longitude), float(latitude)) for latitude, longitude, *_ in fixes]
    if len(corners) == 1:
        return shapely.Point(corners)
    is_closed = len(corners) > 3 and corners[0] == corners[-1]
    return shapely.Polygon(corners) if is_closed else shapely.LineString(corners)
