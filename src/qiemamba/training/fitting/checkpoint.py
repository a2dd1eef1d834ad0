"""Keeping a training's state on disk, so that the same call resumes after an interruption."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from qiemamba.guard import finished

EVERY_SECONDS = 15.0


@dataclass
class Checkpoint:
    path: Path
    saved_at: float = 0.0  # seconds of training

    def load(self) -> dict[str, Any] | None:
        """The saved state, or None if there is none or it is damaged."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                intact = archive.testzip() is None
        except (OSError, zipfile.BadZipFile):
            return None
        return torch.load(self.path, "cpu", weights_only=True) if intact else None

    def is_due(self, seconds: float, last: bool) -> bool:
        """Whether to save now. A training too short for one checkpoint is simply done again."""
        return seconds > self.saved_at + EVERY_SECONDS or (last and self.saved_at > 0)

    def save(self, state: dict[str, Any], seconds: float) -> None:
        with finished(self.path) as partial:
            torch.save(state, partial)
        self.saved_at = seconds
