"""A user's own model: finding it by the name that they give, and declaring it.

Only a name that the caller gave may reach `resolve`. One that was read from a file never does.
"""

import inspect
import pkgutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, cast

from torch import nn

from qiemamba.cache import digest
from qiemamba.errors import InputError
from qiemamba.models.declaration import PLAIN_RECIPE, TRAINING, Declaration, Shape
from qiemamba.models.user_estimator import ScikitClassifier, Unfitted, is_estimator
from qiemamba.models.user_network import Factory as Factory
from qiemamba.models.user_network import UserNetwork, UsersFault, users_code
from qiemamba.settings import NetworkSettings
from qiemamba.wording import without_home

GivenModel = str | Factory | ScikitClassifier  # what a caller may give as a model
OwnModel = Factory | Unfitted

FORMS = "FILE.py:Class or package.module:Class"
_IMPORTING = threading.RLock()  # sys.path belongs to the whole process


def is_own(model: GivenModel) -> bool:
    """Whether this is a user's model, or the name of their network. None of ours has a colon."""
    return callable(model) or is_estimator(model) or ":" in str(model)


def own_model(model: GivenModel) -> OwnModel | None:
    """What builds the model that a caller gave, or None if that is the name of one of ours."""
    if is_estimator(model):
        return Unfitted.of(model)
    return resolve(cast("str | Factory", model)) if is_own(model) else None


@dataclass(frozen=True)
class Imported:
    """A factory that was found by name. A worker that is sent one finds it by that name too."""

    name: str
    working_folder: Path
    folder: Path  # where its own imports are looked for
    __wrapped__: Factory

    def __call__(self, *counts: int, **options: Any) -> nn.Module:
        with _importing_from(self.folder):
            return self.__wrapped__(*counts, **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _imported, (self.name, self.working_folder)

    def __deepcopy__(self, memo: object) -> "Imported":
        return self


def resolve(network: str | Factory) -> Factory:
    """The factory that `FILE.py:Class` or `package.module:Class` names. A factory is itself.

    A file can import those beside it, and a module may lie in the working folder.
    """
    return network if callable(network) else _imported(str(network).strip(), Path.cwd())


def _imported(name: str, working_folder: Path) -> Imported:
    place, _, attribute = name.rpartition(":")
    if not place or not all(part.isidentifier() for part in attribute.split(".")):
        raise InputError(f"{name!r} does not name a network. Write {FORMS}.")
    is_file = place.endswith(".py")
    path = (working_folder / Path(place).expanduser()).resolve()
    if is_file and not path.is_file():
        raise InputError(f"Cannot import {name}: {path} does not exist. Write {FORMS}.")
    folder = path.parent if is_file else working_folder
    with _importing_from(folder), users_code(f"Cannot import {name}", f"Mend it, or write {FORMS}"):
        found = _run(path) if is_file else pkgutil.resolve_name(f"{place}:")
    for part in attribute.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise InputError(f"Cannot import {name}: {place} has no class {attribute}. Check the name.")
    return Imported(name, working_folder, folder, found)


def _run(path: Path) -> Any:
    """Run a file as a module, under a name that hides no other. An edited file is run again."""
    source = path.read_bytes()
    name = f"qiemamba_user_{digest(str(path), source)}"
    if name not in sys.modules:
        spec = spec_from_file_location(name, path)
        assert spec
        module = sys.modules[name] = module_from_spec(spec)
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    with _IMPORTING:
        before = list(sys.path)
        sys.path.insert(0, str(folder))
        try:
            yield
        finally:
            sys.path[:] = before


def name_of(factory: OwnModel) -> str:
    """The value of the setting `model`. For a network, `resolve` finds it by this name."""
    if isinstance(factory, Unfitted):
        return factory.name
    if isinstance(factory, Imported):
        return without_home(factory.name)
    named = factory if hasattr(factory, "__name__") else type(factory)
    script = getattr(sys.modules["__main__"], "__file__", None)
    place = Path(script).name if named.__module__ == "__main__" and script else named.__module__
    return f"{place}:{named.__name__}"


def declare(name: str, own: OwnModel) -> Declaration:
    return own.declared_as(name) if isinstance(own, Unfitted) else _declare_network(name, own)


def _declare_network(name: str, factory: Factory) -> Declaration:
    """Its inputs are scaled to [0, 1]. It takes extra sources if it is built with `extra_bands`."""
    if isinstance(inspect.unwrap(factory), nn.Module):
        raise UsersFault(f"{name} is already built. Give its class, or a function that builds it.")
    with users_code(f"{name} does not build a network", f"Write {FORMS}"):
        parameters = inspect.signature(factory).parameters

    def build(shape: Shape, _: NetworkSettings) -> UserNetwork:
        return UserNetwork(name, factory, shape)

    return Declaration(
        name,
        name,
        build,
        reads=lambda _: TRAINING,
        recipe=PLAIN_RECIPE,
        takes_extra="extra_bands" in parameters,
        needs_every_source=True,
    )
