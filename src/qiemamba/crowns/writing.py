"""An inventory as a GeoPackage: a polygon for each crown, a point for each top, and the zones."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from qiemamba.checking.zones import Zones
from qiemamba.crowns.inventory import Inventory, Outlined, joined
from qiemamba.crowns.measures import Columns
from qiemamba.crowns.stands import CANOPY, WHOLE, Stand, StandTally
from qiemamba.crowns.tally import Trees
from qiemamba.errors import InputError
from qiemamba.formats.columns import DERIVED_FROM, beside, write_layer
from qiemamba.formats.vectors import Features
from qiemamba.geo.grid import Tile
from qiemamba.guard import writing
from qiemamba.lidar.height_kind import TALLEST_M
from qiemamba.mapping.writing.batches import Batch, stream_layer, write_in_batches
from qiemamba.process import return_freed_memory
from qiemamba.rules.declared import leave_out
from qiemamba.rules.plausibility import implausible
from qiemamba.wording import counted

if TYPE_CHECKING:
    from qiemamba.crowns.allometry import Allometry
    from qiemamba.crowns.partners import Paired

MOST_TOO_TALL = 0.05  # of the canopy
TOP_COLUMNS = ("tree_id", "top_x", "top_y", "height_m", "crown_width_m", "kind")
UNWRITTEN = ("kind", "chances", "traits")
TOPS_AT_ONCE = 125_000
ZONE_FIGURES = ("stems_per_ha", "canopy_cover", "mean_height_m", "top_height_m")


@dataclass
class InventoryWriter:
    """Writes each window's crowns as they come, and keeps only their tops and the zones' sums."""

    inventory: Inventory
    allometries: Sequence["Allometry"] = ()
    paired: "Paired | None" = None
    tops: Columns = field(default_factory=dict, init=False)  # once written

    def __post_init__(self) -> None:
        namer = self.inventory.namer
        self.classes = namer.job.classes if namer else None
        self.evidence = namer.evidence if namer else None
        self.sizes = [allometry.score for allometry in self.allometries]
        estimated = [size.column for size in self.sizes]
        self._tallies: dict[int, StandTally] = defaultdict(
            lambda: StandTally(self.classes, estimated)
        )
        self._tops: dict[str, list[np.ndarray]] = defaultdict(list)
        self._too_tall = 0

    def write(self, partial: Path, path: Path, metadata: Mapping[str, str]) -> Trees:
        """Write to `partial`, which is to take the name `path`."""
        crs, zones = self.inventory.canopy.crs, self.inventory.zones
        with closing(self.inventory.windows()) as windows:
            parts = self._tallied(windows)
            count = write_in_batches(
                partial, path, parts, self._fields, crs, self.classes, metadata
            )
        whole = self._tallies[WHOLE]
        _check_plausible(self.inventory, count, self._too_tall, whole.ground.pixels[CANOPY])
        return_freed_memory()
        self.tops = {name: np.concatenate(self._tops.pop(name)) for name in list(self._tops)}
        stands = self._zone_stands(zones) if zones else []
        tops = _layer_name("tops", path.stem)
        stream_layer(
            partial, path, tops, self._top_batches(), crs, "Point", {DERIVED_FROM: path.stem}
        )
        if zones:
            with writing(path, RuntimeError):
                _write_zones(partial, path.stem, zones, stands, crs)
        return Trees(
            path=path,
            count=count,
            area_m2=float(whole.sums["area_m2"]),
            min_height=self.inventory.min_height,
            classes=self.classes,
            whole=whole.stand("All", 0, bool(self.evidence)),
            zones=stands,
            evidence=self.evidence,
            sizes=self.sizes,
            paired=self.paired,
            beyond_measured=self._count_beyond_measured(),
            _file=path.absolute(),
        )

    def _tallied(self, windows: Iterator[Outlined]) -> Iterator[Outlined]:
        for window in windows:
            columns, members = window.columns, window.members
            if self.inventory.zones:
                columns["zone"] = members.zone_names(self.inventory.zones)
            for allometry in self.allometries:
                columns |= allometry.columns(columns)
            for zone, rows in members.trees.items():
                self._tallies[zone].add(columns, rows)
            for zone, ground in members.ground.items():
                self._tallies[zone].ground += ground
            for name in filter(columns.__contains__, TOP_COLUMNS):
                self._tops[name].append(columns[name])
            self._too_tall += window.too_tall
            yield window

    def _fields(self, windows: list[Outlined]) -> Columns:
        return self._with_class(joined([window.columns for window in windows]))

    def _with_class(self, columns: Columns) -> Columns:
        """As they are written: the class's name and code stand in the place of its `kind`."""
        fields = {}
        for name, values in columns.items():
            if name == "kind" and self.classes:
                fields["class"] = np.array([*self.classes.names, None], object)[values]
                fields["class_code"] = np.ma.array(
                    np.take(self.classes.codes, values), mask=values < 0
                )
            elif name not in UNWRITTEN:
                fields[name] = values
        return fields

    def _top_batches(self) -> Iterator[Batch]:
        for start in range(0, len(self.tops["tree_id"]), TOPS_AT_ONCE):
            part = {name: own[start : start + TOPS_AT_ONCE] for name, own in self.tops.items()}
            points = shapely.points(part.pop("top_x"), part.pop("top_y"))
            yield points, self._with_class(part)

    def _zone_stands(self, zones: Zones) -> list[Stand]:
        canopy = self.inventory.canopy
        read = [Tile("", canopy.sheets[at].grid.part(window)) for at, window in canopy.pieces()]
        stands = [
            self._tallies[zone].stand(zones.names[zone], beyond_m2, bool(self.evidence))
            for zone, beyond_m2 in enumerate(zones.areas_beyond(read))
        ]
        if not any(stand.hectares for stand in stands):
            raise InputError(
                f"No zone of {zones.shapes.name} holds ground with data. Check their place and CRS."
            )
        return stands

    def _count_beyond_measured(self) -> int:
        lowest = max((size.heights_m[0] for size in self.sizes), default=0)
        tallest = min((size.heights_m[1] for size in self.sizes), default=np.inf)
        return int(np.sum((self.tops["height_m"] < lowest) | (self.tops["height_m"] > tallest)))


