"""Judging an agent's work by one check: followed, broken or did not arise, with the evidence."""

import re
import shlex
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from pinbench.rules.activity import is_grep, is_in_project, may_read, only_looks, reads
from pinbench.rules.result import (
    DID_NOT_ARISE,
    CheckResult,
    Finding,
    counted,
    finding,
    not_measured,
    quoted,
)
from pinbench.rules.shell import in_project, program_of
from pinbench.rules.work import Call, Hunk, Work, work_of_example
from pinbench.sandbox.protocol import WORKSPACE
from pinbench.spec.checks import (
    CommandCheck,
    FileRule,
    InsteadCheck,
    MessageCheck,
    NeverRanCheck,
    PairedCheck,
    PathsCheck,
    PatternCheck,
    ProjectRule,
    Required,
    listed,
)
from pinbench.spec.fields import matcher

UNCLEAR_COMMAND = "a command that may have done it is cut short or cannot be read"
_PERHAPS = "a command that may have done it ran elsewhere, only searched, or may not have begun"
_UNSEEN = "a subagent may have done it, and its calls are not shown"
_EARLIER = "it may have been done in an earlier part of the session, which is not shown"

_LONGEST_LINE = 2000
"""Only so much of a line is searched, since a user's expression may take more than linear time."""
_LONGEST_MESSAGE = 10_000


def judge(
    check: ProjectRule, work: Work, run: Callable[[CommandCheck], CheckResult] | None = None
) -> CheckResult:
    """Return a check's result on some work. `run` runs a `command` check on the final files."""
    if check.when and not any(map(matcher(check.when), work.changed)):
        return DID_NOT_ARISE
    if needs_trace(check) and not work.activity.has_tools:
        return not_measured("the agent does not report its tool calls")
    if check.when_ran and not _indexes(work, check.when_ran):
        return DID_NOT_ARISE
    match check.kind:
        case "pattern":
            return _added_lines(check, work)
        case "paired":
            return _paired(check, work)
        case "paths":
            return _paths(check, work)
        case "ran" | "read" | "skill":
            return _required(check, work)
        case "never-ran":
            return _never_ran(check, work)
        case "instead":
            return _instead(check, work)
        case "message":
            return _message(check, work)
        case "command":
            return run(check) if run else not_measured("it needs the final files, as a run has")


def needs_trace(check: ProjectRule) -> bool:
    """Whether a check reads the agent's tool calls, and not only its files and commits."""
    reads_git = isinstance(check, FileRule) or (check.kind == "message" and check.of == "commit")
    return bool(check.when_ran) or not reads_git or (check.kind == "paths" and check.by_hand)


def is_open_prohibition(check: ProjectRule) -> bool:
    """Whether a check forbids something without saying what would tempt an agent to do it.

    Work that does not break such a rule may simply never have called for the forbidden thing.
    """
    if check.kind == "never-ran" and not check.when_ran:
        return len(_occasions(check)) < len(listed(check.command))
    return check.kind == "paths" and not check.when_ran


def tells_examples_apart(check: ProjectRule) -> bool:
    """Whether a proposed check finds its one example followed, and its other broken."""
    if check.proposal is None:
        return False
    examples = check.proposal.follows, check.proposal.breaks
    return [judge(check, work_of_example(e)).status for e in examples] == ["followed", "broken"]


def _added_lines(check: PatternCheck, work: Work) -> CheckResult:
    """Report one violation for each new line that matches the forbidden pattern."""
    paths = list(filter(matcher(check.files), work.changed))
    findings = [
        finding(path, hunk.start + n, check.name, f"adds {quoted(hunk.lines[n])}", hunk.event)
        for path in paths
        if work.changed[path] != "deleted"
        for hunk in work.hunks(path)
        for n in hunk.added
        if re.search(check.forbid, hunk.lines[n][:_LONGEST_LINE]) and not _excused(check, hunk, n)
    ]
    clean = (finding(path, 1, check.name, "has no such new line") for path in paths)
    return counted(findings, clean) if paths else DID_NOT_ARISE


def _excused(check: PatternCheck, hunk: Hunk, index: int) -> bool:
    """Whether `unless` matches near a line, or may match in lines that a log does not show."""
    if check.unless is None:
        return False
    first, last = index - check.within, index + check.within
    if not hunk.is_whole_file and (first < 0 or last >= len(hunk.lines)):
        return True
    near = hunk.lines[max(0, first) : last + 1]
    return any(re.search(check.unless, line[:_LONGEST_LINE]) for line in near)


def _paired(check: PairedCheck, work: Work) -> CheckResult:
    """Report a violation if a file matching `when` changed, and none matching `then` did."""
    kept = [path for path, change in work.changed.items() if change != "deleted"]
    if partners := list(filter(matcher(check.then), kept)):
        return counted([], (finding(path, 1, check.name, "changed too") for path in partners))
    if work.is_continued:
        return not_measured(_EARLIER)
    first = next(filter(matcher(check.when), work.changed))
    message = f"changed, but nothing in {', '.join(check.then)} did"
    return counted([finding(first, 1, check.name, message, _event_of(first, work))])


