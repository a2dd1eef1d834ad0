"""Accuracy from a confusion matrix, whose rows are the reference and whose columns are the map."""

from html import escape
from typing import Any

import numpy as np

from qiemamba.labels.classes import Classes
from qiemamba.wording import html_table, percent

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
    average = (right / np.maximum(truth, 1)).sum(axis=-1) / (truth > 0).sum(axis=-1)
    chance = (truth.astype(float) * mapped).sum(axis=-1) / total**2
    kappa = (overall - chance) / np.maximum(1 - chance, 1e-300)
    return dict(zip(SUMMARY, (overall, average, kappa), strict=True))


class Metrics(dict[str, Any]):
    """What metrics.json holds. Keys also read as attributes; None means "not tested"."""

    @classmethod
    def of(cls, truth: np.ndarray, mapped: np.ndarray, classes: Classes) -> "Metrics":
        matrix = confusion_matrix(truth, mapped, len(classes))
        right, support, claimed = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
        scores = summary(right, support, claimed) if len(truth) else {}
        rows = zip(
            classes.codes, classes.names, *np.array([right, support, claimed]).tolist(), strict=True
        )
        per_class = [
            {
                "code": code,
                "name": name,
                "support": n,
                "precision": hits / max(m, 1) if n else None,
                "recall": hits / n if n else None,
                "f1": 2 * hits / (n + m) if n else None,
            }
            for code, name, hits, n, m in rows
        ]
        tested = [row["f1"] for row in per_class if row["support"]]
        return cls(
            {key: float(scores[key]) if scores else None for key in SUMMARY},
            macro_f1=float(np.mean(tested)) if tested else None,
            pixels=len(truth),
            per_class=per_class,
            confusion_matrix=matrix.tolist(),
        )

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(name)

    def headline(self) -> str:
        if self["overall_accuracy"] is None:
            return "No score: no labels could be held out."
        low, high = (self.get("intervals") or {}).get("overall_accuracy", (None, None))
        interval = f" (95% interval {percent(low)} to {percent(high)})" if high else ""
        return (
            f"OA {percent(self['overall_accuracy'])}{interval}, "
            f"AA {percent(self['average_accuracy'])}, kappa {self['kappa']:.3f}, "
            f"on {self['pixels']:,} pixels."
        )

    def table(self) -> list[list[str]]:
        """A header, then one row a class."""
        rows = [["Class", "Test pixels", "Precision", "Recall", "F1"]]
        for row in self["per_class"]:
            scores = (percent(row[key]) for key in ("precision", "recall", "f1"))
            rows.append([row["name"], f"{row['support']:,}", *scores])
        if "area" in self:
            rows[0].append("Mapped area")
            for cells, area in zip(rows[1:], self["area"], strict=True):
                known = area["hectares"] is not None
                cells.append(f"{area['hectares']:,.2f} ha" if known else f"{area['pixels']:,} px")
        return rows

    def estimates_table(self) -> list[list[str]]:
        """Olofsson's estimates, each with the half-width of its 95% interval."""

        def cell(entry: dict[str, Any], form: str = "{:.1%}") -> str:
            known = entry["estimate"] is not None
            return " ± ".join(map(form.format, entry.values())) if known else "not tested"

        found = self["estimates"]
        rows = [["Class", f"Estimated area ({found['unit']})", "User's", "Producer's"]]
        for row in found["per_class"]:
            accuracies = cell(row["users_accuracy"]), cell(row["producers_accuracy"])
            rows.append([row["name"], cell(row["area"], "{:,.2f}"), *accuracies])
        return [*rows, ["Overall accuracy", "", cell(found["overall_accuracy"]), ""]]

    def _repr_html_(self) -> str:
        tables = [self.table(), *([self.estimates_table()] if "estimates" in self else [])]
        return f"<p>{escape(self.headline())}</p>{''.join(map(html_table, tables))}"
