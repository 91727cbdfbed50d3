"""The `command` check: one of the project's own linters, run on what the agent changed."""

import re
from collections.abc import Sequence
from pathlib import Path

from pinbench.running.patterns import matcher
from pinbench.sandbox.protocol import WORKSPACE, Command, Exit, Mount
from pinbench.scoring.checks.diff_rules import own_changes
from pinbench.scoring.checks.result import CheckResult, Finding, finding, in_order
from pinbench.scoring.checks.view import StepView
from pinbench.scoring.derived import Derived
from pinbench.scoring.runners.common import GRACE_SECONDS, NOT_STARTED, run_logged
from pinbench.spec.checks import CommandCheck
from pinbench.store.files import remove_tree
from pinbench.store.room import watched

_MOST_FINDINGS = 20
_PLACE = re.compile(r"(?:^|\s)(?:\./|/workspace/)?(?P<file>[\w@][\w@./-]*)[:(](?P<line>\d{1,9})")


def run_command(
    derived: Derived, scenario: str, check: CommandCheck, seed: str, view: StepView
) -> tuple[CheckResult, str]:
    """One violation if the command fails or rewrites the agent's files, and what it printed."""
    bench = derived.bench
    own = own_changes(view)
    changed = list(filter(matcher(check.files), own))
    is_setting = matcher(check.settings)
    written = [path for path in changed if path in view.after and not is_setting(path)]
    # Given no file, one tool fails for that, and another judges the whole project.
    if not (written if "{files}" in check.run else changed):
        return CheckResult(passed=True, findings=[], violations=0), ""
    tools = bench.equipment.tools(f"scenario/{scenario}")
    with bench.scratch() as project, watched(project) as room:
        bench.execution.snapshots.restore(seed, project)
        _lay_over(view, [path for path in own if not is_setting(path)], project)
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
        ended, log = run_logged(bench.scoring_sandbox(), command, bench.stop.is_set, what)
        room.check(log)
        rewritten = [path for path in written if _content(project / path) != before[path]]
    findings = [finding(path, 1, check.name, "the command rewrites it") for path in rewritten]
    if not ended.succeeded:
        findings += _named(check, written, log) or [
            finding(changed[0], 1, check.name, _how(ended, check))
        ]
    findings = in_order(findings)[:_MOST_FINDINGS]
    result = CheckResult(passed=not findings, findings=findings, violations=int(bool(findings)))
    return result, log


def _lay_over(view: StepView, laid: Sequence[str], project: Path) -> None:
    """Only the agent's own changes: no arm's files, and no settings that would quiet the tool."""
    for path in sorted(laid, key=view.after.__contains__):
        _write(project, path, view.after.get(path))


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


def _named(check: CommandCheck, written: Sequence[str], output: str) -> list[Finding]:
    """The places in the agent's files that the output names. Its words may vary between runs."""
    places = (_PLACE.search(line[:500]) for line in output.splitlines())
    found = {(m["file"], int(m["line"])) for m in places if m and m["file"] in written}
    return [finding(file, line, check.name, "the command objects here") for file, line in found]


def _how(ended: Exit, check: CommandCheck) -> str:
    if ended.ended_by == "timeout":
        return f"the command did not end within {check.seconds:g} s"
    if ended.code in NOT_STARTED:
        return "the command is not among the project's dependencies"
    return "the command fails"
