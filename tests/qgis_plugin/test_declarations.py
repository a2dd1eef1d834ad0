"""What the plugin is built from. These tests need no QGIS."""

import ast
import json
import sys
import zipfile

import pytest
from helpers import ROOT

import qiemamba
from qiemamba.qgis_plugin.declarations import everyday_commands

COMMANDS = {command["name"]: command["options"] for command in everyday_commands()}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_says_what_it_takes(command):
    """If not, choose its word as `cli.options.option` describes."""
    options = {option["name"]: option for option in COMMANDS[command]}
    for name, option in options.items():
        assert option["kind"], name
        assert option["kind"] == "output" or not name.endswith(("OUT", "REPORT")), name
        assert option["kind"] != "choice" or len(option["choices"]) > 1, name
        assert option["layer"] is None or options[option["layer"]]["kind"] in ("layer", "edited")


def test_common_options_come_first():
    common = [option["name"] for option in COMMANDS["predict"] if not option["advanced"]]
    assert common == ["RUN", "HSI", "LIDAR", "MASK", "OUT", "MIN_HEIGHT", "OVERWRITE"]
    columns = {option["name"]: option["layer"] for option in COMMANDS["trees"] if option["layer"]}
    assert columns.items() >= {"ZONE_FIELD": "ZONES", "ESTIMATE": "LABELS"}.items()


def test_the_plugin_needs_only_qgis_and_python_3_9():
    for file in (ROOT / "src/qiemamba/qgis_plugin/in_qgis").glob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text("utf-8"), feature_version=(3, 9))))
        modules = [
            name.name for node in nodes if isinstance(node, ast.Import) for name in node.names
        ]
        modules += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and not n.level]
        assert {name.split(".")[0] for name in modules} <= {"qgis", *sys.stdlib_module_names}


def test_the_zip_records_places_but_no_secret_and_replaces_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PROJ_DATA", "proj")
    monkeypatch.setenv("GDAL_HTTP_USERPWD", "me:hunter2")
    text = zipfile.Path(qiemamba.qgis("a.zip").path, "qiemamba_qgis/installation.json").read_text()
    assert json.loads(text)["environment"]["PROJ_DATA"] == str(tmp_path / "proj")
    assert "hunter2" not in text
    for name, cause in {"a.zip": "--overwrite", "a.tar": "must end in .zip"}.items():
        with pytest.raises(qiemamba.OutputError, match=cause):
            qiemamba.qgis(name)
