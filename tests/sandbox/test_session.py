import pytest

from pinbench.sandbox.protocol import Command, Mount, SandboxError
from pinbench.sandbox.session import prepare_mounts


def prepare(toolchain, *mounts):
    return prepare_mounts(Command(["true"], mounts), toolchain)


@pytest.mark.parametrize("target", ["", "/", "relative", "/a/../etc", "//a", "/a\0--share-net"])
def test_a_target_must_be_a_plain_absolute_path(tmp_path, target):
    with pytest.raises(SandboxError, match="give an absolute path"):
        prepare(tmp_path, Mount(tmp_path, target))


def test_two_mounts_cannot_share_a_target(tmp_path):
    with pytest.raises(SandboxError, match="Cannot mount both"):
        prepare(tmp_path, Mount(tmp_path, "/opt/toolchain/"))


def test_a_missing_source_is_named(tmp_path):
    with pytest.raises(SandboxError, match="absent at /a: No such file"):
        prepare(tmp_path, Mount(tmp_path / "absent", "/a"))


def test_nothing_is_made_in_a_read_only_mount(tmp_path):
    with pytest.raises(SandboxError, match="must exist, because /a is read-only"):
        prepare(tmp_path, Mount(tmp_path, "/a"), Mount(tmp_path, "/a/b"))
    assert list(tmp_path.iterdir()) == []


def test_a_link_on_the_way_to_a_nested_mount_is_not_followed(tmp_path, workspace):
    (workspace / "link").symlink_to(tmp_path)
    with pytest.raises(SandboxError, match="link is not a plain folder"):
        prepare(tmp_path, Mount(workspace, "/a", writable=True), Mount(tmp_path, "/a/link/new"))
    assert not (tmp_path / "new").exists()
