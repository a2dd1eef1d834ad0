"""The page that `change --report` writes, for those who did not make the maps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from qiemamba.changes.change_map import MOST_LISTED, Change
from qiemamba.changes.transitions import (
    UNKNOWN_COLOUR,
    Transitions,
    change_legend,
    kept_lost_gained,
)
from qiemamba.checking.zones import Zones
from qiemamba.geo.grid import Grid, Window
from qiemamba.labels.classes import Classes
from qiemamba.report.overview import Overview
from qiemamba.report.page import render, spreadsheet, without_folders
from qiemamba.report.pictures import Picture, class_picture, scene_pictures
from qiemamba.rules.result import Table
from qiemamba.scene.preview import Panel, Preview
from qiemamba.scene.view import HSI, View

CLOSE_UP_SIDE = 320  # pixels
MOST_KEYS, MOST_CLASSES_IN_A_MATRIX, MOST_ZONES_IN_DETAIL = 12, 12, 40
CLOUD, CLOUD_COLOUR = "Cloud or its shadow", "#ffffff"


def change_page(
    result: Change,
    transitions: Transitions,
    views: Sequence[View],
    zones: Zones | None,
    notes: Sequence[str],
    title: str | None,
    author: str | None,
) -> str:
    """`views` are the two dates' imagery, if the change was found in that."""
    overview, covers = Overview.of(transitions.pairs), result.covers
    old, new = np.divmod(overview.kinds, transitions.width)
    is_cloud, is_compared = old == len(covers), (old >= 0) & (old < len(covers))
    legend, positions = change_legend(covers, result.from_to.pixels)
    kinds = np.append(positions, [len(legend), -1])[overview.kinds]
    shown = Classes.from_names([*legend.names, CLOUD], [*legend.colours, CLOUD_COLOUR])
    both = Classes.from_names(result.cover_names, [*covers.colours, UNKNOWN_COLOUR])
    balance = kept_lost_gained(result.from_to.areas)
    occurring = np.flatnonzero(balance.any(axis=0)).tolist()
    listed = [positions[pair] for pair in result.largest()]
    keys = [*listed[:MOST_KEYS], 0, len(legend)] if is_cloud.any() else [*listed[:MOST_KEYS], 0]
    colours = [legend.colours[at] for at in listed]
    if len(colours) > MOST_LISTED:  # the table's last row is then all the others
        colours[MOST_LISTED - 1] = "none"
    return render(
        "change.html",
        title=title or "Change report",
        author=author,
        result=result,
        changed=result.size(balance[1].sum()),
        compared=result.size(balance[:2].sum()),
        overview=overview,
        outlines=overview.outlines(zones),
        picture=class_picture("Change", kinds, shown),
        keys=[shown.legend[at] for at in keys],
        has_more_colours=len(listed) > MOST_KEYS,
        change_colours=colours,
        dates=[
            class_picture(name, np.where(is_compared, own, -1), both)
            for name, own in (("Before", old), ("After", new))
        ],
        all_compared=is_compared.all(),
        covers=both.only(occurring),
        imagery=_imagery(views, overview, is_compared & (old != new)),
        balance=result.balance_table(balance),
        matrix=_matrix(result, occurring),
        zone_balances=_zone_balances(result),
        most_zones=MOST_ZONES_IN_DETAIL,
        changes_csv=spreadsheet(_change_rows(result)),
        zones_csv=spreadsheet(_zone_rows(result)) if zones else None,
        pixel_m=transitions.tiles[0].grid.pixel_m,
        min_area_m2=transitions.min_area_m2,
        notes=without_folders(notes),
    )


