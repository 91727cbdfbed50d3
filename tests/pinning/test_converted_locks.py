"""Reading the lock files of Yarn, Bun and Poetry."""

import json
import posixpath
import random
from textwrap import dedent

import pytest

from pinbench.errors import RefusedError
from pinbench.pinning.lock import wheel_versions
from pinbench.pinning.project.node import read_node_lock
from pinbench.pinning.project.python import UvLock
from pinbench.spec.kit import NodeProject
from support.projects import HASH, INTEGRITY

PROJECT = NodeProject(files={"lock": HASH}, own={"cart": "packages/cart"})
MANIFESTS = {
    "package.json": '{"dependencies": {"@s/a": "^1", "cart": "*", "old": "npm:cart@^0.1"}}',
    "packages/cart/package.json": json.dumps(
        {"name": "cart", "bin": "cli.js", "dependencies": {"@s/a": "^2"}}
    ),
}


def classic(descriptors, version, needs="", kind="dependencies"):
    address = f"https://registry.example/x/-/x-{version}.tgz#{'0' * 40}"
    entry = f'{descriptors}:\n  version "{version}"\n  resolved "{address}"\n'
    listed = "".join(f"    {need}\n" for need in needs.split(",") if need)
    return f"{entry}  integrity {INTEGRITY}\n" + (f"  {kind}:\n{listed}" if listed else "")


def berry(descriptor, resolution, more=""):
    version = resolution.rpartition(":")[2]
    return f'"{descriptor}": {{version: "{version}", resolution: "{resolution}", {more}}}\n'


LOCKS = {
    "classic": "# yarn lockfile v1\n\n"
    + classic('"@s/a@^1", "@s/a@1.0.0"', "1.0.0", 'mac "^3"', "optionalDependencies")
    + classic('"@s/a@^2"', "2.0.0")
    + classic("mac@^3", "3.0.0")
    + classic('"old@npm:cart@^0.1"', "0.1.0"),
    "berry": "__metadata:\n  version: 8\n"
    + berry("@s/a@npm:^1", "@s/a@npm:1.0.0", "dependencies: {mac: ^3}")
    + berry("@s/a@npm:2.0.0", "@s/a@npm:2.0.0")
    + berry("mac@npm:^3", "mac@npm:3.0.0", "conditions: os=darwin & cpu=x64")
    + berry("old@npm:cart@^0.1", "cart@npm:0.1.0")
    + berry(
        "cart@npm:*, cart@workspace:packages/cart",
        "cart@workspace:packages/cart",
        'bin: {cart: cli.js}, dependencies: {"@s/a": "catalog:"}',
    )
    + berry(
        "top@workspace:.",
        "top@workspace:.",
        'dependencies: {"@s/a": "npm:^1", cart: "npm:*", old: "npm:cart@^0.1"}',
    ),
    "bun": f"""{{
      "workspaces": {{"": {{}}, "packages/cart": {{"name": "cart", "bin": "cli.js",}},}},
      "packages": {{
        "@s/a": ["@s/a@1.0.0", "", {{}}, "{INTEGRITY}"],
        "cart": ["cart@workspace:packages/cart"],
        "cart/@s/a": ["@s/a@2.0.0", "https://registry.example/a.tgz", {{}}, "{INTEGRITY}"],
        "mac": ["mac@3.0.0", "", {{"os": "darwin"}}, "{INTEGRITY}"],
        "old": ["cart@0.1.0", "", {{}}, "{INTEGRITY}"],
      }}
    }}""",
}


def registry(releases):
    return {
        r: {"integrity": INTEGRITY} | ({"os": ["darwin"]} if "mac" in r else {}) for r in releases
    }


