"""Timing whole processes, and writing the results into a page of the manual. Linux only."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

MOST_RUNS = 3
ENOUGH_S = 40  # a command whose runs have taken so long is not run again

Line = Sequence[object]


class Timing(NamedTuple):
    seconds: float  # the median
    megabytes: float  # the peak of all runs
    runs: int


def timed(*lines: Line, most_runs: int = MOST_RUNS) -> list[Timing]:
    """The commands take turns, so that a slow spell of the machine falls on all alike."""
    os.sync()
    seconds, megabytes = [[] for _ in lines], [[] for _ in lines]
    for _ in range(most_runs):
        for line, times, peaks in zip(lines, seconds, megabytes, strict=True):
            if sum(times) < ENOUGH_S:
                _bring_into_memory(line)
                elapsed, peak = run(line)
                times.append(elapsed)
                peaks.append(peak)
    return [
        Timing(statistics.median(times), max(peaks), len(times))
        for times, peaks in zip(seconds, megabytes, strict=True)
    ]


def run(line: Line) -> tuple[float, float]:
    """Seconds and peak MB of one run, on all cores, in an empty folder and with an empty cache."""
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    with tempfile.TemporaryDirectory() as folder:
        environment["QIEMAMBA_CACHE"] = f"{folder}/cache"
        words, started = ["time", "-f", "%M", *map(str, line)], time.perf_counter()
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
        elapsed = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return elapsed, int(done.stderr.split()[-1]) / 1024


def _bring_into_memory(line: Line) -> None:
    for path in (word for word in line if isinstance(word, Path)):
        files = list(path.iterdir()) if path.is_dir() else [path]
        subprocess.run(["cat", *files], stdout=subprocess.DEVNULL, check=True)


def machine() -> str:
    about = dict(re.findall(r"(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
    name = about.get("model name", "unnamed processor")
    if "cpu family" in about:  # a virtual machine may give only the brand as its name
        name += f" (family {about['cpu family']}, model {about['model']})"
    return f"{len(os.sched_getaffinity(0))} cores of {name}"


class Page:
    """Markdown in which each generated part follows a line `<!-- NAME -->`, up to a blank line."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def lines(self, name: str) -> list[str]:
        return self._find(name)[1].splitlines()

    def write(self, name: str, lines: Sequence[str]) -> None:
        found = self._find(name)
        before, after = found.string[: found.start(1)], found.string[found.end(1) :]
        self.path.write_text(before + "".join(f"{line}\n" for line in lines) + after, "utf-8")

    def put_row(self, table: str, cells: Sequence[object]) -> None:
        """It replaces the row that starts with the same cell, or else comes last."""
        rows = {line.split(" | ")[0]: line for line in self.lines(table)}
        rows[f"| {cells[0]}"] = row = f"| {' | '.join(map(str, cells))} |"
        self.write(table, list(rows.values()))
        print(row, flush=True)

    def clear_rows(self, table: str) -> None:
        self.write(table, self.lines(table)[:2])

    def _find(self, name: str) -> re.Match[str]:
        found = re.search(rf"<!-- {name} -->\n((?:.+\n)*)", self.path.read_text("utf-8"))
        if not found:
            sys.exit(f"{self.path} has no line <!-- {name} -->. Start from docs/speed.md.")
        return found
