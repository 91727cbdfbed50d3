"""The project's flake, built by the real Nix in a private store, with a stand-in for nixpkgs."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from pinbench import places
from pinbench.pinning.lock import read_lock
from pinbench.pinning.tools import toolchain_request
from support.bench import USAGE, Lab
from support.engine import require_engine

ROOT = Path(__file__).parents[2]
SYSTEM = f"{os.uname().machine}-linux"
CONFIG = """\
experimental-features = nix-command flakes
sandbox = false
build-users-group =
substituters =
"""
AGENT = f"""
sh -c "$(cat)"
readlink -f "$(command -v node)" > node
ls "$(dirname "$(dirname "$(dirname "$(cat node)")")")" > store
grep -c " $(dirname "$(dirname "$(cat node)")") ro," /proc/self/mountinfo > read-only
{USAGE}"""


class Flake:
    def __init__(self, folder, given):
        self.folder, self.store = folder, folder / "store"
        self.variables = {
            "NIX_STORE_DIR": str(self.store),
            "NIX_STATE_DIR": str(folder / "state"),
            "NIX_LOG_DIR": str(folder / "log"),
            "NIX_CONF_DIR": str(folder),
            "NIX_REMOTE": "local",
        }
        (folder / "nix.conf").write_text(f"{CONFIG}flake-registry = {folder}/none.json\n")
        (folder / "none.json").write_text('{"version": 2, "flakes": []}')
        self.nixpkgs = shutil.copytree(ROOT / "tests/support/nixpkgs", folder / "nixpkgs")
        (self.nixpkgs / "given.json").write_text(json.dumps(given))
        self.run("git", "init", "-q", cwd=self.nixpkgs)
        self.run("git", "add", ".", cwd=self.nixpkgs)
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        self.run("git", *who, "commit", "-qm", "Stand in", cwd=self.nixpkgs)
        self.revision = self.run("git", "rev-parse", "HEAD", cwd=self.nixpkgs)

    def run(self, *argv, cwd=None):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder), **self.variables}
        done = subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def nix(self, verb, output, *options, edit=("", ""), stand_in=True):
        source = self.folder / "source"
        source.mkdir(exist_ok=True)
        (source / "flake.nix").write_text((ROOT / "flake.nix").read_text().replace(*edit))
        shutil.copy(ROOT / "flake.lock", source)
        if stand_in:
            options += ("--override-input", "nixpkgs", f"git+file://{self.nixpkgs}")
        target = f"path:{source}{output}"
        return self.run("nix", *verb.split(), target, "--no-write-lock-file", *options)

    def build(self, output, **named):
        (built,) = json.loads(self.nix("build", f"#{output}", "--json", "--no-link", **named))
        return built["outputs"]["out"]

    def shell(self, **named):
        """The variables that the development shell sets."""
        lines = Path(self.build(f"devShells.{SYSTEM}.default", **named)).read_text().splitlines()
        return dict(line[7:].split("=") for line in lines if line.startswith("export PINBENCH_NIX"))


@pytest.fixture(scope="module")
def flake(tmp_path_factory, toolchain, toolchain_lock, kits):
    if not shutil.which("nix"):
        pytest.skip("Nix is not installed (on Debian: apt install nix-bin)")
    folder = tmp_path_factory.mktemp("nix").resolve()
    versions = toolchain_lock.versions(kits.platform)
    yield Flake(folder, {"prefix": str(toolchain.root), "versions": versions})
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def shell(flake):
    return flake.shell()


@pytest.fixture
def enter(flake, monkeypatch, bubblewrap):
    """Set a shell's variables, or with None leave it."""

    def enter(variables):
        monkeypatch.delenv("PINBENCH_NIX_TOOLCHAIN", raising=False)
        for name, value in (flake.variables | (variables or {})).items():
            monkeypatch.setenv(name, value)

    return enter


def started(built):
    assert built.code == 0, built.out + built.err
    return built.agents, built.scorers


def test_the_lock_answers_the_flake_and_every_output_evaluates(flake):
    pinned = flake.nix("flake metadata", "", "--json", "--no-update-lock-file", stand_in=False)
    assert json.loads(pinned)["locks"] == json.loads((ROOT / "flake.lock").read_text())
    flake.nix("flake check", "", "--no-build")


def test_the_toolchain_has_the_default_programs_and_passes_its_check(flake, shell):
    toolchain = flake.build("toolchain")
    assert shell == {"PINBENCH_NIX_TOOLCHAIN": toolchain, "PINBENCH_NIX_REVISION": flake.revision}
    versions = json.loads(Path(toolchain, "share/pinbench/versions.json").read_text())
    assert versions.keys() == toolchain_request({}).conda.keys()
    flake.build(f"checks.{SYSTEM}.toolchain")


def test_the_shells_commands_reach_the_clone_with_their_arguments(flake, tmp_path):
    wrapper = tmp_path / "doit"
    wrapper.write_text(
        '#!/bin/sh\nmkdir -p "$PINBENCH_VENV/bin"\nln -sf /bin/echo "$PINBENCH_VENV/bin/pinbench"\n'
        'printf "[%s]" "$@"; echo\n'
    )
    wrapper.chmod(0o755)
    (tmp_path / "pins").mkdir()
    (tmp_path / "workspace/pins").mkdir(parents=True)
    script = f". {flake.build(f'devShells.{SYSTEM}.default')}; doit a 'b c'; pinbench doctor"
    assert flake.run("sh", "-c", f"{{ {script}; }} 2>/dev/null; true", cwd=tmp_path) == ""
    shutil.copy(ROOT / "flake.nix", tmp_path)
    said = flake.run("sh", "-ec", f"{script}; cd workspace; doit verify", cwd=tmp_path)
    assert said == "[a][b c]\ndoctor\nverify"


@pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"])
def test_a_run_has_the_closure_read_only_and_no_more_of_the_store(
    flake, shell, enter, tmp_path, kits, sandbox
):
    if sandbox == "docker":
        require_engine()
    enter(shell)
    lab = Lab.one_run(tmp_path / "w", AGENT, "single", sandbox=sandbox)
    lab.campaign()
    locked = read_lock(lab.root / "pins/lab.lock.json").kits
    entry = locked["toolchain/nix"].nix[kits.platform]
    assert "toolchain/conda-forge" not in locked
    assert (entry.path, entry.revision) == (shell["PINBENCH_NIX_TOOLCHAIN"], flake.revision)
    assert (lab.row["passed"], lab.run.record.environment.provider) == (1, "nix")
    assert lab.read("node").decode().startswith(f"{flake.store}/")
    assert sorted(lab.read("store").decode().split()) == [Path(p).name for p in entry.closure]
    assert len(entry.closure) < len(list(flake.store.iterdir()))
    assert lab.read("read-only") == b"1\n"


def test_a_changed_derivation_is_refused_until_pin(flake, shell, enter, tmp_path):
    enter(shell)
    lab = Lab.one_run(tmp_path / "w", scenario="single")
    lab.campaign()
    enter(shell | {"PINBENCH_NIX_REVISION": "0" * 40})
    assert "nixpkgs revision" in lab.build("report").err
    assert started(lab.campaign()) == (0, 0)

    enter(flake.shell(edit=("mkdir -p $out/lib", "mkdir -p $out/more $out/lib")))
    before = (lab.root / "pins/lab.lock.json").read_bytes()
    refused = lab.build("campaign", "spend=yes")
    assert (refused.code, refused.agents) == (2, 0)
    assert "toolchain: Nix store path changed 1 run would run again" in " ".join(
        refused.err.split()
    )
    assert (lab.root / "pins/lab.lock.json").read_bytes() == before
    assert lab.campaign().agents == 1


def test_an_execution_keeps_its_provider_and_the_two_are_told_apart(shell, enter, tmp_path):
    lab = Lab.one_run(tmp_path / "w", scenario="single")
    lock = lab.root / "pins/lab.lock.json"
    lab.campaign()
    before = lock.read_bytes(), lab.summary

    enter(shell)
    again = lab.campaign()
    assert started(again) == (0, 0)
    assert "keeps its toolchain from conda-forge" in again.err
    assert (lock.read_bytes(), lab.summary) == before
    assert started(lab.build("verify"))[0] == 0
    assert started(lab.build("campaign", "fresh=yes", "spend=yes"))[0] == 1
    with_both = read_lock(lock)
    assert list(with_both.kits)[:2] == ["toolchain/conda-forge", "toolchain/nix"]
    summary = lab.summary

    enter(None)
    assert started(lab.campaign()) == (0, 0)
    assert started(lab.build("verify"))[0] == 0
    assert (read_lock(lock), lab.summary) == (with_both, summary)
    assert "toolchain: Nix store path" in lab.command("compare", "lab/1", "lab/2").out


def test_without_its_store_an_execution_reports_but_does_not_run(
    shell, enter, tmp_path, monkeypatch
):
    enter(shell)
    lab = Lab.one_run(tmp_path / "w", scenario="single")
    lab.campaign()
    enter(None)
    monkeypatch.setenv("NIX_STORE_DIR", str(tmp_path / "empty"))
    assert started(lab.build("report")) == (0, 0)
    lab.set(repetitions=2)
    refused = lab.build("campaign", "spend=yes")
    assert (refused.code, refused.agents) == (2, 0)
    assert "is not in this machine's Nix store" in refused.err


def test_a_bundled_lock_gains_an_entry_and_keeps_the_rest(shell, enter, tmp_path):
    (tmp_path / "pins").mkdir()
    for name in ("demo.yaml", "demo.lock.json"):
        shutil.copy(places.bundle() / "pins" / name, tmp_path / "pins")
    path = tmp_path / "pins/demo.lock.json"
    before = read_lock(path)
    enter(shell)
    assert Lab(tmp_path).build("pin").out == "Updated pins/demo.lock.json.\n"
    assert "toolchain/nix" in read_lock(path).kits
    assert read_lock(path).for_provider("conda-forge") == before


def test_a_toolchain_that_is_not_what_was_asked_for_is_refused(shell, enter, tmp_path):
    lab = Lab.one_run(tmp_path / "w", toolchain={"nodejs": "22", "go": "*", "python": ">=3.12"})
    enter(shell)
    refused = lab.build("pin")
    assert refused.code == 2
    assert "nodejs 22: it has 24." in refused.err
    assert "go: it has none" in refused.err
    assert "python" not in refused.err
    enter(shell | {"PINBENCH_NIX_TOOLCHAIN": str(tmp_path)})
    assert "must name a store path" in lab.build("pin").err
    assert not (lab.root / "pins/lab.lock.json").exists()