def _imagery(views: Sequence[View], overview: Overview, is_changed: np.ndarray) -> list[Picture]:
    """Both dates' imagery: all of a small scene, and of a large one the part that changed most."""
    if not views or overview.grid is None:
        return []
    whole = views[1].tiles[0].grid.footprint(overview.grid)
    side = max(round(CLOSE_UP_SIDE * overview.grid.rows / whole.rows), 1)
    rows, cols = min(side, overview.grid.rows), min(side, overview.grid.cols)
    density = ndimage.uniform_filter(is_changed.astype("float32"), side, mode="constant")
    corner = np.subtract(np.unravel_index(density.argmax(), density.shape), side // 2)
    top, left = corner.clip(0, np.subtract(density.shape, (rows, cols))).tolist()
    ground = overview.grid.part(Window(top, left, rows, cols))
    is_part = ground.shape != overview.grid.shape
    pictures = []
    for name, view in zip(("Before", "After"), views, strict=True):
        if picture := _picture_of(view, ground):
            title = f"{name}, where most changed" if is_part else name
            pictures.append(replace(picture, title=title))
    return pictures


def _picture_of(view: View, ground: Grid) -> Picture | None:
    """In false colour, from the files that share the grid of the first one there."""
    touching = view.layers[HSI].touching(ground)
    if not touching:
        return None
    first, panels = view.tiles[touching[0]].grid, []
    canvas = first.footprint(ground)
    for tile in touching:
        place = first.aligned(view.tiles[tile].grid)
        if place and (shared := place.overlap(canvas)):
            own = shared.moved(-place.row, -place.col)
            panels.append(Panel(tile, own, shared.moved(-canvas.row, -canvas.col)))
    preview = Preview(tuple(panels), (canvas.rows, canvas.cols), whole=False, scattered=False)
    picture = scene_pictures(view, preview)[0]
    return replace(picture, rgba=_mid_grey(picture.rgba))


def _mid_grey(rgba: np.ndarray) -> np.ndarray:
    """With its usual pixel a middle tone, or one cloud would leave the rest of a date dark."""
    colours, is_shown = rgba[..., :3] / 255, rgba[..., 3] > 0
    usual = np.median(colours[is_shown].mean(axis=1)) if is_shown.any() else 0.5
    gamma = np.log(0.4) / np.log(np.clip(usual, 0.02, 0.9))
    return np.dstack([255 * colours**gamma, rgba[..., 3]]).astype("uint8")


def _matrix(result: Change, occurring: list[int]) -> list[list[str]] | None:
    """The from-to table, if it fits a page."""
    if len(occurring) > MOST_CLASSES_IN_A_MATRIX:
        return None
    names, areas = result.cover_names, result.from_to.areas
    rows = [
        [names[old], *(result.size(area) if area else "" for area in areas[old, occurring])]
        for old in occurring
        if old < len(areas)
    ]
    return [["", *(names[new] for new in occurring)], *rows]


def _zone_balances(result: Change) -> list[Table]:
    """Each class's losses and gains, in the zones that changed most."""
    zones = list(zip(result.zone_names, result.from_to.zones, strict=True))
    largest = sorted(range(len(zones)), key=lambda at: -zones[at][1][1].sum())
    tables = []
    for name, balance in (zones[at] for at in sorted(largest[:MOST_ZONES_IN_DETAIL])):
        if balance[1].any():
            tables.append(result.balance_table(balance * balance[1:].any(axis=0), name))
    return tables


def _change_rows(result: Change) -> list[Sequence[object]]:
    data, names = result.from_to, result.cover_names
    unit = "hectares" if result.placed else "pixels"
    pairs = np.argwhere(data.pixels).tolist()
    rows = [[names[old], names[new], result.in_unit(data.areas[old, new])] for old, new in pairs]
    return [["from", "to", unit], *rows]


def _zone_rows(result: Change) -> list[Sequence[object]]:
    unit = "hectares" if result.placed else "pixels"
    header = ["zone", "class", *(f"{key}_{unit}" for key in ("before", "lost", "gained", "after"))]
    zones = zip(result.zone_names, result.from_to.zones, strict=True)
    rows = [[name, *row.values()] for name, own in zones for row in result.balance_rows(own)]
    return [header, *rows]
