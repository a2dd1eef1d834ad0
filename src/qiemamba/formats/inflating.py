"""Deflate, which most cubes are delivered in, decoded without Python's lock or a library's."""

from typing import BinaryIO

import numpy as np
from isal import igzip_lib

STEP_BYTES = 2**19  # stays in the processor's cache


def inflate(stream: BinaryIO, out: np.ndarray, least_bytes: int | None = None) -> None:
    """Fill the contiguous `out` from the zlib data that starts at the stream's position.

    The data must end with its checksum, after all of `out` or else after `least_bytes`.
    """
    decoder = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
    flat, filled = out.reshape(-1).view("uint8"), 0
    while not decoder.eof:
        data = b""
        if decoder.needs_input and not (data := stream.read(min(STEP_BYTES, out.nbytes + 64))):
            raise ValueError("a compressed block is cut short")
        piece = np.frombuffer(decoder.decompress(data, 2 * STEP_BYTES), "uint8")
        if filled + len(piece) > len(flat):
            raise ValueError("a compressed block holds too many values")
        flat[filled : filled + len(piece)] = piece
        filled += len(piece)
    if filled < (least_bytes or len(flat)):
        raise ValueError("a compressed block holds too few values")
