"""Classes as GIS programs and field apps write them: names with codes, blanks, joins and hints."""

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from helpers import CRS, box, simulated, write_tif, write_vector
from PIL import Image

from qiemamba import Scene, train
from qiemamba.errors import InputError
from qiemamba.labels.classes import Classes
from qiemamba.labels.reading import in_groups_of, read_labels, refuse_unused_field

NAMES, CODES = ["water", "forest"] * 2, [10, 40] * 2
BOTH = [(10, "water", 2), (40, "forest", 2)]
STRIPES = np.repeat([0, 1, 2], [10, 4, 6])[:, None] * np.ones((1, 30), int)


def squares(count, row=0):
    return [box(row + n // 30, n % 30, 1, 1) for n in range(count)]


def layer(path, row=0, **columns):
    return write_vector(path, squares(len(next(iter(columns.values()))), row), **columns)


def legend(given, tiles, field=None):
    labels = read_labels(given, tiles, field)
    return list(zip(labels.classes.codes, labels.classes.names, labels.counts, strict=True))


def names(given, tiles, field=None):
    return {name: count for _, name, count in legend(given, tiles, field)}


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("Classname", "Classvalue"),
        ("MC_name", "MC_ID"),
        ("class", "class_code"),
        ("d_cover", "cover"),
        ("species", "code"),
        ("name", "id"),
    ],
)
def test_names_and_their_codes_are_both_kept(tmp_path, tiles, name, code):
    others = {"RED": [84, 56] * 2, "GREEN": [117, 129] * 2, "BLUE": [0] * 4, "Count": [16, 9] * 2}
    path = layer(tmp_path / "y.shp", **{name: NAMES, code: CODES}, **others)
    assert [legend(path, tiles, field) for field in (None, name, code)] == [BOTH] * 3


def test_a_row_counter_or_a_column_that_disagrees_gives_no_codes(tmp_path, tiles):
    path = layer(tmp_path / "a.gpkg", species=["water", "forest"], id=[1, 2])
    assert legend(path, tiles) == [(1, "forest", 1), (2, "water", 1)]
    path = layer(tmp_path / "b.gpkg", **{"class": NAMES}, class_code=[10, 40, 40, 40])
    assert legend(path, tiles) == [(1, "forest", 2), (2, "water", 2)]


def test_names_from_another_file_find_their_codes(tmp_path, tiles):
    layer(tmp_path / "a.shp", Classname=NAMES, Classvalue=CODES)
    layer(tmp_path / "b.gpkg", 4, **{"class": ["Water", "road"]}, suggested=[1, 1])
    expected = [(10, "water", 3), (40, "forest", 2), (41, "road", 1)]
    assert legend(tmp_path, tiles, "Classvalue") == expected


def test_files_that_number_their_classes_differently(tmp_path, tiles):
    layer(tmp_path / "a.shp", Classname=NAMES, Classvalue=CODES)
    layer(tmp_path / "b.shp", 4, Classname=NAMES, Classvalue=CODES[::-1])
    with pytest.raises(InputError, match="--label-field Classname"):
        read_labels(tmp_path, tiles, "Classvalue")
    assert names(tmp_path, tiles, "Classname") == {"forest": 4, "water": 4}


def test_chosen_codes_match_a_map_whose_names_differ(tmp_path, tiles):
    path = layer(tmp_path / "y.shp", Classname=NAMES, Classvalue=CODES)
    mapped = Classes.from_codes([10, 40], {10: "Wasser", 40: "Wald"})
    assert read_labels(path, tiles, "Classvalue").among(mapped).classes == mapped


@pytest.mark.parametrize(
    "blank",
    [
        "{2839923C-8B7D-419E-B84B-CA2FE9B80EC7}",
        "<Null>",
        "-",
        "?",
        "-9999",
        "#REF!",
        "Unclassified",
    ],
)
def test_what_programs_and_people_write_for_no_class(tmp_path, tiles, blank):
    path = layer(tmp_path / "y.gpkg", kind=[" oak", "oak\xa0", "pine", blank])
    assert names(path, tiles) == {"oak": 2, "pine": 1}


