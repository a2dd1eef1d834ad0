"""Columns that say a feature's class in other words, as a scientific name does beside its code.

A change of class leaves them as they are, so the page points out that they disagree.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

MOSTLY = 0.9  # of the rows hold their class's usual value, since some may have been changed already


def usual_values(classes: Sequence[str | None], cells: Sequence[Any]) -> dict[str, Any]:
    """Each class's value in a column. Empty unless the column has one of its own for each class."""
    pairs = Counter(pair for pair in zip(classes, cells, strict=True) if None not in pair)
    usual: dict[Any, Any] = {}
    for (name, cell), _ in pairs.most_common():
        usual.setdefault(name, cell)
    repeats = 1 < len(usual) <= pairs.total() / 2
    is_distinct = len(set(usual.values())) == len(usual)
    agreeing = sum(pairs[pair] for pair in usual.items())
    return usual if repeats and is_distinct and agreeing >= MOSTLY * pairs.total() else {}