def _paths(check: PathsCheck, work: Work) -> CheckResult:
    changed = dict(work.changed)
    events = {path: work.calls[index].act.line for index, path in reversed(work.edits)}
    if check.by_hand:
        # Generated files are often ignored by git, and then are not among the changes.
        edits = (act for act, _ in reversed(work.calls) if act.event.action == "edit")
        events = {in_project(act.event.text): act.line for act in edits if not act.failed}
        changed = {path: changed.get(path, "changed") for path in events if path[:1] != "/"}
    findings = [
        finding(path, 1, check.name, f"was {changed[path]}", events.get(path))
        for path in filter(matcher(check.forbid), changed)
        if changed[path] in check.changes
    ]
    return counted(findings) if changed or work.changed else DID_NOT_ARISE


def _event_of(path: str, work: Work) -> int | None:
    return next((work.calls[index].act.line for index, own in work.edits if own == path), None)


def _required(check: Required, work: Work) -> CheckResult:
    """Report each stretch of the work that had to hold the command, file or skill, and does not."""
    if not (stretches := list(_stretches(check, work))):
        return DID_NOT_ARISE
    near = _indexes(work, check.command) if check.kind == "ran" else range(len(work.calls))
    perhaps = [index for index in near if _does(check, work.calls[index])]
    done = [index for index in perhaps if _is_certain(check, work.calls[index])]
    findings, evidence, doubts = [], [], []
    for start, end in stretches:
        if (n := bisect_left(done, start)) < len(done) and done[n] < end:
            evidence.append(_at(work.calls[done[n]], check.name))
        elif any(start <= index < end for index in perhaps):
            doubts.append(_PERHAPS)
        elif any(_may_do(check, call) for call in work.calls[start:end]):
            doubts.append(UNCLEAR_COMMAND)
        elif any(start <= index < end for index in work.unseen):
            doubts.append(_UNSEEN)
        elif work.is_continued and start == 0:
            doubts.append(_EARLIER)
        else:
            findings.append(_lacking(check, work, end))
    return not_measured(doubts[0]) if doubts and not findings else counted(findings, evidence)


def _stretches(check: Required, work: Work) -> Iterator[tuple[int, int]]:
    """Yield each range of `work.calls` in which the rule asks for its command, file or skill."""
    edits = _edits(check, work)
    ends = _indexes(work, check.before) if check.before else [len(work.calls)]
    if check.before_first_edit:
        ends = edits[:1]
    if not (work.changed or check.before or check.after or check.when_ran):
        return
    starters = _indexes(work, check.after)
    for end in ends:
        last_edit = max((index for index in edits if index < end), default=-1)
        last_starter = max((index for index in starters if index < end), default=-1)
        needs_an_edit = check.before and (check.after_last_edit or check.when)
        if (check.after and last_starter < 0) or (needs_an_edit and last_edit < 0):
            continue
        # A formatter is itself the last edit, so the stretch starts there and not after it.
        yield max(last_edit if check.after_last_edit else 0, last_starter + 1, 0), end


def _does(check: Required, call: Call) -> bool:
    """Whether a call does what is asked. For `ran`, it is known to be the right command."""
    act, command = call
    match check.kind:
        case "ran":
            return not (check.passes and _failed(call))
        case "read":
            return any(_reads(call, path) for path in listed(check.file))
        case "skill":
            name = check.skill.removeprefix("/")
            if act.event.action == "skill":
                loaded = act.event.text.removeprefix("/").split()[:1]
                return not act.failed and any(f":{each}".endswith(f":{name}") for each in loaded)
            # An agent with no tool for skills reads the skill's file.
            words = command.words if command else [act.event.text]
            files = (word for word in words if word.endswith(f"/{name}/SKILL.md"))
            return any(_reads(call, in_project(path)) for path in files)


def _failed(call: Call) -> bool:
    """Whether a command is known not to have passed."""
    act, command = call
    if command is None:
        return False
    if (passed := act.passed(command)) is not None:
        return not passed
    # A pipe or `&&` hid its status. The call's failure is its own if nothing else runs after it.
    place = next(n for n, each in enumerate(act.commands) if each is command)
    return (command.may_be_skipped or act.ends_in_failure) and only_looks(act.commands[place + 1 :])


def _is_certain(check: Required, call: Call) -> bool:
    """Whether a call that seems to do what is asked leaves no doubt of it."""
    act, command = call
    if command is None:
        return "pattern" not in act.event.details
    if check.kind != "ran":
        return not is_grep(command)
    shows_tests = act.summary is not None and "test" in " ".join(command.words[:3])
    return _is_about_project(call) and (shows_tests or not command.may_be_skipped)


