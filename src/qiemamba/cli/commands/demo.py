"""`qiemamba demo`: a simulated scene, and the commands that take it to a map."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from qiemamba.cli import options as o
from qiemamba.errors import for_shell
from qiemamba.guard import claim, write_text
from qiemamba.mapping.writing.seals import Receipt, read_sealed_json, sealed_json

RESULTS = ("run", "map.tif", "confidence.tif")
RECEIPT = ".demo"  # lists what the last demo left, which a new one may then replace
ITS_FILES = ("simulated_*", "later/*", "coarse/*", "wood/*", "run/*", "map.*", "confidence.*")


def demo(
    context: typer.Context,
    out: Annotated[Path, o.option("FOLDER/", "A folder for its files.")] = Path("demo"),
    overwrite: o.Overwrite = False,
) -> None:
    """Simulate a small scene, then train on it and map it."""
    program = context.find_root().command
    run_demo(out, overwrite, lambda arguments: program.main(arguments, standalone_mode=False))


def run_demo(folder: Path, overwrite: bool, command: Callable[[list[str]], object]) -> None:
    from qiemamba.api.simulation import CHM, FILES, HSI, LABELS, write_scenes

    last = read_sealed_json(folder / RECEIPT)
    overwrite = overwrite or bool(last and all(map(Receipt(folder, last).covers, _files(folder))))
    run, map_file, confidence = (str(folder / name) for name in RESULTS)
    with claim([folder / name for name in (*FILES, *RESULTS[1:])], overwrite=overwrite):
        write_scenes(folder)
    hsi, lidar, labels = (str(folder / name) for name in (HSI, CHM, LABELS))
    print(f"Wrote simulated scenes to {folder}. Their scores say nothing about real data.")
    scene = ["--hsi", hsi, "--lidar", lidar]
    for arguments in (
        ["train", *scene, "--labels", labels, "--label-field", "cover", "--out", run],
        ["predict", run, *scene, "--out", map_file, "--confidence", confidence],
    ):
        if overwrite:
            arguments.append("--overwrite")
        print(f"\n$ qiemamba {for_shell(*arguments)}", flush=True)
        command(arguments)
    left = {path.relative_to(folder).as_posix(): path.read_bytes() for path in _files(folder)}
    write_text(folder / RECEIPT, sealed_json(Receipt(folder).with_files(left).checksums).decode())
    print(f"\nThe data is simulated. Open {Path(run) / 'report.html'} in a browser.")


def _files(folder: Path) -> list[Path]:
    return [path for pattern in ITS_FILES for path in folder.glob(pattern) if path.is_file()]
