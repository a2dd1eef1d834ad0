"""The model file: safetensors, with JSON texts and a checksum. Nothing in it is executed."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from qiemamba.classifier.migrations import FORMAT_VERSION, Saved, migrate, version_of
from qiemamba.errors import InputError, reading

FIRST_WITH_CHECKSUM = 3


def encode(saved: Saved) -> bytes:
    metadata = {key: json.dumps(value) for key, value in saved.described.items()}
    metadata["format_version"] = str(FORMAT_VERSION)
    checksum = _checksum(metadata, saved.tensors)
    return safetensors.numpy.save(saved.tensors, metadata | {"checksum": checksum})


def read(path: Path) -> Saved:
    """The file's contents, checked and in the present format."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give a folder that `qiemamba train` wrote.")
    with reading(path, "a qiemamba model"), safetensors.safe_open(path, "np") as file:
        metadata = file.metadata() or {}
        version = version_of(metadata.get("format_version"), path)
        tensors = {name: file.get_tensor(name).copy() for name in file.keys()}  # noqa: SIM118
        stated = metadata.pop("checksum", None)
        if version >= FIRST_WITH_CHECKSUM and stated != _checksum(metadata, tensors):
            raise damaged(path, "its checksum does not match")
        del metadata["format_version"]
        described = {key: json.loads(text) for key, text in metadata.items()}
        saved = Saved(described, tensors, version=version)
        # An infinity that a checksum vouches for was meant, as in a user's attention mask.
        is_faulty = np.isnan if stated else lambda tensor: ~np.isfinite(tensor)
        if any(is_faulty(tensor).any() for tensor in tensors.values()):
            raise damaged(path, "some of its weights are not numbers")
        migrate(saved, version)
        return saved


def part_of(tensors: Mapping[str, np.ndarray], part: str) -> dict[str, np.ndarray]:
    """The tensors that are named `part.NAME`, by that name."""
    prefix = f"{part}."
    return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}


@contextmanager
def undamaged(path: Path, unless: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Blame the file if its contents do not fit together, `unless` the error is of this kind."""
    try:
        yield
    except unless:
        raise
    except (InputError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path, str(error).splitlines()[0].rstrip(".:")) from error


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged or was edited: {cause}. Copy it again, or train again.")


def _checksum(metadata: dict[str, str], tensors: dict[str, np.ndarray]) -> str:
    total = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        total.update(f"{name} torch.{tensor.dtype} {list(tensor.shape)}".encode())
        total.update(tensor.tobytes())
    return f"sha256:{total.hexdigest()}"