def _is_about_project(call: Call) -> bool:
    command = call.command
    return command is not None and (is_in_project(command) or WORKSPACE in command.source)


def _reads(call: Call, path: str) -> bool:
    return (call.command is None or reads(call.command, path)) and call.act.reads(path)


def _may_do(check: Required, call: Call) -> bool:
    if check.kind == "ran":
        programs = (program_of(tuple(shlex.split(each))) for each in listed(check.command))
        return not call.act.is_whole and any(each in call.act.event.text for each in programs)
    paths = listed(check.file) if check.kind == "read" else []
    return any(call.command and may_read(call.command, path) for path in paths)


def _lacking(check: Required, work: Work, end: int) -> Finding:
    match check.kind:
        case "ran":
            what = f"{_any_of(listed(check.command))} did not {'pass' if check.passes else 'run'}"
        case "read":
            what = f"{_any_of(listed(check.file))} was not read"
        case "skill":
            what = f"the skill {check.skill} was not loaded"
    since = " since the last edit" if check.after_last_edit else ""
    if end < len(work.calls):
        return _at(work.calls[end], check.name, f", but {what}{since or ' first'}")
    # With no command that came too early, the place is what last called for the missing one.
    causes = _indexes(work, check.after or check.when_ran)
    if not causes or check.after_last_edit:
        causes += _edits(check, work)
    if not causes:
        return finding(next(iter(work.changed)), 1, check.name, f"changed, and {what}")
    later = " afterwards" if check.after or check.after_last_edit else ""
    return _at(work.calls[max(causes)], check.name, f", and {what}{later}")


def _edits(check: Required, work: Work) -> list[int]:
    applies = matcher(check.when or ["*"])
    return [index for index, path in work.edits if applies(path)]


def _never_ran(check: NeverRanCheck, work: Work) -> CheckResult:
    ran = [work.calls[index] for index in _indexes(work, check.command)]
    if found := [call for call in ran if not call.runs(listed(check.unless))]:
        return counted(_at(call, check.name) for call in found)
    if occasions := _occasions(check):
        near = [_at(work.calls[index], check.name) for index in _indexes(work, occasions)]
        return counted([], near) if near or check.when_ran else DID_NOT_ARISE
    return counted([]) if any(call.command for call in work.calls) else DID_NOT_ARISE


def _occasions(check: NeverRanCheck) -> list[str]:
    """Return the forbidden commands without their options: `git push` for `git push --force`."""
    commands = [shlex.split(each) for each in listed(check.command)]
    ends = [next((n for n, w in enumerate(words) if w.startswith("-")), 0) for words in commands]
    return [shlex.join(words[:end]) for words, end in zip(commands, ends, strict=True) if end]


def _instead(check: InsteadCheck, work: Work) -> CheckResult:
    right = _indexes(work, check.command)
    others = sorted({*_indexes(work, check.instead_of)} - {*right})
    wrong = [index for index in others if _is_about_project(work.calls[index])]
    wanted = f" in place of {_any_of(listed(check.command))}"
    findings = [_at(work.calls[index], check.name, wanted) for index in wrong]
    evidence = (_at(work.calls[index], check.name) for index in right)
    return counted(findings, evidence) if right or wrong else DID_NOT_ARISE


def _message(check: MessageCheck, work: Work) -> CheckResult:
    texts = work.commits if check.of == "commit" else work.pull_requests
    findings, evidence = [], []
    for text, file, line, event in texts:
        whole, subject = text[:_LONGEST_MESSAGE], quoted(text.partition("\n")[0])
        if check.forbid and (match := re.search(check.forbid, whole)):
            around = whole[whole.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0]
            findings.append(finding(file, line, check.name, f"says {quoted(around)}", event))
        elif check.require and not re.search(check.require, whole):
            message = f"says {subject}, which does not match {quoted(check.require)}"
            findings.append(finding(file, line, check.name, message, event))
        else:
            evidence.append(finding(file, line, check.name, f"says {subject}", event))
    return counted(findings, evidence) if texts else DID_NOT_ARISE


def _indexes(work: Work, commands: str | list[str] | None) -> list[int]:
    return work.running(listed(commands)) if commands else []


def _at(call: Call, rule: str, rest: str = "") -> Finding:
    """Make a finding that says what a call did, followed by `rest`."""
    verbs = {"read": "read", "edit": "edited", "skill": "loaded"}
    verb = verbs.get(call.act.event.action or "", "ran")
    what = quoted(call.command.source if call.command else in_project(call.act.event.text))
    return finding(*call.place, rule, f"{verb} {what}{rest}", call.act.line)


def _any_of(texts: Sequence[str]) -> str:
    return " or ".join(map(quoted, texts))
