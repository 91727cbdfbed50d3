"""Running a check at one step and caching its result, including checks that run a command.

A result's key holds only what that kind of check reads.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import filterfalse, islice
from pathlib import Path, PurePosixPath

from pydantic import Field

from pinbench.rules.activity import activity_of, moved_from, traces_of
from pinbench.rules.judge import judge, needs_trace
from pinbench.rules.result import DID_NOT_ARISE, CheckResult, Finding, finding, in_order
from pinbench.sandbox.protocol import WORKSPACE, Command, Exit, Mount
from pinbench.scoring.checks.files import StepView, TreeFiles
from pinbench.scoring.checks.kinds import (
    READS,
    READS_RULES,
    VERSIONS,
    own_changes,
    run_check,
    work_in,
)
from pinbench.scoring.derived import Course, Derived
from pinbench.scoring.quality.protocol import is_measured, is_test
from pinbench.scoring.runners.protocol import GRACE_SECONDS, NOT_STARTED, run_logged
from pinbench.scoring.typescript.source import is_source
from pinbench.spec.checks import ABOUT_THE_RULE, Check, CommandCheck, ProjectRule
from pinbench.spec.fields import matcher
from pinbench.store.disk_space import watched
from pinbench.store.records import Record, digest, remove_tree
from pinbench.store.snapshots import printable


class CheckRecord(Record):
    """derived/checks/KEY.json: the result of one check at one step."""

    result: CheckResult
    unread: list[str] = Field(default_factory=list)
    """Links and JavaScript that the run wrote where an `ast` check looks. It reads neither."""


def check_at(
    derived: Derived, scenario: str, check: Check, course: Course, step: int
) -> CheckRecord:
    rules = derived.context.campaign.spec.rules
    messages = course.messages[step] if course.messages else []
    trees = {
        "seed": course.seed,
        "setup": course.trees[0],
        "before": course.trees[step - 1],
        "after": course.trees[step],
    }
    inputs: dict[str, object] = {
        **trees,
        "commit_messages": messages,
        "is_harness_file": [course.seed, course.trees[0], course.owns],
    }
    # The seed says what is ignored. A record in a harness's own file counts even there.
    keeps_harness_files = check.kind == "content"
    reads = READS.get(check.kind, {"after", "is_harness_file"})
    reads |= {"is_harness_file"} if keeps_harness_files else set()
    is_traced = isinstance(check, ProjectRule) and needs_trace(check)
    commits = [text for each in course.messages[1 : step + 1] for text in each]
    key = digest(
        [
            VERSIONS[check.kind],
            check.model_dump(exclude={*ABOUT_THE_RULE}, exclude_defaults=True),
            rules if check.kind in READS_RULES else None,
            {name: inputs[name] for name in reads},
            *([check.name] if isinstance(check, ProjectRule) else []),
            *([course.trace_hashes(step)] if is_traced else []),
            *([commits] if check.kind == "message" else []),
            *([derived.tools_key("", f"scenario/{scenario}")] if check.kind == "command" else []),
        ]
    )

    def make() -> CheckRecord:
        snapshots = derived.context.execution.snapshots
        is_harness_file, unread = course.is_harness_file(derived), []
        is_ignored = course.is_ignored(derived)

        def is_left_out(path: str) -> bool:
            return is_ignored(path) and not (keeps_harness_files and is_harness_file(path))

        files = {name: TreeFiles(snapshots, tree, is_left_out) for name, tree in trees.items()}
        if check.kind == "ast":
            is_harness_file = _not_the_agents(files, course.owns)
            written = snapshots.changed(trees["setup"], trees["after"])
            present = snapshots.files(trees["after"])
            unread = [
                printable(path)
                for path in written
                if path in present and PurePosixPath(path).is_relative_to(check.under)
                if not (is_harness_file(path) or is_ignored(path))
                if _escapes_the_rules(path, files["after"])
            ]
        view = StepView(**files, commit_messages=messages, is_harness_file=is_harness_file)
        if not isinstance(check, ProjectRule):
            return CheckRecord(result=run_check(check, view, rules), unread=unread[:20])
        traces = islice(traces_of(course.run), step) if is_traced and course.run else ()
        workdir = derived.context.campaign.scenarios[scenario].spec.workdir
        work = work_in(view, activity_of(moved_from(workdir, t) for t in traces), commits)

        def run(command: CommandCheck) -> CheckResult:
            result, log = run_command(derived, scenario, command, course.seed, view)
            derived.keep_log(key, log)
            return result

        return CheckRecord(result=judge(check, work, run))

    record = derived.get("checks", key, CheckRecord, make)
    if not (isinstance(check, ProjectRule) and check.is_proposed):
        return record
    return record.model_copy(update={"result": record.result.as_proposed()})


def _not_the_agents(files: Mapping[str, TreeFiles], owns: Sequence[str]) -> Callable[[str], bool]:
    """Return a test of whether a file is the arm's own, and so exempt from `ast` checks.

    A set-up that merely touches a source file must not hide that file's violations.
    """
    owned, setup, after = matcher(owns), files["setup"].blobs, files["after"].blobs

    def is_theirs(path: str) -> bool:
        as_set_up = path not in files["seed"] and path in setup and setup[path] == after.get(path)
        return as_set_up or owned(path)

    return is_theirs


def _escapes_the_rules(path: str, regular: TreeFiles) -> bool:
    is_javascript = is_measured(path) and not is_test(path) and not is_source(path)
    return path not in regular or is_javascript


_MOST_FINDINGS = 20
_PLACE = re.compile(r"(?:^|\s)(?:\./|/workspace/)?(?P<file>[\w@][\w@./-]*)[:(](?P<line>\d{1,9})")


def run_command(
    derived: Derived, scenario: str, check: CommandCheck, seed: str, view: StepView
) -> tuple[CheckResult, str]:
    """Run a project's own linter on the agent's changes, and return the result and the output.

    It is one violation if the command fails or rewrites the agent's files.
    """
    context = derived.context
    own = own_changes(view)
    changed = list(filter(matcher(check.files), own))
    is_setting = matcher(check.settings)
    written = [path for path in changed if path in view.after and not is_setting(path)]
    # Given no file, one tool fails for that, and another judges the whole project.
    if not (written if "{files}" in check.run else changed):
        return DID_NOT_ARISE, ""
    tools = context.provisioner.tools(f"scenario/{scenario}")
    with context.scratch() as project, watched(project) as room:
        context.execution.snapshots.restore(seed, project)
        # Only the agent's own changes: no arm's files, and no settings that would quiet the tool.
        for path in sorted(filterfalse(is_setting, own), key=view.after.__contains__):
            _write(project, path, view.after.get(path))
        before = {path: _content(project / path) for path in written}
        words = (
            [f"./{path}" for path in written] if word == "{files}" else [word] for word in check.run
        )
        command = Command(
            argv=[word for each in words for word in each],
            mounts=[Mount(project, WORKSPACE, writable=True), *tools.mounts],
            env={**tools.env, "NO_COLOR": "1"},
            path=tools.path,
            timeout_seconds=check.seconds,
            grace_seconds=GRACE_SECONDS,
        )
        what = f"the check {check.name}"
        ended, log = run_logged(context.scoring_sandbox(), command, context.stop.is_set, what)
        room.check(log)
        rewritten = [path for path in written if _content(project / path) != before[path]]
    findings = [finding(path, 1, check.name, "the command rewrites it") for path in rewritten]
    if not ended.succeeded:
        findings += _places_named(check, written, log) or [
            finding(changed[0], 1, check.name, _why_it_failed(ended, check))
        ]
    findings = in_order(findings)[:_MOST_FINDINGS]
    result = CheckResult(passed=not findings, findings=findings, violations=int(bool(findings)))
    return result, log


def _write(project: Path, path: str, content: bytes | None) -> None:
    place = project / path
    for folder in reversed(Path(path).parents[:-1]):
        if (project / folder).is_symlink() or (project / folder).is_file():
            (project / folder).unlink()
    if place.is_dir() and not place.is_symlink():
        remove_tree(place)
    elif content is None or place.is_symlink():
        place.unlink(missing_ok=True)
    if content is not None:
        place.parent.mkdir(parents=True, exist_ok=True)
        place.write_bytes(content)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() and not path.is_symlink() else None


def _places_named(check: CommandCheck, written: Sequence[str], output: str) -> list[Finding]:
    """Return a finding for each line of the agent's files that the command's output names.

    The output's own wording is left out, because it may vary between runs.
    """
    places = (_PLACE.search(line[:500]) for line in output.splitlines())
    found = {(m["file"], int(m["line"])) for m in places if m and m["file"] in written}
    return [finding(file, line, check.name, "the command objects here") for file, line in found]


def _why_it_failed(ended: Exit, check: CommandCheck) -> str:
    if ended.ended_by == "timeout":
        return f"the command did not end within {check.seconds:g} s"
    if ended.code in NOT_STARTED:
        return "the command is not among the project's dependencies"
    return "the command fails"
