"""The manual's examples run, and its reference pages match the code.

Run this file to rewrite those pages.
"""

import re
import shlex
import tomllib
from dataclasses import fields

import pytest
import typer
from helpers import ROOT, command

from qiemamba import Settings
from qiemamba.cli import app
from qiemamba.models.catalogue import MODELS
from qiemamba.models.qie_paper import PRESETS
from qiemamba.settings import NetworkSettings, ProtocolSettings, TrainingSettings

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def commands_in(page):
    text = "".join(blocks(page, "bash")).replace("\\\n", " ")
    lines = (shlex.split(line, comments=True) for line in text.splitlines())
    return [words[1:] for words in lines if words[:1] == ["qiemamba"]]


def table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def commands_page():
    text = "# Commands\n\n`--version` prints the version, and `--install-completion` sets up "
    text += "your shell.\n"
    for name, subcommand in typer.main.get_command(app).commands.items():
        rows = [
            [
                f"`{p.opts[0] if p.opts[0][0] == '-' else p.name.upper()}`",
                p.help + " Required." * p.required,
            ]
            for p in subcommand.params
        ]
        text += f"\n## {name}\n\n{subcommand.help}\n\n{table(['Option', 'Meaning'], rows)}"
    return text


def settings_page():
    def changes(values, base):
        return ", ".join(f"`{k}` {v}" for k, v in values.items() if v != getattr(base, k)) or "None"

    def group(title, settings):
        rows = [
            [f"`{f.name}`", f"`{f.default!r}`", allowed.meaning, ", ".join(allowed.choices)]
            for f in fields(settings)
            for allowed in [f.metadata["allowed"]]
        ]
        header = ["Setting", "Default for `qie`", "Meaning", "Choices"]
        return f"## {title}\n\n{settings.__doc__}\n\n{table(header, rows)}\n"

    models = [[f"`{name}`", changes(model.recipe, Settings)] for name, model in MODELS.items()]
    presets = [[f"`{name}`", changes(v, Settings.of("qie-paper"))] for name, v in PRESETS.items()]
    return (
        "# Settings\n\nGive any of these, and `model`, in a TOML file with `--config`, or by name "
        "in Python.\nEach of these overrules those before it: the model's own defaults, its "
        "gentler ones under `--from`,\nthe file, and flags. If `--model` differs from the file's, "
        "only the file's protocol and time limits apply.\n\n"
        f"{group('Protocol', ProtocolSettings)}{group('Network', NetworkSettings)}"
        f"{group('Training', TrainingSettings)}"
        f"## Each model's own defaults\n\n{table(['Model', 'Changes'], models)}\n"
        "## Presets of `qie-paper`\n\nGive one's name to `--config`.\n\n"
        f"{table(['Preset', 'Changes'], presets)}"
    )


REFERENCE = {"docs/commands.md": commands_page, "docs/settings.md": settings_page}


@pytest.mark.parametrize("page", REFERENCE)
def test_reference_pages_are_current(page):
    assert (ROOT / page).read_text("utf-8") == REFERENCE[page]()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()
    for name, *arguments in commands_in(page):
        assert typer.main.get_command(app).commands[name].make_context(name, arguments).params


def test_the_picture_of_the_source_is_its_listing_in_the_order_of_imports():
    (picture,) = blocks("CONTRIBUTING.md", "text")
    drawn = [
        line.split()[0].rstrip("/").removesuffix(".py")
        for line in picture.splitlines()
        if line[:1].strip()
    ]
    listed = {path.stem for path in (ROOT / "src/qiemamba").iterdir() if path.name[0] != "_"}
    assert set(drawn) == listed - {"py"}
    (contract,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"][
        "contracts"
    ]
    assert drawn == [name for layer in contract["layers"][:0:-1] for name in layer.split(" | ")]


def test_the_examples_run(tmp_path, monkeypatch):
    """Commands on the demo's files are run. Those on files that only the reader has are parsed."""
    lines = [line for page in PAGES for line in commands_in(page) if "demo" in " ".join(line)]
    for line in sorted(dict.fromkeys(map(tuple, lines)), key=lambda line: line[0] != "demo"):
        done = command(*line, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert line[0] != "demo" or (
            "simulated" in done.stdout and "$ qiemamba train" in done.stdout
        )
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks("docs/python.md", "python")), {})
    assert (tmp_path / "maps/simulated_hsi.tif").exists()


if __name__ == "__main__":
    for path, page in REFERENCE.items():
        (ROOT / path).write_text(page(), "utf-8")
