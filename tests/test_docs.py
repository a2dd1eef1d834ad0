"""The manual's examples run, and its reference pages match the code.

Run this file to rewrite those pages.
"""

import re
import shlex
import tomllib
from dataclasses import fields

import pytest
import typer
from helpers import ROOT

from qiemamba import Settings
from qiemamba.classifier.configuration import READ_BY_ALL
from qiemamba.cli import app
from qiemamba.models.catalogue import MODELS
from qiemamba.models.qie_paper import PRESETS
from qiemamba.settings import NetworkSettings, ProtocolSettings, TrainingSettings

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
STUDIES = ("compare", "tune", "reproduce")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def commands_in(page):
    text = "".join(blocks(page, "bash")).replace("\\\n", " ")
    lines = (shlex.split(line, comments=True) for line in text.splitlines())
    return [words[1:] for words in lines if words[:1] == ["qiemamba"]]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def option_rows(command):
    return [
        [
            f"`{p.opts[0] if p.opts[0][0] == '-' else p.name.upper()}`",
            p.help + " Required." * p.required,
        ]
        for p in command.params
    ]


def commands_page():
    text = "# Commands\n\n`--version` prints the version, and `--install-completion` sets up "
    text += "your shell.\n"
    commands = typer.main.get_command(app).commands
    for name, command in commands.items():
        rows = option_rows(command)
        shared = [row for row in rows if name in STUDIES and row in option_rows(commands["train"])]
        own = [row for row in rows if row not in shared]
        text += f"\n## {name}\n\n{command.help}\n\n{table(['Option', 'Meaning'], own)}"
        if shared:
            flags = ", ".join(flag for flag, _ in shared)
            text += f"\nIt also takes these options of [`train`](#train): {flags}.\n"
    return text


SETTINGS_INTRODUCTION = """\
# Settings

Give any of these hyperparameters, and `model`, in a TOML file with `--config`, or by name in
Python. A run's own `config.toml` is such a file.

```toml
model = "qie"
window = 7
folds = 5
```

A setting's value comes from the last of these that gives one:

1. The model's own defaults.
2. Its gentler defaults for fine-tuning, under `--from`.
3. The file.
4. A flag.

If `--model` differs from the file's model, only the file's protocol and time limits apply, and a
note lists the rest.

A setting that would have no effect is refused, unless it is at the model's default. That is one
which the model or its `variant` does not read, or a change to the network under `--from`. Your own
network reads `heights` and the training settings. In `compare`, each model takes the settings that
it reads, from flags or from a file that names no model.
"""


def settings_page():
    def changes(values, base):
        return ", ".join(f"`{k}` {v}" for k, v in values.items() if v != getattr(base, k)) or "None"

    def readers(name):
        reading = [model for model in MODELS if name in MODELS[model].reads(Settings.of(model))]
        if name in READ_BY_ALL:
            return "All"
        if reading == [model for model in MODELS if MODELS[model].savable]:
            return "Every network"
        return ", ".join(f"`{model}`" for model in reading)

    def group(title, settings):
        rows = [
            [
                f"`{f.name}`",
                f"`{f.default!r}`",
                allowed.meaning,
                ", ".join(allowed.choices),
                readers(f.name),
            ]
            for f in fields(settings)
            for allowed in [f.metadata["allowed"]]
        ]
        header = ["Setting", "Default for `qie`", "Meaning", "Choices", "Read by"]
        return f"## {title}\n\n{settings.__doc__}\n\n{table(header, rows)}\n"

    models = [[f"`{name}`", changes(model.recipe, Settings)] for name, model in MODELS.items()]
    presets = [[f"`{name}`", changes(v, Settings.of("qie-paper"))] for name, v in PRESETS.items()]
    return (
        f"{SETTINGS_INTRODUCTION}\n"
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere_and_commands_parse(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not heading or heading in anchors(target)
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
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    contract = project["tool"]["importlinter"]["contracts"][0]
    assert drawn == [name for layer in contract["layers"][:0:-1] for name in layer.split(" | ")]


if __name__ == "__main__":
    for path, page in REFERENCE.items():
        (ROOT / path).write_text(page(), "utf-8")
