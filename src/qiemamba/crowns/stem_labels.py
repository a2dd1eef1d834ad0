"""Labels that are field stems: each gives its class to the whole crown that it pairs with."""

import re
from dataclasses import dataclass, replace

import numpy as np

from qiemamba.checking.surveys import are_centred
from qiemamba.crowns.canopy import Canopy
from qiemamba.crowns.field import FieldTrees, has_tree_sizes
from qiemamba.crowns.inventory import Inventory
from qiemamba.crowns.partners import REACH_M, Outlines, pair
from qiemamba.labels.from_vectors import Drawn
from qiemamba.labels.point_pixels import point_pixels
from qiemamba.labels.reading import LabelFiles
from qiemamba.progress import note
from qiemamba.rules.declared import leave_out
from qiemamba.rules.given import refuse_unused
from qiemamba.scene.labelled import heights_at
from qiemamba.scene.min_height import CANOPY_FROM_M
from qiemamba.scene.sensor import Sensor
from qiemamba.scene.view import View
from qiemamba.settings import ProtocolSettings

SPECIES_COLUMN = re.compile("species|taxon|genus|scientific|^spp?(_|$)", re.IGNORECASE)
COARSEST_PIXEL_M = 2.5  # a crown is hardly larger than a coarser one
LOW_SHARE = 0.75  # a class with so many of its points on low ground is not of trees
FEWEST_OF_GROUND = 5  # points in such a class, for it to be a kind of ground and not a sapling


@dataclass(frozen=True)
class StemReader:
    view: View
    sensor: Sensor
    settings: ProtocolSettings

    def as_crowns(self, files: LabelFiles) -> LabelFiles:
        """The labels with each stem's crown in its place, and nothing for a stem without one."""
        drawn = files.drawn
        if drawn is None or not (is_stem := self._stems(files, drawn)).any():
            return files
        shapes = np.where(is_stem, drawn.features.geometries, np.array(None))
        trees = FieldTrees.of(replace(drawn.features, geometries=shapes))
        asked = self.settings.min_height
        lowest = asked if asked and not isinstance(asked, str) else CANOPY_FROM_M
        inventory = Inventory(Canopy.of(self.view, self.sensor.recipe, cell_m=1), lowest)
        polygons, columns = inventory.crowns_near(trees.features, REACH_M)
        partners = pair(trees, Outlines.of(polygons, columns))
        is_stem &= trees.on(self.view.tiles) | partners.is_paired  # the rest are dropped as usual
        note(
            f"{partners.among(is_stem)} Only the paired crowns are used, whole. "
            "To take each point as one pixel instead, give --points pixels."
        )
        is_kept = partners.is_paired | ~is_stem
        lost = sorted(set(drawn.targets) - set(drawn.targets[is_kept]) - {-1})
        leave_out("classes of which no stem has a crown", [files.classes.names[at] for at in lost])
        crowns = np.append(polygons, np.array(None))[partners.crown]
        shapes = np.where(is_stem, crowns, drawn.features.geometries)
        features = replace(drawn.features, geometries=shapes)
        return replace(files, drawn=replace(drawn, features=features))

    def _stems(self, files: LabelFiles, drawn: Drawn) -> np.ndarray:
        """Which features are stems. By default that takes evidence, as a point may be a pixel."""
        features, asked = drawn.features, self.settings.points
        none = np.zeros(len(features), bool)
        if asked == "pixels" or not features.are_points.any():
            return none
        if asked == "auto" and (drawn.suggested or self._why_no_crowns()):
            return none
        if why := self._why_no_crowns():
            refuse_unused(["--points stems"], why)

        points = point_pixels(features, drawn.targets, files.classes, files.tiles)
        is_low = heights_at(points, self.view) < CANOPY_FROM_M
        low_points = np.bincount(points.target, is_low, len(files.classes))
        is_low_class = low_points >= LOW_SHARE * points.counts.clip(1)
        has_ground = bool(np.any(is_low_class & (points.counts >= FEWEST_OF_GROUND)))
        if asked == "auto" and not self._are_stems(drawn, has_ground):
            return none
        is_stem = features.are_points & ~np.append(is_low_class, False)[drawn.targets]
        if is_stem[points.feature].any():
            return is_stem
        if asked == "stems" and len(points):
            refuse_unused(["--points stems"], "every class lies on ground too low for a tree")
        return none

    def _why_no_crowns(self) -> str | None:
        pixel_m = self.view.tiles[0].grid.pixel_m
        if not self.sensor.has_heights or pixel_m is None:
            return "crowns need LiDAR that gives heights above ground, and georeferencing"
        return f"pixels of {pixel_m:.3g} m mix crowns" if pixel_m > COARSEST_PIXEL_M else None

    def _are_stems(self, drawn: Drawn, has_ground: bool) -> bool:
        """Whether their columns say so. Among kinds of ground, a height may be an elevation."""
        if has_tree_sizes(drawn.features) and not has_ground:
            return True
        are_species = bool(SPECIES_COLUMN.search(drawn.field or ""))
        return are_species and not are_centred(drawn.features, self.view.tiles[0].grid)
