"""Fixtures for kits in a cache of the test's own, from a registry of the test's own."""

import pytest

from pinbench.pinning.kits import Kits
from pinbench.sandbox.protocol import TOOLCHAIN, Command
from support.registry import serving


@pytest.fixture
def registry(monkeypatch):
    with serving() as served:
        for name, value in served.variables.items():
            monkeypatch.setenv(name, value)
        yield served


@pytest.fixture
def own_kits(tmp_path, kits, toolchain, toolchain_lock):
    """An empty cache but for a link to the real toolchain."""
    installed = toolchain.root.parent
    (tmp_path / "cache/kits").mkdir(parents=True)
    (tmp_path / "cache/kits" / installed.name).symlink_to(installed)
    own = Kits(tmp_path / "cache", kits.platform).with_toolchain(toolchain_lock)
    assert own.is_installed(toolchain_lock, TOOLCHAIN)
    own._checked.add(own.folder(toolchain_lock, TOOLCHAIN))  # `toolchain` has checked its files.
    return own


@pytest.fixture
def shell(bubblewrap):
    """Run a script in a sandbox that has a kit, and give its output."""

    def run(kit, script):
        out, err = bytearray(), bytearray()
        mounts = [] if kit.mount.target == TOOLCHAIN else [kit.mount]
        command = Command(["bash", "-ec", script], mounts, path=kit.path, cwd="/tmp")
        assert bubblewrap.run(command, out.extend, err.extend).succeeded, err.decode()
        return out.decode().strip()

    return run
