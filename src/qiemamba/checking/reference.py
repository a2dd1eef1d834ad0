"""Opening the labels that a map is held against, and making sure that they are not the map."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from qiemamba.checking.map_reader import MapReader
from qiemamba.formats.vectors.values import cleaned
from qiemamba.geo.layer import Layer
from qiemamba.labels import design
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.labels.reading import LabelFiles, refuse_unused_field
from qiemamba.mapping.provenance import KEY_TAG
from qiemamba.progress import note
from qiemamba.rules.given import options_given, refuse_unused
from qiemamba.rules.plausibility import implausible
from qiemamba.wording import listed

ARCGIS_TRUTH = "GrndTruth"  # of its accuracy points, where the column Classified is the map's
# Where ArcGIS, AcATaMa, Earth Engine, Orfeo ToolBox and QGIS put what they read from a map.
MAP_COLUMN = re.compile(r"classified|rastervalu|thematic ?c\w*|classification|predicted|sample_1")
PREDICTED_COLUMNS = ("class", "class_code", "confidence")  # that `predict` and `trees` add
FINISHED_COLUMNS = ("class_code", "colour", "area_m2")  # of the polygons that `finish` writes


def open_reference(labels: Any, reader: MapReader, field: str | None) -> LabelFiles | Labels:
    if isinstance(labels, Labels):
        refuse_unused(options_given(label_field=field), "the labels have been read already")
        return labels
    files = LabelFiles.open(labels, reader.rasters, field, ARCGIS_TRUTH)
    refuse_unused_field(field, files)
    if files.drawn and not field:  # a join may have set other classes beside a sample's answers
        answers = design.answer_column(files.drawn.features)
        if answers and answers != files.drawn.features.find(files.drawn.field or ""):
            return LabelFiles.open(labels, reader.rasters, answers)
        if files.drawn.field == "class" and all(map(files.drawn.features.find, PREDICTED_COLUMNS)):
            raise implausible(
                f"{files.name} has the columns {listed(PREDICTED_COLUMNS)}.",
                "a model filled them in, so they would hold the map against itself",
                "Name the column of true classes with --label-field.",
            )
    return _with_negative_classes(files, reader.classes)


def _with_negative_classes(files: LabelFiles, mapped: Classes) -> LabelFiles:
    """The labels, with negative codes kept as classes where the map has those classes."""
    drawn, negative = files.drawn, [code for code in mapped.codes if code < 0]
    if not (negative and drawn and drawn.field) or files.painted or drawn.classes.textual:
        return files
    cells = np.array(cleaned(drawn.features.column(drawn.field)), object)
    added = [code for code in negative if code in cells]
    if not added:
        return files
    note(f"Took {listed(added)} in {files.name} as classes after all, since the map has them.")
    legend = [*Classes.from_codes(added).legend, *drawn.classes.legend]
    classes = type(drawn.classes).from_legend(legend, textual=False)
    drawn = drawn.numbered(classes, range(len(added), len(classes)))
    for at, code in enumerate(added):
        drawn.targets[cells == code] = at
    return replace(files, classes=classes, drawn=drawn)


def refuse_own_map(
    reader: MapReader, reference: LabelFiles | Labels, matrix: np.ndarray, field: str | None
) -> None:
    """Stop at a perfect score on labels that show some sign of having come from the map."""
    if isinstance(reference, Labels) or matrix.trace() < matrix.sum():
        return
    if cause := _sign_of_the_map(reader, reference, field):
        raise self_scored(reference.name, cause)


def self_scored(name: str, cause: str) -> Exception:
    return implausible(
        f"{name} agrees with the map at every pixel.",
        cause,
        "Give labels that were made without the map, such as the filled-in points of "
        "`qiemamba sample`, or leave out --labels for areas alone.",
    )


def _sign_of_the_map(reader: MapReader, reference: LabelFiles, field: str | None) -> str | None:
    keys = {raster.tags.get(KEY_TAG) for raster in reader.rasters} - {None}
    own_files = {path.resolve() for path in reader.files}
    for part in reference.painted:
        if own_files.issuperset({path.resolve() for path in Layer(part.rasters).files} or {None}):
            return "it is the map itself"
        if any(raster.tags.get(KEY_TAG) in keys for raster in part.rasters):
            return "it is a copy of the map, since its tags name the same model"
    drawn = reference.drawn
    if drawn and all(map(drawn.features.find, FINISHED_COLUMNS)):
        return "it holds the polygons that `finish` made of the map"
    if drawn and not field and MAP_COLUMN.fullmatch((drawn.field or "").lower()):
        return f"its column {drawn.field} was read from the map (if not, give it as --label-field)"
    return None
