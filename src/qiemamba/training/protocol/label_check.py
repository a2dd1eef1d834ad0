"""Judging each of a run's labels with the models that were fitted to score it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from scipy.special import softmax

from qiemamba.assessment.by_polygon import mean_probabilities
from qiemamba.assessment.doubt import WORTH_CHECKING, Doubts
from qiemamba.balancing import balanced_draw
from qiemamba.classifier.classifier import Classifier
from qiemamba.classifier.doubtful import DOUBT, HELD_OUT, LIKELY, DoubtfulLabels
from qiemamba.finishing.outlines import traced
from qiemamba.finishing.sieve import NODATA, label_patches
from qiemamba.formats.columns import beside
from qiemamba.formats.vectors import SUGGESTED
from qiemamba.geo.shapes import placed
from qiemamba.labels.class_column import CLASS
from qiemamba.labels.pixels import Labels, numbered_places
from qiemamba.training.fitter import Fitter, labelled_logits

SQUARE_SIDE = 24  # pixels; a raster's patch with more than one such square's area is cut into them
PIXELS_A_SHAPE = 16  # that the models are asked about, on average
TRACED_SIDE = 512


@dataclass(frozen=True, eq=False)
class Shapes:
    """The things that are right or wrong as a whole: polygons, points and pieces of a raster."""

    labels: Labels
    number: np.ndarray  # of each pixel's shape
    first: np.ndarray  # each shape's first pixel
    whole: np.ndarray  # each shape's feature, or the patch that it was cut from

    @classmethod
    def of(cls, labels: Labels) -> "Shapes":
        labels = labels.once()
        whole = labels.group if labels.feature is None else labels.feature
        is_painted = whole >= len(labels.features or ())
        is_cut = is_painted & (np.bincount(whole)[whole] > SQUARE_SIDE**2)
        square = numbered_places(labels.position // SQUARE_SIDE)
        number = numbered_places(np.column_stack([whole, square * is_cut]))
        first = np.unique(number, return_index=True)[1]
        return cls(labels, number, first, whole[first])

    def __len__(self) -> int:
        return len(self.first)

    @property
    def target(self) -> np.ndarray:
        return self.labels.target[self.first]

    def answers(self, model: Classifier, fitter: Fitter) -> np.ndarray:
        """A model's mean probabilities (shapes, classes), over a sample of each one's pixels."""
        logits = labelled_logits(model, fitter.view, self.labels[self._sample], fitter.device)
        return mean_probabilities(softmax(logits, axis=1), self.number[self._sample], len(self))

    @cached_property
    def _sample(self) -> np.ndarray:
        return np.sort(balanced_draw(self.number, seed=0)[: PIXELS_A_SHAPE * len(self)])

    def share_in(self, others: Labels) -> np.ndarray:
        """The share of each shape's pixels that are among `others`."""
        among = np.isin(self.labels.fixed_squares(1), others.fixed_squares(1))
        return np.bincount(self.number, among) / np.bincount(self.number)

    def outlines(self) -> np.ndarray:
        """The user's own geometries, or else those of the pixels."""
        features, geometries = self.labels.features, np.empty(len(self), object)
        is_drawn = self.whole < len(features or ())
        if features:
            geometries[is_drawn] = features.geometries[self.whole[is_drawn]]
        if not is_drawn.all():
            painted = ~is_drawn[self.number]
            geometries[~is_drawn] = _traced(self.labels[painted], self.number[painted])
        return geometries

    def columns(self) -> dict[str, np.ndarray]:
        """The user's own columns for each shape. They are blank for the shapes of a raster."""
        features = self.labels.features
        if not features:
            return {}
        is_drawn = self.whole < len(features)
        columns = {name: own[self.whole * is_drawn] for name, own in features.fields.items()}
        if is_drawn.all():
            return columns
        return {name: np.where(is_drawn, own, np.array(None)) for name, own in columns.items()}


@dataclass(frozen=True, eq=False)
class LabelCheck:
    """How doubtful each of a run's labels is."""

    shapes: Shapes
    answers: np.ndarray  # (models, shapes, classes)
    learned: np.ndarray  # (models, shapes): the share of each that a model learned from

    @classmethod
    def of(
        cls, labels: Labels, fits: Sequence[tuple[Classifier, Labels]], fitter: Fitter
    ) -> "LabelCheck":
        """`fits` are models, each with those of the `labels` that it learned from."""
        shapes = Shapes.of(labels)
        answers = [shapes.answers(model, fitter) for model, _ in fits]
        return cls(shapes, np.array(answers), np.array([shapes.share_in(own) for _, own in fits]))

    @cached_property
    def doubts(self) -> Doubts:
        return Doubts.of(self.answers, self.learned, self.shapes.target, self.shapes.whole)

    @property
    def held_out(self) -> np.ndarray:
        """Whether some model learned from none of each shape."""
        return (self.learned == 0).any(axis=0)

    def counts(self) -> dict[str, int]:
        """How many labels were judged, held out and doubted. No place goes into the metrics."""
        return {
            "labels": len(self.shapes),
            "held_out": int(self.held_out.sum()),
            "worth_checking": int(np.sum(self.doubts.doubt >= WORTH_CHECKING)),
        }

    def listed(self) -> DoubtfulLabels:
        labels = self.shapes.labels
        names, grid = np.array(labels.classes.names, object), labels.tiles[0].grid
        ours = {
            CLASS: names[self.shapes.target],
            LIKELY: names[self.doubts.likely],
            DOUBT: self.doubts.doubt,
            HELD_OUT: self.held_out,
        }
        own = self.shapes.columns()
        if list(own.get(CLASS, ())) == list(ours[CLASS]):
            del own[CLASS]
        if not grid.placed:  # only a file with this column opens on such a scene
            own.setdefault(SUGGESTED, np.zeros(len(self.shapes), "int32"))
        order = np.argsort(-self.doubts.doubt, kind="stable")
        fields = {name: values[order] for name, values in (ours | beside(own, ours)).items()}
        return DoubtfulLabels(self.shapes.outlines()[order], fields, grid.crs)


def _traced(labels: Labels, number: np.ndarray) -> np.ndarray:
    """The outline of the pixels of each `number`, in order, in the scene's CRS."""
    parts, owners = [], []
    for tile, window, members in labels.windows(TRACED_SIDE):
        image = np.full((window.rows, window.cols), NODATA)
        image[labels.places(members, window)] = number[members]
        patches = label_patches(image)
        owner = np.empty(patches.max() + 1, int)
        owner[patches] = image
        grid, crs = labels.tiles[tile].grid, labels.tiles[0].grid.crs
        parts.append(placed(traced(patches, window), grid, crs))
        owners.append(owner[1:])
    indices = np.unique(np.concatenate(owners), return_inverse=True)[1]
    order = np.argsort(indices, kind="stable")
    outlines = shapely.multipolygons(np.concatenate(parts)[order], indices=indices[order])
    seamed = ~shapely.is_valid(outlines)  # their parts meet where two windows do
    outlines[seamed] = shapely.make_valid(outlines[seamed], method="structure")
    return outlines
