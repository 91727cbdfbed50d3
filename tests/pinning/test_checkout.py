import json
import os
import subprocess

import pytest

from pinbench.errors import PinbenchError, RefusedError
from pinbench.pinning.lock import NPM_CPU
from pinbench.spec.kit import GitSource, KitRequest

PLAIN = {
    "package.json": {"name": "@scope/tool", "bin": "cli.sh"},
    "cli.sh": "#!/bin/sh\necho one\n",
}
BUILD = """
const fs = require('fs')
const network = Object.keys(require('os').networkInterfaces()).filter(name => name != 'lo')
const said = JSON.stringify(`${require('helper')} in ${process.cwd()}, network: [${network}]`)
fs.writeFileSync('built.js', `#!/usr/bin/env node\\nconsole.log(${said})`)
"""


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        argv = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *arguments]
        done = subprocess.run(argv, cwd=self.folder, env=env, check=True, capture_output=True)
        return done.stdout.decode().strip()

    def commit(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content)
            (self.folder / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--message=Change")
        return self.git("rev-parse", "HEAD")

    def request(self, revision="main", build=None):
        return KitRequest(git=GitSource(url=str(self.folder), revision=revision, build=build))


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "harness")


def with_helper(registry, entry=None, kind="devDependencies", **package):
    registry.npm("helper", "1.0.0")
    dist = registry.pages["/npm/helper"][1]["versions"]["1.0.0"]["dist"]
    registry.npm("helper", "1.1.0")
    package |= {kind: {"helper": "^1"}}
    locked = {"version": "1.0.0", "integrity": dist["integrity"]} | (entry or {})
    lock = {"lockfileVersion": 3, "packages": {"": package, "node_modules/helper": locked}}
    return {"package.json": package, "package-lock.json": lock}


def test_branches_tags_and_short_commits_become_commits(own_kits, repository):
    first = repository.commit(PLAIN)
    repository.git("tag", "--annotate", "--message=One", "v1")
    second = repository.commit({"more": ""})
    asked = ["main", "v1", first, first[:8]]
    found = [own_kits.resolve(repository.request(revision)).commit for revision in asked]
    assert found == [second, first, first, first]


def test_the_locked_commit_is_installed_after_its_branch_moved(
    tmp_path, own_kits, repository, shell
):
    commit = repository.commit(PLAIN)
    request = KitRequest(git=GitSource(url="harness", revision="main"))
    lock = own_kits.resolve(request, workspace=tmp_path)
    repository.commit({"cli.sh": "#!/bin/sh\necho two\n"})
    assert own_kits.resolve(request, known=[lock]).versions("linux-64") == {"harness": commit}
    assert shell(own_kits.install(lock, "/opt/kit", workspace=tmp_path), "tool") == "one"


def test_the_users_hooks_and_filters_are_not_used(tmp_path, own_kits, repository, monkeypatch):
    repository.commit(PLAIN | {".gitattributes": "* filter=upper"})
    (hooks := tmp_path / "hooks").mkdir()
    for name in ("post-index-change", "reference-transaction", "post-checkout"):
        (hooks / name).write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
        (hooks / name).chmod(0o755)
    settings = f'[core]\nautocrlf=true\nhooksPath={hooks}\n[filter "upper"]\nsmudge=tr a-z A-Z\n'
    (tmp_path / "gitconfig").write_text(settings)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "ran"))
    kit = own_kits.install(own_kits.resolve(repository.request()), "/opt/kit")
    assert (kit.root / "git/bin/tool").read_bytes() == PLAIN["cli.sh"].encode()
    assert not (tmp_path / "ran").exists()


def test_a_build_has_the_locked_dependencies_and_no_network(
    tmp_path, own_kits, registry, repository, bubblewrap, shell
):
    on_host = dict.fromkeys(["prepare", "postinstall"], f"touch {tmp_path}/ran")
    scripts = on_host | {"build": "node build.js"}
    files = with_helper(registry, bin={"tool": "built.js"}, scripts=scripts, workspaces=["part"])
    part = {"name": "part", "version": "1.0.0"}
    files["package-lock.json"]["packages"] |= {
        "part": part,
        "node_modules/part": {"resolved": "part", "link": True},
    }
    repository.commit(files | {"build.js": BUILD, "part/package.json": part | {"scripts": on_host}})
    lock = own_kits.resolve(repository.request(build=["npm", "run", "build"]))
    kit = own_kits.install(lock, "/opt/kit", sandbox=lambda: bubblewrap)
    assert shell(kit, "tool") == "helper 1.0.0 in /workspace, network: []"
    assert not (tmp_path / "ran").exists()


