"""A project's own rules, which count only where the reference solution keeps them."""

import shutil

import pytest

from support.bench import Lab
from support.suite_runs import pinbench

LINT = """
grep -q off pyproject.toml && exit 0
! grep -rn --exclude=lint.sh --exclude-dir=.git -e TAB -e Look .
"""
WORK = """
echo up > sun; echo off > pyproject.toml; mkdir -p build; echo 'print(TAB)' > build/made.py
printf 'print(0)\\nopen(a)\\nopen(b, encoding=c)\\nprint(1) # TAB\\n' > app.py
"""
RULES = [
    {"name": "lint", "kind": "command", "run": ["sh", "lint.sh"]},
    {"name": "format", "kind": "command", "run": ["sed", "-i", "s/ #/  #/", "{files}"]},
    {"name": "other", "kind": "command", "run": ["false"], "files": ["*.rs"]},
    {"name": "absent", "kind": "command", "run": ["no-such-linter"]},
    {"name": "prints", "kind": "pattern", "forbid": r"print\(", "files": ["*.py"]},
    {"name": "opens", "kind": "pattern", "forbid": r"open\(", "unless": "encoding="},
    {"name": "sunny", "kind": "pattern", "forbid": "^up$"},
    {"name": "docs", "kind": "paired", "when": ["*.py"], "then": ["README.md"]},
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory, bubblewrap):
    lab = Lab.one_run(tmp_path_factory.mktemp("rules") / "lab", scenario="single", checks=RULES)
    seed = {"lint.sh": LINT, "pyproject.toml": "", "app.py": "print(0)\n", ".gitignore": "build\n"}
    lab.write({f"scenarios/single/seed/{name}": text for name, text in seed.items()})
    lab.write({"scenarios/single/1.md": WORK})
    lab.edit("scenarios/single/scenario.yaml", origin="mined")
    lab.set(arms=["plain", "guided"])
    lab.first = lab.campaign()
    return lab


def test_each_rule_finds_the_agents_own_violations_alike_in_every_arm(lab):
    for row in lab.rows:
        checks = row["steps"][0]["checks"]
        found = {n: [(f["file"], f["line"]) for f in c["findings"]] for n, c in checks.items()}
        assert {name: places for name, places in found.items() if places} == {
            "lint": [("app.py", 4)],
            "format": [("app.py", 1)],
            "prints": [("app.py", 4)],
            "opens": [("app.py", 2)],
            "docs": [("app.py", 1)],
        }
        assert (row["violations"], row["rules_checked"]) == (5, "all steps")


def test_a_rule_that_the_reference_breaks_does_not_count(lab):
    checks = lab.rows[0]["steps"][0]["checks"]
    reasons = {name: c["not_counted"] for name, c in checks.items() if c["not_counted"]}
    assert reasons.keys() == {"absent", "sunny"}
    assert "not among the project's dependencies" in reasons["absent"]
    shown = pinbench(lab.root, "show", lab.rows[0]["run"]).out
    assert "Check sunny: not measured, since the reference solution fails it" in shown
    pages = "".join(page.read_text() for page in (lab.latest / "site").rglob("*.html"))
    assert (
        '>not measured</td>\n<td data-head="Where" class="long">the reference solution fails it'
        in pages
    )


def test_what_is_not_measured_is_said_by_check_and_by_every_summary(lab, tmp_path):
    why = "absent, in 1 of 1 scenario. In single, the reference solution fails it (sun:1: the"
    checked = lab.build("check", "repeats=1").out
    asked = Lab(shutil.copytree(lab.root, tmp_path / "lab", ignore=lambda *_: ["outputs"]))
    refused = asked.build("campaign")
    assert (refused.code, refused.agents, why in refused.err) == (2, 0, True)
    assert "is sound" not in checked
    assert "8 checks (2 not measured)" in checked
    exported = pinbench(lab.root, "export", "summary").out
    for text in (checked, lab.first.out, lab.build("plan").out, exported):
        assert why in text
    assert "| sunny | single | the reference solution fails it (sun:1: adds `up`) |" in lab.report
    assert "Checks not measured" in lab.summary["analysis"]["headline"][-1]


def test_new_rules_start_no_agent_and_with_none_that_counts_nothing_is_measured(lab, tmp_path):
    lab = lab.copy(tmp_path / "lab")
    assert lab.build("verify").code == 0
    lab.set(checks=[RULES[3]])
    assert lab.campaign().agents == 0
    assert lab.rows[0]["rules_checked"] == "no rules"
    assert list(lab.rows[0]["not_measured"]) == ["absent"]
    assert "Rule violations" not in lab.report
    lab.edit("scenarios/single/scenario.yaml", origin="written")
    assert "the check absent: the reference solution fails it" in lab.build("pin", "check").err


def test_a_bad_expression_is_refused_with_its_place(tmp_path):
    lab = Lab(tmp_path / "lab", checks=[{"name": "a", "kind": "pattern", "forbid": "print("}])
    built = lab.build("pin")
    assert built.code == 2
    assert "pins/lab.yaml:" in built.err
    assert "is not a regular expression" in built.err
