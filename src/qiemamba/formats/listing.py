"""From a path, folder, glob, archive or address to the files that it means."""

import glob
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath

from qiemamba.errors import ON_WINDOWS, InputError
from qiemamba.formats.archives import ARCHIVES, is_archive, unpacked
from qiemamba.formats.files import File, LocalFile
from qiemamba.formats.remote import RemoteFile, is_address
from qiemamba.formats.servers import Absent, server_for
from qiemamba.rules.declared import leave_out
from qiemamba.wording import listed

ENVI_DATA = ("", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".bin", ".envi", ".hyspex")
MOSAIC = "mosaic.vrt"
PICTURES = {".png", ".bmp", ".gif"}
PHOTOGRAPHS = {".jpg", ".jpeg", ".webp"}
UNREAD_RASTERS = {".ecw", ".sid", ".hdf", ".crf"}
ESRI_GRID_HEADER = "hdr.adf"
USUAL = (".tif", ".hdr", ".h5", ".nc", ".mat", ".npy", ".vrt", ".laz", ".gpkg", ".shp", ".csv")
ZARR_INDEXES = ("zarr.json", ".zmetadata", ".zgroup", ".zarray")
ARCHIVE_END = re.compile(rf"({'|'.join(map(re.escape, ARCHIVES))})(?=[/\\].)", re.IGNORECASE)


def list_files(pattern: str, suffixes: Collection[str]) -> list[File]:
    """In a folder, glob or archive, only files with these suffixes count."""
    wanted = _Wanted(suffixes)
    outer, inner = _split_at_archive(pattern)
    named = _on_server(outer, wanted) if is_address(outer) else _on_disk(outer, wanted)
    found = []
    for file in named:
        found += wanted.members(file, inner) if is_archive(file.name) else [file]
    if len(found) > 1:  # the mosaic beside a folder's maps would count them all twice
        found = [file for file in found if file.basename != MOSAIC] or found
    if not found:
        exists = named or os.path.isdir(os.path.expanduser(pattern))
        endings = listed(sorted(suffixes, key=lambda end: (end not in USUAL, end)), len(USUAL))
        raise InputError(
            f"{pattern} {'holds no usable file' if exists else 'does not exist'}. Give a file, or "
            f"a folder, zip or quoted glob of files that end in {endings}."
        )
    return found


def _split_at_archive(pattern: str) -> tuple[str, str]:
    """`a.zip/*.tif` is the archive `a.zip` and the pattern `*.tif` inside it."""
    if not is_address(pattern) and os.path.exists(pattern):
        return pattern, ""
    location, mark, query = pattern.partition("?") if is_address(pattern) else (pattern, "", "")
    for ending in ARCHIVE_END.finditer(location):
        archive, inner = location[: ending.end()], location[ending.end() + 1 :]
        if not os.path.isdir(archive):
            return archive + mark + query, inner
    return pattern, ""


@dataclass(frozen=True)
class _Wanted:
    suffixes: Collection[str]

    def among(self, paths: Iterable[Path]) -> list[Path]:
        """The usable files or, if there are none, the archives."""
        visible = sorted(path for path in paths if not path.name.startswith("."))
        usable = [path for path in visible if self._is_file(path) or self.is_data_set(path)]
        if usable:
            others = set(self.other_images(visible)).difference(usable)
            leave_out("images of other formats", sorted(path.name for path in others))
        return usable or [path for path in visible if is_archive(path.name) and path.is_file()]

    def other_images(self, paths: Iterable[Path]) -> list[Path]:
        """Images that are read only where there is nothing else, since most are previews."""
        suffixes = PICTURES | PHOTOGRAPHS | UNREAD_RASTERS if self.takes_rasters else ()
        return sorted(p for p in paths if p.suffix.lower() in suffixes and not _is_litter(p.name))

    @property
    def takes_rasters(self) -> bool:
        return ".tif" in self.suffixes

    def in_folder(self, folder: Path) -> list[Path]:
        """A folder's usable files or, failing those, the ones of a product folder inside it."""
        if folder.suffix == ".SAFE":  # Sentinel-2 keeps its bands four folders down
            return self._under(folder)
        content = [path for path in folder.iterdir() if not _is_litter(path.name)]
        folders = sorted(path for path in content if path.is_dir() and not path.is_symlink())
        if found := self.among(content):
            skipped = [path.name for path in folders if path not in found and self._has_files(path)]
            leave_out(f"folders inside {folder.name} (a glob with ** takes them)", skipped)
            return found
        products = [path for path in folders if path.suffix == ".SAFE" or len(folders) == 1]
        further_down = [path for product in products for path in self.in_folder(product)]
        return further_down or self.other_images(content)

    def members(self, archive: File, pattern: str) -> list[File]:
        places, pattern = unpacked(archive), PurePath(pattern).as_posix()
        if pattern in places and places[pattern].is_file():
            paths = [places[pattern]]
        else:
            matches = [pattern] if pattern in places else _matching(places.keys() - {"."}, pattern)
            paths = [path for match in matches for path in self._under(places[match])]
        names = {path: PurePosixPath(archive.basename, name) for name, path in places.items()}
        start = archive.name.removesuffix(archive.basename)
        return [LocalFile.of(path, f"{start}{names[path]}", archive) for path in paths]

    def is_data_set(self, path: Path) -> bool:
        """Whether this is a folder that stands for one file."""
        if not path.is_dir():
            return False
        if self.takes_rasters and (path / ESRI_GRID_HEADER).is_file():
            return True
        is_zarr = ".zarr" in self.suffixes and any((path / n).is_file() for n in ZARR_INDEXES)
        folder_formats = {".crf", *{".gdb", ".zarr"}.intersection(self.suffixes)}
        return is_zarr or path.suffix.lower() in folder_formats

    def _has_files(self, folder: Path) -> bool:
        return any(path.suffix.lower() in self.suffixes for path in folder.glob("*"))

    def _under(self, path: Path) -> list[Path]:
        if _is_litter(path.name):
            return []
        if self._is_file(path) or self.is_data_set(path):
            return [path]
        children = sorted(path.iterdir()) if path.is_dir() else []
        return [found for child in children for found in self._under(child)]

    def _is_file(self, path: Path) -> bool:
        if path.suffix.lower() in self.suffixes:
            return path.is_file()
        if self.takes_rasters and path.suffix.lower() in PICTURES | PHOTOGRAPHS:
            return _has_world_file(path)
        if ".hdr" not in self.suffixes or path.suffix.lower() not in ENVI_DATA:
            return False
        headers = (path.with_suffix(".hdr"), Path(f"{path}.hdr"))
        return path.is_file() and any(header.exists() for header in headers)