def test_zero_is_a_class_unless_it_alone_has_no_name(tmp_path, tiles):
    assert names(layer(tmp_path / "a.shp", landcover=[0, 1, -1]), tiles) == {"0": 1, "1": 1}
    path = layer(tmp_path / "b.shp", Classname=[*NAMES, ""], Classvalue=[*CODES, 0])
    assert legend(path, tiles, "Classvalue") == BOTH


def test_ignore_works_on_a_column_of_codes(tmp_path, tiles):
    path = layer(tmp_path / "a.gpkg", code=[0, 1, 2, 99])
    assert names(f"{path}#ignore=0,99", tiles) == {"1": 1, "2": 1}
    path = layer(tmp_path / "b.gpkg", Classname=NAMES, Classvalue=CODES)
    assert names(f"{path}#ignore=10", tiles) == {"forest": 2}
    with pytest.raises(InputError, match="#ignore= would have no effect"):
        read_labels(f"{layer(tmp_path / 'c.gpkg', kind=NAMES)}#ignore=0", tiles)


def test_a_shapefile_in_utf8_without_its_cpg(tmp_path, tiles):
    for encoding in ("UTF-8", "cp1252"):
        wkb, cells = shapely.to_wkb(squares(2)), [np.array(["Forêt", "Cœur"], object)]
        options = {"crs": CRS, "geometry_type": "Polygon", "encoding": encoding}
        pyogrio.raw.write(tmp_path / "y.shp", wkb, cells, ["kind"], **options)
        (tmp_path / "y.cpg").unlink()
        assert names(tmp_path / "y.shp", tiles) == {"Cœur": 1, "Forêt": 1}


@pytest.mark.parametrize(
    "columns",
    [
        {"height": [12, 15, 12, 15]},
        {"Creator": ["ann", "bo", "ann", "bo"], "GlobalID": ["{A}", "{B}", "{C}", "{D}"]},
        {"visit": ["2024-05-01", "2024-05-01", "2024-06-02", "2024-06-02"]},
        {"species": ["oak"] * 4, "health": ["good", "poor"] * 2},
        {"species": [""] * 4, "team": ["a", "b"] * 2},
        {"Classified": [1, 2, 1, 2], "GrndTruth": [-1] * 4},
        {"Name": ["oak 1", "oak 2", "pine 1"]},
        {"phylum": ["a"] * 4, "class": ["Pinopsida", "Magnoliopsida"] * 2, "species": list("wxyz")},
    ],
    ids=["height", "field maps", "dates", "one species", "unfilled", "mapped", "numbered", "gbif"],
)
def test_another_column_is_not_taken_for_the_class(tmp_path, tiles, columns):
    with pytest.raises(InputError, match="--label-field"):
        read_labels(layer(tmp_path / "y.gpkg", **columns), tiles)


def test_the_class_is_found_beside_what_arcgis_adds(tmp_path, tiles):
    added = {"Creator": ["ann", "bo"] * 2, "Classified": [1, 1, 2, 2]}
    path = layer(tmp_path / "y.gpkg", GrndTruth=[1, 2, 2, 2], **added)
    assert names(path, tiles) == {"1": 1, "2": 3}


@pytest.mark.parametrize("titles", [("plot1", "plot2"), ("train", "test")])
def test_parts_of_one_set_are_not_classes(tmp_path, tiles, titles):
    for code, title in enumerate(titles, 1):
        layer(tmp_path / f"{title}.shp", 4 * code, id=[1, 2])
        write_tif(tmp_path / f"masks/{title}.tif", (code == STRIPES).astype("uint8"))
    for given in (tmp_path, tmp_path / "masks"):
        with pytest.raises(InputError, match="--label-field file"):
            read_labels(given, tiles)
        assert set(names(given, tiles, "file")) == set(titles)


