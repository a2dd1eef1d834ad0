"""The pool that suggestions are chosen from: all of a small scene, a spread of a large one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from qiemamba.errors import InputError
from qiemamba.geo.grid import Window
from qiemamba.labels.classes import Classes
from qiemamba.labels.pixels import Labels
from qiemamba.progress import track
from qiemamba.scene.mask import Mask
from qiemamba.scene.view import Block, View
from qiemamba.training.active_learning.window_cache import WindowCache
from qiemamba.training.fitting.squares import Square

SIDE = 20
PIECE_SIDE = 12 * SIDE
MOST_SQUARES = 200
MOST_PIXELS = 40_000
ENOUGH_TRIES = 2000  # of squares, once something is found in a scene that is nearly all nodata
UNKNOWN = Classes.from_names(["unknown"])


class Spot(NamedTuple):
    """A square that has yet to be read, and which of its pixels may be suggested."""

    tile: int
    window: Window
    allowed: np.ndarray  # (SIDE, SIDE)


@dataclass(frozen=True, eq=False)
class Candidates:
    """The unlabelled pool of active learning."""

    squares: list[Square]
    pixels: Labels  # where the squares' wanted pixels lie, in their order

    @classmethod
    def draw(
        cls, blocks: WindowCache, mask: Mask | None = None, min_height: float = 0, seed: int = 0
    ) -> "Candidates":
        view, random = blocks.view, np.random.default_rng(seed)
        with_data = _on_data(blocks, _spread(view, mask, random), min_height)
        spots = list(islice(with_data, MOST_SQUARES))
        if not spots:
            inside = " inside the mask" if mask else ""
            above = f" at or above {min_height:g} m" if min_height else ""
            raise InputError(
                f"{view.name} has no pixel with data{inside}{above}. "
                "Allow more ground, or check the scene with `qiemamba inspect`."
            )
        share = MOST_PIXELS / sum(spot.allowed.sum() for spot in spots)
        squares = []
        for tile, window, allowed in spots:
            block = blocks.read(tile, window)
            assert block is not None
            kept = allowed & (random.random(allowed.shape) < share)
            squares.append(Square.wanting(tile, window, block, kept))
        tiles, rows, cols = np.concatenate([square.places for square in squares], axis=1)
        return cls(squares, Labels(view.name, UNKNOWN, view.tiles, tiles, rows, cols, 0 * rows))


def standing(block: Block, min_height: float) -> np.ndarray:
    """The block's valid pixels, less any that are lower than `min_height`."""
    if not min_height:
        return block.valid
    halo = (block.lidar.shape[1] - len(block.valid)) // 2
    heights = block.lidar[0][Window(halo, halo, *block.valid.shape).slices]
    return block.valid & (heights >= min_height)


def _on_data(blocks: WindowCache, spots: Iterator[Spot], min_height: float) -> Iterator[Spot]:
    found = False
    for tries, (tile, window, allowed) in enumerate(track(spots, "Reading the scene")):
        block = blocks.read(tile, window)
        if block is not None:
            allowed = allowed & standing(block, min_height)
            if allowed.any():
                found = True
                yield Spot(tile, window, allowed)
        if found and tries >= ENOUGH_TRIES:
            return


def _spread(view: View, mask: Mask | None, random: np.random.Generator) -> Iterator[Spot]:
    """Squares from all over the scene, whose pieces take turns to give a few each."""
    pieces = [
        _spots_in(view, index, piece, mask, random)
        for index, tile in enumerate(view.tiles)
        for piece in tile.grid.window.pieces(PIECE_SIDE, PIECE_SIDE)
    ]
    pieces = [pieces[index] for index in random.permutation(len(pieces))]
    a_turn = math.ceil(MOST_SQUARES / 2 / len(pieces))
    while pieces:
        unspent = []
        for piece in pieces:
            spots = list(islice(piece, a_turn))
            yield from spots
            if len(spots) == a_turn:
                unspent.append(piece)
        pieces = unspent


def _spots_in(
    view: View, tile: int, piece: Window, mask: Mask | None, random: np.random.Generator
) -> Iterator[Spot]:
    """A piece's squares in random order. All are of one size, even at the tile's edge."""
    inside = np.broadcast_to(True, (piece.rows, piece.cols))
    if mask:
        inside = mask.read(view.tiles[tile].grid.part(piece))
    windows = list(piece.pieces(SIDE, SIDE)) if inside.any() else []
    for index in random.permutation(len(windows)):
        window, allowed = windows[index], np.zeros((SIDE, SIDE), bool)
        allowed[: window.rows, : window.cols] = inside[window.within(piece)]
        if allowed.any():
            yield Spot(tile, window._replace(rows=SIDE, cols=SIDE), allowed)
