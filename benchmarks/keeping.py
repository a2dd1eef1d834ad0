"""Keeping the yardstick's results beside the code that made them, and printing them."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import qiemamba
from qiemamba.assessment.metrics import Metrics
from qiemamba.labels.pixels import Labels

HERE, PACKAGE = Path(__file__).parent, Path(qiemamba.__file__).parent
DECIDING = ("models", "training", "scene", "labels", "lidar")  # the packages that a score hangs on


def code_key(script: str) -> str:
    files = [path for package in DECIDING for path in sorted((PACKAGE / package).rglob("*.py"))]
    files += [PACKAGE / "settings.py", HERE / "cases.py", HERE / "peers.py", Path(script)]
    text = "".join(path.read_text("utf-8") for path in files)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class Results:
    """A script's results. One that other code made is worked out again."""

    def __init__(self, script: str) -> None:
        self.path, self.code = HERE / "results" / f"{Path(script).stem}.json", code_key(script)
        self.kept = json.loads(self.path.read_text()) if self.path.exists() else {}

    def of(self, run: Callable[..., dict[str, Any]], data: Path, *job: Any) -> dict[str, Any]:
        name = " ".join(map(str, job))
        if self.kept.get(name, {}).get("code") != self.code:
            self.kept[name] = {"code": self.code, **run(data, *job)}
            lines = (
                f"{json.dumps(key)}: {json.dumps(self.kept[key])}" for key in sorted(self.kept)
            )
            self.path.parent.mkdir(exist_ok=True)
            self.path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        return self.kept[name]


def scored(test: Labels, mapped: np.ndarray) -> list[float]:
    """OA and AA in percent. `mapped` holds positions in the test labels' classes."""
    metrics = Metrics.of(test.target, mapped, test.classes)
    return [round(100 * metrics.overall_accuracy, 2), round(100 * metrics.average_accuracy, 2)]


def pair(values: Iterable[float], form: str = ".1f") -> str:
    return " / ".join(format(value, form) for value in values)


def with_spread(runs: np.ndarray, form: str = ".1f") -> str:
    """Mean ± SD of each column."""
    return " / ".join(f"{v.mean():{form}} ± {v.std(ddof=1):.1f}" for v in np.transpose(runs))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
