"""`--help` without the Python types that Typer would show for flags and arguments.

Typer has no setting that hides an argument's type, so its method `display_type_rich` is replaced.
Should that method go, the type shows again and nothing else changes.
"""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

from qiemamba.cli.options import SELDOM


def _without_types(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        if isinstance(parameter, TyperArgument):  # whose name says what it is
            parameter.metavar = str(parameter.name).upper()
            vars(parameter)["display_type_rich"] = lambda ctx: None
        elif parameter.is_flag:
            parameter.metavar = ""
    return parameters


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        parameters = _without_types(super().get_params(ctx))
        return sorted(parameters, key=lambda parameter: parameter.rich_help_panel == SELDOM)


class Program(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))
