import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from pinbench.sandbox.docker import OWNER_LABEL
from pinbench.sandbox.docker_engine import Engine
from support.engine import docker_sandbox


@pytest.fixture
def owner():
    return f"test-{secrets.token_hex(8)}"


@pytest.fixture
def parent(sandbox, owner):
    def play(scene, workspace, toolchain):
        argv = [sys.executable, Path(__file__).with_name("parent.py"), scene, workspace, toolchain]
        argv += [sandbox.describe()["image"], owner] if sandbox.kind == "docker" else []
        done = subprocess.run(
            argv, capture_output=True, text=True, timeout=80, start_new_session=True
        )
        assert (done.stderr, done.returncode) == ("", 0)
        return done.stdout.strip()

    return play


@pytest.fixture(scope="module")
def public(toolchain):
    """A folder that any user can enter, with as much of the toolchain as the test needs."""
    unneeded = ["include", "libexec", "*node*", "*icu*", "*perl*", "*.a", "man", "site-packages"]
    unneeded += ["doc", "info", "git-gui", "*tcl*", "*tk8*", "pkgconfig", "libpython*"]
    unneeded += ["idlelib", "lib2to3", "__pycache__", "terminfo", "zoneinfo", "locale"]
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        ignore = shutil.ignore_patterns(*unneeded)
        shutil.copytree(toolchain.root, folder / "toolchain", symlinks=True, ignore=ignore)
        yield folder


def test_nothing_outlives_a_parent_killed_at_any_moment(
    sandbox, parent, workspace, kits, toolchain, owner
):
    assert parent("killed", workspace, toolchain.root) == "no descendant is left"
    if sandbox.kind == "docker":
        with Engine().client("list containers") as client:

            def states():
                found = client.containers(all=True, filters={"label": f"{OWNER_LABEL}={owner}"})
                return {container["State"] for container in found}

            deadline = time.monotonic() + 20
            while states() - {"created"} and time.monotonic() < deadline:
                time.sleep(0.1)
            left = states()
            docker_sandbox(kits, toolchain, owner=owner).remove_leftovers()
            assert (left - {"created"}, states()) == (set(), set())


def test_the_terminals_interrupt_reaches_the_command_only_as_a_stop(parent, workspace, toolchain):
    assert parent("interrupted", workspace, toolchain.root) == "running unharmed cost stop"


def test_an_ordinary_user_owns_what_the_command_writes(parent, public, owner):
    workspace, user = public / owner, os.getuid() or 4321
    workspace.mkdir(mode=0o700)
    os.chown(workspace, user, os.getgid() or user)
    assert parent("ordinary", workspace, public / "toolchain") == "agent"
    assert {path.lstat().st_uid for path in workspace.rglob("*")} == {user}
