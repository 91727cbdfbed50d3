"""A project's own environment, installed from a tiny registry and used in a real sandbox."""

import json
from datetime import timedelta

import pytest
import yaml

from pinbench.errors import RefusedError
from pinbench.pinning import cache
from pinbench.pinning.lock import Inputs, Lock, read_lock, wheel_versions
from pinbench.pinning.provisioner import Provisioner
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import WORKSPACE, Command, Mount
from pinbench.spec.kit import KitRequest
from support.bench import Lab, command_suite
from support.projects import DAY, as_bytes, detected, pnpm_lock, pyproject, uv_package
from support.registry import sha256

MOUNT = "/opt/dependencies"
INSTALLED = "The project's dependencies are installed already. Nothing was changed."
MAIN = "import sys\ndef main():\n    import own\n    print(own.__file__, *sys.argv[1:])"


def wheel(registry, name, version, day="2025-01-01", **more):
    path = registry.wheel(name, version, **more)
    registry.pages[f"/simple/{name}/"][1]["files"][-1]["upload-time"] = f"{day}T23:00:00Z"
    return sha256(registry.files[path])


def tarball(registry, name, version, day="2025-01-01", **more):
    registry.npm(name, version, **more)
    registry.pages[f"/npm/{name}"][1].setdefault("time", {})[version] = f"{day}T23:00:00.000Z"


def lines(*texts):
    return "".join(f"{text}\n" for text in texts)


@pytest.fixture
def seed(tmp_path):
    return tmp_path / "scenarios/task/seed"


@pytest.fixture
def resolve(tmp_path, seed, own_kits):
    def resolved(files, date=DAY, known=(), **changes):
        for path, content in files.items():
            (seed / path).parent.mkdir(parents=True, exist_ok=True)
            (seed / path).write_bytes(as_bytes(path, content))
        request = detected(files, date).request.model_copy(update=changes)
        return own_kits.resolve(request, workspace=tmp_path, known=known)

    return resolved


@pytest.fixture
def run(tmp_path, seed, own_kits, toolchain_lock, bubblewrap):
    def output(kit, script):
        inputs = Inputs(settings={}, models={}, scenarios={}, arms={}, scorers={})
        kits = {"toolchain/conda-forge": toolchain_lock, "scenario/task": kit}
        lock = Lock(format=1, inputs=inputs, kits=kits)
        tools = Provisioner(None, lock, own_kits, tmp_path, tmp_path).tools("scenario/task")
        mounts = [Mount(seed, WORKSPACE, writable=True), *tools.mounts]
        done = capture(bubblewrap, Command(["bash", "-ec", script], mounts, tools.env, tools.path))
        assert done.exit.succeeded, done.stdout + done.stderr
        return done.stdout

    return output


def test_a_python_project_is_the_only_copy_of_itself_and_its_commands_work_offline(
    registry, resolve, run, own_kits
):
    wheel(registry, "pytest", "1.0", files={"pytest.py": MAIN}, scripts="pytest = pytest:main")
    wheel(registry, "plugin", "1.0", "2025-03-10", requires=["own>=9"])
    wheel(registry, "plugin", "2.0", "2025-03-11")
    wheel(registry, "own", "9.0", requires=["unwanted"])
    more = '[project.scripts]\nown = "own:main"\n[dependency-groups]\ndev = ["plugin"]'
    kit = resolve({"pyproject.toml": pyproject(more=more), "src/own/__init__.py": MAIN})
    assert wheel_versions(kit.wheels(own_kits.platform)) == {"plugin": "1.0", "pytest": "1.0"}
    script = """
        pip install -e '.[test]' plugin==1.0; python -m pip install -e .; uv sync --frozen
        uv run --frozen --python 3.12 pytest -q; cd /tmp; own a; cd /workspace
        echo 'print("planted")' > src/usercustomize.py
        PYTHONPATH=/tmp python -c 'import plugin, pytest; pytest.main()' b
        . .venv/bin/activate
        uv run python -c 'import importlib.metadata as m; print(m.version("own"))'
        uv pip install plugin==2.0 2>&1 || uv add rich 2>/dev/null || echo refused
    """
    assert run(kit, script) == lines(
        *[INSTALLED] * 3,
        "/workspace/src/own/__init__.py -q",
        "/workspace/src/own/__init__.py a",
        "/workspace/src/own/__init__.py b",
        "1.0",
        "Not installed, and this sandbox's uv adds nothing: plugin==2.0",
        "refused",
    )