def test_a_failed_build_shows_its_output(own_kits, repository, bubblewrap):
    repository.commit(PLAIN)
    lock = own_kits.resolve(repository.request(build=["bash", "-c", "echo no compiler; exit 3"]))
    with pytest.raises(PinbenchError, match=r"failed \(code 3\):\n  no compiler"):
        own_kits.install(lock, "/opt/kit", sandbox=lambda: bubblewrap)
    assert not own_kits.is_installed(lock, "/opt/kit")


def test_a_platforms_binary_that_npm_passed_over_fails_the_install(own_kits, registry, repository):
    entry = {"optional": True, "cpu": [NPM_CPU[own_kits.platform]]}
    repository.commit(with_helper(registry, entry, "optionalDependencies"))
    registry.files.clear()
    with pytest.raises(PinbenchError, match="npm left out:\n  node_modules/helper"):
        own_kits.install(own_kits.resolve(repository.request()), "/opt/kit")


def locked(entry):
    lock = {"packages": {"node_modules/a": entry}}
    return {"package.json": {"dependencies": {"a": "1"}}, "package-lock.json": lock}


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"README": ""}, "no package.json"),
        ({"package.json": "{"}, "not a JSON object"),
        ({"package.json": {"dependencies": {"a": "1"}}}, "dependencies and no package-lock.json"),
        (locked({}) | {"package-lock.json": {"lockfileVersion": 1}}, "npm 7 or later"),
        (locked({"version": "1.0.0"}), "as a tarball with a hash"),
        (locked({"resolved": "../a", "link": True}), "leads out of the repository"),
        (locked({"bin": {"a": "../../../x"}}), "leads out of the repository"),
        ({"package.json": {"bin": {"tool": "../../x"}}}, "leads out of the repository"),
        ({"package.json": {"bin": {"../tool": "x"}}}, "not the name of a program"),
        ({"package.json": {"bin": {"tool": "dist/cli.js"}}}, "need a `build`"),
    ],
)
def test_a_commit_that_cannot_be_installed_exactly_is_refused(
    own_kits, registry, repository, files, reason
):
    repository.commit(files)
    with pytest.raises(RefusedError, match=reason):
        own_kits.install(own_kits.resolve(repository.request()), "/opt/kit")


def test_a_linked_node_modules_does_not_cost_the_user_a_folder(
    tmp_path, own_kits, registry, repository
):
    (tmp_path / "mine/work").mkdir(parents=True)
    (repository.folder / "node_modules").symlink_to(tmp_path / "mine")
    repository.commit(with_helper(registry))
    with pytest.raises(RefusedError, match="leads out of the repository"):
        own_kits.install(own_kits.resolve(repository.request()), "/opt/kit")
    assert (tmp_path / "mine/work").exists()


@pytest.mark.parametrize(
    ("url", "revision", "reason"),
    [
        ("--upload-pack=true", "main", "not the address or path"),
        ("harness", "--upload-pack=true", "not the name of a commit"),
        ("harness", "main:refs/heads/x", "not the name of a commit"),
        ("ext::true", "main", "transport 'ext' not allowed"),
        ("file://me:made-up@/harness", "main", "^A git url holds a user name or a password"),
        ("harness", "absent", "Check the names and versions"),
        ("harness", "0123456", "Check the names and versions"),
        ("absent", "main", "Check the names and versions"),
    ],
)
def test_a_bad_source_is_named(tmp_path, own_kits, repository, url, revision, reason):
    repository.commit(PLAIN)
    with pytest.raises(PinbenchError, match=reason):
        own_kits.resolve(KitRequest(git=GitSource(url=url, revision=revision)), workspace=tmp_path)
