"""Zip and tar files, and the cache that they are unpacked into."""

import io
import os
import tarfile
import zipfile

import numpy as np
import pytest
from formats.products import PRODUCTS
from helpers import simulated, whole, write_envi, write_tif

from qiemamba import Scene
from qiemamba.cache import cached_folder
from qiemamba.errors import InputError
from qiemamba.formats.listing import list_files

CUBE, HEIGHTS, _ = simulated(9, 13, 5)


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


@pytest.fixture
def tif(tmp_path, monkeypatch):
    monkeypatch.setenv("QIEMAMBA_CACHE", str(tmp_path / "cache"))
    return write_tif(tmp_path / "loose" / "a.tif", CUBE).read_bytes()


def test_members_are_found_at_any_depth_or_chosen_by_name(tmp_path, tif):
    chm = write_tif(tmp_path / "loose" / "chm.tif", HEIGHTS).read_bytes()
    both = tmp_path / "both.zip"
    both.write_bytes(zipped({"x/a.tif": tif, "x/chm.tif": chm, "__MACOSX/x/a.tif": b"litter"}))
    for hsi, lidar in (("/x/a.tif", "/*/chm*"), ("#a.tif", "#chm")):
        scene = Scene.open(f"{both}{hsi}", f"{both}{lidar}")
        assert (whole(scene)[0] == CUBE).all() and (whole(scene)[1] == HEIGHTS).all()
        assert scene.tiles[0].name == f"{both}/x/a.tif" and set(scene.files) == {both}


def test_a_zip_inside_a_tar_inside_a_folder_opens(tmp_path, tif):
    header = write_envi(tmp_path / "loose" / "b", CUBE)
    inner = {"b": header.with_suffix("").read_bytes(), "b.hdr": header.read_bytes()}
    (tmp_path / "loose" / "inner.ZIP").write_bytes(zipped(inner))
    (tmp_path / "order").mkdir()
    with tarfile.open(tmp_path / "order" / "outer.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "loose" / "inner.ZIP", "products/inner.ZIP")
        link = tarfile.TarInfo("products/link.tif")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "loose" / "a.tif")
        archive.addfile(link)
    scene = Scene.open(tmp_path / "order")
    assert len(scene.tiles) == 1 and (whole(scene)[0] == CUBE).all()


@pytest.fixture
def as_on_windows(monkeypatch):
    monkeypatch.setattr("qiemamba.formats.archives.ON_WINDOWS", True)


def test_an_enmap_order_unpacks_to_paths_that_windows_allows(tmp_path, tif, as_on_windows):
    image = PRODUCTS["enmap"](tmp_path / "product").image
    product = image.name.removesuffix("-SPECTRAL_IMAGE.TIF")
    inner = zipped({f"{product}/{file.name}": file.read_bytes() for file in image.parent.iterdir()})
    folder = "dims_op_oc_oc-en_700000001_1/ENMAP.HSI.L2A"
    name = "ENMAP-HSI-L2ADT0000000001_01-2024-01-01T12:00:00.000_user_700000000_700000002.ZIP"
    (order := tmp_path / "order.zip").write_bytes(zipped({f"{folder}/{name}": inner}))
    plain = Scene.open(image)
    for inside in ("", f"/{folder}", f"/**/{product}/*IMAGE.TIF"):
        scene = Scene.open(f"{order}{inside}")
        np.testing.assert_array_equal(whole(scene)[0], whole(plain)[0])  # so it found its sidecars
        shown = f"{order}/{folder}/{name.replace(':', '_')}/{product}/{image.name}"
        assert [tile.name for tile in scene.tiles] == [shown]
    assert max(len(str(path)) for path in (tmp_path / "cache").rglob("*")) < 260


def test_names_that_windows_takes_for_drives_or_devices_stay_plain_files(
    tmp_path, tif, as_on_windows
):
    names = {"C:a.tif": "C_a.tif", "x./D:/b.tif": "x_/D_/b.tif", "aux.tif": "_aux.tif"}
    names["auxiliary.tif"] = "auxiliary.tif"
    (tmp_path / "a.zip").write_bytes(zipped(dict.fromkeys(names, tif)))
    for pattern, count in (("", 4), ("/**.tif", 3)):
        files = list_files(f"{tmp_path / 'a.zip'}{pattern}", {".tif"})
        assert len(files) == count
        for file in files:
            assert file.name.partition("a.zip/")[2] in names.values()
            assert file.local().is_relative_to(tmp_path / "cache") and file.size == len(tif)


def test_archives_past_the_limits_or_damaged_are_refused_and_leave_nothing(
    tmp_path, tif, monkeypatch
):
    monkeypatch.setattr("qiemamba.formats.archives.ALWAYS_ALLOWED", 10**6)
    nested = zipped({"a.tif": tif})
    for _ in range(20):
        nested = zipped({"a.zip": nested})
    sound, zeros = zipped({"a.tif": tif}), zipped({"a.tif": bytes(600_000)})
    cases = {
        "levels of nesting": nested,
        "unpacks to 5,000,000": zipped({"a.tif": bytes(5_000_000)}),
        "unpacks to 1,2": zipped({"a.zip": zeros, "b.zip": zeros}),
        "lies outside it": zipped({"../../a.tif": tif}),
        "two entries named": zipped({"a": b"", "a/b.tif": tif}),
        "as an archive": sound[:200] + bytes(20) + sound[220:],
        "not a zip file": sound[:-40],
    }
    for index, (cause, content) in enumerate(cases.items()):
        (tmp_path / f"{index}.zip").write_bytes(content)
        with pytest.raises(InputError, match=rf"{index}\.zip.*{cause}"):
            Scene.open(tmp_path / f"{index}.zip")
    assert {path.suffix for path in (tmp_path / "cache/archives").iterdir()} <= {".lock"}


def test_a_damaged_or_blocked_cache_does_not_change_the_values(tmp_path, tif, monkeypatch):
    (tmp_path / "a.zip").write_bytes(zipped({"a.tif": tif}))
    Scene.open(tmp_path / "a.zip")
    (copy,) = (tmp_path / "cache").rglob("a.tif")
    copy.write_bytes(tif[:-500] + bytes(500))
    np.testing.assert_array_equal(whole(Scene.open(tmp_path / "a.zip"))[0], CUBE)
    monkeypatch.setenv("QIEMAMBA_CACHE", str(tmp_path / "a.zip" / "cache"))
    np.testing.assert_array_equal(whole(Scene.open(tmp_path / "a.zip"))[0], CUBE)


def test_the_cache_drops_what_was_used_longest_ago(tif, monkeypatch):
    monkeypatch.setenv("QIEMAMBA_CACHE_GB", str(3500e-9))

    def entry(kind, key, hours_ago=0):
        folder = cached_folder(kind, key, lambda at: (at / "a").write_bytes(bytes(1000)))
        when = os.path.getmtime(f"{folder}.seal") - 3600 * hours_ago
        os.utime(f"{folder}.seal", (when, when))
        return folder

    being_read, reused, old = (
        entry("archives", "a", 5),
        entry("clouds", "b", 4),
        entry("clouds", "c", 3),
    )
    entry("clouds", "b")
    new = entry("clouds", "d")
    assert [folder.exists() for folder in (being_read, reused, old, new)] == [
        True,
        True,
        False,
        True,
    ]