def test_commits_share_a_kit_until_a_package_differs(registry, resolve, own_kits):
    wheel(registry, "pytest", "1.0")
    wheel(registry, "pytest", "2.0", "2025-04-01")
    first = resolve({"pyproject.toml": pyproject()})
    registry.asked.clear()
    bumped = resolve({"pyproject.toml": pyproject(version="1.1")}, known=[first])
    assert registry.asked == []
    week, month = (resolve({"pyproject.toml": pyproject()}, DAY + timedelta(n)) for n in (7, 30))
    folders = [own_kits.folder(kit, MOUNT) for kit in (first, bumped, week, month)]
    assert [folder == folders[0] for folder in folders] == [True, True, True, False]
    assert bumped.digest(own_kits.platform) != first.digest(own_kits.platform)


def test_requirements_are_held_to_their_hashes_and_markers(registry, resolve, own_kits):
    pinned = wheel(registry, "pytest", "1.0")
    wheel(registry, "pytest", "2.0")
    text = f"pytest==1.0 --hash=sha256:{pinned}\nwindows==1.0; sys_platform == 'win32'\n"
    kit = resolve({"requirements.txt": "-r more.txt", "more.txt": text})
    assert list(kit.wheels(own_kits.platform).values()) == [pinned]
    with pytest.raises(RefusedError, match="that the project allows"):
        resolve({"requirements.txt": text.replace(pinned, "0" * 64)})


def test_a_package_with_no_wheel_is_refused_until_it_is_left_out(registry, resolve, own_kits):
    wheel(registry, "pytest", "1.0")
    wheel(registry, "native", "1.0", tag="cp312-cp312-win_amd64")
    files = {"pyproject.toml": pyproject(needs=["native"])}
    with pytest.raises(RefusedError, match=r"(?s)native.*list it under `without`"):
        resolve(files)
    python = detected(files).request.python.model_copy(update={"without": ["native"]})
    assert wheel_versions(resolve(files, python=python).wheels(own_kits.platform)) == {
        "pytest": "1.0"
    }


def test_an_edited_lock_file_is_refused_with_the_cure(resolve, seed, own_kits, tmp_path):
    kit = resolve({"package.json": {}, "package-lock.json": {"packages": {}}})
    assert type(kit).model_validate_json(kit.model_dump_json(exclude_defaults=True)) == kit
    (seed / "package-lock.json").write_text("{}")
    with pytest.raises(RefusedError, match="put its new hash in the `files`"):
        own_kits.resolve(kit.request, workspace=tmp_path)


def test_a_pnpm_workspace_gets_the_locks_versions_and_links_to_itself(registry, resolve, run):
    for version in ("1.0.0", "1.5.0", "2.0.0"):
        tarball(registry, "a", version)
    program = {"cli.js": "#!/usr/bin/env node\nconsole.log(require('own'), require('a'))"}
    tarball(registry, "@s/tool", "1.0.0", files=program, bin="cli.js")

    def integrity(release):
        name, _, version = release.rpartition("@")
        page = registry.pages.get(f"/npm/{name}")
        return page[1]["versions"][version]["dist"]["integrity"] if page else "sha512-AAAA"

    importers = {".": {"@s/tool": "1.0.0", "own": "link:lib"}, "lib": {"a": "2.0.0"}}
    needs = {"dependencies": {"a": "1.0.0", "own": "9.0.0"}}
    snapshots = {"@s/tool@1.0.0": needs, "a@1.0.0": {}, "a@2.0.0": {}, "own@9.0.0": {}}
    files = {
        "package.json": {"private": True, "scripts": {"test": "tool"}},
        "pnpm-workspace.yaml": {"packages": ["lib"]},
        "pnpm-lock.yaml": pnpm_lock(importers, snapshots, integrity),
        "lib/package.json": {"name": "own"},
        "lib/index.js": "module.exports = 'workspace with ' + require('a')",
    }
    script = """
        npm test --silent; mkdir node_modules/.cache lib/node_modules/.cache
        rm -r node_modules lib/node_modules; pnpm install --frozen-lockfile; npx tool
    """
    printed = "workspace with a 2.0.0 a 1.0.0"
    assert run(resolve(files, npm={}), script) == lines(printed, INSTALLED, printed)


