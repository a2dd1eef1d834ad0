"""A simulated stand of domed trees of two species."""

from dataclasses import dataclass

import numpy as np

SPECTRA = np.array(
    [np.linspace(2000, 1200, 12), np.linspace(500, 3000, 12), np.r_[[500] * 6, [3200] * 6]]
)


@dataclass(frozen=True)
class Stand:
    heights: np.ndarray
    cube: np.ndarray
    owner: np.ndarray  # each pixel's tree, from 1
    trees: np.ndarray  # (trees, 5): row, column, radius and height in metres, and species


def stand(rows=60, cols=84, pixel=1.0, seed=0, spacing=12):
    random = np.random.default_rng(seed)
    y, x = (np.indices((round(rows / pixel), round(cols / pixel))) + 0.5) * pixel
    heights, owner, trees = np.zeros(y.shape), np.zeros(y.shape, int), []
    for row in range(spacing // 2, rows, spacing):
        for col in range(spacing // 2, cols, spacing):
            radius, height = random.uniform(3, 5), random.uniform(10, 25)
            centre = np.add((row, col), random.uniform(-0.5, 0.5, 2))
            trees.append((*centre, radius, height, random.integers(1, 3)))
            out = np.hypot(y - centre[0], x - centre[1]) / radius
            dome = height * (1 - 0.35 * out**2) * (out < 1)
            owner[dome > heights] = len(trees)
            heights = np.maximum(heights, dome)
    trees = np.array(trees)
    cube = np.moveaxis(SPECTRA[np.r_[0, trees[:, 4].astype(int)][owner]], -1, 0)
    cube = cube + random.normal(0, 30, cube.shape)
    heights = np.abs(heights + random.normal(0, 0.05, heights.shape))
    return Stand(heights.astype("float32"), cube.astype("int16"), owner, trees)
