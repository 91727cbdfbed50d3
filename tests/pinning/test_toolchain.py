import pytest

from pinbench.errors import PinbenchError, RefusedError
from pinbench.pinning.kits import Kits
from pinbench.spec.kit import KitRequest
from support.registry import PLACEHOLDER, sha256

ARCHIVE = "/conda-forge/linux-64/tool-2.1-0.tar.bz2"


@pytest.fixture
def bare(tmp_path, registry):
    registry.conda("helper", "1.0")
    registry.conda("tool", "2.1", depends=["helper"])
    return Kits(tmp_path / "cache", "linux-64")


def tool(version="2.1"):
    return KitRequest(conda={"tool": version})


@pytest.mark.parametrize(
    ("asked", "exact"),
    [("2", "2.10"), ("2.1", "2.1"), ("latest", "24.0"), (">=2,<2.5", "2.1"), ("==2.10", "2.10")],
)
def test_floating_versions_become_exact(registry, bare, asked, exact):
    registry.conda("tool", "2.10")
    registry.conda("tool", "24.0")
    assert bare.resolve(tool(asked)).versions("linux-64") == {"tool": exact}


def test_the_lock_holds_each_file_and_its_hash_and_no_address(registry, bare):
    files = ["linux-64/helper-1.0-0.tar.bz2", "linux-64/tool-2.1-0.tar.bz2"]
    assert bare.resolve(tool()).model_dump() == {
        "request": {"conda": {"tool": "2.1"}},
        "conda": {"linux-64": {f: sha256(registry.files[f"/conda-forge/{f}"]) for f in files}},
    }


def test_another_platform_is_added_at_the_same_versions(registry, bare):
    first = bare.resolve(tool("latest"))
    registry.conda("tool", "3.0")
    both = Kits(bare.cache, "linux-aarch64").resolve(tool("latest"), known=[first])
    assert both.versions("linux-aarch64") == {"tool": "2.1"}
    assert both.digest("linux-64") == first.digest("linux-64") != both.digest("linux-aarch64")


def test_a_platform_without_that_version_gets_its_own(registry, bare):
    registry.conda("tool", "3.0", subdirs=["linux-64"])
    first = bare.resolve(tool("latest"))
    both = Kits(bare.cache, "linux-aarch64").resolve(tool("latest"), known=[first])
    assert [both.versions(platform)["tool"] for platform in both.conda] == ["3.0", "2.1"]


def test_files_name_the_mount_point_and_no_link_script_runs(tmp_path, registry, bare):
    script = f"#!/bin/sh\ntouch {tmp_path}/ran\n"
    registry.conda(
        "tool", "3", {"etc/home": f"{PLACEHOLDER}/etc", "bin/.tool-post-link.sh": script}
    )
    lock = bare.resolve(tool("3"))
    for mount in ("/opt/a", "/opt/b"):
        root = bare.install(lock, mount).root
        assert (root / "etc/home").read_text() == f"{mount}/etc"
    assert not (tmp_path / "ran").exists()
    assert [f for f in root.rglob("*") if f.is_file() and str(bare.cache) in f.read_text()] == []


def test_a_download_with_another_hash_is_not_installed(registry, bare):
    lock = bare.resolve(tool())
    registry.conda("tool", "2.1", {"bin/tool": "swapped"})
    with pytest.raises(PinbenchError, match=r"(?s)tool-2.1-0.*not what the lock pins"):
        bare.install(lock, "/opt/kit")
    assert not bare.is_installed(lock, "/opt/kit")


def test_a_damaged_archive_is_downloaded_again(registry, bare):
    lock = bare.resolve(tool())
    bare.install(lock, "/opt/a")
    next(bare.cache.rglob("tool-2.1-0.tar.bz2")).write_text("damaged")
    assert "tool 2.1" in (bare.install(lock, "/opt/b").root / "bin/tool").read_text()
    assert registry.asked.count(ARCHIVE) == 2


@pytest.mark.parametrize("wanted", [{"tool": "9"}, {"absent": "1"}])
def test_an_unknown_package_or_version_is_refused(bare, wanted):
    with pytest.raises(RefusedError, match=r"(?s)Could not resolve .*Check the names and versions"):
        bare.resolve(KitRequest(conda=wanted))


@pytest.mark.parametrize(
    "wanted", [{"other::tool": "1"}, {"tool": "1[channel=other]"}, {"tool": ""}, {"tool": ">="}]
)
def test_a_request_for_more_than_a_name_and_version_is_refused(registry, bare, wanted):
    with pytest.raises(RefusedError, match="is not valid"):
        bare.resolve(KitRequest(conda=wanted))
    assert registry.asked == []


def test_a_server_that_does_not_answer_is_named(tmp_path, registry, bare):
    lock = bare.resolve(tool())
    registry.down = True
    with pytest.raises(PinbenchError, match="could not be reached"):
        bare.install(lock, "/opt/kit")
    with pytest.raises(PinbenchError, match="could not be reached"):
        Kits(tmp_path / "other", "linux-64").resolve(tool())
