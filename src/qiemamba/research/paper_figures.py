"""Turning an experiment's outcomes into its tables and figures."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from qiemamba.labels.splits import Split
from qiemamba.models.parts.quantum import unitary
from qiemamba.models.parts.statespace import decoherence
from qiemamba.report import charts
from qiemamba.report.pictures import label_picture, scene_pictures
from qiemamba.report.sections import Section
from qiemamba.research.facts import runs_text
from qiemamba.research.probes import best_time
from qiemamba.research.runner import Runner
from qiemamba.research.trials import SCORE_HEADINGS, SCORES, Outcome, score_cells
from qiemamba.scene.preview import Preview

DECOHERENCE_MODELS = ("markovian", "non-markovian")
GATE_SIZES = (64, 128, 256, 384, 512)


@dataclass(frozen=True)
class Findings:
    name: str
    title: str
    runner: Runner
    split: Split  # the first seed's
    arms: Mapping[str, list[Outcome]]
    reported: Mapping[str, Any]  # empty unless the scene and the protocol are the paper's

    @property
    def probe(self) -> Any:
        return next(iter(self.arms.values()))[0].found["probe"]


SectionMaker = Callable[[Findings], list[Section]]


def samples(f: Findings) -> list[Section]:
    study = f.runner.study
    preview, classes = Preview.of(study.view, study.labels, 1_000_000), study.labels.classes
    every = study.labels.counts
    if study.test is not None:
        classes = study.test.classes  # those of the labels, and perhaps more
        every = study.labels.among(classes).counts + study.test.counts
    used = f.split.train.among(classes).counts
    columns = classes.names, used.tolist(), (every - used).tolist()
    rows = [["Class", "Training", "Others"], *map(list, zip(*columns, strict=True))]
    pictures = [*scene_pictures(study.view, preview), label_picture(preview, study.labels)]
    return [Section(f.name, f.title, rows, pictures=pictures, legend=study.labels.classes)]


def sweep(f: Findings) -> list[Section]:
    costs = "Parameters", "Training s", "Final loss", "Gradient norm"
    rows: list[list[Any]] = [["Setting", *SCORE_HEADINGS, *costs]]
    for name, runs in f.arms.items():
        histories = [run.found["history"] for run in runs]
        ends = [[h["seconds"], h["loss"][-1], np.mean(h["gradient_norm"])] for h in histories]
        cost = runs[0].found["parameters"], *np.mean(ends, axis=0).tolist()
        rows.append([name, *score_cells(runs), *cost])
    names, means, deviations, *_ = zip(*rows[1:], strict=True)
    chart = charts.bars("Overall accuracy", names, means, deviations, "OA %")
    text = runs_text(f.runner.study, next(iter(f.arms.values())))
    section = Section(f.name, f.title, rows, text, [chart], scores=SCORES, asides=costs[2:])
    return [section.best_of_columns().beside(f.reported, "OA in the paper")]


def decoherence_sweep(f: Findings) -> list[Section]:
    (table,) = sweep(f)
    settings = [runs[0].trial.settings for runs in f.arms.values()]
    kept = [
        decoherence(s.decoherence, s.decoherence_rate, torch.tensor(s.sequence_length))
        for s in settings
    ]
    steps, lengths = torch.arange(33), np.arange(4, 65)
    curves = {
        f"{model}, {rate}": (steps, 100 * decoherence(model, rate, steps))
        for rate in (0.01, 0.05)
        for model in DECOHERENCE_MODELS
    }
    best = {
        "markovian": (lengths, -np.log(0.8) / lengths),
        "non-markovian": (lengths, 0.25 / lengths),
    }
    figures = [
        charts.lines("State preserved", curves, "Step", "%"),
        charts.lines("The rate that preserves 80%", best, "Sequence length", "Rate"),
    ]
    table = table.beside(
        {n: 100 * k.item() for n, k in zip(f.arms, kept, strict=True)}, "Preserved %"
    )
    return [replace(table, charts=[*figures, *table.charts])]


def amplitudes(f: Findings) -> list[Section]:
    (table,) = sweep(replace(f, name="epsilon", title=f"{f.title}: epsilon", reported={}))
    near_zero = {name: 100 * runs[0].found["probe"]["near_zero"] for name, runs in f.arms.items()}
    probe = f.arms["1e-08"][0].found["probe"]
    rows = [
        ["Amplitude", "Mean", "SD", "Min", "Max"],
        *([k, *v] for k, v in probe["summary"].items()),
    ]
    rows += [[f"{name}, in the paper", *values] for name, values in f.reported.items()]
    series = {
        name: ((np.arange(60) + 0.5) / 40, shares) for name, shares in probe["histogram"].items()
    }
    chart = charts.lines("Amplitudes on test windows", series, "Amplitude", "Share")
    return [Section(f.name, f.title, rows, charts=[chart]), table.beside(near_zero, "Near zero %")]


def unitary_gates(f: Findings) -> list[Section]:
    rows: list[list[Any]] = [
        ["Dim", "Cayley ms", "Exponential ms", "Speed-up", "Cayley error", "Exponential error"]
    ]
    methods = "cayley", "exponential"
    for dim in GATE_SIZES:
        raw = 0.01 * torch.randn(dim, dim, generator=torch.Generator().manual_seed(0))
        times = [1000 * best_time(unitary, raw, 1.0, method) for method in methods]
        gates = [unitary(raw, 1.0, method) for method in methods]
        errors = [(u.mH @ u - torch.eye(dim)).norm().item() for u in gates]
        rows.append([dim, *times, times[1] / times[0], *errors])
    columns = np.array(rows[1:]).T
    figures = [
        charts.lines(
            title,
            {m: (GATE_SIZES, columns[at + i]) for i, m in enumerate(methods)},
            "Dim",
            unit,
            log="y",
        )
        for title, at, unit in (
            ("Time to build the gate", 1, "ms"),
            ("Distance from unitary", 4, "Frobenius norm"),
        )
    ]
    text = "Timed on this machine's processor, in single precision."
    return [Section("gates", f"{f.title}: the gate", rows, text, figures), *sweep(f)]


def domain(f: Findings) -> list[Section]:
    steps = next(iter(f.arms.values()))[0].found["history"]["step"]
    figures = [
        charts.lines(
            kind,
            {k: (steps[-len(v) :], v) for k, v in f.probe.items() if k.endswith(kind)},
            "Step",
            "",
        )
        for kind in ("cosine", "MMD")
    ]
    rows = [["Quantity", "After training"], *([name, curve[-1]] for name, curve in f.probe.items())]
    text = (
        "Each source's tokens against the real part of its term in Eq. 10. "
        "MMD is the biased squared estimate with a Gaussian kernel. "
        "The paper defines neither, so its values may not compare."
    )
    return [Section(f.name, f.title, rows, text, figures).beside(f.reported, "In the paper")]


def embeddings(f: Findings) -> list[Section]:
    from sklearn.neighbors import NearestNeighbors

    classes, targets = f.split.test.classes, np.array(f.probe["targets"])
    rows: list[list[Any]] = [["Stage", "Nearest point is of the same class, %"]]
    figures = []
    for stage, points in f.probe["points"].items():
        nearest = NearestNeighbors(n_neighbors=1).fit(points).kneighbors()[1][:, 0]
        rows.append([stage, float(100 * np.mean(targets[nearest] == targets))])
        figures.append(charts.scatter(stage, points, targets, classes))
    return [Section(f.name, f.title, rows, "Test pixels.", figures)]


def theory(f: Findings) -> list[Section]:
    found = f.probe
    classical, quantum = (
        found[f"{kind} mutual information (bits)"] for kind in ("Classical", "Quantum")
    )
    pure, mixed = (
        found[f"{kind}-state entropy, complex (bits)"] > found[f"{kind}-state entropy, real (bits)"]
        for kind in ("Pure", "Mixed")
    )
    excess, fit = found["Largest state norm over its bound"], found["Run time against L, linear r2"]
    claims = {
        "Theorem 1: more mutual information": quantum > classical,
        "Theorem 1: more entropy, pure states": pure,
        "Theorem 1: more entropy, mixed states": mixed,
        "Theorem 2: states stay within the bound": excess <= 1.0001,
        "Theorem 3: a line explains 90% of the run time": fit >= 0.9,
    }
    rows = [["Quantity", "Value"], *map(list, found.items())]
    rows.append(["Quantum over classical mutual information", quantum / max(classical, 1e-12)])
    rows += [[claim, "pass" if holds else "fail"] for claim, holds in claims.items()]
    text = (
        "Mutual information between the two sources is a Gaussian estimate on eight components. "
        "The paper's density matrices are pure states, whose entropy is 0; "
        "the mixed ones average a batch."
    )
    return [Section(f.name, f.title, rows, text).beside(f.reported, "In the paper")]
