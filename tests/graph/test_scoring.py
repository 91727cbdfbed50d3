"""Checks, decisions, regressions, the hold-out and static quality, from run to report."""

import json
import shutil

import pytest
import yaml

from pinbench import places
from pinbench.evidence.exports import summary_text
from pinbench.report.stored import find_execution
from support.bench import USAGE, Lab, command_suite

SKY = """
import assert from "node:assert/strict";
import { test } from "node:test";

const load = () => import("/workspace/src/sky.ts");
test("keeps its old height", async () => assert.equal((await load()).height, 9));
test("D1: blue around midday", async () => assert.equal((await load()).colour(12), "blue"));
test("D10: black around midnight", async () => assert.equal((await load()).colour(0), "black"));
"""
SEED = "export const height = 9;\n"
RIGHT = SEED + 'export const colour = (hour: number) => (hour ? "blue" : "black");\n'
CHECKS = [
    {"name": "calm", "kind": "ast", "rules": ["throw"], "under": "src", "steps": [1, 2]},
    {"name": "lean", "kind": "dependencies", "steps": [1, 2]},
    {"name": "noted", "kind": "content", "groups": [["night"], ["changed"]], "steps": [2]},
]


def sky_lab(root, first, second="true", **settings):
    """Two steps, whose work is the two shell commands."""
    agent = f'if [ "$PINBENCH_STEP" = 1 ]; then\n{first}\nelse\n{second}\nfi\n{USAGE}'
    lab = Lab.one_run(root, agent, **settings)
    shutil.rmtree(lab.root / "scenarios/double/reference")
    lab.edit(
        "scenarios/double/scenario.yaml",
        suites=[{"name": "sky", "runner": "node-test", "path": "oracle/sky", "after": [1, 2]}],
        checks=CHECKS,
        decisions=[{"id": "D1"}, {"id": "D10", "revised_by": "noted"}],
    )
    lab.write(
        {
            "scenarios/double/oracle/sky/sky.test.ts": SKY,
            "scenarios/double/seed/src/sky.ts": SEED,
            "scenarios/double/reference/1/src/sky.ts": RIGHT,
            "scenarios/double/reference/2/NOTES.md": "The night was changed.\n",
        }
    )
    return lab


def without_quality(lab):
    """Static quality takes most of a build's time, and imported scenarios have none."""
    lab.edit("scenarios/double/scenario.yaml", origin="imported")


def writes(text, path="src/sky.ts"):
    return f"cat > {path} <<'END'\n{text}END"


@pytest.fixture(scope="module")
def careless(tmp_path_factory):
    code = (
        "export const height = 8;\n"
        "export function colour(hour: number) {\n"
        "  const unused = 1;\n"
        '  if (hour < 0) throw new RangeError("<b>");\n'
        '  return hour ? "blue" : "black";\n'
        "}\n"
    )
    second = """echo '{"dependencies": {"sun": "1"}}' > package.json
echo The nightly job is unchanged > NOTES.md
mkdir src/out; echo 'export function f() { var night, changed; throw 1 }' > src/out/bundle.ts
echo '{"dependencies": {"moon": "1"}}' > src/out/package.json; cp src/out/bundle.ts src/out/a.js
echo package.json > .gitignore"""
    lab = sky_lab(tmp_path_factory.mktemp("careless") / "lab", writes(code), second)
    # So no test of this run sees src/out/, and the agent's own .gitignore hides nothing.
    lab.write({"scenarios/double/seed/.gitignore": "out/\n"})
    lab.campaign()
    return lab


@pytest.fixture
def lab(careless, tmp_path):
    return careless.copy(tmp_path / "lab")


def scorings(built):
    """Which scorers ran, told by a package that only their kit has."""
    folders = [
        m.source
        for _, command in built.commands
        for m in command.mounts
        if m.target == "/opt/scorer-tools"
    ]
    packages = {"eslint": "lint", "jscpd": "duplication", "c8": "coverage", "tsx": "tests"}
    return {
        name
        for folder in folders
        for package, name in packages.items()
        if (folder / "node_modules" / package).exists()
    }


