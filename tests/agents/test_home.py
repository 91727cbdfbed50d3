import os

import pytest

from pinbench.agents.home import find, put


@pytest.fixture
def home(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("mine")
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


TRAPS = {
    "link to a file": lambda path, outside: path.symlink_to(outside / "file"),
    "link to a folder": lambda path, outside: path.symlink_to(outside),
    "link to nothing": lambda path, outside: path.symlink_to(outside / "new"),
    "hard link": lambda path, outside: path.hardlink_to(outside / "file"),
    "pipe": lambda path, outside: os.mkfifo(path),
    "locked folder": lambda path, outside: ((path / "x").mkdir(parents=True), path.chmod(0)),
}


@pytest.mark.parametrize("place", ["a", "a/file"])
@pytest.mark.parametrize("trap", TRAPS)
def test_writing_replaces_what_an_agent_left_and_never_leaves_home(home, place, trap):
    outside = home.with_name("outside")
    (home / place).parent.mkdir(exist_ok=True)
    TRAPS[trap](home / place, outside)
    home.chmod(0)

    assert put(home, "a/file", "ours") == "/home/agent/a/file"

    assert find(home, "a/*") == [home / "a/file"]
    assert (home / "a/file").read_text() == "ours"
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"file": "mine"}


@pytest.mark.parametrize("place", ["a", "a/file"])
@pytest.mark.parametrize("trap", [name for name in TRAPS if name != "hard link"])
def test_only_plain_files_are_found(home, place, trap):
    (home / place).parent.mkdir(exist_ok=True)
    TRAPS[trap](home / place, home.with_name("outside"))
    assert find(home, "*/file") == []
