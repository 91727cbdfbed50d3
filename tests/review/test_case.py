"""What a reviewer is kept from seeing."""

from types import SimpleNamespace

import pytest

from pinbench.review.case import BLOT, CHECKS, Mask, TraceLine, entries_of, evidence_of
from pinbench.spec.workspace import load_campaign
from pinbench.store.snapshots import Snapshots
from pinbench.store.trace import TraceEvent
from support.bench import Lab

RULE = "Restart the server before you trust a test."
SEED = {"README.md": "A sky.\n", "package.json": '{\n"name": "sky"\n}\n'}
SET_UP = {
    "CLAUDE.md": f"- {RULE}\n",
    "scripts/verify.sh": "true\n",
    "tools/lint.sh": "echo '== Lint'\n",
    "bin/prove": "npm test\n",
    "package.json": '{\n"check": "sh scripts/verify.sh",\n"name": "sky"\n}\n',
}
WORK = {
    ".guide/plan.md": "A plan.\n",
    "tools/repro.sh": "# As .guide/plan.md and Spec Kit say.\n",
    "package.json": '{\n"check": "sh scripts/verify.sh",\n"name": "heaven"\n}\n',
}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    root = tmp_path_factory.mktemp("mask")
    lab = Lab(root / "lab", scenarios=["single"])
    lab.edit("arms/guided/arm.yaml", harness={"npm": {"@acme/spec-kit": "1.0.0"}}, skills=["sun"])
    lab.edit("scenarios/single/scenario.yaml", rubric={"verify": ["bin/prove"]})
    snapshots, project, steps = Snapshots(root / "snapshots.git"), Lab(root), []
    for files in (SEED, SET_UP, WORK):
        project.write({f"project/{path}": text for path, text in files.items()})
        tree = snapshots.take(root / "project", ()).tree
        steps.append(SimpleNamespace(tree=tree, changed=list(files), commit_messages=[]))
    step = SimpleNamespace(snapshot=SimpleNamespace(attempt=1), work=SimpleNamespace(files={}))
    record = SimpleNamespace(scenario="single", seed_tree=steps[0].tree)
    run = SimpleNamespace(record=record, snapshots=steps[1:], steps=[step], folder=root)
    return snapshots, run, Mask(load_campaign(lab.root, "lab"), snapshots, [run])


@pytest.fixture
def mask(scene):
    return scene[2]


@pytest.mark.parametrize(
    "line",
    [
        "/workspace/CLAUDE.md",
        "?? .guide/",
        "drwxr-xr-x 2 agent agent 4096 Jan  1 00:00 scripts",
        "./scripts/verify.sh:1:true",
        "diff --git a/tools/lint.sh b/tools/lint.sh",
        "Loaded SPEC_KIT 1.0",
        f"     1\u2192- {RULE}",
        "== Lint",
        "prove",
        "total 24",
        " 3 files changed, 9 insertions(+)",
    ],
)
def test_a_line_of_output_that_tells_is_dropped_without_a_mark(mask, line):
    assert mask.output(f"before\n{line}\nafter") == "before\nafter"


@pytest.mark.parametrize(
    "line",
    [
        '"scripts": {',
        "tools/repro.sh",
        "README.md",
        "The sun is up.",
        "It explains it.",
        "To prove it.",
    ],
)
def test_what_belongs_to_the_task_is_kept(mask, line):
    assert mask.output(line) == mask.blotted(line) == line


def test_a_commit_id_is_hidden_since_each_arm_starts_from_its_own(mask):
    assert mask.output("3f9a2c1 Start, 1234567 ms") == "0000000 Start, 1234567 ms"


def test_a_message_loses_just_the_sentences_that_tell(mask):
    said = f"I read CLAUDE.md. The field was not stored.\n> {RULE}\nThe skill helped. Done."
    assert mask.prose(said) == "The field was not stored.\n Done."


def test_a_diff_has_the_agents_work_and_nothing_of_the_set_up(scene):
    (step,) = evidence_of(*scene)
    assert step.changes.total == 2
    assert {file.path: [line for _, line in file.lines] for file in step.changes.files} == {
        "package.json": ["@@", " {", '-"name": "sky"', '+"name": "heaven"', " }"],
        "tools/repro.sh": ["@@", f"+# As {BLOT} and {BLOT} say."],
    }


def test_calls_that_use_a_harness_vanish_but_its_checks_read_like_any_others(mask):
    calls = [
        ("skill", "restart"),
        ("mcp", "mcp__notes__find"),
        ("read", "/workspace/CLAUDE.md"),
        ("edit", "/workspace/.guide/plan.md"),
        ("shell", "bash -c 'cd app && spec-kit next | head'"),
        ("shell", "sh scripts/verify.sh && rm -r drafts"),
        ("shell", "/bin/bash -lc 'npm test | tail'"),
        ("shell", "/bin/bash -lc './bin/prove | tail'"),
    ]
    trace = [TraceEvent(kind="context", text="hook"), TraceEvent(kind="approval", text="Go on.")]
    for action, text in calls:
        trace.append(TraceEvent(kind="tool-call", action=action, text=text, call_id="1"))
        trace.append(TraceEvent(kind="tool-result", text="printed", call_id="1"))
    trace += [TraceEvent(kind=kind, text="Done.") for kind in ("message", "final")]
    assert entries_of(trace, mask) == [
        TraceLine("Ran", "rm -r drafts"),
        *[TraceLine("Ran", f"{CHECKS} | tail", "printed")] * 2,
        TraceLine("Said", "Done."),
    ]


def test_the_output_of_the_tests_does_not_tell_which_command_ran_them(mask):
    def shown(command, output):
        call = TraceEvent(kind="tool-call", action="shell", text=command, call_id="1")
        return entries_of([call, TraceEvent(kind="tool-result", text=output, call_id="1")], mask)

    result = "not ok 1 - rises\n   at sun.js\n# fail 1"
    plain = shown("npm test", f"\n> sky@1.0.0 test\n> node --test\n\n{result}\n")
    own = shown("bin/prove", f"{result}\n M src/sun.js\n?? test/sun.test.js\n")
    assert plain == own == [TraceLine("Ran", CHECKS, result)]
