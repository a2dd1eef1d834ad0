"""Accuracy from a confusion matrix, whose rows are the reference and whose columns are the map."""

from typing import Any, Self

import numpy as np

from qiemamba.assessment.verdict import judge
from qiemamba.labels.classes import Classes
from qiemamba.rules.result import Result, Table
from qiemamba.wording import percent

SUMMARY = {"overall_accuracy": "OA", "average_accuracy": "AA", "kappa": "kappa"}


def confusion_matrix(truth: np.ndarray, mapped: np.ndarray, classes: int) -> np.ndarray:
    cells = truth.astype("int64") * classes + mapped
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def summary(right: np.ndarray, truth: np.ndarray, mapped: np.ndarray) -> dict[str, np.ndarray]:
    """OA, AA and kappa from a matrix's diagonal, row sums and column sums, each (..., classes).

    AA is over the classes that have reference pixels.
    """
    total = truth.sum(axis=-1, dtype=float)
    overall = right.sum(axis=-1) / total
    average = (right / np.where(truth > 0, truth, 1)).sum(axis=-1) / (truth > 0).sum(axis=-1)
    chance = (truth.astype(float) * mapped).sum(axis=-1) / total**2
    kappa = (overall - chance) / np.maximum(1 - chance, 1e-300)
    return dict(zip(SUMMARY, (overall, average, kappa), strict=True))


def _class_scores(right: float, truth: float, mapped: float) -> dict[str, float | None]:
    if not truth:
        return dict.fromkeys(("precision", "recall", "f1"))
    return {
        "precision": float(right / mapped) if mapped else 0.0,
        "recall": float(right / truth),
        "f1": float(2 * right / (truth + mapped)),
    }


class Metrics(Result, dict[str, Any]):
    """A model's scores: the dict that metrics.json holds, whose keys are also attributes.

    Scores are fractions, and None means "not tested".

    >>> classifier.metrics.overall_accuracy == classifier.metrics["overall_accuracy"] > 0.5
    True
    """

    @classmethod
    def of(cls, truth: np.ndarray, mapped: np.ndarray, classes: Classes) -> Self:
        return cls.of_matrix(confusion_matrix(truth, mapped, len(classes)), classes)

    @classmethod
    def of_matrix(
        cls, matrix: np.ndarray, classes: Classes, weighted: np.ndarray | None = None
    ) -> Self:
        """`matrix` counts pixels. The scores are those of `weighted`, if it is given."""
        scored = matrix if weighted is None else weighted
        right, truth, mapped = scored.diagonal(), scored.sum(axis=1), scored.sum(axis=0)
        scores = summary(right, truth, mapped) if matrix.any() else {}
        if np.count_nonzero(truth) == 1:  # then chance alone agrees as often as the map does
            del scores["kappa"]
        per_class: list[dict[str, Any]] = [
            {"code": code, "name": name, "support": int(matrix[at].sum())}
            | _class_scores(right[at], truth[at], mapped[at])
            for at, (code, name, _) in enumerate(classes.legend)
        ]
        tested = [row["f1"] for row in per_class if row["support"]]
        return cls(
            {key: float(scores[key]) if key in scores else None for key in SUMMARY},
            macro_f1=float(np.mean(tested)) if tested else None,
            pixels=int(matrix.sum()),
            per_class=per_class,
            confusion_matrix=matrix.tolist(),
        )

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(name)

    def headline(self) -> str:
        """Return OA, AA and kappa in one line, as far as what was tested supports them.

        >>> classifier.metrics.headline()
        'OA ...%...'
        """
        return judge(self).figures

    def summary(self) -> str:
        found = judge(self)
        return "\n".join([found.figures, *found.lines] if self.get("pixels") else found.lines)

    def tables(self) -> list[Table]:
        return [self.scores_table()] if self.get("pixels") else []

    def _data(self) -> Self:
        return self

    def scores_table(self) -> Table:
        rows = [["Class", "Test pixels", "Precision", "Recall", "F1"]]
        for row in self["per_class"]:
            scores = (percent(row[key]) for key in ("precision", "recall", "f1"))
            rows.append([row["name"], f"{row['support']:,}", *scores])
        return Table(rows)