def zone_columns(stands: Sequence[Stand]) -> Columns:
    """A row for each stand, with its crowns of each class as mapped."""
    columns = {
        "zone": np.array([stand.name for stand in stands], object),
        "area_ha": np.array([stand.hectares for stand in stands]),
        "unmapped_ha": np.array([stand.unmapped_hectares for stand in stands], float),
        "stems": np.array([stand.crowns for stand in stands]),
        **{key: np.array([getattr(own, key) for own in stands], float) for key in ZONE_FIGURES},
    }
    added = {}
    for at, row in enumerate(stands[0].stems):
        added[f"stems_{row['name']}"] = np.array([own.stems[at]["mapped"] for own in stands])
    for name, amount in stands[0].amounts.items():
        for key in amount:
            values = [dict(stand.amounts[name])[key] for stand in stands]
            added[f"{name}_{key}"] = np.array(values, float)
    return columns | beside(added, columns)


def _write_zones(
    file: Path, crowns: str, zones: Zones, stands: Sequence[Stand], crs: str | None
) -> None:
    """Zones that came as a raster have no shapes, and make a plain table."""
    shapes = zones.shapes.geometries if isinstance(zones.shapes, Features) else None
    are_areas = shapes is not None and np.isin(shapely.get_type_id(shapes), (3, 6)).all()
    kind, layer = "MultiPolygon" if are_areas else "Unknown", _layer_name("zones", crowns)
    write_layer(file, layer, shapes, zone_columns(stands), crs, kind, {DERIVED_FROM: crowns})


def _layer_name(name: str, crowns: str) -> str:
    return f"tree_{name}" if name == crowns.lower() else name


def _check_plausible(inventory: Inventory, count: int, too_tall: int, not_too_tall: int) -> None:
    """A few towers are left out. More, or no tree at all, mean that the heights are misread."""
    name = inventory.canopy.lidar.layer.rasters[0].name
    canopy = too_tall + not_too_tall
    if too_tall > MOST_TOO_TALL * canopy:
        raise implausible(
            f"{too_tall / canopy:.0%} of the canopy in {name} is {TALLEST_M} m or taller, which no "
            "tree is.",
            "its heights are not in metres, or are elevations, or include cloud",
            "Add #z-unit= or #dtm= to its name, or check --heights.",
        )
    if not count:
        raise implausible(
            f"{name} has no tree of {inventory.min_height:g} m or more.",
            "it is a ground model, or its heights are scaled, or --min-height is too high",
            "Give a canopy model, a surface model or all the points.",
        )
    if too_tall:
        leave_out(f"what is {TALLEST_M} m or taller, as no tree is", [counted(too_tall, "cell")])
