"""What the macros of amounts.html show of a score, in the run's report and in the client's."""

from dataclasses import dataclass

import numpy as np

from qiemamba.assessment.amount_scores import AmountScores
from qiemamba.assessment.amount_verdict import amount_text, judge_amounts
from qiemamba.assessment.verdict import Verdict
from qiemamba.report.charts import Chart, measured_against_predicted

MOST_DOTS, MOST_CHARTS = 5000, 12


@dataclass(frozen=True, eq=False)
class ScoreSection:
    """Give it to the macros `error_boxes` and `errors`."""

    scores: AmountScores
    verdict: Verdict
    charts: list[Chart]

    @classmethod
    def of(
        cls, scores: AmountScores, measured: np.ndarray, predicted: np.ndarray
    ) -> "ScoreSection":
        """`measured` and `predicted` are the (plots, classes) behind the scores."""
        shown = np.random.default_rng(0).permutation(len(measured))[:MOST_DOTS]
        is_share = scores["target"] == "fractions"
        factor, unit = (100, "%") if is_share else (1, scores.get("unit"))
        largest = np.argsort(-measured.sum(axis=0))[: MOST_CHARTS if len(shown) else 0]
        charts = [
            measured_against_predicted(
                ", ".join(filter(None, [scores["per_class"][at]["name"], unit])),
                factor * measured[shown, at],
                factor * predicted[shown, at],
            )
            for at in sorted(largest)
        ]
        return cls(scores, judge_amounts(scores), charts)

    @property
    def unit(self) -> str:
        return "points" if self.scores["target"] == "fractions" else self.scores.get("unit") or ""

    def text(self, amount: float) -> str:
        return amount_text(self.scores, amount)
