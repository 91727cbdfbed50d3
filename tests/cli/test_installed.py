"""The bundled campaigns, and pinbench as a user installs it."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from uv import find_uv_bin

from pinbench import places
from pinbench.graph.pinned import Pinning
from pinbench.pinning.lock import read_lock
from support.bench import Lab

ROOT = places.bundle()
NOTICE = "The model was scripted. This result is no evidence"


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("pins/*.yaml")))
def test_a_bundled_campaign_matches_its_lock(name):
    pinning = Pinning.read(ROOT, name)
    pinning.refuse_mismatch(read_lock(pinning.path))
    assert "://" not in pinning.path.read_text()


def committed(source):
    """A repository with what the wheel is built from."""
    for name in ("src", "agents", "arms", "pins", "scenarios", "scoring"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", ".gitattributes"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.test"]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All"]):
        subprocess.run([*git, *words], check=True)
    return source


def install(source, target):
    """An environment of its own for pinbench. Its dependencies are borrowed from ours."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", target], check=True)
    python = target / "bin/python"
    subprocess.run(
        [find_uv_bin(), "pip", "install", "-q", "--no-deps", "-p", python, source], check=True
    )
    (site,) = target.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = [python, "-c", "from pinbench import places; print(places.bundle())"]
    assert subprocess.check_output(where, text=True, cwd=target).startswith(str(site))

    def pinbench(*words):
        env = os.environ | {"PATH": f"{os.path.dirname(find_uv_bin())}:{os.environ['PATH']}"}
        command = [target / "bin/pinbench", *words]
        done = subprocess.run(command, cwd=target, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return pinbench


def test_from_a_git_url_the_demo_matches_its_lock_runs_once_and_says_that_it_is_scripted(tmp_path):
    pinbench = install(f"git+{committed(tmp_path / 'source').as_uri()}", tmp_path / "env")
    pinbench("init", "w")
    pinbench("audit", "w", "--logs", "w/pins", "-o", "audit.html")
    assert "Audit of w" in (tmp_path / "env/audit.html").read_text()
    assert "is up to date" in pinbench("-C", "w", "pin")
    # One scenario shows every arm at work. A later test runs the other three in one arm.
    demo = Lab(tmp_path / "env/w")
    demo.edit("pins/demo.yaml", scenarios=["project-rules"])
    # The arms that get the rules must then break this one, and only this one.
    scenario = demo.root / "scenarios/project-rules"
    shutil.copytree(ROOT / "scenarios/project-rules", scenario, dirs_exist_ok=True)
    next(scenario.glob("rules/r4*")).unlink()
    assert NOTICE in pinbench("-C", "w", "pin", "campaign", "-n", "2")

    latest = demo.root / "outputs/demo/latest"
    rows = [json.loads(line) for line in (latest / "results.jsonl").read_text().splitlines()]
    for row in rows:
        assert (row["passed"], row["flags"]) == (row["total"], {})
        assert bool(row["harness_uses"]) == (row["arm"] == "openspec")
        assert row["quality"]["lint"]["lines"]
    broken = {
        row["arm"]: [
            name for name, check in row["steps"][-1]["checks"].items() if check["violations"]
        ]
        for row in rows
    }
    assert len(broken.pop("baseline")) == 4
    assert broken == {"baseline-docs": ["r4-no-throw"], "openspec": ["r4-no-throw"]}
    assert [row["violations"] for row in rows if row["arm"] == "baseline"] == [15]
    for name in ("report.md", "summary.json", "results.jsonl", "site/index.html"):
        assert NOTICE in (latest / name).read_text()

    stamps = {path: path.stat().st_mtime_ns for path in latest.glob("[rd]*/**/*")}
    assert NOTICE in pinbench("-C", "w", "campaign")
    assert {path: path.stat().st_mtime_ns for path in latest.glob("[rd]*/**/*")} == stamps


def test_the_demos_other_scenarios_are_solved_by_their_scripts(tmp_path):
    lab = Lab(tmp_path)
    lab.write({"pins/lab.yaml": (ROOT / "pins/demo.yaml").read_text()})
    names = ["json-patch", "bug-hunt", "rental-desk"]
    lab.set(scenarios=names, arms=["baseline"])
    lab.campaign("-n", "2")
    for row in lab.rows:
        assert (row["passed"], row["flags"]) == (row["total"], {})
    totals = {row["scenario"]: row["total"] for row in lab.rows}
    assert (sorted(totals), totals["json-patch"]) == (sorted(names), 148)
