import json

import pytest

from pinbench.errors import PinbenchError, RefusedError
from pinbench.pinning.kits import Kits
from pinbench.pinning.lock import NPM_CPU, KitLock
from pinbench.pinning.npm import check_request
from pinbench.spec.kit import KitRequest

CLI = """#!/usr/bin/env node
console.log(['shared', 'nested', 'alias', 'peer', 'bundled'].map(require).join(', '))
"""


def publish_native(registry, platform):
    for name, libc in (("native", "glibc"), ("native-musl", "musl")):
        registry.npm(name, "1.0.0", os=["linux"], cpu=[NPM_CPU[platform]], libc=[libc])
    registry.npm("native-mac", "1.0.0", os=["darwin"])
    optional = dict.fromkeys(["native", "native-musl", "native-mac"], "1.0.0")
    registry.npm("agent", "1.0.0", optionalDependencies=optional)


def locked(registry, version):
    """The lock that resolving `tool` would give, without a start of npm."""
    integrity = registry.pages["/npm/tool"][1]["versions"][version]["dist"]["integrity"]
    package = {"version": version, "integrity": integrity}
    return KitLock(request=KitRequest(npm={"tool": "1"}), npm={"tool": package})


def test_a_whole_tree_is_locked_and_installed_whatever_the_user_set(
    tmp_path, own_kits, registry, shell, monkeypatch
):
    for name, version in [("shared", "1.0.0"), ("shared", "2.0.0"), ("peer", "1.0.0")]:
        registry.npm(name, version)
    needs_old = {"index.js": "module.exports = require('shared')"}
    registry.npm("nested", "1.0.0", needs_old, dependencies={"shared": "^1"})
    registry.npm("@scope/real", "3.0.0")
    bundled = {
        "node_modules/bundled/package.json": '{"name": "bundled", "version": "1.0.0"}',
        "node_modules/bundled/index.js": "module.exports = 'bundled'",
    }
    registry.npm(
        "tool",
        "1.2.0",
        {"cli.js": CLI} | bundled,
        bin={"tool": "cli.js"},
        dependencies={"shared": "^2", "nested": "*", "alias": "npm:@scope/real@3", "bundled": "1"},
        bundleDependencies=["bundled"],
        peerDependencies={"peer": "1"},
        scripts={"postinstall": f"touch {tmp_path}/ran"},
    )
    above = json.dumps({"workspaces": ["cache/scratch/*"], "dependencies": {"absent": "1"}})
    (tmp_path / "package.json").write_text(above)
    settings = {"omit": "peer", "global": "true", "ignore_scripts": "false", "bin_links": "false"}
    for name, value in (settings | {"package_lock": "false", "legacy_peer_deps": "true"}).items():
        monkeypatch.setenv(f"npm_config_{name}", value)

    lock = own_kits.resolve(KitRequest(npm={"tool": "latest"}))
    registry.npm("tool", "1.3.0")
    registry.npm("shared", "2.1.0")
    kit = own_kits.install(lock, "/opt/kit")

    assert lock.versions(own_kits.platform) == {"tool": "1.2.0"}
    assert "127.0.0.1" not in lock.model_dump_json()
    assert (
        shell(kit, "tool") == "shared 2.0.0, shared 1.0.0, @scope/real 3.0.0, peer 1.0.0, bundled"
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "package.json"]
    assert own_kits.install(lock, "/opt/elsewhere").root == kit.root
    assert Kits(own_kits.cache, own_kits.platform).install(lock, "/opt/kit") == kit


def test_the_platforms_own_optional_package_is_installed_or_the_install_fails(own_kits, registry):
    publish_native(registry, own_kits.platform)
    lock = own_kits.resolve(KitRequest(npm={"agent": "1.0.0"}))
    assert list(lock.npm) == ["agent", "native", "native-mac", "native-musl"]
    tarball = registry.files.pop("/npm/native/-/native-1.0.0.tgz")
    with pytest.raises(PinbenchError, match=r"native-1\.0\.0\.tgz"):
        own_kits.install(lock, "/opt/kit")
    registry.files["/npm/native/-/native-1.0.0.tgz"] = tarball
    root = own_kits.install(lock, "/opt/kit").root
    assert sorted(path.name for path in (root / "node_modules").iterdir()) == ["agent", "native"]


def test_a_colleagues_lock_installs_a_version_newer_than_npms_cached_listing(own_kits, registry):
    registry.npm("tool", "1.0.0")
    own_kits.resolve(KitRequest(npm={"tool": "1"}))  # npm keeps the listing.
    registry.npm("tool", "1.1.0")
    root = own_kits.install(locked(registry, "1.1.0"), "/opt/kit").root
    assert "tool 1.1.0" in (root / "node_modules/tool/index.js").read_text()


def test_a_download_with_another_hash_is_not_installed(own_kits, registry, monkeypatch):
    monkeypatch.setenv("npm_config_fetch_retries", "0")
    registry.npm("tool", "1.0.0")
    lock = locked(registry, "1.0.0")
    registry.npm("tool", "1.0.0", {"index.js": "swapped"})
    with pytest.raises(PinbenchError, match="not what the lock pins"):
        own_kits.install(lock, "/opt/kit")
    assert not own_kits.is_installed(lock, "/opt/kit")


def test_a_dependency_from_outside_the_registry_is_refused(own_kits, registry):
    address = registry.url + registry.npm("loose", "1.0.0").replace("/npm/", "/files/")
    registry.files["/files/loose/-/loose-1.0.0.tgz"] = registry.files[
        "/npm/loose/-/loose-1.0.0.tgz"
    ]
    registry.npm("tool", "1.0.0", dependencies={"loose": address})
    with pytest.raises(RefusedError, match="loose cannot be pinned"):
        own_kits.resolve(KitRequest(npm={"tool": "1"}))


@pytest.mark.parametrize("wanted", [{"tool": "9.9.9"}, {"reconnect": "1"}])
def test_an_unknown_package_or_version_is_refused(own_kits, registry, wanted):
    registry.npm("tool", "1.0.0")
    with pytest.raises(RefusedError, match=r"(?s)Could not resolve .*Check the names and versions"):
        own_kits.resolve(KitRequest(npm=wanted))


def test_a_server_that_does_not_answer_is_named(own_kits, registry, monkeypatch):
    monkeypatch.setenv("npm_config_fetch_retries", "0")
    registry.down = True
    with pytest.raises(PinbenchError, match="could not be reached"):
        own_kits.resolve(KitRequest(npm={"tool": "1"}))


@pytest.mark.parametrize(
    "version", ["file:..", "..", "./x", "~/x", "x.tgz", "owner/repo", "git+file:///x", ""]
)
def test_paths_and_repositories_are_refused(version):
    with pytest.raises(RefusedError, match="not packages of the npm registry"):
        check_request({"tool": version})


def test_every_form_of_version_is_accepted():
    versions = ["1.2.3-rc.1", "^1 || ~2.1", ">=1 <2", "1.x", "next", "npm:@scope/real@^3"]
    assert check_request({f"@scope/p{n}": v for n, v in enumerate(versions)}) is None


def test_only_another_platforms_binary_may_be_missing_from_the_registry(own_kits, registry):
    registry.npm("tool", "1.0.0", optionalDependencies={"tool-darwin-x64": "1.0.0"})
    assert list(own_kits.resolve(KitRequest(npm={"tool": "1"})).npm) == ["tool"]
    registry.npm("other", "1.0.0", optionalDependencies={"other-linux": "1.0.0"})
    with pytest.raises(RefusedError, match="other-linux cannot be pinned"):
        own_kits.resolve(KitRequest(npm={"other": "1"}))
