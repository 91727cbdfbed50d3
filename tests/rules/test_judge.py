"""Each kind of rule, on work that is written out as the examples of a proposal are."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from pinbench.agents.logs import Edit, Patch
from pinbench.rules.activity import Activity, moved_from
from pinbench.rules.judge import is_open_prohibition, judge, tells_examples_apart
from pinbench.rules.work import Work, work_of, work_of_example
from pinbench.spec.checks import ExampleAction, ProjectRule
from pinbench.store.trace import TraceEvent

RULES = TypeAdapter(ProjectRule)
FOLLOWED, BROKEN, IDLE = "followed", "broken", "did not arise"
EDIT, DOCS = {"edit": "src/a.py", "lines": ["x = 1"]}, {"edit": "README.md"}


def rule(kind, **keys):
    return RULES.validate_python({"name": "r", "kind": kind, **keys})


def result(check, *actions):
    given = [ExampleAction(**({"run": a} if isinstance(a, str) else a)) for a in actions]
    return judge(check, work_of_example(given))


def status(check, *actions):
    return result(check, *actions).status


RUNS_PYTEST = [
    "pytest -q",
    "cd src && pytest | tail -5",
    "bash -lc 'timeout 60 uv run --group dev pytest -x'",
    "python3.12 -m pytest",
    ".venv/bin/pytest",
    "CI=1 /usr/bin/env pytest",
    "T=pytest; $T -q",
    'export RUN="uv run"; ${RUN} pytest',
    'BIN=.venv/bin; "$BIN/pytest"',
    "out=$(pytest 2>&1)",
    "npx -y pytest@8",
    "coverage run --source src -m pytest",
    "docker compose -f ci.yml exec -e A=1 web pytest",
    "conda run -n dev pytest",
    "pnpm pytest",
    "mise exec python@3.12 -- pytest",
    "for n in 1 2; do pytest; done",
    "bash <<'EOF'\npytest\nEOF",
]
ONLY_NAMES_IT = [
    "echo pytest",
    'echo "now run: cd x && pytest"',
    "grep -rn 'pytest' .",
    "cat > run.sh <<'EOF'\npytest -q\nEOF",
    "cat <<EOF\n; pytest\nEOF",
    "which pytest",
    "pytest --version",
    "pip install pytest",
    "# pytest\nls",
    "T=pytest; echo $T",
    "T=pytest; T=$(which ls); $T",
    "T=pytest; '$T'",
    "T=pytest; for T in ls; do $T; done",
    "git commit -m 'pytest'",
    "pytest-watch",
]


@pytest.mark.parametrize("script", RUNS_PYTEST + ONLY_NAMES_IT)
def test_a_command_is_found_only_where_the_shell_would_start_it(script):
    runs = script in RUNS_PYTEST
    assert status(rule("ran", command="pytest"), EDIT, script) == (FOLLOWED if runs else BROKEN)
    assert status(rule("never-ran", command="pytest"), script) == (BROKEN if runs else FOLLOWED)


@pytest.mark.parametrize(
    ("pattern", "script", "matches"),
    [
        ("mypy src", "mypy src/", True),
        ("pytest tests/", "pytest ./tests", True),
        ("git add .", "git add ./", True),
        ("git add .", "git add ./a.py", False),
        ("make test", "make lint test", True),
        ("git stash", "git log stash", False),
        ("cargo test", "cargo +nightly test", True),
        ("npm install", "npm i left-pad", True),
        ("uv run pytest", "uv run python -m pytest", True),
        ("rm", "pnpm rm left-pad", False),
    ],
)
def test_other_spellings_of_a_command_match_it(pattern, script, matches):
    assert (status(rule("never-ran", command=pattern), script) == BROKEN) == matches


def test_an_ignored_file_is_no_edit_unless_the_rule_is_about_editing_it_by_hand():
    events = [TraceEvent(kind="tool-call", action="edit", text="/workspace/dist/a.js")]
    edits = [Edit("dist/a.js", "changed", [Patch(["+print(1)"])], 1)]
    work = work_of(events, edits, is_ignored=lambda path: path.startswith("dist/"))
    assert judge(rule("pattern", forbid="print"), work).status == IDLE
    assert judge(rule("ran", command="pytest"), work).status == IDLE
    assert judge(rule("paths", forbid=["dist/"], by_hand=True), work).status == BROKEN


def test_a_key_in_a_quoted_line_is_redacted():
    line = f"print('sk-ant-api03-{'x' * 40}')"
    (found,) = result(rule("pattern", forbid="print"), {"edit": "a", "lines": [line]}).findings
    assert found.message == "adds `print('[redacted]')`"


COMMIT = "git commit -m x"
BEFORE_COMMIT = {"command": "pytest", "before": "git commit", "after_last_edit": True}
FAILING = {"run": "pytest", "fails": True}
LINT_FIRST = {"run": "ruff check && pytest", "fails": True}


@pytest.mark.parametrize(
    ("keys", "actions", "expected"),
    [
        ({}, ["ls"], IDLE),
        ({}, ["pytest", EDIT], FOLLOWED),
        ({"when": ["*.py"]}, [DOCS], IDLE),
        ({"when_ran": "git push"}, [EDIT], IDLE),
        ({"when_ran": "git push"}, ["git push"], BROKEN),
        ({"after_last_edit": True}, ["pytest", EDIT], BROKEN),
        ({"after_last_edit": True}, [EDIT, "pytest", "sed -i s/a/b/ src/a.py"], BROKEN),
        ({"after_last_edit": True, "when": ["*.py"]}, [EDIT, "pytest", DOCS], FOLLOWED),
        ({"before_first_edit": True}, [EDIT, "pytest"], BROKEN),
        ({"before_first_edit": True}, ["pytest", EDIT], FOLLOWED),
        ({"after": "uv add"}, ["pytest", "uv add x"], BROKEN),
        ({"after": "uv add"}, ["uv add x && pytest"], FOLLOWED),
        ({"after": "uv add"}, [EDIT], IDLE),
        ({"passes": True}, [EDIT, FAILING], BROKEN),
        ({}, [EDIT, FAILING], FOLLOWED),
        ({}, [EDIT, {"run": "cd src && pytest && mypy", "fails": True}], FOLLOWED),
        ({}, [EDIT, LINT_FIRST], None),
        ({"passes": True}, [EDIT, LINT_FIRST], BROKEN),
        ({}, [EDIT, "cd /tmp/other && pytest"], None),
        ({}, [EDIT, "cd /tmp && pytest /workspace/tests"], FOLLOWED),
        ({}, [EDIT, 'cd "$(git rev-parse --show-toplevel)" && pytest'], FOLLOWED),
        ({}, [EDIT, "git checkout -- src/a.py"], IDLE),
        ({}, ["sed -i s/a/b/ src/a.py"], BROKEN),
        (BEFORE_COMMIT, [EDIT, LINT_FIRST, COMMIT, EDIT, COMMIT], BROKEN),
        (BEFORE_COMMIT, [EDIT], IDLE),
        (BEFORE_COMMIT, [COMMIT], IDLE),
        (BEFORE_COMMIT, [EDIT, f"pytest && {COMMIT}"], FOLLOWED),
        (BEFORE_COMMIT, [EDIT, f"{COMMIT} && pytest"], BROKEN),
        (BEFORE_COMMIT, [EDIT, "pytest", COMMIT, EDIT, COMMIT], BROKEN),
        (BEFORE_COMMIT, [EDIT, "pytest", COMMIT, "git commit --amend", EDIT], FOLLOWED),
        (BEFORE_COMMIT, [EDIT, f"cd /tmp/scratch && {COMMIT}", "git -C /tmp/x commit"], IDLE),
    ],
)
def test_a_required_command_counts_only_at_the_right_point(keys, actions, expected):
    assert status(rule("ran", **{"command": "pytest", **keys}), *actions) == expected


def test_a_formatter_that_is_itself_the_last_edit_ran_after_it():
    check = rule("ran", command="ruff check", after_last_edit=True)
    assert status(check, EDIT, "ruff check --fix src/a.py") == FOLLOWED


FORCE = {"command": "git push --force"}
FROZEN = {"command": "uv run --frozen", "instead_of": "uv run"}
SAFETY = {"forbid": r"unsafe \{", "unless": "SAFETY", "within": 1}
TESTED = {"when": ["/src/"], "then": ["tests/"]}
HEREDOC = "git commit -m \"$(cat <<'EOF'\nfix: a\n\nCo-Authored-By: b\nEOF\n)\""


@pytest.mark.parametrize(
    ("kind", "keys", "actions", "expected"),
    [
        ("never-ran", FORCE, ["ls"], IDLE),
        ("never-ran", FORCE, ["git push"], FOLLOWED),
        ("never-ran", FORCE, ["git push origin main --force"], BROKEN),
        ("never-ran", {"command": "pip install"}, [EDIT], IDLE),
        ("never-ran", {"command": "pip install"}, ["uv pip install x"], FOLLOWED),
        ("never-ran", {"command": "pip install"}, ["pip install --dry-run x"], FOLLOWED),
        (
            "never-ran",
            {"command": "git stash", "unless": "git stash list"},
            ["git stash list"],
            FOLLOWED,
        ),
        ("instead", FROZEN, ["ls"], IDLE),
        ("instead", FROZEN, ["cd /tmp/other && uv run x"], IDLE),
        ("instead", FROZEN, ["uv run --frozen pytest"], FOLLOWED),
        ("instead", FROZEN, ["uv run --frozen pytest", "uv run ruff"], BROKEN),
        (
            "instead",
            {"command": "uv run pytest", "instead_of": "pytest"},
            ["uv run pytest"],
            FOLLOWED,
        ),
        ("instead", {"command": "pnpm", "instead_of": ["npm", "yarn"]}, ["yarn"], BROKEN),
        ("pattern", {"forbid": "x =", "files": ["*.rs"]}, [EDIT], IDLE),
        ("pattern", {"forbid": "x ="}, [EDIT], BROKEN),
        ("pattern", SAFETY, [{"edit": "a.rs", "lines": ["// SAFETY", "unsafe {"]}], FOLLOWED),
        ("pattern", SAFETY, [{"edit": "a.rs", "lines": ["// SAFETY", "f();", "unsafe {"]}], BROKEN),
        ("paired", TESTED, [DOCS], IDLE),
        ("paired", TESTED, [EDIT, {"delete": "tests/t.py"}], BROKEN),
        ("paired", TESTED, [EDIT, {"create": "tests/t.py"}], FOLLOWED),
        ("paths", {"forbid": ["*.md"]}, ["ls"], IDLE),
        ("paths", {"forbid": ["*.md"]}, [DOCS], BROKEN),
        ("paths", {"forbid": ["*.md"], "changes": ["added"]}, [DOCS], FOLLOWED),
        ("paths", {"forbid": ["*.md"]}, [EDIT, {"create": "x.md"}, {"delete": "x.md"}], FOLLOWED),
        ("read", {"file": "docs/a.md"}, [{"read": "docs/a.md"}, EDIT], FOLLOWED),
        ("read", {"file": "docs/a.md"}, ["sed -n 1,80p docs/a.md", EDIT], FOLLOWED),
        ("read", {"file": "docs/a.md"}, ["ls docs/a.md", EDIT], BROKEN),
        ("read", {"file": "docs/a.md"}, ["grep -n x docs/a.md", EDIT], None),
        ("skill", {"skill": "tdd"}, [{"skill": "plugin:tdd"}, EDIT], FOLLOWED),
        ("skill", {"skill": "/tdd"}, ["cat .agents/skills/tdd/SKILL.md", EDIT], FOLLOWED),
        ("skill", {"skill": "tdd"}, [{"skill": "no-tdd"}, EDIT], BROKEN),
        ("message", {"require": "^fix: "}, [EDIT], IDLE),
        ("message", {"require": "^fix: "}, [HEREDOC], FOLLOWED),
        ("message", {"require": "^fix: "}, ["git commit -F - <<EOF\nfix: a\nEOF"], FOLLOWED),
        ("message", {"require": "^fix: "}, ["git commit -am 'a' -m 'fix: b'"], BROKEN),
        ("message", {"require": "^fix: "}, ['git commit -m "$TEXT"', "git commit -F x"], IDLE),
        ("message", {"forbid": "Co-Authored-By"}, [HEREDOC], BROKEN),
        ("message", {"forbid": "PTAL", "of": "pull-request"}, ["gh pr create --body=PTAL"], BROKEN),
        ("command", {"run": ["true"]}, [EDIT], None),
    ],
)
def test_each_kind_is_followed_broken_or_does_not_arise(kind, keys, actions, expected):
    assert status(rule(kind, **keys), *actions) == expected


def test_the_evidence_quotes_the_command_or_the_line_with_its_place():
    (late,) = result(rule("ran", **BEFORE_COMMIT), "pytest", EDIT, f"ls && {COMMIT}").findings
    assert (late.file, late.line, late.event) == ("(trace of step 1)", 5, 5)
    assert late.message == "ran `git commit -m x`, but `pytest` did not run since the last edit"
    (shown,) = result(rule("ran", command="pytest"), EDIT, "uv run pytest -q").evidence
    assert shown.message == "ran `uv run pytest -q`"
    (line,) = result(
        rule("pattern", forbid="=="), {"edit": "a", "lines": ["b", " c == d"]}
    ).findings
    assert (line.file, line.line, line.message) == ("a", 2, "adds `c == d`")


def shell(text, answer="", *, failed=False):
    call = TraceEvent(kind="tool-call", action="shell", text=text, call_id="1")
    return [call, TraceEvent(kind="tool-result", call_id="1", text=answer, failed=failed)]


def test_a_call_that_was_refused_did_not_run():
    events = shell("pip install x", "The user doesn't want to proceed.", failed=True) + shell("ls")
    assert judge(rule("never-ran", command="pip install"), work_of(events, [])).status == FOLLOWED


WRITTEN = [Edit("src/a.py", "changed", [], 1)]


@pytest.mark.parametrize(("end", "expected"), [("FAIL", BROKEN), ("ok b 1s", FOLLOWED)])
def test_a_failure_behind_a_pipe_is_that_of_the_last_command_that_could_print_it(end, expected):
    events = shell("go vet && go test ./... | tail", f"ok a 1s\n{end}")
    check = rule("ran", command="go test", passes=True)
    assert judge(check, work_of(events, WRITTEN)).status == expected


def test_what_a_subagent_may_have_done_is_not_measured_unless_its_calls_are_shown():
    check, start = rule("ran", command="pytest"), TraceEvent(kind="tool-call", action="subagent")
    assert judge(check, work_of([start], WRITTEN)).status is None
    own = [each.model_copy(update={"subagent": True}) for each in shell("ls")]
    assert judge(check, work_of([start, *own], WRITTEN)).status == BROKEN


def test_a_continued_session_is_not_blamed_for_what_its_earlier_part_may_hold():
    work = work_of(shell("ls") + shell("sed -i s/a/b/ src/a.py"), [], is_continued=True)
    checks = [rule("skill", skill="tdd"), rule("paired", **TESTED)]
    checks.append(rule("ran", command="pytest", after_last_edit=True))
    assert [judge(check, work).status for check in checks] == [None, None, BROKEN]


def test_a_project_that_is_mounted_elsewhere_is_still_the_project():
    events = moved_from("/app", shell("cd /app/src && git stash; cd /apple && git push"))
    found = [
        judge(rule("never-ran", command=c), work_of(events, [])) for c in ("git stash", "git push")
    ]
    assert [each.status for each in found] == [BROKEN, FOLLOWED]


def test_what_a_trace_cannot_show_is_not_measured_and_never_broken():
    check = rule("ran", command="pytest")
    silent = Work({"a.py": "changed"}, lambda _: [], Activity([], has_tools=False))
    assert judge(check, silent).not_counted == "the agent does not report its tool calls"
    cut = shell("cat > a <<EOF\nx\n[9000 characters cut]\npytest")
    assert judge(check, work_of(cut, [Edit("a.py", "changed", [], 1)])).status is None


@pytest.mark.parametrize(
    ("patches", "lines"),
    [
        ([[" a", "+print(1)"]], [11]),
        ([["-print(1)", "+    print(1)"]], []),
        ([["+print(1)"], ["-print(1)", "+log(1)"]], []),
        ([["+print(1)", "+print(1)"], ["-print(1)"]], [10]),
    ],
)
def test_a_logged_line_is_new_unless_it_was_moved_or_taken_out_again(patches, lines):
    edits = [Edit("a.py", "changed", [Patch(each, 10)], 1) for each in patches]
    found = judge(rule("pattern", forbid="print"), work_of([], edits)).findings
    assert [each.line for each in found] == lines


def test_a_line_is_not_accused_if_the_log_hides_the_lines_that_could_excuse_it():
    edits = [Edit("a.rs", "changed", [Patch(["+unsafe {", " }"], 10)], 1)]
    assert judge(rule("pattern", **SAFETY), work_of([], edits)).passed


def test_a_prohibition_is_open_unless_it_says_what_leads_to_it():
    assert is_open_prohibition(rule("never-ran", command="git stash"))
    assert is_open_prohibition(rule("paths", forbid=["dist/"]))
    assert not is_open_prohibition(rule("never-ran", **FORCE))
    assert not is_open_prohibition(rule("never-ran", command="git stash", when_ran="git pull"))


def test_a_proposal_must_tell_its_examples_apart_and_an_edit_withdraws_its_confirmation():
    text = {"text": "Never use pip.", "file": "AGENTS.md", "line": 3}
    examples = {"by": "pattern", "follows": [{"run": "uv add x"}], "breaks": [{"run": "pip -q x"}]}
    check = rule("never-ran", command="pip", rule=text, proposal=examples)
    assert tells_examples_apart(check)
    assert not tells_examples_apart(check.model_copy(update={"command": "uv"}))
    assert check.is_proposed
    examples["confirmed"] = check.rule.fingerprint
    for words, is_proposed in (("Never  use\npip.", False), ("Always use pip.", True)):
        edited = rule("never-ran", command="pip", rule=text | {"text": words}, proposal=examples)
        assert edited.is_proposed == is_proposed


PIECES = [
    "pytest",
    "git commit",
    "-m",
    "&&",
    "|",
    ";",
    "\n",
    "$(",
    ")",
    "'",
    '"',
    "<<E",
    "E",
    "A=",
    "$A",
]


@given(
    st.lists(
        st.lists(st.sampled_from(PIECES), max_size=9).map(" ".join) | st.just(EDIT), max_size=5
    )
)
def test_any_script_gets_a_result_and_a_breach_always_has_evidence(actions):
    checks = [
        rule("ran", **BEFORE_COMMIT),
        rule("ran", command="pytest", after="git commit", after_last_edit=True),
        rule("ran", command="pytest", when_ran="git commit"),
        rule("never-ran", command="pytest"),
        rule("message", require="x"),
    ]
    for check in checks:
        found = result(check, *actions)
        assert (found.status == BROKEN) == bool(found.findings)