def _matching(names: Iterable[str], pattern: str) -> list[str]:
    from fsspec.utils import glob_translate  # slow to import

    pattern = re.sub(r"(?<=[^/])\*\*+|\*\*+(?=[^/])", "*", pattern)  # `**` within a name is `*`
    expression = re.compile(glob_translate(pattern), re.IGNORECASE if ON_WINDOWS else 0)
    return sorted(filter(expression.match, names))


def _has_world_file(picture: Path) -> bool:
    """Whether `a.jpg` has `a.jgw`, `a.jpgw` or `a.wld`, and is not just a preview of `a.tif`."""
    suffix = picture.suffix
    endings = (f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld")
    spellings = (spelling for end in endings for spelling in (end.lower(), end.upper()))
    is_placed = any(picture.with_suffix(spelling).is_file() for spelling in spellings)
    return is_placed and not picture.with_suffix(".tif").exists()


def _product_folder(path: Path) -> Path:
    """The folder of images that a product's index file stands for. Any other path is itself."""
    if re.fullmatch(r"MTD_MSIL(1C|2A)\.xml|manifest\.safe", path.name) and path.is_file():
        return path.absolute().parent
    is_of_snap = path.suffix == ".dim" and path.with_suffix(".data").is_dir()
    return path.with_suffix(".data") if is_of_snap else path


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _on_disk(pattern: str, wanted: _Wanted) -> list[File]:
    path = _product_folder(Path(os.path.expanduser(pattern)))
    if os.path.isfile(path) or (os.path.isdir(path) and wanted.is_data_set(path)):
        return [LocalFile.of(path)]
    try:
        if path.is_dir():
            paths = wanted.in_folder(path)
        else:
            matches = [Path(match) for match in glob.iglob(str(path), recursive=True)]
            in_folders = (wanted.in_folder(match) for match in matches if match.is_dir())
            paths = wanted.among(matches) or [path for found in in_folders for path in found]
            if not paths and not glob.has_magic(path.suffix or "*"):  # the suffix was asked for
                paths = [match for match in matches if match.is_file()]
    except OSError as error:
        raise InputError(f"{pattern} cannot be listed: {error}. Check the path.") from error
    return [LocalFile.of(path) for path in paths]


def _on_server(address: str, wanted: _Wanted) -> list[File]:
    """The files that an address means. A Zarr store is no file, so its index stands for it."""
    location, mark, query = address.partition("?")
    if location.lower().rstrip("/").endswith(".zarr"):
        for index in ZARR_INDEXES:
            try:
                return [RemoteFile.of(f"{location.rstrip('/')}/{index}{mark}{query}")]
            except Absent:
                continue
    try:
        return [RemoteFile.of(address)]
    except Absent:
        pattern = address if glob.has_magic(address) else f"{address.rstrip('/')}/*"
        names = server_for(address).listing(pattern)
        usable = [name for name in names if PurePath(name).suffix.lower() in wanted.suffixes]
        usable = usable or list(filter(is_archive, names))
        if not usable:
            raise
        return [RemoteFile.of(name) for name in usable]
