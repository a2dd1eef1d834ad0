"""A table as booktabs LaTeX, in which users' text stays text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

SPELT = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",  # at the start of a row, these two would be read as part of the line break
    "*": "{*}",
    "±": r"$\pm$",
}


class Cell(NamedTuple):
    text: str
    best: bool = False


def escaped(text: str) -> str:
    spelt = _one_line(text).translate(str.maketrans(SPELT))
    return re.sub(r"-(?=-)", "-{}", spelt)  # two hyphens would become a dash


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def table(name: str, caption: str, rows: Sequence[Sequence[Cell]], comments: Sequence[str]) -> str:
    """A float for `\\input`, shrunk if it is wider than the line. `rows` has a header first."""
    header, *body = (" & ".join(map(_cell, row)) + r" \\" for row in rows)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        *(f"% {_one_line(comment)}" for comment in comments),
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escaped(caption)}}}",
        rf"\label{{tab:{name}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _cell(cell: Cell) -> str:
    text = re.sub(r"^-(?=\d)", "$-$", escaped(cell.text))
    return rf"\textbf{{{text}}}" if cell.best else text