def test_a_file_with_the_classes_under_another_name_is_a_stop(tmp_path, tiles, caplog):
    layer(tmp_path / "a.gpkg", species=NAMES)
    layer(tmp_path / "boundary.gpkg", 8, owner=["state"])
    assert names(tmp_path, tiles, "species") == {"forest": 2, "water": 2}
    assert "no column species: boundary" in caplog.text
    layer(tmp_path / "b.gpkg", 4, sp=NAMES)
    with pytest.raises(InputError, match=r"b\.gpkg has no column species, but its column sp"):
        read_labels(tmp_path, tiles, "species")


def test_the_one_layer_that_has_the_column_is_taken(tmp_path, tiles):
    write_vector(tmp_path / "y.gpkg", squares(4), layer="stems", species=NAMES)
    write_vector(tmp_path / "y.gpkg", [box(0, 0, 9, 9)], layer="boundary", owner=["state"])
    assert names(tmp_path / "y.gpkg", tiles, "species") == {"forest": 2, "water": 2}


def test_codes_in_one_file_and_names_in_another_are_a_stop(tmp_path, tiles):
    layer(tmp_path / "a.gpkg", cover=CODES)
    layer(tmp_path / "b.gpkg", 4, cover=NAMES)
    with pytest.raises(InputError, match=r"a\.gpkg \(10, 40\) has codes"):
        read_labels(tmp_path, tiles)


def test_a_class_that_is_wholly_disputed_is_listed(tmp_path, tiles, caplog):
    path = write_vector(tmp_path / "y.gpkg", [box(0, 0, 5, 5), box(1, 1, 2, 2)], kind=["a", "pond"])
    assert names(path, tiles) == {"a": 21, "pond": 0}
    assert "another class claims too: pond" in caplog.text


@pytest.mark.filterwarnings("ignore:Normalized/laundered field name")
def test_groups_are_found_under_the_name_that_a_shapefile_cut(tmp_path, tiles):
    path = layer(tmp_path / "y.gpkg", kind=NAMES, stand_number=[1, 1, 2, 2])
    labels = read_labels(path, tiles, "kind", "stand_number")
    test = layer(tmp_path / "test.shp", 4, kind=["water"], stand_number=[2])
    assert in_groups_of(labels, test, "stand_number").tolist() == [False, False, True, True]
    with pytest.raises(InputError, match=r"no column stand_number \(kind, stnd_nm\)"):
        in_groups_of(labels, layer(test, 4, kind=["water"], stnd_nm=[2]), "stand_number")


@pytest.mark.filterwarnings("ignore:Normalized/laundered field name")
def test_a_group_spans_a_geopackage_and_a_shapefile(tmp_path, tiles):
    for name, row in (("a.shp", 0), ("b.gpkg", 4)):
        layer(tmp_path / name, row, kind=NAMES, stand_number=[1, 1, 2, 2])
    assert len(set(read_labels(tmp_path, tiles, "kind", "stand_number").group)) == 2


def joined(tmp_path, rows, **columns):
    (tmp_path / "t.csv").write_text("\n".join(rows))
    return f"{layer(tmp_path / 'y.gpkg', **columns)}#join=t.csv"


def test_a_joined_measurement_is_no_class(tmp_path, tiles):
    given = joined(tmp_path, ["tag,stemDiameter", "1,12.5", "2,30", "3,7.1"], tag=[1, 2, 3])
    with pytest.raises(InputError, match="holds fractions"):
        read_labels(given, tiles, "stemDiameter")


def test_hundreds_of_classes_are_a_stop_by_any_route(tmp_path, tiles):
    rows = ["tag,girth,species", *(f"{n},{n + 100},s{n}" for n in range(200))]
    given = joined(tmp_path, rows, tag=list(range(200)))
    with pytest.raises(InputError, match=r"girth.*200 different numbers"):
        read_labels(given, tiles, "girth")
    assert len(read_labels(given, tiles, "species").classes) == 200
    with pytest.raises(InputError, match=r"200 classes.*an image"):
        read_labels(np.arange(600).reshape(20, 30) % 200 + 1, tiles)


