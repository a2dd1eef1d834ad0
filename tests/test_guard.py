"""The guard that every output goes through."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import linked

from qiemamba.call import one_call
from qiemamba.errors import OutputError
from qiemamba.guard import claim, finished, protect, write_text

HOLDER = """
import pathlib, sys
from qiemamba.guard import claim, finished
with claim([path := pathlib.Path(sys.argv[1])]), finished(path) as partial:
    partial.write_text("theirs")
    print(flush=True)
    input()
"""


def write(path, text="new", inputs=(), overwrite=False):
    with one_call():
        protect(inputs)
        with claim([path], overwrite):
            write_text(path, text)


def holder(path):
    """Another process, stopped half-way through writing `path`."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", HOLDER, path], **pipes)
    process.stdout.readline()
    return process


@pytest.mark.parametrize("name", ["m.tif", "m.tif.aux.xml", "m.tif.ovr"])
def test_a_file_or_its_sidecar_goes_only_with_overwrite(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(OutputError, match=f"{name} exists.*--overwrite"):
        write(tmp_path / "m.tif")
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_text() == "mine"
    write(tmp_path / "m.tif", overwrite=True)
    assert os.listdir(tmp_path) == ["m.tif"] and (tmp_path / "m.tif").read_text() == "new"


def test_an_input_is_never_an_output_by_any_spelling(tmp_path):
    cube = tmp_path / "é.tif"
    cube.write_text("mine")
    (tmp_path / "hard.tif").hardlink_to(cube)
    names = ["É.TIF", "e\u0301.tif", "hard.tif", "x/../é.tif"]
    if linked(tmp_path / "soft.tif", cube) and linked(tmp_path / "here", tmp_path):
        names += ["soft.tif", "here/é.tif"]
    if os.name == "nt":
        names += ["é.tif.", "é.tif "]
    for name in names:
        with pytest.raises(OutputError, match="both an output and an input"):
            write(tmp_path / name, inputs=[cube], overwrite=True)
    assert cube.read_text() == "mine"


@pytest.mark.parametrize("other", ["A.tif", "a.tif/b.tif"])
def test_outputs_may_not_collide(tmp_path, other):
    paths = [tmp_path / "a.tif", tmp_path / other]
    with pytest.raises(OutputError, match="another output"), claim(paths):
        pass


def test_files_and_folders_are_not_mistaken(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="file is a file"):
        write(tmp_path / "file/deep/m.tif")
    with pytest.raises(OutputError, match="is a folder"):
        write(tmp_path, overwrite=True)


def test_a_file_that_appears_meanwhile_stays(tmp_path):
    path = tmp_path / "m.tif"
    with pytest.raises(OutputError, match="appeared"), claim([path]):
        path.write_text("mine")
        write_text(path, "new")
    assert os.listdir(tmp_path) == ["m.tif"] and path.read_text() == "mine"


@pytest.mark.skipif(os.name != "nt", reason="only Windows keeps an open file from being replaced")
def test_a_file_that_is_open_elsewhere_is_refused_before_the_work_unless_soon_closed(tmp_path):
    (path := tmp_path / "m.tif").write_text("mine")
    with path.open() as held:
        with pytest.raises(OutputError, match="open in a program"), claim([path], overwrite=True):
            pass
        assert held.read() == "mine"
        threading.Timer(0.1, held.close).start()
        write(path, overwrite=True)
    assert os.listdir(tmp_path) == ["m.tif"] and path.read_text() == "new"


def test_a_failed_call_leaves_nothing(tmp_path):
    paths = [tmp_path / "a/b/m.tif", tmp_path / "a/c/m.tif"]
    with pytest.raises(KeyboardInterrupt), claim(paths), finished(paths[0]) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert os.listdir(tmp_path) == []


def test_claims_nest_and_a_call_may_rewrite_its_own_file(tmp_path):
    path = tmp_path / "m.tif"
    with claim([path]):
        write(path, "first")
        write_text(path, "second")
    assert os.listdir(tmp_path) == ["m.tif"] and path.read_text() == "second"


def test_a_second_process_is_refused_only_the_same_name(tmp_path):
    with holder(tmp_path / "m.tif") as process:
        with pytest.raises(OutputError, match=r"m\.tif is being written by another call"):
            write(tmp_path / "m.tif", overwrite=True)
        write(tmp_path / "other.tif")
        process.communicate(b"\n")
    assert sorted(os.listdir(tmp_path)) == ["m.tif", "other.tif"]
    assert (tmp_path / "m.tif").read_text() == "theirs"


def test_a_killed_process_holds_nothing(tmp_path):
    with holder(tmp_path / "m.tif") as process:
        process.kill()
    write(tmp_path / "m.tif")
    assert os.listdir(tmp_path) == ["m.tif"]


def test_of_threads_that_ask_at_once_exactly_one_writes(tmp_path):
    start, path = threading.Barrier(4), tmp_path / "new/m.tif"

    def attempt(text):
        start.wait()
        write(path, text)
        return text

    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(attempt, text) for text in "abcd"]
    assert [call.result() for call in calls if not call.exception()] == [path.read_text()]
    assert sum(isinstance(call.exception(), OutputError) for call in calls) == 3
    assert os.listdir(path.parent) == ["m.tif"]
