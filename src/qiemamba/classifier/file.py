"""The model file: safetensors, with JSON texts and a checksum. Nothing in it is executed."""

import hashlib
import json
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from qiemamba.classifier.migrations import FORMAT_VERSION, Saved, migrate, version_of
from qiemamba.errors import InputError, reading

MODEL_FILE = "model.safetensors"
FIRST_WITH_CHECKSUM = 3
MOST_ZEROS = 256  # in a row, in a trained matrix; a page of a disk holds 1,024 numbers


def encode(saved: Saved) -> bytes:
    metadata = {key: json.dumps(value) for key, value in saved.described.items()}
    metadata["format_version"] = str(FORMAT_VERSION)
    checksum = _checksum(metadata, saved.tensors)
    return safetensors.torch.save(saved.tensors, metadata | {"checksum": checksum})


def read(path: Path) -> Saved:
    """The file's contents, checked and in the present format."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give a folder that `qiemamba train` wrote.")
    with reading(path, "a qiemamba model"), safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        version = version_of(metadata.get("format_version"), path)
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        stated = metadata.pop("checksum", None)
        if version >= FIRST_WITH_CHECKSUM and stated != _checksum(metadata, tensors):
            raise damaged(path, "its checksum does not match")
        del metadata["format_version"]
        saved = Saved({key: json.loads(text) for key, text in metadata.items()}, tensors)
        # An infinity that a checksum vouches for was meant, as in a user's attention mask.
        is_faulty = torch.isnan if stated else lambda tensor: ~tensor.isfinite()
        if any(is_faulty(tensor).any() for tensor in tensors.values()):
            raise damaged(path, "some of its weights are not numbers")
        if version < FIRST_WITH_CHECKSUM and _has_blank_stretch(saved):
            raise damaged(path, "a stretch of its weights is all zeros")
        migrate(saved, version)
        return saved


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged or was edited: {cause}. Copy it again, or train again.")


def _checksum(metadata: dict[str, str], tensors: dict[str, Tensor]) -> str:
    total = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        total.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        total.update(tensor.numpy().tobytes())
    return f"sha256:{total.hexdigest()}"


def _has_blank_stretch(saved: Saved) -> bool:
    """The one sign of a lost page in a file that has no checksum: zeros where none can be."""
    tensors, settings = saved.tensors, saved.described["settings"]
    never_blank = [tensor for name, tensor in tensors.items() if name.endswith("running_var")]
    never_blank += tensors.get("applicability.prototypes", ())
    if "preparation.hsi.gain" in tensors and "preparation.classes" in tensors:
        in_use = tensors["preparation.hsi.gain"][1:] != 0
        never_blank += tensors["preparation.axes"][1:][in_use]
    if not all(tensor.any() for tensor in never_blank):
        return True
    if settings["optimiser"] in ("adam", "sgd") and settings["weight_decay"]:
        return False  # decay inside the gradient can take unused weights to exactly zero
    matrices = (t for name, t in tensors.items() if t.ndim > 1 and name.startswith("network."))
    return any(_longest_zeros(matrix) > MOST_ZEROS for matrix in matrices)


def _longest_zeros(tensor: Tensor) -> int:
    others = np.flatnonzero(np.r_[True, tensor.numpy().ravel() != 0, True])
    return int(np.diff(others).max()) - 1
