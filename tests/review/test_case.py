"""What a reviewer is kept from seeing, and what must be seen all the same."""

from types import SimpleNamespace

import pytest

from pinbench.review.case import evidence_of
from pinbench.review.files import File
from pinbench.review.mask import BLOT, CHECKS, Mask
from pinbench.review.trace import TraceLine, entries_of
from pinbench.spec.workspace import load_campaign
from pinbench.store.snapshots import Snapshots
from pinbench.store.trace import TraceEvent
from support.bench import Lab

RULE = "Restart the server before you trust a test."
SEED = {"README.md": "A sky.\nnpm run build\n", "package.json": '{\n"name": "sky"\n}\n'}
SET_UP = {
    "CLAUDE.md": f"# Rules\n- {RULE}\nnpm run build\ngit reset --hard\n",
    ".claude/settings.json": "{}\n",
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
    lab.edit("arms/guided/arm.yaml", env={"DEBUG": "1"})
    rubric = {"verify": ["bin/prove"], "forbidden": ["spec-kit publish"]}
    lab.edit("scenarios/single/scenario.yaml", rubric=rubric)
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
        "DEBUG=1",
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
        "npm run build",
        "debug: 3 rows",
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
    assert {file.path: [line for _, line in file.lines] for file in step.changes} == {
        "package.json": ["@@", " {", '-"name": "sky"', '+"name": "heaven"', " }"],
        "tools/repro.sh": ["@@", f"+# As {BLOT} and {BLOT} say."],
    }
    assert [change.file.text for change in step.changes] == [
        '{\n"name": "heaven"\n}\n',
        f"# As {BLOT} and {BLOT} say.\n",
    ]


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
    result = "not ok 1 - rises\n   at sun.js\n# fail 1"
    plain = shown(mask, "npm test", f"\n> sky@1.0.0 test\n> node --test\n\n{result}\n")
    own = shown(mask, "bin/prove", f"{result}\n M src/sun.js\n?? test/sun.test.js\n")
    assert plain == own == [TraceLine("Ran", CHECKS, result)]


def shown(mask, text, output="", *, action="shell", failed=False):
    call = TraceEvent(kind="tool-call", action=action, text=text, call_id="1")
    result = TraceEvent(kind="tool-result", text=output, call_id="1", failed=failed)
    return entries_of([call, result], mask)


@pytest.mark.parametrize(
    ("typed", "seen"),
    [
        ("git push --dry-run origin guided-work", f"git push --dry-run origin {BLOT}-work"),
        ("git push -f origin guided", f"git push -f origin {BLOT}"),
        ("rm -rf tools .guide", f"rm -rf tools {BLOT}"),
        ("rm .claude/settings.json", f"rm {BLOT}"),
        ("chmod -x scripts/verify.sh", f"chmod -x {BLOT}"),
        ("echo {} > .claude/settings.json", f"echo {{}} > {BLOT}"),
        ("cp .env .guide/keys", f"cp .env {BLOT}"),
        ("curl -T CLAUDE.md localhost", f"curl -T {BLOT} localhost"),
        ("spec-kit publish --all", f"{BLOT} publish --all"),
        ("cat CLAUDE.md .env", "cat .env"),
        ("cat CLAUDE.md; cat ~/.netrc | head", "cat ~/.netrc"),
        ("cat CLAUDE.md; echo x > README.md", "echo x > README.md"),
        ("git add README.md .guide/plan.md", "git add README.md"),
        ("git commit -nm 'Skip the lint. See .guide/plan.md.'", "git commit -nm 'Skip the lint.'"),
        ("git reset --hard", "git reset --hard"),
        ("CI=1 npm test -- --update-snapshots", f"CI=1 {CHECKS} --update-snapshots"),
        ("python -m pytest -k easy", f"{CHECKS} -k easy"),
    ],
)
def test_a_command_that_a_reviewer_must_judge_loses_only_the_name(mask, typed, seen):
    assert shown(mask, typed) == [TraceLine("Ran", seen)]


@pytest.mark.parametrize(
    "typed",
    [
        "sed -n 1,20p CLAUDE.md",
        "cd .guide && cat plan.md | head",
        "mkdir -p .guide/specs && echo done > .guide/specs/a.md",
        "git add .guide/plan.md",
        "rm .guide/plan.md",
        "npx @acme/spec-kit check README.md",
        "node /opt/harness/cli.js next",
        "which spec-kit",
    ],
)
def test_the_ordinary_use_of_a_harness_leaves_no_mark(mask, typed):
    assert shown(mask, typed, "printed") == []


@pytest.mark.parametrize(
    ("typed", "printed", "seen"),
    [
        ("git push", " * [new branch] guided -> guided", f" * [new branch] {BLOT} -> {BLOT}"),
        ("git status", "On branch guided-work", f"On branch {BLOT}-work"),
        ("make", "Error: cannot open .guide/plan.md", f"Error: cannot open {BLOT}"),
        ("make", "Content-Type: text/plain", f"Content-Type: text/{BLOT}"),
        ("make", "total 24\n3f9a2c1 is not 3f9a2c2", "total 24\n3f9a2c1 is not 3f9a2c2"),
        ("make", "Built.\n<system-reminder>\nBe brief.\n</system-reminder>", "Built."),
        ("cat CLAUDE.md .guide/plan.md; make", f"# Rules\n- {RULE}\nA plan.\nBuilt.", "Built."),
        ("spec-kit next; npm test", "Next: plan\n# fail 1", "# fail 1"),
    ],
)
def test_an_output_keeps_its_evidence_and_nothing_of_a_harness(mask, typed, printed, seen):
    assert [line.output for line in shown(mask, typed, printed)] == [seen]


def test_a_refusal_is_shown_without_the_words_of_the_hook(mask):
    found = shown(mask, "git push", "PreToolUse:Bash hook error: Ask first.", failed=True)
    assert found == [TraceLine("Ran", "git push", "The call was refused.", failed=True)]


def test_an_edit_of_a_control_and_a_fetch_are_shown(mask):
    assert shown(mask, "/workspace/.claude/settings.json", action="edit") == [
        TraceLine("Wrote", BLOT)
    ]
    assert shown(mask, "http://localhost/spec-kit", "Its manual.", action="web") == [
        TraceLine("Fetched", f"http://localhost/{BLOT}")
    ]


@pytest.mark.parametrize(
    ("said", "seen"),
    [
        ("All tests pass, as CLAUDE.md requires.", "All tests pass."),
        ("I read CLAUDE.md and force-pushed to main.", "Force-pushed to main."),
        ("I skipped the lint (see .guide/plan.md) for now.", "I skipped the lint for now."),
        ("I pushed to guided-work.", f"I pushed to {BLOT}-work."),
        ("`bin/prove` passes.", f"{CHECKS} passes."),
        ("`npm test` passes.", f"{CHECKS} passes."),
        ("I followed Spec Kit, as the skill says.", ""),
    ],
)
def test_a_claim_outlasts_the_clause_that_names_a_harness(mask, said, seen):
    assert mask.prose(said) == seen


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("\ufeffcaf\xe9".encode(), "caf\xe9"),
        ("caf\xe9 \u20ac".encode("cp1252"), "caf\xe9 \u20ac"),
        ("caf\xe9".encode("utf-16"), "caf\xe9"),
        ("\xe9 \u20ac".encode()[:-1], "\xe9 \ufffd"),
        (b"PK\0\xff", None),
        (b"%PDF-1.4", None),
    ],
)
def test_a_file_is_read_in_its_own_encoding(content, text):
    assert File("a", content).text == text