def test_trees_that_are_numbered_within_plots(tmp_path, tiles):
    rows = ["plot,tree_id,species", "A,1,oak", "A,2,pine", "B,3,yew", "B,2,pine"]
    given = joined(tmp_path, rows, plot=["A", "B", "B", "B"], tree_id=[1, 1, 2, 3])
    with pytest.raises(InputError, match=r"disagree on plot.*#on=plot,tree_id"):
        read_labels(given, tiles, "species")
    assert names(f"{given}#on=plot,tree_id", tiles, "species") == {"oak": 1, "pine": 1, "yew": 1}


def test_ids_that_repeat_in_the_table_are_a_stop(tmp_path, tiles):
    rows = ["plot,tree,species", "A,1,oak", "A,2,pine", "B,1,yew", "B,2,oak", "B,3,oak"]
    with pytest.raises(InputError, match=r"2 of the 3 features.*ids repeat"):
        read_labels(joined(tmp_path, rows, tree=[1, 2, 3]), tiles, "species")


def test_a_row_counter_beside_the_real_key(tmp_path, tiles):
    rows = ["id,crown,species", "1,a,oak", "2,c,pine", "3,b,yew"]
    given = joined(tmp_path, rows, id=[1, 2, 3], crown=["a", "b", "c"])
    with pytest.raises(InputError, match=r"disagree on crown.*#on=crown"):
        read_labels(given, tiles, "species")
    assert read_labels(f"{given}#on=crown", tiles, "species").target.tolist() == [0, 2, 1]


def test_a_join_finds_its_column_whatever_the_marks_between_words(tmp_path, tiles):
    rows = ["Tree ID,Plot,class_name_en", "1,A,oak", "2,A,pine"]
    given = joined(tmp_path, rows, tree_id=[1, 2], plot=["A", "A"], class_name=["Eiche", "Kiefer"])
    for hint in ("", "#on=tree_id"):
        assert names(given + hint, tiles, "class_name_en") == {"oak": 1, "pine": 1}


def test_a_join_allows_other_measurements_and_another_case(tmp_path, tiles):
    rows = ["tag,height,species", "t1,12,oak", "T2,10,pine"]
    given = joined(tmp_path, rows, tag=["T1", "T2"], height=[10, 12])
    assert names(given, tiles, "species") == {"oak": 1, "pine": 1}


@pytest.mark.parametrize(("fill", "dtype"), [(65535, "u2"), (32767, "i2"), (9999, "f4")])
def test_a_usual_fill_value_is_a_background(tiles, fill, dtype):
    codes = np.where(STRIPES, STRIPES, fill).astype(dtype)
    assert names(codes, tiles) == {"1": 120, "2": 180}


def test_255_beside_nodata_is_a_stop_until_told(tmp_path, tiles):
    codes = np.where(STRIPES, STRIPES, 255).astype("uint8")
    codes[0] = 0
    path = write_tif(tmp_path / "y.tif", codes, nodata=0)
    with pytest.raises(InputError, match="255 may be a class"):
        read_labels(path, tiles)
    assert names(f"{path}#ignore=255", tiles) == {"1": 120, "2": 180}


def test_ignoring_one_class_does_not_make_a_class_of_the_background(tmp_path, tiles):
    path = write_tif(tmp_path / "y.tif", STRIPES.astype("uint8"))
    with pytest.raises(InputError, match="#ignore=1,0"):
        read_labels(f"{path}#ignore=1", tiles)
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(1, CLASS_0="Unclassified", CLASS_1="cloud", CLASS_2="oak")
    assert names(f"{path}#ignore=1", tiles) == {"oak": 180}


def test_codes_that_were_interpolated_are_a_stop(tiles):
    codes = np.where(STRIPES == 2, 90, 10 * STRIPES)
    codes[14] = np.arange(30) + 30
    with pytest.raises(InputError, match="nearest neighbour"):
        read_labels(codes, tiles)


def paletted(path, colours, **tags):
    with rasterio.open(write_tif(path, STRIPES.astype("uint8"), nodata=255), "r+") as dataset:
        dataset.write_colormap(1, dict(enumerate(colours)))
        dataset.update_tags(1, **tags)
    return path