@pytest.mark.parametrize("ends", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize("kind", LOCKS)
def test_a_lock_gives_its_versions_for_linux_and_links_to_the_project(kind, ends):
    path, text = "bun.lock" if kind == "bun" else "yarn.lock", LOCKS[kind].replace("\n", ends)
    tree = read_node_lock(path, text, PROJECT, MANIFESTS, registry)
    assert {place: (p.version, p.integrity) for place, p in tree.packages.items()} == {
        "node_modules/@s/a": ("1.0.0", INTEGRITY),
        "packages/cart/node_modules/@s/a": ("2.0.0", INTEGRITY),
    }
    assert tree.links.items() >= {
        ("node_modules/cart", "packages/cart"),
        ("node_modules/old", "packages/cart"),
        ("node_modules/.bin/cart", "packages/cart/cli.js"),
    }
    assert (tree.replaced, tree.left_out) == ({"cart@0.1.0"}, {})


@pytest.mark.parametrize("seed", range(30))
def test_every_package_of_a_yarn_lock_finds_the_versions_that_it_locked(seed):
    chance, names = random.Random(seed), "abcd"

    def needs(besides=None):
        return {n: f"{chance.randint(1, 3)}.0.0" for n in chance.sample(names, 2) if n != besides}

    graph = {(name, f"{major}.0.0"): needs(name) for name in names for major in (1, 2, 3)}
    text = "".join(
        classic(f"{name}@{version}", version, ",".join(f'{n} "{v}"' for n, v in own.items()))
        for (name, version), own in graph.items()
    )
    root = needs()
    manifests = {"package.json": json.dumps({"dependencies": root})}
    tree = read_node_lock("yarn.lock", text, PROJECT, manifests)

    def found(place, name):
        path = f"{place}/node_modules/{name}".lstrip("/")
        package = tree.packages.get(tree.links.get(path, path))
        return package.version if package or not place else found(posixpath.dirname(place), name)

    wanted = {p: graph[posixpath.basename(p), each.version] for p, each in tree.packages.items()}
    for place, own in {"": root, **wanted}.items():
        assert {name: found(place, name) for name in own} == own


def poetry(name, version, more=""):
    file = f'{{file = "{name}-{version}-py3-none-any.whl", hash = "sha256:{HASH}"}}'
    return f'[[package]]\nname = "{name}"\nversion = "{version}"\nfiles = [{file}]\n{more}\n'


POETRY_LOCK = "".join(
    [
        poetry(
            "Web",
            "1.0",
            dedent("""
            extras = {tls = ["cert (>=1)"], socks = ["proxy"]}
            [package.dependencies]
            cert = {version = ">=1", optional = true, markers = 'extra == "tls"'}
            proxy = {version = "*", optional = true}
            win = {version = "*", markers = 'sys_platform == "win32"'}
            shop = "*"
            """),
        ),
        *(poetry(name, "1.0") for name in ("cert", "proxy", "win", "lint", "shop")),
        poetry("num", "1.5"),
        poetry("num", "2.1"),
    ]
)
MANIFEST = """
[tool.poetry]
name = "shop"
group.check.dependencies.lint = "*"
[tool.poetry.dependencies]
python = "^3.9"
web = {version = "^1", extras = ["tls"]}
num = [{version = "^1.2", python = "<3.13"}, {version = "~2.1 || 3", python = "^3.13"}]
"""
STANDARD = """
dependency-groups.check = ["lint"]
[project]
name = "shop"
dependencies = [
    "web[tls] (>=1,<2)", "num<2; python_version < '3.13'", "num>=2; python_version >= '3.13'"
]
"""


@pytest.mark.parametrize("manifest", [MANIFEST, STANDARD], ids=["poetry", "standard"])
@pytest.mark.parametrize(("python", "version"), [("3.12", "1.5"), ("3.13", "2.1")])
def test_poetry_lock_is_followed_by_markers_extras_and_groups(manifest, python, version):
    found = UvLock(POETRY_LOCK, manifest).select(["check"], [], python, "linux-64")
    expected = {"web": "1.0", "cert": "1.0", "lint": "1.0", "num": version}
    assert (wheel_versions(found.wheels), found.folders) == (expected, {"shop": "."})
    assert set(found.wheels.values()) == {HASH}


def test_a_lock_that_is_older_than_its_manifest_is_refused():
    with pytest.raises(RefusedError, match=r"poetry\.lock lacks new\."):
        UvLock(POETRY_LOCK, f'{MANIFEST}new = "1"')
    with pytest.raises(RefusedError, match=r"yarn\.lock lacks @s/a\."):
        read_node_lock("yarn.lock", classic("b@1", "1.0.0"), PROJECT, MANIFESTS)
