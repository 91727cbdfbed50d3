"""Predictions for SWE-bench's harness, and grades back from it."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tarfile

import pytest
import uv

from pinbench.drafts.draft import Shelf
from pinbench.errors import RefusedError
from pinbench.store.records import write_record
from pinbench.suites.predictions import Sent, faults_in_reports, finish, grades_in_reports
from pinbench.suites.swebench import load_swebench
from support.bench import Lab
from support.instances import FIXED, write_instance
from support.real_git import git

# The first line of each statement is what the agent does.
WORK = {
    "a__fixed-1": (
        "sed -i 's/a - b/a + b/' sum.py; sed -i s/two/2/ dos.bat; printf '\\0new' > logo.bin; "
        "printf 'th\\351\\n' > latin.dat; mkdir -p lib tests .guide; "
        "printf 'x\\r\\n' > lib/new.txt; "
        "echo x | tee conftest.py tests/data checks/sums.py .guide/plan.md"
    ),
    "a__wrong-2": "sed -i 's/a - b/a * b/' sum.py",
    "a__idle-3": "echo x > test_sum.py",
}
PLAIN, GUIDED = "none.plain.1", "none.guided.1"

# Its package imports what it needs for the datasets' hub and the cloud, which none of this calls.
OFFICIAL = """
import json, sys
from unittest.mock import MagicMock
for name in "datasets dotenv tqdm unidiff swebench.harness.modal_eval".split():
    sys.modules[name] = MagicMock()
from swebench.harness.reporting import make_run_report
from swebench.harness.utils import get_predictions_from_file
loaded = get_predictions_from_file(sys.argv[1], "unused", "test")
if sys.argv[2:]:
    make_run_report({each["instance_id"]: each for each in loaded}, loaded, sys.argv[2])
else:
    print(json.dumps(loaded))
"""

HOOK = """
import json, os, sys
sent = [json.loads(line) for line in open(sys.argv[1])]
open("asked", "a").write(f"{len(sent)}\\n")
report = {"resolved_ids": [], sys.argv[2]: []}
for each in sent:
    verdict = "resolved_ids" if "a + b" in each["model_patch"] else sys.argv[2]
    report[verdict].append(each["instance_id"])
