"""Nothing declared is dropped: what an input holds is used, or else listed as left out."""

from collections.abc import Sequence

from qiemamba.progress import note
from qiemamba.wording import listed


def leave_out(what: str, names: Sequence[object]) -> None:
    """List parts of an input that are not used, if there are any.

    `what` says what they are and why they go, as in "bands that the header marks as bad".
    """
    if names:
        note(f"Left out {what}: {listed(names)}.")