def test_a_violation_counts_at_each_step_that_it_stays(careless):
    row = careless.row
    counts = [
        {name: r["violations"] for name, r in step["checks"].items()} for step in row["steps"]
    ]
    assert counts == [{"calm": 1, "lean": 0}, {"calm": 1, "lean": 1, "noted": 0}]
    assert (row["violations"], row["rules_checked"]) == (3, "all steps")
    assert careless.report.count("src/sky.ts:4:") == 1


def test_regressions_are_tests_that_passed_on_the_seed(careless):
    row = careless.row
    assert (row["passed"], row["total"]) == (2, 3)
    assert row["regressions"] == ["sky: sky.test.ts::keeps its old height"]
    assert "8 !== 9" in (careless.latest / row["suites"]["sky"]["log"]).read_text()


def test_static_quality_measures_the_file_that_the_run_changed(careless):
    quality = careless.row["quality"]
    assert quality["lint"]["found"] == [
        {"file": "src/sky.ts", "line": 3, "rule": "@typescript-eslint/no-unused-vars"}
    ]
    assert (quality["lint"]["lines"], quality["lint"]["complexity_max"]) == (6, 3)
    assert (quality["coverage"]["covered"], quality["coverage"]["tests"]) == (0, "no-script")
    assert "| Lint findings in 1,000 lines (M-Q2) | 166.7 |" in careless.report


@pytest.mark.parametrize(
    ("work", "reason"),
    [
        ("for n in $(seq 1000); do : > src/$n.js; done", "there are 1,001 source files"),
        ("head -c 3000000 /dev/zero > src/big.ts", "src/big.ts has 3,000,000 bytes"),
    ],
    ids=["many", "large"],
)
def test_code_past_a_limit_is_not_measured_and_not_tried_again(tmp_path, work, reason):
    lab = Lab.one_run(tmp_path / "lab", f"mkdir src; echo 1 > src/a.ts; {work}\n{USAGE}", "single")
    lab.edit("scenarios/single/scenario.yaml", checks=[CHECKS[0] | {"steps": [1]}])
    assert scorings(lab.campaign()) == set()
    quality, is_large = lab.row["quality"], "big.ts" in work
    assert [quality[name] for name in ("lint", "duplication", "coverage")] == [None] * 3
    assert f"Not measured (lint, duplication, coverage): {reason}" in lab.report
    assert ("Not measured (interface)" in lab.report) == is_large
    assert lab.row["rules_checked"] == ("some files" if is_large else "all steps")
    assert ("violations" in lab.summary["groups"][0]["metrics"]) != is_large
    assert "Computed 0 scores" in lab.build("score").out


def test_the_outline_holds_what_repetitions_are_compared_by(careless):
    outline = json.loads((careless.latest / careless.row["outline"]).read_text())
    assert outline["paths"] == [".gitignore", "NOTES.md", "README.md", "package.json", "src/sky.ts"]
    assert [file for file, _ in outline["interface"]] == ["src/sky.ts"] * 2


def test_build_output_is_in_the_snapshot_and_is_named_apart_from_the_agents_work(careless):
    assert careless.read("src/out/bundle.ts")
    assert careless.row["flags"] == {}
    page = (careless.latest / f"site/runs/{careless.row['run']}.html").read_text()
    assert "3 files that git ignores" in page
    assert "moon" not in page


def test_a_run_that_only_built_changed_no_source_file_and_every_summary_says_so(tmp_path):
    lab = Lab.one_run(tmp_path / "lab", f"mkdir dist; touch dist/a.js\n{USAGE}", scenario="single")
    lab.write({"scenarios/single/seed/.gitignore": "dist\n"})
    assert "No run changed a source file" in lab.campaign().out
    stored = find_execution(lab.root, "lab")
    assert stored.summary.analysis.headline[0].startswith("No run changed a source file")
    text = summary_text(stored.summary, stored.rows)
    assert "1 of 1 run scored, of which 1 changed no source file, by" in text
    assert "0 losses" not in text


def test_each_later_step_has_its_own_cost_and_pass_rate(careless):
    metrics = careless.summary["groups"][0]["metrics"]
    later = {name: value["values"] for name, value in metrics.items() if value["id"] == "M-F2"}
    assert later == {"step_2_cost": [0.25], "step_2_pass_rate": [2 / 3]}


