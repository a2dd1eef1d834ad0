"""The command, as users meet it."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import command, read, write_tif
from PIL import Image

import qiemamba
from qiemamba.cli import app
from qiemamba.errors import QiemambaError, import_extra


def test_version_and_help_are_light():
    assert command("--version").stdout.strip() == f"qiemamba {qiemamba.__version__}"
    assert "--install-completion" in command("--help").stdout
    for name, heavy in (
        ("cli", {"torch", "rasterio"}),
        ("api.inspect", {"torch"}),
        ("api.evaluate", {"torch"}),
    ):
        code = f"import sys, qiemamba.{name}; print(*sys.modules)"
        assert not heavy & set(
            subprocess.check_output([sys.executable, "-c", code], text=True).split()
        )


def test_json_output_is_only_json(world, tmp_path):
    files = "--hsi", world.hsi, "--lidar", world.lidar, "--labels", world.labels
    seen = json.loads(command("inspect", *files, "--json", "--picture", tmp_path / "a.png").stdout)
    assert [row["pixels"] for row in seen["classes"]] == np.bincount(world.truth.ravel())[
        1:
    ].tolist()
    assert seen["hsi"]["wavelength_nm"] == world.wavelengths
    assert seen["offset_px"] == pytest.approx([0, 0], abs=0.5)
    assert (
        "Took 0 to mean unlabelled." in seen["notes"] and Image.open(tmp_path / "a.png").width > 500
    )
    perfect = write_tif(tmp_path / "perfect.tif", world.truth)
    assert json.loads(command("evaluate", perfect, *files[-2:], "--json").stdout)["kappa"] == 1
    shape = "--bands", 144, "--lidar-bands", 1, "--classes", 15
    assert json.loads(command("models", *shape, "--json").stdout)["cnn1d"]["parameters"] == 65_955


def test_bad_input_gets_one_message_and_writes_nothing(world, tmp_path):
    (junk := tmp_path / "junk.tif").write_text("not an image")
    empty, few = (
        write_tif(tmp_path / "empty.tif", 0 * world.truth),
        write_tif(tmp_path / "few.tif", world.cube[:9]),
    )
    training = "train", "--out", tmp_path / "out", "--hsi"
    cases = {
        "missing.tif does not exist": (
            *training,
            tmp_path / "missing.tif",
            "--labels",
            world.labels,
        ),
        "junk.tif cannot be read": (*training, junk, "--labels", world.labels),
        "empty.tif has no labelled pixel": (*training, world.hsi, "--labels", empty),
        "few.tif has 9 bands": ("predict", world.run, *training[1:], few, "--lidar", world.lidar),
    }
    for message, arguments in cases.items():
        done = command(*arguments)
        assert done.returncode == 1 and "Traceback" not in done.stderr
        assert message in done.stderr.splitlines()[-1]
        assert not (tmp_path / "out").exists()


def test_the_command_repeats_the_library(world, tmp_path):
    scene, run = ("--hsi", world.hsi, "--lidar", world.lidar), tmp_path / "run"
    command(
        "train",
        *scene,
        "--labels",
        world.labels,
        "--config",
        world.run / "config.toml",
        "--out",
        run,
    )
    assert (
        "Mapped 6,912 pixels" in command("predict", run, *scene, "--out", tmp_path / "m.tif").stdout
    )
    np.testing.assert_array_equal(read(tmp_path / "m.tif"), world.expected)


@pytest.mark.parametrize(
    ("has_pip", "start"),
    [(True, '"my python" -m pip install'), (False, 'uv pip install --python "my python"')],
)
def test_a_missing_extra_names_its_packages_and_this_python(tmp_path, monkeypatch, has_pip, start):
    (installed := tmp_path / "qiemamba-1.dist-info").mkdir()
    needs = ["numpy>=2", "s3fs; extra == 's3'", "a[b]>=1; extra == 'onnx'", 'c; extra == "onnx"']
    (installed / "METADATA").write_text("".join(f"Requires-Dist: {need}\n" for need in needs))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.executable", "my python")
    monkeypatch.setattr("qiemamba.errors.ON_WINDOWS", True)
    monkeypatch.setattr("qiemamba.errors.find_spec", lambda name: has_pip)
    with pytest.raises(QiemambaError) as raised:
        import_extra("no_such_module", "onnx")
    assert str(raised.value).endswith(f'Run: {start} "a[b]>=1" c')


def test_a_glob_of_two_files_reaches_the_command_whole(world, tmp_path):
    """On Windows, Typer would expand it, since no shell does."""
    for name in ("été 1.tif", "été 2.tif"):
        write_tif(tmp_path / "les données" / name, world.cube)
    home = os.environ | {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
    cubes = "~/les données/été *.tif"
    picture = "~/a.png" if os.name == "nt" else tmp_path / "a.png"  # elsewhere a shell expands it
    done = command("inspect", "--hsi", cubes, "--picture", picture, "--json", env=home)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["hsi"]["files"] == 2 and (tmp_path / "a.png").exists()


def test_redirected_output_keeps_its_accents():
    assert "Łódź forêt.tif does not exist" in command("inspect", "--hsi", "Łódź forêt.tif").stderr


def test_the_demo_replaces_only_what_the_last_demo_left(tmp_path):
    from qiemamba.cli.commands.demo import run_demo

    commands = []
    for _ in range(2):
        run_demo(tmp_path, False, commands.append)
    assert ["--overwrite" in arguments for arguments in commands] == [False, False, True, True]
    (tmp_path / "map.tif").write_text("mine")
    with pytest.raises(QiemambaError, match="--overwrite"):
        run_demo(tmp_path, False, commands.append)


def test_a_repeated_option_gives_all_of_its_files(world, tmp_path, capsys):
    top = np.arange(len(world.truth))[:, None] < 30
    halves = [
        write_tif(tmp_path / name, world.truth * part)
        for name, part in (("a.tif", top), ("b.tif", ~top))
    ]
    labels = [f"--labels={half}" for half in halves]
    app(["evaluate", str(world.labels), *labels, "--json"], standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["pixels"] == (world.truth > 0).sum()
    with pytest.raises(QiemambaError, match="cannot have hints of their own"):
        qiemamba.Scene.open([f"{world.hsi}#scale=2", world.hsi])


def test_help_follows_the_job_and_shows_no_python_types(capsys):
    app(["--help"], standalone_mode=False)
    listed = re.findall(r"^\W+ ([a-z]+)  ", capsys.readouterr().out, re.M)
    job = "inspect suggest label train predict trees change finish sample evaluate explain compare"
    assert f"demo qgis {job} tune reproduce" in " ".join(listed)
    for words in ([], *([name] for name in listed)):
        app([*words, "--help"], standalone_mode=False)
        assert not re.search(r"<(bool|str|int|float|list|path)", capsys.readouterr().out)


def test_a_plain_predict_imports_none_of_the_slow_libraries(world, tmp_path):
    inputs = "--hsi", world.hsi, "--lidar", world.lidar, "--out", tmp_path / "map.tif"
    line = sys.executable, "-X", "importtime", "-m", "qiemamba", "predict", world.run, *inputs
    line += "--device", "cpu"
    listing = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"\| +(scipy\.\w+|\w+)", listing))
    assert "rasterio" in imported and "torch" not in imported
    assert not imported & {"scipy.sparse", "scipy.special", "sklearn", "matplotlib", "pyogrio"}
