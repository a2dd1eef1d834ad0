"""The tables of accuracy that the run's report and the client's share, in one vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qiemamba.assessment.verdict import Scores, hardly_tested, share_within
from qiemamba.labels.classes import Classes

HEADINGS = ["Right where mapped", "Found"]  # user's and producer's accuracy
FEWEST_FOR_A_PERCENTAGE = 30
MOST_CLASSES_IN_A_MATRIX = 30
MOST_DIGITS_ACROSS = 48  # in a row of the matrix, before it needs small type to fit a page
MOST_MISTAKES = 5


def class_scores(scores: Scores) -> list[list[str]]:
    """A header, and then each class's test pixels and its two accuracies."""
    matrix, rows = np.array(scores["confusion_matrix"]), [["Test pixels", *HEADINGS]]
    thin = hardly_tested(scores)
    for at, row in enumerate(scores["per_class"]):
        right, mapped, is_thin = matrix[at, at], matrix[:, at].sum(), thin[at]
        precision = _share(right, mapped, is_thin) if mapped else "never mapped"
        rows.append(
            [
                f"{row['support']:,}",
                "not tested" if row["precision"] is None else precision,
                _share(right, row["support"], is_thin) if row["support"] else "not tested",
            ]
        )
    return rows


def _share(right: int, total: int, is_thin: bool) -> str:
    """A share as a percentage or, for a handful, as a count, which looks no firmer than it is."""
    if is_thin or total < FEWEST_FOR_A_PERCENTAGE:
        return f"{right:,} of {total:,}"
    return share_within(right / total, None)


def side_by_side(*tables: Sequence[Sequence[str]]) -> list[list[str]]:
    return [[cell for part in row for cell in part] for row in zip(*tables, strict=True)]


@dataclass(frozen=True, eq=False)
class Confusion:
    """A confusion matrix for a page, with the true classes in rows."""

    counts: np.ndarray
    classes: Classes
    amounts: np.ndarray  # what ranks the mistakes: the counts, or a sample's estimated areas

    @property
    def fits(self) -> bool:
        return len(self.classes) <= MOST_CLASSES_IN_A_MATRIX

    @property
    def is_dense(self) -> bool:
        return len(self.classes) * max(len(f"{self.counts.max():,}"), 3) > MOST_DIGITS_ACROSS

    @property
    def is_abridged(self) -> bool:
        return self.is_dense and self.counts.max() >= 1000

    def text(self, count: int) -> str:
        if not self.is_dense or count < 1000:
            return f"{count:,}"
        return f"{count / 1e3:.0f}k" if count < 1e6 else f"{count / 1e6:.0f}M"

    def largest_mistakes(self) -> list[tuple[str, str, str]]:
        """The true class, the mapped class, and the share of all errors that this pair makes."""
        errors = self.amounts - np.diag(self.amounts.diagonal())
        ranked = np.argsort(-errors, axis=None, kind="stable")[:MOST_MISTAKES]
        names = [
            name if self.classes.is_named(at) else f"Class {name}"
            for at, name in enumerate(self.classes.names)
        ]
        return [
            (names[true], names[mapped], share_within(errors[true, mapped] / errors.sum(), None))
            for true, mapped in zip(*np.unravel_index(ranked, errors.shape), strict=True)
            if errors[true, mapped] > errors.sum() / 100
        ]
