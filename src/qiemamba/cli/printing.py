"""How results are shown in the terminal."""

import json

from qiemamba.rules.result import Result


def show(result: Result, *ending: str, as_json: bool = False) -> None:
    """Print a result, and then the lines of `ending`, which say where its files are."""
    if as_json:
        print_json(result.data)
    else:
        print(result, *ending, sep="\n")


def print_json(data: object) -> None:
    print(json.dumps(data, indent=1, allow_nan=False))
