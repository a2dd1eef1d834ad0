"""pyogrio takes a path for an address, and cuts it at a ! or a ;. It would open another file."""

import glob
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pyogrio.util import vsi_path

T = TypeVar("T")
ADDRESS_MARKS = re.compile("[!;]")


def on_path(function: Callable[..., T], path: Path | str, *arguments: Any, **options: Any) -> T:
    """Call one of pyogrio's functions on a path, through links if it would be misread."""
    if not ADDRESS_MARKS.search(str(path)) or vsi_path(path) == str(path):
        return function(path, *arguments, **options)
    file = Path(path).absolute()
    sidecars = file.parent.glob(f"{glob.escape(file.stem)}.*")
    with tempfile.TemporaryDirectory() as folder:
        links = {own: Path(folder, ADDRESS_MARKS.sub("_", own.name)) for own in (file, *sidecars)}
        for own, link in links.items():
            link.symlink_to(own)
        return function(links[file], *arguments, **options)
