"""Each public name is typed and documented, its examples run, and results are alike.

The public names are the package's, and those members of its classes that docs/api.rst lists.
"""

import contextlib
import doctest
import inspect
import json
import re
import shutil
import typing
from dataclasses import fields, is_dataclass

import numpy as np
import pytest
import scipy.io
from helpers import ROOT, linked, simulated, write_tif
from matplotlib import pyplot

import qiemamba
from qiemamba import Result
from qiemamba.api.simulation import write_scenes
from qiemamba.research.datasets import CONTEST

REFERENCE = (ROOT / "docs/api.rst").read_text("utf-8")
MEMBERS = {
    f"{owner}.{member}"
    for owner, members in re.findall(r":: (\w+).*\n +:members: (.*)", REFERENCE)
    for member in members.split(", ")
}
PUBLIC = sorted({*qiemamba.__all__, *MEMBERS})
BUILT_BY_USERS = ("Source", "Watch")


def named(name):
    owner, _, member = name.partition(".")
    found = getattr(qiemamba, owner)
    if member:
        found = inspect.getattr_static(found, member)
    for wrapped in ("fget", "func", "__func__"):  # a property, a cached one, a class method
        found = getattr(found, wrapped, found)
    return found


def annotations(found):
    if inspect.isclass(found):
        own = fields(found) if is_dataclass(found) else ()
        return {field.name: field.type for field in own if not field.name.startswith("_")}
    signature = inspect.signature(found)
    given = {name: p.annotation for name, p in signature.parameters.items()}
    given = {name: value for name, value in given.items() if name not in ("self", "cls")}
    return given | {"return": signature.return_annotation}


def is_untyped(annotation):
    if isinstance(annotation, str):
        return bool(re.search(r"\bAny\b", annotation))
    if isinstance(annotation, list):  # the arguments of a callable
        return any(map(is_untyped, annotation))
    parts = typing.get_args(annotation)
    return annotation in (typing.Any, inspect.Parameter.empty) or any(map(is_untyped, parts))


def test_any_is_found_at_any_depth():
    assert all(map(is_untyped, [typing.Any, "Any | None", list[dict[str, typing.Any]] | None]))
    assert not any(map(is_untyped, ["AnyPath", dict[str, int]]))


@pytest.mark.parametrize("name", PUBLIC)
def test_nothing_public_is_typed_any(name):
    assert not [key for key, value in annotations(named(name)).items() if is_untyped(value)]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_has_every_parameter_and_an_example(name):
    found = named(name)
    text = inspect.cleandoc(found.__doc__ or "")
    words, _, example = text.partition(">>>")
    assert words and example
    if inspect.isclass(found) and name not in BUILT_BY_USERS:
        return
    headings = ", ".join(re.findall(r"^(\w+(?:, \w+)*)(?: : .*)?\n +\S", words, re.M)).split(", ")
    described = {*headings, *re.findall(r"`(\w+)`", words), "self", "cls"}
    parameters = [key for key in inspect.signature(found).parameters if not key.startswith("_")]
    assert not set(parameters) - described


@pytest.mark.parametrize("name", PUBLIC)
def test_the_package_describes_the_options_that_others_point_to(name):
    text = inspect.cleandoc(named(name).__doc__)
    pointing = re.findall(r"^(\w+(?:, \w+)*)\n +See `help\(qiemamba\)`", text, re.M)
    shared = ", ".join(re.findall(r"^(\w+(?:, \w+)*)\n +\S", qiemamba.__doc__, re.M))
    assert {key for line in pointing for key in line.split(", ")} <= {*shared.split(", ")}


def test_the_reference_lists_all_that_is_public():
    listed = re.findall(r"auto(?:class|function|exception):: (\w+)(?:\(.*\))?$", REFERENCE, re.M)
    assert sorted(listed) == sorted(qiemamba.__all__)


def test_the_members_that_the_manual_names_are_in_the_reference():
    named = re.findall(r"`([A-Z]\w+)\.([a-z_]+)", (ROOT / "docs/python.md").read_text("utf-8"))
    assert {f"{owner}.{member}" for owner, member in named if owner in qiemamba.__all__} <= MEMBERS


def run_examples(text, name, names):
    """Gives the names as the examples leave them."""
    test = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    assert runner.run(test, clear_globs=False).failed == 0
    return test.globs


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The demo's files, a simulated stand-in for a benchmark, and the package's own example."""
    folder = tmp_path_factory.mktemp("examples")
    (folder / "demo/wood").mkdir(parents=True)
    write_scenes(folder / "demo")
    cube, heights, truth = simulated(36, 48)
    write_tif(folder / f"data/{CONTEST}CASI.tif", cube)
    write_tif(folder / f"data/{CONTEST}LiDAR.tif", heights)
    for name, side in {"TRLabel": np.arange(48) < 24, "TSLabel": np.arange(48) >= 24}.items():
        scipy.io.savemat(folder / f"data/{name}.mat", {name: truth * side})
    with contextlib.chdir(folder):
        return folder, run_examples(qiemamba.__doc__, "qiemamba", {})


@pytest.fixture
def names(shared, tmp_path, monkeypatch):
    """What the package's example defines, in a new folder with its files."""
    folder, names = shared
    for name in ("demo", "data"):
        if not linked(tmp_path / name, folder / name):
            shutil.copytree(folder / name, tmp_path / name, copy_function=shutil.copy)
    monkeypatch.chdir(tmp_path)
    yield names
    pyplot.close("all")


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_run(name, names):
    run_examples(inspect.getdoc(named(name)), name, names)


RESULTS = [
    "qiemamba.inspect(scene, labels)",
    "qiemamba.inspect(classifier)",
    "qiemamba.inspect(mapped)",
    "qiemamba.suggest(scene, count=3)",
    "classifier",
    "classifier.metrics",
    "mapped",
    "crowns",
    "qiemamba.finish(mapped, 'patches.gpkg', min_area=50)",
    "qiemamba.change(mapped, after=qiemamba.finish(mapped, min_area=50))",
    "qiemamba.sample(mapped, 50)",
    "qiemamba.evaluate(mapped)",
    "qiemamba.compare(scene, labels, 'forest', seeds=1, quick=True, train_per_class=5)",
    "qiemamba.evaluate(mapped, labels, zones='demo/simulated_districts.gpkg')",
]


@pytest.mark.parametrize("call", RESULTS)
def test_results_are_alike(call, names):
    result = eval(call, names)
    assert isinstance(result, Result)
    assert type(result.data) is dict and json.loads(json.dumps(result.data)) == result.data
    first = result.summary().splitlines()[0]
    assert first in repr(result) and first in str(result) and "<p>" in result._repr_html_()
    for header, *rows in result.tables():
        assert rows and all(len(row) == len(header) for row in rows)
        assert header[0] in str(result)
