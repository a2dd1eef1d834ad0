"""Attributes survive a reading and a writing."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely

from qiemamba.formats.columns import read_layer, write_layer

ROWS = [
    {"tag": 2**53 + 1, "n": 1, "alive": True, "seen": "2020-01-01T10:00:00.250+05:45"},
    {"day": "2020-01-02", "parts": ["é", "b"], "dbh": 1.5},
    {"tag": -7, "n": 2, "alive": False, "seen": "2020-06-01T10:00:00Z"},
]


@pytest.mark.parametrize("joined", [False, True])
def test_columns_keep_their_values_and_types(tmp_path, joined):
    point = {"type": "Point", "coordinates": [1, 2]}
    features = [{"type": "Feature", "properties": row, "geometry": point} for row in ROWS]
    source = tmp_path / "a.geojson"
    source.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    layer = read_layer(source)
    fields = layer.fields
    if joined:  # as the columns of several files are
        fields = {name: np.concatenate([v[:1], v[1:]]) for name, v in fields.items()}
    write_layer(tmp_path / "b.gpkg", "b", shapely.from_wkb(layer.wkb), fields, layer.crs)

    with closing(sqlite3.connect(tmp_path / "b.gpkg")) as database:
        types = {row[1]: row[2] for row in database.execute("PRAGMA table_info(b)")}
        rows = database.execute("SELECT tag, n, alive, seen, day, parts, dbh FROM b").fetchall()
    assert rows == [
        (2**53 + 1, 1, 1, "2020-01-01T10:00:00.250+05:45", None, None, None),
        (None, None, None, None, "2020-01-02", '["é", "b"]', 1.5),
        (-7, 2, 0, "2020-06-01T10:00:00.000Z", None, None, None),
    ]
    kept = [types[name] for name in ("tag", "alive", "seen", "day")]
    assert kept == ["INTEGER", "BOOLEAN", "DATETIME", "DATE"]
