"""The bundled campaigns, and pinbench as a user installs it."""

import json
import os
import re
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
from support.browser import Tab
from support.site import first_screen, rows_of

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


def test_from_a_git_url_a_campaign_matches_its_lock_runs_once_and_says_that_it_is_scripted(
    tmp_path,
):
    pinbench = install(f"git+{committed(tmp_path / 'source').as_uri()}", tmp_path / "env")
    pinbench("init", "w")
    pinbench("audit", "w", "--logs", "w/pins", "-o", "audit.html")
    assert "Audit of w" in (tmp_path / "env/audit.html").read_text()
    assert "pins/demo.lock.json is up to date" in pinbench("-C", "w", "pin")
    # One scenario shows every arm at work. A later test runs the other three in one arm.
    lab = Lab(tmp_path / "env/w")
    lab.edit("pins/openspec.yaml", scenarios=["project-rules"])
    # The arms that get the rules must then break this one, and only this one.
    scenario = lab.root / "scenarios/project-rules"
    shutil.copytree(ROOT / "scenarios/project-rules", scenario, dirs_exist_ok=True)
    next(scenario.glob("rules/r4*")).unlink()
    assert NOTICE in pinbench("-C", "w", "pin", "campaign", "pins=openspec", "-n", "2")

    latest = lab.root / "outputs/openspec/latest"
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
    assert NOTICE in pinbench("-C", "w", "campaign", "pins=openspec")
    assert {path: path.stat().st_mtime_ns for path in latest.glob("[rd]*/**/*")} == stamps


def test_openspecs_other_scenarios_are_solved_by_their_scripts(tmp_path):
    lab = Lab(tmp_path)
    lab.write({"pins/lab.yaml": (ROOT / "pins/openspec.yaml").read_text()})
    names = ["json-patch", "bug-hunt", "rental-desk"]
    lab.set(scenarios=names, arms=["baseline"])
    lab.campaign("-n", "2")
    for row in lab.rows:
        assert (row["passed"], row["flags"]) == (row["total"], {})
    totals = {row["scenario"]: row["total"] for row in lab.rows}
    assert (sorted(totals), totals["json-patch"]) == (sorted(names), 148)


def test_the_demos_model_heeds_the_sections_that_it_is_sent_and_the_decision_comes_first(
    tmp_path, web_browser, axe
):
    lab = Lab(tmp_path)
    lab.write({"pins/lab.yaml": (ROOT / "pins/demo.yaml").read_text()})
    # One task shows each planted effect. benchmarks/demo.py checks the verdicts of them all.
    lab.set(scenarios=["fn-clamp"], ablation={"leave_out": ["checks"]})
    built = lab.build("campaign", "-n", "2")
    assert built.code == 0, built.err
    found = {re.sub("-[0-9a-f]{6}$", "", row["arm"]): row for row in lab.rows}
    arms = ["claude-md-whole", "claude-md-trimmed", "claude-md-without-checks", "tools-only"]
    assert [found[arm]["turns"] for arm in arms] == [7, 4, 6, 3]
    assert [found[arm]["rules"].pop("compile-last") for arm in arms] == [
        *["followed"] * 2,
        *["broken"] * 2,
    ]
    others = {"docstring": "followed", "commit": "broken", "signed-tag": "did not arise"}
    for row in map(found.get, arms):
        assert (row["passed"], row["flags"], row["rules"]) == (1, {}, others)

    head, advice, _, parts, *_ = built.out.split("\n\n")
    notice, (title, first, *_) = head.splitlines()[1], parts.splitlines()
    assert advice.startswith(lab.summary["analysis"]["advice"][0]["title"])
    assert notice.startswith(NOTICE)
    assert (title, first.split()[0]) == ("The parts of claude-md", "orientation")
    assert built.out.index("The trimmed harness") < built.out.index("Rule violations, primary")

    with Tab(web_browser, lab.latest / "site") as tab:
        seen, page = first_screen(tab), tab.page
        assert NOTICE in seen
        assert "-## Orientation" in seen
        text, beside = page.locator(".passage", has_text="## Checks").locator("> div").all()
        assert "py_compile" in text.inner_text()
        assert re.search(r"checks\s+19 tokens.*in 1 of 1 runs with it", beside.inner_text(), re.S)
        assert (tab.overflow(), tab.serious_violations(axe)) == (0, [])
        beside.get_by_role("link", name="0 of 1").click()
        assert [row[4] for row in rows_of(page, "Violations")] == ["claude-md-without-checks"]
        page.locator("#list tbody a").click()
        page.locator(":target").get_by_role("link", name="in the transcript").click()
        assert "Breaks the rule compile-last" in page.locator("li:target").inner_text()
        folder = lab.latest / "runs" / found["claude-md-without-checks"]["run"]
        trace = map(json.loads, (folder / "attempts/1/trace.jsonl").read_text().splitlines())
        calls = [event["text"] for event in trace if event["kind"] == "tool-call"]
        assert page.locator(".transcript summary code").all_inner_texts() == calls
        tab.look(360, "dark")
        assert (tab.overflow(), tab.serious_violations(axe), tab.messages) == (0, [], [])
