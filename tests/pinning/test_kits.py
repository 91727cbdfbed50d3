"""The cache itself: reuse, damage, races and kills, with tiny conda packages."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pinbench.errors import PinbenchError, RefusedError
from pinbench.pinning import cache as manifest
from pinbench.pinning.kits import Kits
from pinbench.sandbox.protocol import Mount
from pinbench.spec.kit import KitRequest

ARCHIVE = "/conda-forge/linux-64/tool-1.0-0.tar.bz2"
INSTALL = """
import sys
from pathlib import Path
from pinbench.errors import PinbenchError
from pinbench.pinning.kits import Kits
from pinbench.pinning.lock import KitLock

kits, lock = Kits(Path(sys.argv[1]), "linux-64"), KitLock.model_validate_json(sys.argv[2])
try:
    print(kits.install(lock, "/opt/kit").root)
except PinbenchError as error:
    print(error, kits.is_installed(lock, "/opt/kit"))
"""


@pytest.fixture
def fresh(tmp_path):
    """The cache as a new process sees it."""
    return lambda: Kits(tmp_path / "cache", "linux-64")


@pytest.fixture
def lock(registry, fresh):
    registry.conda("tool", "1.0", {"bin/tool": "#!/bin/sh\n", "share/a": "one", "share/b": "two"})
    return fresh().resolve(KitRequest(conda={"tool": "1"}))


def installer(cache, lock, *wrapper):
    argv = [*wrapper, sys.executable, "-c", INSTALL, cache, lock.model_dump_json()]
    return subprocess.Popen(argv, stdout=subprocess.PIPE, text=True)


def rewrite_keeping_size_and_mtime(root):
    before = (root / "share/a").stat()
    (root / "share/a").write_text("uno")
    os.utime(root / "share/a", ns=(before.st_atime_ns, before.st_mtime_ns))


def replace_with_a_link(root):
    (root / "share/a").rename(root.parent / "a")
    (root / "share/a").symlink_to(root.parent / "a")


def replace_with_a_pipe(root):
    (root / "share/a").unlink()
    os.mkfifo(root / "share/a")


def test_a_kit_is_installed_once_and_then_needs_no_network(registry, fresh, lock):
    assert not fresh().is_installed(lock, "/opt/kit")
    kit = fresh().install(lock, "/opt/kit")
    assert (kit.mount, kit.path) == (Mount(kit.root, "/opt/kit"), ("/opt/kit/bin",))
    assert (kit.digest, kit.python_path) == (lock.digest("linux-64"), None)
    registry.asked.clear()
    assert fresh().resolve(lock.request, known=[lock]) is lock
    assert fresh().is_installed(lock, "/opt/kit")
    assert fresh().install(lock, "/opt/kit") == kit
    assert registry.asked == []


def test_an_empty_request_gives_an_empty_kit(fresh):
    kit = fresh().install(fresh().resolve(KitRequest()), "/opt/kit")
    assert (list(kit.root.iterdir()), kit.path) == ([], ())


@pytest.mark.parametrize(
    ("harm", "line"),
    [
        (rewrite_keeping_size_and_mtime, "changed  share/a"),
        (replace_with_a_link, "changed  share/a"),
        (replace_with_a_pipe, "changed  share/a"),
        (lambda root: (root / "bin/tool").chmod(0o644), "changed  bin/tool"),
        (lambda root: (root / "share/a").unlink(), "missing  share/a"),
        (lambda root: (root / "share/c").touch(), "added    share/c"),
        (lambda root: (root / "new\nline").mkdir(), r"added    new\\nline"),
        (lambda root: [(root / str(n)).touch() for n in range(25)], "and 15 more"),
        (shutil.rmtree, "unreadable"),
        (lambda root: (root.parent / "manifest.json").write_text("[1"), "list of files"),
    ],
)
def test_damage_is_refused_by_name_until_it_is_repaired(fresh, lock, harm, line):
    harm(fresh().install(lock, "/opt/kit").root)
    with pytest.raises(RefusedError, match=rf"(?s)kit of tool 1.0 .*{line}.*doit pin"):
        fresh().install(lock, "/opt/kit")
    fresh().install(lock, "/opt/kit", repair=True)
    assert (fresh().install(lock, "/opt/kit").root / "share/a").read_text() == "one"


def test_repair_leaves_a_sound_kit_in_place(fresh, lock):
    before = fresh().install(lock, "/opt/kit").root.stat().st_ino
    assert fresh().install(lock, "/opt/kit", repair=True).root.stat().st_ino == before


def test_damage_does_not_spread_to_another_kit_of_the_same_package(fresh, lock):
    first, second = (fresh().install(lock, mount) for mount in ("/opt/a", "/opt/b"))
    (first.root / "share/a").write_text("uno")
    third = fresh().install(lock, "/opt/c")
    assert [(kit.root / "share/a").read_text() for kit in (second, third)] == ["one", "one"]


def test_a_copied_cache_is_read_once_and_then_trusted(tmp_path, fresh, lock, monkeypatch):
    fresh().install(lock, "/opt/kit")
    shutil.copytree(tmp_path / "cache", tmp_path / "copy")
    root = Kits(tmp_path / "copy", "linux-64").install(lock, "/opt/kit").root
    record = root.parent / "manifest.json"
    os.utime(record, (0, record.stat().st_mtime + 1))  # As if the clock had ticked in between.
    monkeypatch.setattr(manifest, "sha256_of", lambda *_: pytest.fail("read a file"))
    assert manifest.damage(root, record) == []


def test_any_user_can_read_a_kit_whatever_the_umask(fresh, lock):
    before = os.umask(0o077)
    try:
        root = fresh().install(lock, "/opt/kit").root
    finally:
        os.umask(before)
    modes = [(root / name).stat().st_mode & 0o777 for name in (".", "bin", "bin/tool", "share/a")]
    assert modes == [0o755, 0o755, 0o755, 0o644]


def test_racing_threads_and_processes_install_once(tmp_path, registry, fresh, lock):
    # The first download is held until a process has had time to reach the lock as well.
    registry.before_reply = lambda path: threading.Event().wait(1.5)
    processes = [installer(tmp_path / "cache", lock) for _ in range(2)]
    kits = fresh()
    with ThreadPoolExecutor(4) as pool:
        roots = set(pool.map(lambda _: str(kits.install(lock, "/opt/kit").root), range(4)))
    assert {process.communicate()[0].strip() for process in processes} == roots
    assert [process.returncode for process in processes] == [0, 0]
    assert registry.asked.count(ARCHIVE) == 1


def test_a_killed_install_leaves_nothing_that_counts(tmp_path, registry, fresh, lock):
    registry.before_reply = lambda path: process.kill()
    process = installer(tmp_path / "cache", lock)
    assert process.communicate()[0] == ""
    assert len(list((tmp_path / "cache/scratch").iterdir())) == 1
    assert not fresh().is_installed(lock, "/opt/kit")
    assert (fresh().install(lock, "/opt/kit").root / "share/a").read_text() == "one"
    assert list((tmp_path / "cache/scratch").iterdir()) == []


def test_a_full_disk_is_named(tmp_path, toolchain, bubblewrap, registry, fresh):
    registry.conda("big", "1", {"share/zeros": "0" * 2**20})
    lock = fresh().resolve(KitRequest(conda={"big": "1"}))
    (small := tmp_path / "small").mkdir()
    wrapper = [toolchain.root / "bin/bwrap", "--dev-bind", "/", "/", "--size", "65536", "--tmpfs"]
    said = installer(small, lock, *wrapper, small).communicate()[0]
    assert said.endswith("set PINBENCH_CACHE to a folder on another disk. False\n")


def test_a_cache_that_cannot_be_made_is_named(tmp_path, lock):
    (tmp_path / "file").touch()
    with pytest.raises(PinbenchError, match=r"(?s)Could not install a kit in .*file.*directory"):
        Kits(tmp_path / "file", "linux-64").install(lock, "/opt/kit")
