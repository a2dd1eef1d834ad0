"""How `--help` shows each option: the word that stands for its value, and its panel."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

VALUES = {
    "FILES": "hsi lidar labels test_labels",
    "FILE": "mask polygons zones legend config",
    "PATH": "out confidence sets probabilities applicability heights_out",
    "FILE.gpkg": "polygons_out",
    "FILE.html": "report",
    "FILE.png": "picture",
    "FOLDER": "data",
    "RUN": "start_from",
    "COLUMN": "label_field group_field zone_field",
    "NAME": "model benchmark device",
    "KIND": "split heights",
    "SHIFT": "offset",
    "HOW": "match",
    "N": "count seed seeds epochs folds train_per_class workers bands lidar_bands classes groups",
    "SHARE": "train_fraction",
    "METRES": "min_height cell_size",
    "M2": "min_area",
    "PIXELS": "tile_size",
    "SECONDS": "max_seconds",
    "ADDRESS": "scheduler",
}
PANELS = {
    "The scene": "hsi lidar extra heights offset match",
    "Holding labels out": "test_labels group_field split train_fraction train_per_class folds",
    "A benchmark, in place of files": "benchmark data official",
    "Further outputs": (
        "confidence sets probabilities applicability polygons polygons_out heights_out"
    ),
    "Where it runs": "device workers scheduler tile_size",
}


def _by_option(table: dict[str, str]) -> dict[str, str]:
    return {name: word for word, names in table.items() for name in names.split()}


def _described(parameters: list[Any]) -> list[Any]:
    """In place of the Python types that Typer would show. A flag takes no value."""
    values, panels = _by_option(VALUES), _by_option(PANELS)
    for parameter in parameters:
        parameter.rich_help_panel = panels.get(parameter.name)
        if isinstance(parameter, TyperArgument):  # whose name says what it is
            vars(parameter)["display_type_rich"] = lambda ctx: None
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
        elif parameter.metavar is None:
            parameter.metavar = values.get(parameter.name, parameter.name.upper())
    return parameters


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _described(super().get_params(ctx))


class Program(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _described(super().get_params(ctx))