def test_an_npm_workspace_with_no_lock_is_resolved_as_of_its_day(registry, resolve, run):
    tarball(registry, "a", "1.0.0", "2025-03-10")
    tarball(registry, "a", "1.1.0", "2025-03-11")
    tarball(registry, "vitest", "1.0.0")
    needs = {"a": "^1", "vitest": "1", "own": "workspace:*", "far": "github:x/far"}
    files = {
        "package.json": {"workspaces": ["lib"], "dependencies": needs},
        "lib/package.json": {"name": "own", "version": "1.0.0"},
        "lib/index.js": "module.exports = require('a')",
    }
    script = """
        npm ci; node -p 'require("own")'
        echo cache > node_modules/vitest/dist/tsconfig.tmp.tsbuildinfo
    """
    assert run(resolve(files), script) == lines(INSTALLED, "a 1.0.0")


def test_links_are_not_written_through_a_link_that_an_agent_left(resolve, run, seed, tmp_path):
    entries = {"lib/node_modules/own": {"link": True, "resolved": "."}}
    kit = resolve({"package.json": {}, "package-lock.json": {"packages": entries}})
    assert run(kit, "ls") == lines("node_modules", "package-lock.json", "package.json")
    (outside := tmp_path / "outside").mkdir()
    (seed / "lib").symlink_to(outside)
    run(kit, "true")
    assert list(outside.iterdir()) == []


def test_scenarios_with_one_lock_share_one_kit_in_runs_and_scores(
    registry, own_kits, bubblewrap, tmp_path, monkeypatch
):
    monkeypatch.setenv("PINBENCH_CACHE", str(own_kits.cache))
    pinned = wheel(registry, "pytest", "1.0")
    wheel(registry, "pytest", "2.0")
    uv_lock = uv_package("own", needs='{ name = "pytest" }', source='editable = "."')
    uv_lock += uv_package("pytest", sha256=pinned)
    names = ["one", "two"]
    lab = Lab(tmp_path / "lab", scenarios=names, arms=["plain"], sandbox="bubblewrap")
    for number, name in enumerate(names):
        seed = {"uv.lock": uv_lock, "pyproject.toml": pyproject(version=f"1.{number}")}
        seed["src/own.py"] = "FIXED = 0\n"
        spec = {"format": 1, "version": "1", "origin": "mined", "steps": [{"prompt": "1.md"}]}
        spec["suites"] = [command_suite("own", [1])]
        spec["dependencies"] = detected(seed).request.model_dump(exclude_defaults=True)
        files = {
            "scenario.yaml": yaml.safe_dump(spec),
            "1.md": "echo 'FIXED = 1' > src/own.py; git commit -qam fix\n"
            "{ git diff --name-only origin/main...; uv pip list | grep -e own -e pytest; } > seen",
            "oracle/own/check.sh": "python -c 'import own, pytest; assert own.FIXED'",
            "reference/1/src/own.py": "FIXED = 1\n",
        } | {f"seed/{path}": text for path, text in seed.items()}
        lab.write({f"scenarios/{name}/{path}": text for path, text in files.items()})
    lab.set(repetitions=1)
    lab.campaign()
    assert [row["passed"] for row in lab.rows] == [1, 1]
    seen = {lab.read("seen", run=run).decode() for run in lab.execution.runs.values()}
    assert seen == {lines("src/own.py", f"own==1.{n}", "pytest==1.0") for n in range(2)}
    assert registry.asked.count("/files/pytest-1.0-py3-none-any.whl") <= 2

    path = lab.root / "pins/lab.lock.json"
    assert (path.read_text().count(pinned), "://" in path.read_text()) == (2, False)
    kits = [read_lock(path).kits[f"scenario/{name}"] for name in names]
    [folder] = {own_kits.folder(kit, MOUNT) for kit in kits}
    checked, real = [], cache.damage
    monkeypatch.setattr(
        "pinbench.pinning.kits.damage", lambda *a: checked.append(a[0].parent) or real(*a)
    )
    for task in ("campaign", "pin"):
        checked.clear()
        assert (lab.build(task).new_runs, checked.count(folder)) == ([], 1)

    lock = json.loads(path.read_text())
    del lock["kits"]["scenario/one"]
    path.write_text(json.dumps(lock))
    with pytest.raises(RefusedError, match="has the packages of 'scenario/one'"):
        read_lock(path)


def test_only_a_scenario_has_a_project(tmp_path):
    lab = Lab.one_run(tmp_path / "lab", arms=["plain", "guided"])
    request = KitRequest.model_validate({"python": {"requires": ["pytest"]}})
    lab.edit("arms/guided/arm.yaml", harness=request.model_dump(exclude_defaults=True))
    assert "only a scenario's `dependencies` may have" in lab.build("pin").err
