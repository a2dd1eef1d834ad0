"""The model file: safetensors, with JSON texts and a checksum. Nothing in it is executed."""

import hashlib
import json
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from qiemamba.classifier.migrations import FORMAT_VERSION, Saved, migrate, version_of
from qiemamba.errors import InputError, reading

FIRST_WITH_CHECKSUM = 3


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
        described = {key: json.loads(text) for key, text in metadata.items()}
        saved = Saved(described, tensors, version=version)
        # An infinity that a checksum vouches for was meant, as in a user's attention mask.
        is_faulty = torch.isnan if stated else lambda tensor: ~tensor.isfinite()
        if any(is_faulty(tensor).any() for tensor in tensors.values()):
            raise damaged(path, "some of its weights are not numbers")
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
