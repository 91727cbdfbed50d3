"""Reading a project's lock files."""

import json

import pytest
import yaml

from pinbench.errors import RefusedError
from pinbench.pinning.lock import NodeLock, wheel_versions
from pinbench.pinning.project import install
from pinbench.pinning.project.node import read_node_lock
from pinbench.pinning.project.python import UvLock, read_requirements
from pinbench.spec.kit import NodeProject
from support.projects import HASH, INTEGRITY, pnpm_lock, uv_package

STORE = "node_modules/.pnpm"


def project(**settings):
    return NodeProject(files={"lock": HASH}, **settings)


def from_pnpm(lock, **settings):
    return read_node_lock("pnpm-lock.yaml", yaml.safe_dump(lock), project(**settings))


@pytest.mark.parametrize(("python", "version"), [("3.12", "1.0"), ("3.13", "2.0")])
def test_uv_lock_is_followed_by_markers_and_extras(python, version):
    needs = """
        { name = "a", version = "1.0", marker = "python_full_version < '3.13'", extra = ["x"] },
        { name = "a", version = "2.0", marker = "python_full_version >= '3.13'", extra = ["x"] },
        { name = "windows", marker = "sys_platform == 'win32'" }"""
    extras = '[package.optional-dependencies]\nx = [{ name = "b" }]\ny = [{ name = "unasked" }]\n'
    text = uv_package("own", needs=needs, source='editable = "."')
    text += uv_package("a", "1.0") + extras + uv_package("a", "2.0") + extras
    text += (
        uv_package("b", needs='{ name = "own" }') + uv_package("windows") + uv_package("unasked")
    )
    found = UvLock(text).select([], [], python, "linux-64")
    assert wheel_versions(found.wheels) == {"a": version, "b": "1.0"}
    assert found.folders == {"own": "."}


def test_requirements_follow_includes_once_and_keep_constraints_apart():
    texts = {
        "a/dev.txt": f"-r ../base.txt\n-c limits.txt\n-e .[test]\nb==1 \\\n --hash=sha256:{HASH}",
        "base.txt": "c ; python_version < '3.9'  # why\n-r a/dev.txt\n-r ../../outside\nx.whl",
        "a/limits.txt": "d<2",
    }
    found = read_requirements(sorted(texts), texts.get)
    assert sorted(map(str, found.wanted)) == ["b==1", 'c; python_version < "3.9"']
    assert list(map(str, found.constraints)) == ["d<2"]
    assert (found.hashes, found.folders) == ({"b": {HASH}}, {".": ["test"]})
    assert found.passed_over == ["`-r ../../outside` in base.txt", "`x.whl` in base.txt"]


def test_pnpm_keeps_a_copy_for_each_set_of_peers_and_only_this_platforms_binaries():
    optional = {"optionalDependencies": {"arm": "1.0.0", "mac": "1.0.0"}}
    lock = pnpm_lock(
        {".": {"a": "1.0.0(p@1.0.0)"}, "b": {"a": "1.0.0(p@2.0.0)"}},
        {
            "a@1.0.0(p@1.0.0)": {"dependencies": {"p": "1.0.0"}},
            "a@1.0.0(p@2.0.0)": {"dependencies": {"p": "2.0.0"}},
            "p@1.0.0": optional,
            "p@2.0.0": {},
            "arm@1.0.0": {"optional": True},
            "mac@1.0.0": {"optional": True},
        },
        packages={"arm@1.0.0": {"cpu": ["arm64"]}, "mac@1.0.0": {"os": ["darwin"]}},
    )
    locked = from_pnpm(lock).locked()
    for place, version in ("node_modules/a", "1.0.0"), ("b/node_modules/a", "2.0.0"):
        peer = locked.links[locked.links[place].removesuffix("a") + "p"]
        assert locked.packages[peer].version == version
    assert [len(locked.on(p).packages) for p in ("linux-64", "linux-aarch64")] == [4, 5]
    assert not [place for place in locked.on("linux-64").links if place.endswith("/arm")]


def test_pnpm_8_wrote_the_same_in_other_words():
    old = {
        "lockfileVersion": "6.0",
        "dependencies": {"x": {"version": "/@s/a@1.0.0"}},
        "packages": {
            "/@s/a@1.0.0": {"resolution": {"integrity": INTEGRITY}, "dependencies": {"b": "1.0.0"}},
            "/b@1.0.0": {"resolution": {"integrity": INTEGRITY}},
        },
    }
    snapshots = {"@s/a@1.0.0": {"dependencies": {"b": "1.0.0"}}, "b@1.0.0": {}}
    new = from_pnpm(pnpm_lock({".": {"x": "@s/a@1.0.0"}}, snapshots), hoist=["*"])
    assert from_pnpm(old, hoist=["*"]) == new
    assert new.links["node_modules/b"] == f"{STORE}/b@1.0.0/node_modules/b"


def test_a_website_gets_only_its_dev_dependencies():
    lock = pnpm_lock({"docs": {"huge": "1.0.0"}}, {"huge@1.0.0": {}, "small@1.0.0": {}})
    lock["importers"]["docs"]["devDependencies"] = {"small": {"version": "1.0.0"}}
    assert list(from_pnpm(lock, dev_only=["docs"]).packages) == [
        f"{STORE}/small@1.0.0/node_modules/small"
    ]


def test_npm_lock_loses_its_addresses_and_every_copy_of_the_project():
    def entry(**more):
        address = "https://registry.example/a/-/a-1.0.0.tgz"
        return {"version": "1.0.0", "integrity": INTEGRITY, "resolved": address, **more}

    entries = {
        "lib": {"name": "own", "bin": {"own": "cli.js"}},
        "node_modules/own": {"link": True, "resolved": "lib"},
        "node_modules/a": entry(),
        "node_modules/a/node_modules/own": entry(),
        "node_modules/a/node_modules/own/node_modules/b": entry(),
        "lib/node_modules/before": entry(name="own"),
        "node_modules/far": entry(resolved="git+ssh://git.example/far"),
        "node_modules/out": {"link": True, "resolved": "../out"},
    }
    text = json.dumps({"packages": entries})
    tree = read_node_lock("package-lock.json", text, project(own={"own": "lib"}))
    assert list(tree.packages) == ["node_modules/a"]
    assert tree.links == {
        "node_modules/own": "lib",
        "node_modules/.bin/own": "lib/cli.js",
        "node_modules/a/node_modules/own": "lib",
        "lib/node_modules/before": "lib",
    }
    assert list(tree.left_out) == ["far", "out"]
    assert "example" not in tree.locked().model_dump_json()


def test_a_lock_cannot_put_anything_outside_the_kit(tmp_path):
    with pytest.raises(RefusedError, match=r"pnpm-lock\.yaml cannot be read"):
        from_pnpm(pnpm_lock({".": {"../../out": "link:a"}}, {}))
    (root := tmp_path / "kit").mkdir()
    links = {"node_modules/a": "a", "node_modules/a/node_modules/b": "b"}
    with pytest.raises(RefusedError, match="which is a link"):
        install.install(NodeLock(links=links), None, root, "/opt/dependencies", tmp_path)
