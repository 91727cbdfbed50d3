import pytest

from pinbench import places
from support.written_files import FILES, Written


@pytest.fixture
def written(tmp_path, monkeypatch):
    """A workspace of the test's own, with no bundle behind it."""
    monkeypatch.setattr(places, "bundle", lambda: tmp_path / "bundle")
    return Written(tmp_path / "workspace")


@pytest.fixture(scope="session")
def shared_workspace(tmp_path_factory):
    return Written(tmp_path_factory.mktemp("workspace"))


@pytest.fixture
def edited(shared_workspace, monkeypatch):
    """Quicker than `written`, for a test that only edits files which are there."""
    monkeypatch.setattr(places, "bundle", lambda: shared_workspace.root / "no-bundle")
    shared_workspace.touched.clear()
    yield shared_workspace
    for path in list(shared_workspace.touched):
        shared_workspace.write(path, FILES[path])
