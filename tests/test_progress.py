"""Notes, progress and cancelling belong to a call, and the process is left as it was."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from qiemamba import Cancelled, Scene, Watch, train

UNTOUCHED = """
import logging, os, sys, warnings
import matplotlib.figure, numpy, rasterio, scipy.ndimage, scipy.optimize, scipy.special
import sklearn.svm, threadpoolctl, torch, torch._dynamo

def state():
    pools = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    return {
        "filters": list(warnings.filters), "path": list(sys.path),
        "threads": torch.get_num_threads(),
        "random": torch.get_rng_state().tolist(), "cudnn": torch.backends.cudnn.deterministic,
        "handlers": logging.getLogger("qiemamba").handlers[:], **pools,
    }

torch.set_num_threads(2)
torch.backends.cudnn.conv.fp32_precision = "ieee"
before = state()
import qiemamba
cube, labels = numpy.random.rand(5, 20, 30), numpy.arange(600).reshape(20, 30) // 300 + 1
cube.flags.writeable = False
classifier = qiemamba.train(cube, labels, split="none", max_steps=2, out="run")
qiemamba.load("run").predict(cube, "map.tif", applicability=True)
after = state()
print(*(key for key in before if before[key] != after[key]))
"""


def test_the_library_leaves_the_process_as_it_found_it(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", UNTOUCHED], capture_output=True, text=True, cwd=tmp_path
    )
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, "", "")


def test_two_calls_at_once_give_their_own_results_and_notes(world):
    def run(rise):
        with Watch() as watch:
            scene = Scene.open(world.cube, world.heights + rise)
            classifier = train(scene, world.truth, split="none", max_steps=8, seed=rise)
            return classifier.key, classifier.predict(scene).read().tolist(), watch.notes

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(run, (0, 300)))
    assert together == [run(0), run(300)]
    assert ["surface model" in " ".join(notes) for *_, notes in together] == [False, True]


def test_a_call_reports_its_progress_and_can_be_cancelled(world, tmp_path):
    steps = []

    def follow(step, done, total):
        steps.append((step, done, total))
        if (step, done) == ("Training", 3):
            watch.cancel()

    with Watch(on_progress=follow) as watch, pytest.raises(Cancelled):
        train(world.scene, world.labels, max_steps=50, out=tmp_path / "run")
    assert steps[-1] == ("Training", 3, 50) and not list(tmp_path.iterdir())
