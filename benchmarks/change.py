"""How well `change` finds change, on real and simulated pairs of dates, and what it costs.

    python benchmarks/change.py DATA

Settings were chosen on the pairs marked "tuned", with other planted changes. The rest were not
run until then. The peer maps the new date with the old model, and compares the two maps.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import rasterio
import scenes
import two_dates
from affine import Affine
from keeping import print_table, with_spread

import qiemamba

SEEDS = (10, 11, 12)
PAIRS = {
    "Slovenia, dates 2 to 3 (tuned)": ("slovenia", "date_2", "date_3"),
    "Slovenia, dates 3 to 2": ("slovenia", "date_3", "date_2"),
    "Chiapas, 1999 to 2002 (tuned)": ("chiapas", "1999", "2002"),
    "Chiapas, 2002 to 1999": ("chiapas", "2002", "1999"),
    "NEON, 2018 to 2019 (tuned)": ("neon_years", "2018", "2019"),
    "NEON, 2017 to 2018": ("neon_years", "2017", "2018"),
    "NEON, 2019 to 2017": ("neon_years", "2019", "2017"),
    "MUUFL, simulated (tuned)": ("muufl",),
    "IDTReeS, simulated (tuned)": ("idtrees",),
    "Berlin HyMap, simulated": ("berlin",),
}


def write(path: Path, values: np.ndarray, pixel_m: float, shift=(0, 0)) -> Path:
    values = values.reshape(-1, *values.shape[-2:])
    place = scenes.TRANSFORM @ Affine.scale(pixel_m) @ Affine.translation(*shift[::-1])
    layout = "GTiff", *values.shape[:0:-1], len(values), scenes.CRS, place, values.dtype
    with rasterio.open(path, "w", *layout) as file:
        file.write(values)
    return path


def opened(folder: Path, name: str, date: two_dates.Date, *place) -> qiemamba.Scene:
    cube = write(folder / f"{name}.tif", date.cube, *place)
    if date.heights is None:
        return qiemamba.Scene.open(cube)
    heights = write(folder / f"{name}_chm.tif", date.heights.astype("float32"), *place)
    return qiemamba.Scene.open(cube, heights)


def percent(chosen: np.ndarray) -> float:
    return round(100 * float(np.mean(chosen)), 2)


def found(change: np.ndarray, truth: np.ndarray) -> list[float]:
    """F1, and the share of unchanged ground that is called changed, where the dates compare."""
    called, truth = change[change > 0] > 1, truth[change > 0]
    f1 = 200 * (called & truth).sum() / max(called.sum() + truth.sum(), 1)
    return [round(float(f1), 2), percent(called[~truth])]


def trial(data: Path, name: str, seed: int) -> dict:
    place, *dates = PAIRS[name]
    pair = two_dates.real(data, place, *dates) if dates else two_dates.simulated(data, place, seed)
    labels, pixel_m = two_dates.training_labels(pair.before.reference, seed), pair.pixel_m
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        before = opened(folder, "before", pair.before, pixel_m)
        taught = write(folder / "labels.tif", labels, pixel_m)
        model = qiemamba.train(before, taught, split="none", seed=seed)
        old = model.predict(before)
        # Chiapas has few labels, so there the old map says where one class lies.
        ground = old.read() if place == "chiapas" else pair.before.reference * (old.read() > 0)
        altered = two_dates.planted(pair, ground, seed, felled=place == "idtrees")
        ours, theirs = [], []
        for index, date in enumerate((pair.after, altered.after)):
            # A simulated flight has other bands and a shift, which the old model is spared.
            flown = date if dates else two_dates.with_half_the_bands(date)
            after = opened(folder, f"after{index}", flown, pixel_m, pair.shift)
            ours.append(qiemamba.change(old, before_hsi=before, hsi=after, map_out=True))
            theirs.append(model.predict(opened(folder, f"spared{index}", date, pixel_m)))
        assert ours[0].shift_px == ours[1].shift_px == pair.shift
        peer = qiemamba.change(old, after=theirs[1], min_area=3.5 * pixel_m**2).read()
    same, changed = (one.read() for one in ours)

    def right(mapped: qiemamba.Map, date: two_dates.Date) -> float:
        """On labels that trained nothing, where both dates can be seen."""
        scored = (labels == 0) & (date.reference > 0) & (pair.before.reference > 0) & (same > 0)
        return percent((mapped.read() == date.reference)[scored & (pair.after.reference > 0)])

    return {
        "ours": found(changed, altered.changed),
        "peer": found(peer * (changed > 0), altered.changed),
        "unchanged": percent(same[same > 0] > 1),
        "accuracy": [
            right(old, pair.before),
            *(right(one, pair.after) for one in (ours[0].new_map, theirs[0])),
            *(right(one, altered.after) for one in (ours[1].new_map, theirs[1])),
        ],
    }


def accuracy(data: Path) -> None:
    changes, maps = [], []
    for name in PAIRS:
        runs = [trial(data, name, seed) for seed in SEEDS]
        ours, peer, same, right = (
            np.array([run[key] for run in runs]).reshape(len(runs), -1)
            for key in ("ours", "peer", "unchanged", "accuracy")
        )
        columns = ours[:, :1], peer[:, :1], ours[:, 1:], peer[:, 1:], same
        changes.append([name, *map(with_spread, columns)])
        maps.append([name, *(with_spread(column[:, None]) for column in right.T)])
    scores = ["F1", "F1, two maps", "False change", "False change, two maps"]
    print_table(["Pair", *scores, "Called changed, none planted"], changes)
    both = ["New map", "Old model"]
    print_table(["Pair", "Old map", *both, *(f"{name}, planted" for name in both)], maps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    accuracy(parser.parse_args().data)