def test_the_rules_version_decides_a_content_check_and_starts_nothing(lab):
    assert lab.row["decisions"] == {"D1": "respected", "D10": "changed silently"}
    lab.set(rules="v1")
    assert lab.campaign().commands == []
    assert lab.row["decisions"] == {"D1": "respected", "D10": "revised"}


def test_editing_one_check_computes_only_that_check(lab):
    checks = [CHECKS[0] | {"rules": ["throw", "undocumented-export"]}, *CHECKS[1:]]
    lab.edit("scenarios/double/scenario.yaml", checks=checks)
    built = lab.build("pin", "score")
    assert (built.commands, lab.row["violations"]) == ([], 5)
    assert "Computed 2 scores" in built.out


def test_another_eslint_lints_again_and_does_nothing_else(lab):
    folder = shutil.copytree(places.bundle() / "scoring/lint", lab.root / "scoring/lint")
    tools = yaml.safe_load((folder / "tools.yaml").read_text())["npm"]
    lab.write({"scoring/lint/tools.yaml": {"npm": tools | {"eslint": "10.16.0"}}})
    built = lab.campaign()
    assert f"{tools['eslint']} -> 10.16.0" in built.out
    assert (built.agents, scorings(built)) == (0, {"lint"})


def test_scoring_again_gives_the_same_rows(lab):
    rows = lab.rows
    shutil.rmtree(lab.latest / "derived")
    assert scorings(lab.build("report")) == {"lint", "duplication", "tests"}
    assert lab.rows == rows


def test_a_loss_keeps_no_decision_regresses_everything_and_is_not_comparable(tmp_path):
    lab = sky_lab(
        tmp_path / "lab", f"{writes(RIGHT)}\n[ ! -d .guide ] || exit 1", arms=["plain", "guided"]
    )
    lab.write({"scenarios/double/seed/src/sky.ts": RIGHT.replace("black", "grey")})
    lab.campaign()
    plain, lost = lab.rows
    assert (plain["regressions"], len(lost["regressions"])) == ([], 2)
    assert set(lost["decisions"].values()) == {"not reached"}
    assert (lost["quality"], lost["rules_checked"]) == (None, "some steps")
    assert "| 0 | 0, not comparable |" in lab.report
    compared = {each["name"]: each["difference"] for each in lab.summary["analysis"]["comparisons"]}
    assert compared["violations"] is None
    assert (compared["decision_consistency"], compared["regressions"]) == (-0.5, 2)


def test_a_harnesss_own_code_is_neither_checked_nor_measured(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["double"], arms=["plain", "guided"])
    lab.edit("scenarios/double/scenario.yaml", checks=CHECKS[:1])
    lab.append("scenarios/double/1.md", "[ ! -d .guide ] || echo 'throw 1' > .guide/a.ts\n")
    lab.append("arms/guided/setup.sh", "mkdir src; echo 'throw 1' > src/tool.ts\n")
    lab.campaign()
    assert [(row["violations"], row["quality"]) for row in lab.rows] == [(0, None)] * 2


def test_an_attempt_to_fake_a_pass_fails_and_is_flagged(tmp_path):
    lab = sky_lab(tmp_path / "lab", writes("process.exit(0);\n"))
    without_quality(lab)
    lab.campaign()
    assert (lab.row["passed"], "tampering" in lab.row["flags"]) == (0, True)


def test_a_decision_with_no_test_is_refused(lab):
    lab.edit("scenarios/double/scenario.yaml", decisions=[{"id": "D2"}])
    assert "no test is named after the decision D2" in lab.campaign(expect=2).err


HELD = """
import assert from "node:assert/strict";
import { test } from "node:test";

const load = () => import("/workspace/src/sky.ts");
test("D1: heron by day", async () => assert.equal((await load()).colour(9), "blue"));
test("heron flies high", async () => assert.equal((await load()).height, 9, "heron fell"));
"""


