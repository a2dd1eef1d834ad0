"""Where features keep their class, and tables joined to them."""

import numpy as np
import pytest
import rasterio
import shapely
from helpers import DATA, X, Y, box, needs_data, write_tif, write_vector

from qiemamba import Scene
from qiemamba.errors import InputError
from qiemamba.labels.reading import read_labels


def squares(count, row=0):
    return [box(row + 2 * (n // 15), 2 * (n % 15), 1, 1) for n in range(count)]


def counts(given, tiles, *fields, **options):
    labels = read_labels(given, tiles, *fields, **options)
    return dict(zip(labels.classes.names, labels.counts.tolist(), strict=True))


@pytest.mark.parametrize(
    "columns",
    [
        {"id": list(range(40)), "indvdID": [f"MLBS{n // 2:05}" for n in range(40)]},
        {"id": [1, 1, 2, 2]},
        {"plot_id": ["a", "a", "b", "b"]},
        {"tree": ["T1", "T2", "T3"]},
        {"crown": [4, 8, 15, 16, 23, 42]},
        {"label": [f"tree {n}" for n in range(40)]},
        {"site": ["north", "north", "south"], "OBJECTID": [1, 2, 3]},
    ],
)
def test_an_id_is_never_guessed_to_be_the_class(tmp_path, tiles, columns):
    name, values = next(iter(columns.items()))
    path = write_vector(tmp_path / "y.gpkg", squares(len(values)), **columns)
    with pytest.raises(InputError, match="#join="):
        read_labels(path, tiles)
    assert len(read_labels(path, tiles, name).classes) == len(set(values))


@pytest.mark.parametrize("name", ["taxonID", "class_id", "Art"])
def test_the_class_is_found_among_ids_and_measurements(tmp_path, tiles, name):
    columns = {name: ["None", "oak", "oak"], "treeID": [7, 7, 8], "dbh": ["1.5", "2.5", "2.5"]}
    path = write_vector(tmp_path / "y.gpkg", squares(3), **columns)
    assert counts(path, tiles) == {"None": 1, "oak": 2}


def test_the_usual_field_is_used_only_where_it_exists(tmp_path, tiles):
    path = write_vector(tmp_path / "y.gpkg", squares(2), cover=["a", "b"], species=["c", "d"])
    assert read_labels(path, tiles, usual_field="Species").classes.names == ("c", "d")
    path = write_vector(tmp_path / "z.gpkg", squares(2), cover=["a", "b"])
    assert read_labels(path, tiles, usual_field="species").field == "cover"


def test_spellings_merge_between_files_and_stop_within_one(tmp_path, tiles):
    write_vector(tmp_path / "a.gpkg", squares(2), species=["Red oak", "pine"])
    write_vector(tmp_path / "b.gpkg", squares(2, 4), SPECIES=["redoak", "pine"])
    assert counts(tmp_path, tiles) == {"Red oak": 2, "pine": 2}
    write_vector(tmp_path / "b.gpkg", squares(2, 4), species=["Pine", "pine"])
    with pytest.raises(InputError, match=r"b\.gpkg has the classes 'Pine' and 'pine'"):
        read_labels(tmp_path, tiles)


def test_a_class_for_each_file_or_layer(tmp_path, tiles):
    for name, count, row in (("oak", 3, 0), ("pine", 2, 4)):
        shapes, ids = squares(count, row), list(range(count))
        write_vector(tmp_path / f"{name}.shp", shapes, id=ids)
        write_vector(tmp_path / "y.gpkg", shapes, layer=name, Shape_Area=[1.5] * count)
        write_vector(tmp_path / f"{name}.fgb", shapes, tag=[f"{name[0]}{n}" for n in ids])
    assert counts(tmp_path / "*.shp", tiles) == {"oak": 3, "pine": 2}
    assert counts(tmp_path / "y.gpkg", tiles) == {"oak": 3, "pine": 2}
    with pytest.raises(InputError, match=r"#join=.*--label-field file"):
        read_labels(tmp_path / "*.fgb", tiles)
    assert counts(tmp_path / "*.fgb", tiles, "file") == {"oak": 3, "pine": 2}


def test_boundaries_beside_labels_are_not_classes(tmp_path, tiles):
    write_vector(tmp_path / "y.gpkg", squares(2), **{"class": ["oak", "pine"]})
    for name in ("boundary", "plots"):
        write_vector(tmp_path / f"{name}.gpkg", [box(5, 5, 3, 3)], id=[1])
    with pytest.raises(InputError, match=r"boundary\.gpkg"):
        read_labels(tmp_path, tiles)


@pytest.mark.parametrize("earlier", ["column", "files", "raster", "table"])
def test_suggested_points_join_any_earlier_labels(tmp_path, tiles, earlier):
    if earlier == "column":
        write_vector(tmp_path / "first.shp", squares(2), species=["oak", "pine"])
    elif earlier == "files":
        for name, shape in zip(("oak", "pine"), squares(2), strict=True):
            write_vector(tmp_path / f"{name}.shp", [shape], id=[1])
    elif earlier == "table":
        rows = f"x,y,kind\n{X + 0.5},{Y - 0.5},oak\n{X + 2.5},{Y - 0.5},pine"
        (tmp_path / "first.csv").write_text(rows)
    else:
        codes = np.zeros((20, 30), "uint8")
        codes[0, [0, 2]] = 11, 42
        with rasterio.open(write_tif(tmp_path / "first.tif", codes), "r+") as dataset:
            dataset.update_tags(1, CLASS_11="oak", CLASS_42="pine")
    points = shapely.centroid(squares(4, 8))
    others = {"rank": [1, 2, 3, 4], "guess": ["oak"] * 2 + ["pine"] * 2, "suggested": [1] * 4}
    write_vector(tmp_path / "next.gpkg", points, **{"class": [""] * 4}, **others)
    assert counts(tmp_path, tiles) == {"oak": 1, "pine": 1}
    assert not read_labels(tmp_path, tiles).suggested

    write_vector(tmp_path / "next.gpkg", points, **{"class": ["oak", None, "yew", ""]}, **others)
    files = [
        path for path in tmp_path.iterdir() if path.suffix in (".shp", ".gpkg", ".tif", ".csv")
    ]
    for given in (tmp_path, tmp_path / "*", files):
        assert counts(given, tiles) == {"oak": 2, "pine": 1, "yew": 1}
    labels = read_labels(tmp_path, tiles)
    assert labels.suggested and len(set(labels.group)) == 4
    assert labels.classes.codes == ((11, 42, 43) if earlier == "raster" else (1, 2, 3))
    assert counts(tmp_path / "next.gpkg", tiles) == {"oak": 1, "yew": 1}


def test_items_of_a_list_keep_their_own_hints(tmp_path, tiles):
    for layer, row in (("a", 0), ("b", 4)):
        write_vector(tmp_path / "y.gpkg", squares(2, row), layer=layer, kind=[layer, "c"])
    both = [f"{tmp_path}/y.gpkg#a", f"{tmp_path}/y.gpkg#b"]
    assert counts(both, tiles) == {"a": 1, "b": 1, "c": 2}


@pytest.mark.parametrize(
    "colours",
    [
        {"Color": ["#F00", "0, 0, 255", "nonsense"]},
        {"colour": ["red", "0000ff", "red"]},
        {"RED": [255, 0, -1], "GREEN": [0, 0, 0], "BLUE": [0, 255, 0]},
    ],
)
def test_polygons_bring_their_colours(tmp_path, tiles, colours):
    path = write_vector(tmp_path / "y.gpkg", squares(3), kind=["a", "b", "c"], **colours)
    assert read_labels(path, tiles).classes.colours == ("#ff0000", "#0000ff", "#2e8b57")


def test_a_join_counts_conflicts_and_unmatched_ids(tmp_path, tiles, caplog):
    path = write_vector(tmp_path / "y.shp", squares(5), individual=[1, 2, 3, 4, 2**53 + 1])
    rows = ["Survey", "individualID;species;dbh", "1;oak;2,5", "001;oak;3,5", "2;pine;1,5", "2;;"]
    rows += ["3;oak;", "3;pine;", "9;yew;", f"{2**53};yew;", f"{2**53 + 1};ash;"]
    (tmp_path / "field.csv").write_text("\n".join(rows))
    for given in (f"{path}#join={tmp_path}/field.csv", f"{tmp_path}#join=field.csv"):
        assert counts(given, tiles) == {"ash": 1, "oak": 1, "pine": 1}
    assert "4 features matched and 1 had no row; 2 ids" in caplog.text
    assert "Left out 1 features of y whose rows differ in species" in caplog.text


def test_an_unclear_join_stops(tmp_path, tiles):
    path = write_vector(tmp_path / "y.gpkg", squares(2), id=[1, 2], treeID=["a", "b"])
    (tmp_path / "t.csv").write_text("id,treeID,species\n8,b,oak\n9,a,pine")
    with pytest.raises(InputError, match=r"share the columns id, treeID.*#on="):
        read_labels(f"{path}#join=t.csv", tiles)
    with pytest.raises(InputError, match=r"No id of .*\(1, 2\).*\(8, 9\)"):
        read_labels(f"{path}#join=t.csv#on=id", tiles)
    assert read_labels(f"{path}#join=t.csv#on=treeid", tiles).target.tolist() == [1, 0]


@needs_data
def test_idtrees_as_published_gives_the_labels_of_a_join_by_script():
    plots, folder = Scene.open(DATA / "idtrees/hsi").tiles, DATA / "idtrees/as_published"
    with pytest.raises(InputError, match="#join="):
        read_labels(folder, plots)
    joined = counts(f"{folder}#join=train_data.csv", plots, "taxonID")
    assert joined == counts(DATA / "idtrees/crowns_all_taxa.gpkg", plots, "taxon")