json.dump(report, open(os.environ["PINBENCH_REPORT"], "w"))
"""


def hook(others="unresolved_ids"):
    return shlex.join([sys.executable, "-c", HOOK, "{predictions}", others])


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    """Runs code of the real swebench package."""
    folder = tmp_path_factory.mktemp("swebench")
    install = [uv.find_uv_bin(), "pip", "install", "-q", "--python", sys.executable, "--no-deps"]
    subprocess.run([*install, "--target", folder, "swebench==5.0.2"], check=True)

    def run(*arguments):
        argv, env = [sys.executable, "-c", OFFICIAL, *arguments], {"PYTHONPATH": str(folder)}
        return subprocess.run(argv, env=env, check=True, stdout=subprocess.PIPE).stdout

    return run


@pytest.fixture(scope="module")
def built(tmp_path_factory, bubblewrap):
    folder = tmp_path_factory.mktemp("predictions")
    lab = Lab(folder / "lab", scenarios=[*WORK], arms=["plain", "guided"])
    lab.write({"agent/run.sh": 'sh -c "$(head -1)"\n'})
    for name, work in WORK.items():
        write_instance(folder / "dataset", name, work)
    for draft in load_swebench(folder / "dataset").drafts:
        Shelf(lab.root).write(draft)
    lab.campaign()
    return lab


@pytest.fixture
def lab(built, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return built.copy(tmp_path / "lab")


def file_of(lab, name):
    return lab.root / f"outputs/lab/predictions/1/predictions-{name}.jsonl"


def patches_of(lab, name):
    lines = map(json.loads, file_of(lab, name).read_text().splitlines())
    return {each["instance_id"]: each["model_patch"] for each in lines}


def run_id(lines, name):
    return re.search(rf"{name}\.jsonl --run_id (\S+)", "\n".join(lines))[1]


def results(lab, arm="plain", *, report=True):
    if report:
        assert lab.build("report").code == 0
    rows = {row["scenario"]: row for row in lab.rows if row["arm"] == arm}
    assert all(row["total"] == (row["resolved"] is not None) for row in rows.values())
    return [rows[name]["resolved"] for name in WORK]


def graded(lab):
    """The kept verdicts by instance, for the tests that need not pay for a report."""
    grades = (json.loads(path.read_text()) for path in lab.latest.glob("grades/*"))
    found = {each["instance_id"]: each["verdict"] for each in grades}
    return [{"resolved": True, "unresolved": False}.get(found.get(name)) for name in WORK]


def log_of(folder, run, instance, patch, **report):
    """What the harness leaves of one instance."""
    (logs := folder / "logs/run_evaluation" / run / PLAIN / instance).mkdir(parents=True)
    (logs / "patch.diff").write_text(patch)
    if report:
        (logs / "report.json").write_text(json.dumps({instance: report}))
    return logs


def test_the_official_loader_gives_patches_that_make_the_agents_files(built, lab, official):
    finish(lab.root, "lab", grader=None)
    loaded = {each["instance_id"]: each for each in json.loads(official(file_of(lab, GUIDED)))}
    assert {each["model_name_or_path"] for each in loaded.values()} == {GUIDED}
    assert loaded.pop("a__idle-3")["model_patch"] == ""
    for name, prediction in loaded.items():
        repository = shutil.copytree(built.root.parent / "dataset" / name / "repo", lab.root / name)
        (patch := lab.root / "patch.diff").write_text(prediction["model_patch"])
        git(repository, "apply", "--check", patch)
        git(repository, "apply", patch)
    expected = {
        "dos.bat": b"one\r\n2\r\nthree\r\n",
        "latin.dat": b"th\xe9\n",
        "lib/new.txt": b"x\r\n",
        "logo.bin": b"\0new",
        "sum.py": FIXED,
    }
    assert re.findall(r"diff --git a/(\S+)", loaded["a__fixed-1"]["model_patch"]) == [*expected]
    assert {path: (lab.root / "a__fixed-1" / path).read_bytes() for path in expected} == expected
    assert results(lab) == [None, None, None]


def test_the_hooks_grades_reach_the_report_once_and_survive_publishing(lab, tmp_path):
    lines = finish(lab.root, "lab", grader=hook())
    assert f"{file_of(lab, PLAIN)}: 3 predictions, 1 resolved, 2 not resolved." in lines
    assert results(lab) == results(lab, "guided", report=False) == [True, False, False]
    finish(lab.root, "lab", grader=hook())
    assert (tmp_path / "asked").read_text().split() == ["2", "1"]  # The arms share a patch.

    assert lab.build("publish").code == 0
    with tarfile.open(lab.latest / "published/evidence.tar.gz") as archive:
        archive.extractall(tmp_path / "bundle", filter="tar")
    (bundle,) = (tmp_path / "bundle").iterdir()
    verified = Lab(bundle).build("verify")
    assert verified.code == 0, verified.out + verified.err
    next(lab.latest.glob("grades/*")).unlink()
    assert lab.build("verify").code == 1


def test_a_changed_patch_inherits_no_grade_and_gets_another_run_id(lab):
    first = run_id(finish(lab.root, "lab", grader=None), PLAIN)
    finish(lab.root, "lab", grader=hook())
    lab.write({"scenarios/a__fixed-1/prompt.md": "rm sum.py\n"})
    lab.set(arms=["plain"])
    lab.campaign()
    assert run_id(finish(lab.root, "lab", grader=None), PLAIN) != first
    assert results(lab) == [None, False, False]
    assert not file_of(lab, GUIDED).exists()


def test_an_error_of_the_grader_fails_no_agent_and_is_tried_again(lab):
    assert "could not be started" in finish(lab.root, "lab", grader="./missing")[0]
    assert "exited with 1" in finish(lab.root, "lab", grader="false")[0]
    assert list(lab.latest.glob("grades/*")) == []
    finish(lab.root, "lab", grader=hook("error_ids"))
    assert results(lab) == [True, None, False]
    assert "the grader gave no result" in lab.report
    finish(lab.root, "lab", grader=hook())
    assert graded(lab) == [True, False, False]
    with pytest.raises(RefusedError, match="cannot be read"):
        finish(lab.root, "lab", grader="grade 'this")


def test_the_official_report_of_a_run_by_hand_comes_back(lab, official, tmp_path):
    run, patches = run_id(finish(lab.root, "lab", grader=None), PLAIN), patches_of(lab, PLAIN)
    for name, resolved in (("a__fixed-1", True), ("a__wrong-2", False)):
        log_of(tmp_path, run, name, patches[name], resolved=resolved)
    official(file_of(lab, PLAIN), run)
    shutil.rmtree(tmp_path / "logs")
    finish(lab.root, "lab", grader=None)
    assert graded(lab) == [True, False, False]


def test_under_another_run_id_a_log_counts_only_for_the_patch_that_it_ran(lab, tmp_path):
    finish(lab.root, "lab", grader=None)
    patches = patches_of(lab, PLAIN)
    log_of(tmp_path, "old", "a__wrong-2", patches["a__fixed-1"], resolved=True)
    log_of(tmp_path, "a", "a__fixed-1", patches["a__fixed-1"], resolved=False, infra_failure=True)
    finish(lab.root, "lab", grader=None)
    assert graded(lab) == [None, None, None]

    log_of(tmp_path, "b", "a__fixed-1", patches["a__fixed-1"], resolved=True)
    slow = log_of(tmp_path, "b", "a__wrong-2", patches["a__wrong-2"])
    (slow / "run_instance.log").write_text("Test timed out after 1800 seconds.\n")
    finish(lab.root, "lab", grader=None)
    assert graded(lab) == [True, False, False]


@pytest.mark.parametrize(
    ("log", "output", "kept", "resolved"),
    [
        (">>>>> Patch Apply Failed:", "", "logs", False),
        ("Grading answer for it...\nError in evaluating model for it", "", "logs", False),
        ("Error in evaluating model for it: no such image", "", "logs", None),
        ("", "Timeout error: 1800 seconds exceeded.", "report", False),
        ("", "Killed", "report", False),
        ("", "Killed", "logs", False),
    ],
)
def test_a_failure_that_the_patch_causes_stays_in_the_rate(
    lab, official, tmp_path, log, output, kept, resolved
):
    run, patches = run_id(finish(lab.root, "lab", grader=None), PLAIN), patches_of(lab, PLAIN)
    killed = {"resolved": False, "infra_failure": True, "infra_failure_reason": "out_of_memory"}
    report = killed if output == "Killed" else {}
    logs = log_of(tmp_path, run, "a__wrong-2", patches["a__wrong-2"], **report)
    (logs / "run_instance.log").write_text(log)
    (logs / "test_output.txt").write_text(output)
    if kept == "report":
        official(file_of(lab, PLAIN), run)
        shutil.rmtree(tmp_path / "logs")
    finish(lab.root, "lab", grader=None)
    assert graded(lab)[1] is resolved


REPORT = '{\r\n"resolved_ids": ["a"]}'


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (REPORT.encode("utf-8-sig"), None),
        (REPORT.encode("utf-16"), None),
        (REPORT[:-3].encode(), ":2: is not JSON"),
        (REPORT.title().encode(), ": has the key `Resolved_Ids`"),
        (b'{"resolved": ["a"]}', ": has no list `resolved_ids`"),
    ],
    ids=["bom", "utf-16", "cut", "case", "other"],
)
def test_a_report_gives_its_grades_or_the_cause(tmp_path, content, fault):
    write_record(tmp_path / "pinbench-1.json", Sent(patches={"a": "key"}))
    (report := tmp_path / "m.pinbench-1.json").write_bytes(content)
    (tmp_path / "._m.pinbench-1.json").write_bytes(b"\0")
    verdicts = [grade.verdict for grade in grades_in_reports(tmp_path, [tmp_path])]
    faults = list(faults_in_reports(tmp_path, [tmp_path]))
    assert (verdicts, len(faults)) == (([], 1) if fault else (["resolved"], 0))
    assert all(each.startswith(f"{report}{fault}") for each in faults)
