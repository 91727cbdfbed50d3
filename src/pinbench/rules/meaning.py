"""Saying in plain words what a check looks for."""

import shlex
from collections.abc import Sequence

from pinbench.spec.checks import ExampleAction, ProjectRule, Required, listed


def meaning_of(check: ProjectRule) -> str:
    """Return one sentence that says what an agent must do to pass a check."""
    conditions = []
    if check.when:
        conditions.append(f"changes a file in {_any(check.when)}")
    if check.when_ran:
        conditions.append(f"runs {_any(check.when_ran)}")
    subject = f"If the agent {' and '.join(conditions)}, it" if conditions else "The agent"
    return f"{subject} must {_duty(check)}."


def _duty(check: ProjectRule) -> str:
    match check.kind:
        case "pattern":
            near = f"a line at most {check.within} away" if check.within else "that line"
            unless = f", unless {near} matches {_any(check.unless)}" if check.unless else ""
            return f"add no line that matches {_any(check.forbid)}{_in(check.files)}{unless}"
        case "paired":
            return f"also change one in {_any(check.then)}"
        case "paths":
            verbs = {"added": "add", "changed": "change", "deleted": "delete"}
            return f"not {' or '.join(map(verbs.__getitem__, check.changes))} {_any(check.forbid)}"
        case "ran":
            return (
                f"run {_any(check.command)}{' with success' if check.passes else ''}{_time(check)}"
            )
        case "read":
            return f"read {_any(check.file)}{_time(check)}"
        case "skill":
            return f"load the skill {check.skill}{_time(check)}"
        case "never-ran":
            unless = f", except as {_any(check.unless)}" if check.unless else ""
            return f"never run {_any(check.command)}{unless}"
        case "instead":
            return f"run {_any(check.command)} in place of {_any(check.instead_of)}"
        case "message":
            tests = [f"matches {_any(check.require)}"] if check.require else []
            tests += [f"does not match {_any(check.forbid)}"] if check.forbid else []
            return f"give each {check.of.replace('-', ' ')} a text that {' and '.join(tests)}"
        case "command":
            return f"leave its changes{_in(check.files)} so that `{shlex.join(check.run)}` passes"


def _time(check: Required) -> str:
    times = {
        "before its first edit": check.before_first_edit,
        "after its last edit": check.after_last_edit,
        f"after its last {_any(check.after)}": check.after,
        f"before each {_any(check.before)}": check.before,
    }
    return " and".join(f" {text}" for text, applies in times.items() if applies)


def _in(files: list[str]) -> str:
    return "" if files == ["*"] else f" in {_any(files)}"


def _any(values: str | list[str] | None) -> str:
    return " or ".join(f"`{each}`" for each in listed(values))


def example_text(actions: Sequence[ExampleAction]) -> str:
    """Return a proposal's example as one line."""
    said = []
    for each in actions:
        subjects = each.model_dump(exclude={"fails", "lines"}, exclude_none=True).items()
        text = " and ".join(f"{verb.replace('skill', 'load')} `{what}`" for verb, what in subjects)
        text += f" with `{' / '.join(each.lines)}`" if each.lines else ""
        said.append(f"{text}, which fails" if each.fails else text)
    return "; ".join(said)
