"""How Sphinx builds the manual as a site. `make docs` runs it.

Its source is the whole repository, so that the pages link to each other, and to the README and the
changelog, by the same paths as on GitHub.
"""

import re
from pathlib import Path

from sphinx.application import Sphinx

import qiemamba

project = "qiemamba"
release = qiemamba.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**"]
exclude_patterns = [".*", "build", "docs/site"]
myst_heading_anchors = 4
smartquotes = False  # they would turn --flag into a dash, and curl the quotes of "auto"

default_role = "py:obj"  # `Map` in a docstring is a link, and any other name is code
add_module_names = False
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # spelt out, the unions of inputs would bury the parameters' names
napoleon_attr_annotations = False
napoleon_use_param = False  # parameters that share a description stay on one line

html_theme = "furo"
html_title = f"qiemamba {release}"
html_static_path = ["site/style.css"]
html_css_files = ["style.css"]
html_extra_path = ["site/index.html"]
html_search_scorer = str(Path(__file__).parent / "site/ranking.js")
html_copy_source = False
html_show_copyright = False
copybutton_exclude = ".linenos, .gp, .go"


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """Put the site's menu in its first page, whose own text must stay plain Markdown."""
    if page == root_doc:
        menu = Path(app.confdir, "site/navigation.md")
        app.env.note_dependency(menu)
        source[0] += "\n" + menu.read_text("utf-8")


def link_to_the_manual(
    app: Sphinx, kind: str, name: str, thing: object, options: object, lines: list[str]
) -> None:
    """Turn a docstring's mentions of `help(qiemamba)` and of docs/PAGE.md into links."""
    shared = ":ref:`the shared parameters <shared-parameters>`"
    lines[:] = [line.replace("`help(qiemamba)`", shared) for line in lines]
    lines[:] = [re.sub(r"(docs/[\w/-]+)\.md", r":doc:`/\1`", line) for line in lines]


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("autodoc-process-docstring", link_to_the_manual)
