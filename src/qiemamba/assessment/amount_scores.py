"""The scores of a map of fractions or of a number, for `train` and `evaluate` alike."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np

from qiemamba.assessment.amount_verdict import amount_text, judge_amounts
from qiemamba.assessment.regression import RegressionScore
from qiemamba.rules.result import Result, Table


class AmountScores(Result, dict[str, Any]):
    """Errors beside those of always giving the mean: a dict whose keys are also attributes.

    `target` is "fractions" or "number", and `plots` counts what was measured. `mae`, `rmse`, `bias`
    and `r2` are over all classes, and `interval` is the MAE's at 95%. `baseline` has the same four
    for the mean. `per_class` has them for each class, or for the one quantity. Shares are of 1.
    """

    @classmethod
    def of(
        cls,
        target: str,
        names: Sequence[str],
        measured: np.ndarray,
        predicted: np.ndarray,
        blocks: np.ndarray,
        mean: np.ndarray | None = None,
    ) -> Self:
        """Score (plots, classes) values. Plots that err together share a number in `blocks`.

        `mean` is what the baseline answers: the training side's mean, as (classes,) or for each
        plot. Without it, it is the mean of `measured`. With no plots, every score is None.
        """
        from qiemamba.assessment.intervals import mean_interval  # slow to import

        if not len(measured):
            rows = [{"name": name} for name in names]
            scores = dict.fromkeys(("mae", "rmse", "bias", "r2", "interval", "baseline"))
            return cls(target=target, plots=0, **scores, per_class=rows)
        measured = measured.astype(float)
        means = np.broadcast_to(measured.mean(axis=0) if mean is None else mean, measured.shape)
        per_class = [
            {"name": name, "measured_mean": float(truth.mean())}
            | _errors(truth[:, None], own[:, None])
            | {"baseline": _errors(truth[:, None], blind[:, None])}
            for name, truth, own, blind in zip(names, measured.T, predicted.T, means.T, strict=True)
        ]
        bounds = mean_interval(np.abs(predicted - measured).mean(axis=1), blocks)
        return cls(
            target=target,
            plots=len(measured),
            **_errors(measured, predicted),
            interval=bounds and [max(bounds[0], 0.0), bounds[1]],
            test_blocks=len(np.unique(blocks)),
            baseline=_errors(measured, means),
            per_class=per_class,
        )

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(name)

    def record_verdict(self) -> None:
        """Add `claim` and `verdict`, so that the JSON says what the words say."""
        found = judge_amounts(self)
        self.update(claim=found.claim.value, verdict=found.brief)

    def headline(self) -> str:
        """Return MAE, RMSE and R² in one line, as far as what was tested supports them."""
        return judge_amounts(self).figures

    def summary(self) -> str:
        found = judge_amounts(self)
        return "\n".join([found.figures, *found.lines] if self["plots"] else found.lines)

    def tables(self) -> list[Table]:
        return [self.scores_table()] if self["plots"] else []

    def _data(self) -> Self:
        return self

    def scores_table(self) -> Table:
        """A row for each class, with errors in percentage points. A number's are in its unit."""

        def errors(own: dict[str, Any]) -> list[str]:
            sizes = [amount_text(self, own[key]) for key in ("mae", "rmse")]
            r2 = "" if own["r2"] is None else f"{round(own['r2'], 2) + 0:.2f}"
            return [*sizes, r2, amount_text(self, own["bias"], signed=True)]

        if self["target"] == "number":
            rows = [
                [self["per_class"][0]["name"], *errors(self)],
                ["Always the mean", *errors(self["baseline"])],
            ]
            return Table([["", "MAE", "RMSE", "R²", "Bias"], *rows])
        rows = [["Class", "Measured", "MAE", "RMSE", "R²", "Bias", "Mean's MAE", "Mean's RMSE"]]
        for row in self["per_class"]:
            measured = f"{row['measured_mean']:.1%}"
            rows.append([row["name"], measured, *errors(row), *errors(row["baseline"])[:2]])
        rows.append(["All classes", "", *errors(self)[:3], "", *errors(self["baseline"])[:2]])
        return Table(rows, "Errors, in percentage points of a pixel or plot")


def _errors(measured: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
    """Of (plots, classes). Each class is centred, so that R² gives no credit for their means."""
    centre = np.where(np.ptp(measured, axis=0) > 0, measured.mean(axis=0), measured[0])
    score = asdict(RegressionScore.of((measured - centre).ravel(), (predicted - centre).ravel()))
    del score["count"]
    return score