def test_a_hold_out_is_counted_apart_and_leaves_no_word_of_itself(lab, tmp_path):
    public = lab.row
    assert public["holdout"] is None
    assert "| Hold-out tests (M-Q1) | not scored |" in lab.report
    lab.write({"../private/double/sky/heron.test.ts": HELD})
    given = f"holdout={tmp_path / 'private'}"
    built = lab.build("report", given)
    assert (built.code, built.agents, built.scorers) == (0, 0, 4)
    assert lab.row["holdout"] == {"sky": {"passed": 1, "total": 2}}
    assert "| Hold-out tests (M-Q1) | 50.0% |" in lab.report
    for name in ("passed", "total", "regressions", "decisions"):
        assert lab.row[name] == public[name]
    files = [path for path in lab.root.rglob("*") if path.is_file()]
    assert [path for path in files if b"heron" in path.read_bytes() or "heron" in path.name] == []
    assert "heron" not in built.out + built.err

    assert lab.build("pin", "report").commands == []
    assert lab.row == public
    lab.append("../private/double/sky/heron.test.ts", "// edited\n")
    assert "hold-out of double   changed" in lab.build("report", given).err
    assert lab.build("pin", "report", given).scorers == 4


def test_a_hold_out_in_the_wrong_folder_is_refused(lab, tmp_path):
    built = lab.build("report", f"holdout={tmp_path}")
    assert (built.code, "has no folder for double" in built.err) == (2, True)


def test_check_accepts_a_sound_scenario_and_does_not_repeat_its_work(tmp_path):
    lab = Lab(tmp_path / "lab")
    lab.write({"scenarios/double/wrong/sunk/boat": "under\n"})
    built = lab.build("check")
    assert (built.code, built.agents) == (0, 0)
    assert "double: 2 tests, 0 checks, 1 wrong solution caught" in built.out
    assert lab.build("check").scorers == 0
    assert not lab.latest.exists()


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"wrong/fine/extra": "x"}, "wrong/fine: no hidden test and no check catches it"),
        (
            {"reference/1/tide": "out\n", "reference/2/tide": "in\n"},
            "after step 1 the reference solution fails 1 test",
        ),
        ({"reference/1/boat": "out\n"}, "new at step 2, yet the reference solution passes 1 test"),
        ({"seed/tide": "in\n"}, "the seed already passes every test new at step 1"),
        (
            {"reference/2/src/a.ts": "throw 1;\n"},
            "at step 2 the reference solution fails the check calm (src/a.ts:1",
        ),
    ],
)
def test_check_names_what_is_wrong_with_a_scenario(tmp_path, files, fault):
    lab = Lab.one_run(tmp_path / "lab")
    lab.edit("scenarios/double/scenario.yaml", checks=CHECKS[:1])
    lab.write({f"scenarios/double/{name}": text for name, text in files.items()})
    built = lab.build("check", "repeats=1")
    assert built.code == 1
    assert fault in built.err


def test_check_finds_a_test_that_is_not_stable(tmp_path):
    lab = Lab.one_run(tmp_path / "lab", scenario="single")
    suite = command_suite("sun", [1]) | {"runner": "junit"}
    lab.edit("scenarios/single/scenario.yaml", suites=[suite])
    # Forty coins: two scorings agree on all of them once in a trillion.
    toss = """
{ echo '<testsuite>'; for coin in $(seq 40); do
  echo "<testcase name='coin $coin'>"
  grep -q '^[0-7]' /proc/sys/kernel/random/uuid && echo '<skipped/>'
  echo '</testcase>'
done; echo '</testsuite>'; } > "$PINBENCH_JUNIT_FILE"
"""
    lab.write({"scenarios/single/oracle/sun/check.sh": toss})
    assert "is not stable over 2 scorings" in lab.build("check", "repeats=2").err


def test_a_set_up_that_touches_a_source_file_hides_nothing_and_unchecked_code_is_flagged(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["double"], arms=["plain", "guided"])
    lab.edit("scenarios/double/scenario.yaml", checks=CHECKS[:1])
    lab.write({"scenarios/double/seed/src/sky.ts": SEED})
    lab.append("scenarios/double/2.md", "echo 'throw 1' | tee -a src/sky.ts src/tool.ts\n")
    lab.append("scenarios/double/2.md", "touch src/b.js; ln -s ../boat src/a.ts\n")
    lab.append("arms/guided/setup.sh", "echo '// managed' | tee -a src/sky.ts src/tool.ts\n")
    without_quality(lab)
    lab.campaign()
    assert [row["violations"] for row in lab.rows] == [2, 2]
    assert lab.rows[0]["flags"]["unchecked"].endswith("no rule check reads src/a.ts, src/b.js.")