def test_colours_choose_among_a_palette(tmp_path, tiles):
    path = paletted(tmp_path / "y.tif", [(255, 0, 0), (9, 9, 9), (0, 255, 0)])
    assert names(f"{path}#colours=ff0000,00ff00", tiles) == {"0": 300, "2": 180}
    with pytest.raises(InputError, match="no pixel of 0000ff"):
        read_labels(f"{path}#colours=ff0000,0000ff", tiles)
    plain = write_tif(tmp_path / "plain.tif", STRIPES.astype("uint8"))
    with pytest.raises(InputError, match="#colours= would have no effect"):
        read_labels(f"{plain}#colours=ff0000", tiles)


def test_a_named_class_may_be_black(tmp_path, tiles):
    tags = {"CLASS_0": "water", "CLASS_1": "asphalt", "CLASS_2": "grass"}
    path = paletted(tmp_path / "y.tif", [(0, 0, 255), (0, 0, 0), (0, 255, 0)], **tags)
    assert names(path, tiles) == {"water": 300, "asphalt": 120, "grass": 180}


def test_a_picture_with_more_white_than_black_is_a_stop(tmp_path, tiles):
    rgb = np.array([[255, 255, 255], [0, 0, 0], [255, 0, 0]], "uint8")[STRIPES]
    Image.fromarray(rgb).save(path := tmp_path / "y.png")
    with pytest.raises(InputError, match="For a white one, add #colours=000000,ff0000"):
        read_labels(path, tiles)
    assert names(f"{path}#colours=000000,ff0000", tiles) == {"#000000": 120, "#ff0000": 180}


def test_a_label_field_needs_some_labels_that_have_columns(tmp_path, tiles):
    raster = read_labels(STRIPES, tiles, "species")
    drawn = read_labels(layer(tmp_path / "y.gpkg", species=NAMES), tiles, "species")
    refuse_unused_field("species", drawn, raster)
    refuse_unused_field("class", raster, None)
    with pytest.raises(InputError, match="--label-field species would have no effect"):
        refuse_unused_field("species", raster, None)


def test_train_refuses_a_label_field_for_a_raster_unless_a_config_holds_it(tmp_path):
    cube, _, truth = simulated(24, 48)
    scene, quick = Scene.open(cube), {"model": "forest", "split": "none"}
    with pytest.raises(InputError, match="--label-field species would have no effect"):
        train(scene, truth, label_field="species", **quick)
    (config := tmp_path / "config.toml").write_text('label_field = "species"')
    assert train(scene, truth, config=config, **quick).classes.codes == (1, 2, 3)


def test_each_item_of_a_list_uses_its_own_hint(tmp_path, tiles):
    paths = [write_tif(tmp_path / f"{name}.tif", STRIPES.astype("uint8")) for name in "ab"]
    assert names([f"{path}#ignore=0" for path in paths], tiles) == {"1": 120, "2": 180}


def test_a_list_of_one_choice_is_that_choice(tmp_path, tiles):
    path = layer(tmp_path / "y.gpkg", species=["oak", '{"oak"}', "['pine']", "pine"])
    assert names(path, tiles) == {"oak": 2, "pine": 2}


def test_a_full_stop_makes_no_second_class(tmp_path, tiles):
    with pytest.raises(InputError, match="full stop"):
        names(layer(tmp_path / "y.gpkg", species=["Salix sp.", "Salix sp", "oak"]), tiles)


@pytest.mark.parametrize("table", ["field.dbf", "y.gpkg"])
def test_a_field_table_may_be_dbase_or_lie_in_the_labels_geopackage(tmp_path, tiles, table):
    path = layer(tmp_path / "y.gpkg", tree_id=[0, 11, 12, 13])
    columns = [np.array([13, 12, 11, 0]), np.array(["oak", None, "pine", "pine"], object)]
    pyogrio.raw.write(tmp_path / table, None, columns, ["tree_id", "species"], layer="field")
    assert names(f"{path}#join={table}", tiles) == {"oak": 1, "pine": 2}
