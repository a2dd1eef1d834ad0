"""The accuracy yardstick: every model on the same splits of real scenes.

    python benchmarks/accuracy.py DATA             the test folds, and the table
    python benchmarks/accuracy.py DATA --ablation  qie with one thing changed, on validation folds

Each fold has its own seed. Runs take one core each, and are kept in results/accuracy.json, so
that only missing ones are run. `--again qie` runs a model anew.
"""

import argparse
import json
import os
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from cases import CASES, case

from qiemamba import Settings
from qiemamba.assessment.metrics import Metrics
from qiemamba.models.catalogue import KINDS
from qiemamba.scene.sensor import Sensor
from qiemamba.training.fitter import CPU, Fitter, labelled_logits

RESULTS = Path(__file__).parent / "results" / "accuracy.json"
SLOW = ("coupled-cnn", "mft", "hybridsn", "calc", "qie-paper")
MODELS = ("qie", "forest", "svm", *SLOW)
BUDGET = {"max_seconds": 15.0, "batch_size": 32}  # for each slow model; its schedule fits the time
ONE_SOURCE = ("idtrees-cube-only", "idtrees-chm-only")
ABLATION_CASES = ("idtrees-chm", "pines-disjoint")
ABLATIONS = {
    "defaults": {},
    "no discriminants": {"discriminants": 0},
    "32 components": {"components": 32},
    "noise damping": {"damp_noise": True},
    "blocks for smoothing": {"context": "blocks"},
    "AdamW for Muon": {"optimiser": "adamw"},
    "no jitter": {"jitter": False},
    "no cut-mix": {"cut_mix": False},
}


def run(data: Path, name: str, fold: int, model: str, changes: dict) -> dict | None:
    scene, split = case(data, name, fold)
    if KINDS[model].objection(*scene.counts):
        return None
    settings = Settings.of(model, seed=fold, **BUDGET if model in SLOW else changes)
    sensor, started = Sensor.of(scene, settings.heights), time.perf_counter()
    fitter = Fitter(sensor.applied(scene), sensor, settings)
    trained, history = fitter.fit(split.train)
    truth = split.test.target
    mapped = labelled_logits(trained, fitter.scene, split.test, CPU).argmax(axis=1)
    if name == "idtrees-31-taxa":  # each crown takes its commonest class
        crowns = [split.test.feature == crown for crown in np.unique(split.test.feature)]
        truth, mapped = (
            np.array([np.bincount(v[c]).argmax() for c in crowns]) for v in (truth, mapped)
        )
    metrics = Metrics.of(truth, mapped, split.test.classes)
    return {
        "oa": round(100 * metrics.overall_accuracy, 2),
        "aa": round(100 * metrics.average_accuracy, 2),
        "f1": round(100 * metrics.macro_f1, 2),
        "steps": history.step[-1] if history.step else None,
        "seconds": round(time.perf_counter() - started),
    }


def cell(runs: list[dict | None], keys: tuple[str, ...]) -> str:
    if None in runs or not runs:
        return ""
    values = [[run[key] for run in runs] for key in keys]
    return " / ".join(f"{np.mean(v):.1f} ± {np.std(v, ddof=1):.1f}" for v in values)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def print_yardstick(kept: dict, names: list[str]) -> None:
    rows, leads = [], []
    for name in names:
        keys = ("oa", "f1") if name == "idtrees-31-taxa" else ("oa", "aa")
        runs = {m: [kept.get(f"{name} {fold} {m}") for fold in range(3)] for m in MODELS}
        rows.append([name, *(cell(runs[model], keys) for model in MODELS)])
        peers = [model for model in MODELS[1:] if None not in runs[model]]
        leads.append([name])
        for key in keys if peers and None not in runs["qie"] else ():
            best = max(peers, key=lambda model: sum(run[key] for run in runs[model]))
            gaps = [a[key] - b[key] for a, b in zip(runs["qie"], runs[best], strict=True)]
            leads[-1].append(f"{np.mean(gaps):+.1f} ± {np.std(gaps, ddof=1):.1f} ({best})")
    print_table(["Case", *MODELS], rows)
    print_table(["Case", "Lead in OA", "Lead in AA or F1"], [row for row in leads if row[1:]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--ablation", action="store_true")
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--models", nargs="+", default=MODELS, choices=MODELS)
    parser.add_argument("--again", nargs="+", default=[], choices=MODELS)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    if args.ablation:
        plan = {
            f"{name} {fold} {label}": (name, fold, "qie", changes)
            for label, changes in ABLATIONS.items()
            for name in ABLATION_CASES
            for fold in (3, 4, 5)
        }
    else:
        plan = {
            f"{name} {fold} {model}": (name, fold, model, {})
            for model in args.models
            for name in args.cases
            for fold in range(3)
            if model == "qie" or name not in ONE_SOURCE
        }
    kept = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    todo = {key: job for key, job in plan.items() if key not in kept or job[2] in args.again}
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        futures = {pool.submit(run, args.data, *job): key for key, job in todo.items()}
        for future in as_completed(futures):
            kept[futures[future]] = future.result()
            lines = (f"{json.dumps(key)}: {json.dumps(kept[key])}" for key in sorted(kept))
            RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    if not args.ablation:
        return print_yardstick(kept, args.cases)
    rows = [
        [
            label,
            *(
                cell([kept[f"{n} {f} {label}"] for f in (3, 4, 5)], ("oa", "aa"))
                for n in ABLATION_CASES
            ),
        ]
        for label in ABLATIONS
    ]
    print_table(["qie with", *ABLATION_CASES], rows)


if __name__ == "__main__":
    main()
