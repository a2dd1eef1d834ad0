"""Results look alike: each gives its findings in words, as tables and as data."""

import io
import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TypeAlias

from qiemamba.wording import html_table

Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"
Data = dict[str, Json]
WIDTH_WITHOUT_TERMINAL = 160


class Table(list[list[str]]):
    """A list of `rows` of text, with the header first. It prints as a table, under its `title`.

    If it holds `numbers`, all columns but the first are aligned to the right.

    >>> header, *rows = mapped.tables()[0]
    >>> header
    ['Class', 'Code', 'Pixels']
    """

    def __init__(
        self, rows: Iterable[Sequence[str]], title: str = "", numbers: bool = True
    ) -> None:
        super().__init__(map(list, rows))
        self.title, self.numbers = title, numbers

    def __str__(self) -> str:
        from rich import box, console, table, text

        drawn, (header, *rows) = table.Table(box=box.SIMPLE_HEAD, pad_edge=False), self
        for index, name in enumerate(header):
            is_number = index > 0 and self.numbers
            drawn.add_column(
                text.Text(name), justify="right" if is_number else "left", overflow="fold"
            )
        for row in rows:
            drawn.add_row(*map(text.Text, row))
        width, file = shutil.get_terminal_size((WIDTH_WITHOUT_TERMINAL, 0)).columns, io.StringIO()
        console.Console(file=file, width=width, color_system=None, force_jupyter=False).print(drawn)
        return "\n".join(filter(None, [self.title, file.getvalue().removesuffix("\n")]))

    def _repr_html_(self) -> str:
        return (f"<h4>{escape(self.title)}</h4>" if self.title else "") + html_table(self)


class Result(ABC):
    """What every function returns. `print` shows what the command does, and so does a notebook.

    >>> isinstance(mapped, qiemamba.Result), isinstance(classifier, qiemamba.Result)
    (True, True)
    """

    @abstractmethod
    def summary(self) -> str:
        """Return the findings in a few lines, with whatever they must not be quoted without.

        >>> mapped.summary()
        'Mapped ... pixels; ...'
        """

    def tables(self) -> list[Table]:
        """Return the findings as tables of text, for people. Some results have none.

        >>> [table[0] for table in mapped.tables()]
        [['Class', 'Code', 'Pixels']]
        """
        return []

    @property
    def data(self) -> Data:
        """The findings as plain JSON values, for programs. It is what `--json` prints.

        >>> mapped.data["nodata_pixels"]
        0
        """
        return json.loads(json.dumps(self._data(), allow_nan=False))

    @abstractmethod
    def _data(self) -> Mapping[str, object]:
        """The values of `data`, which copies them."""

    def __str__(self) -> str:
        return "\n".join([*map(str, self.tables()), self.summary()])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({' '.join(self.summary().splitlines())})"

    def _repr_html_(self) -> str:
        words = (f"<p>{escape(line)}</p>" for line in self.summary().splitlines())
        return "".join([*words, *(table._repr_html_() for table in self.tables())])
