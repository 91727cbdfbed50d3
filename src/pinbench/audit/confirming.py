"""What `pinbench rules` shows: each check in plain words, with what it matches in the logs."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import Field

from pinbench.audit.auditing import audit
from pinbench.audit.result import Quote
from pinbench.audit.text import day
from pinbench.errors import count
from pinbench.spec.checks import ExampleAction, ProjectRule, Required, listed
from pinbench.spec.rules_file import NotChecked, RulesFile
from pinbench.store.usage import Part

_MOST_BREACHES = 2


class ShownCheck(Part):
    """One check, and how it fares in all the logged sessions, even those older than its rule."""

    name: str
    proposed: bool
    meaning: str
    check: ProjectRule
    followed: int = 0
    broken: int = 0
    breaches: list[Quote] = Field(default_factory=list)
    examples: list[Quote] = Field(default_factory=list)

    def lines(self, sessions: int) -> Iterator[str]:
        check, proposal = self.check, self.check.proposal
        author = proposal and ("a fixed pattern" if proposal.by == "pattern" else proposal.by)
        yield f"{self.name} (proposed by {author})" if author else f"{self.name} (proposed)"
        if rule := check.rule:
            yield from _field("Rule", f"{rule.file}:{rule.line}: {rule.text}")
        if check.rule_is or (proposal and proposal.confirmed):
            yield from _field("", "It was edited after you confirmed this check.")
        yield from _field("Check", self.meaning)
        if proposal:
            yield from _field("Follows", example_text(proposal.follows))
            yield from _field("Breaks", example_text(proposal.breaks))
        if sessions:
            counts = f"followed in {self.followed} and broken in {self.broken}"
            yield from _field("Your logs", f"{counts} of {count(sessions, 'session')}")
        quotes = [("broken", each) for each in self.breaches[:_MOST_BREACHES]]
        for label, quote in [*quotes, *(("followed", each) for each in self.examples[:1])]:
            yield from _field("", f"{label}, {day(quote.time)}: {quote.text}")


class RulesListing(Part):
    """The result of `pinbench rules`."""

    file: str
    sessions: int
    """How many logged sessions were read."""
    checks: list[ShownCheck]
    not_checked: list[NotChecked]

    @property
    def pending(self) -> list[ShownCheck]:
        """The proposals that can be confirmed, which one whose rule is gone cannot."""
        return [each for each in self.checks if each.proposed and each.check.rule_is != "gone"]

    def unchecked_lines(self) -> Iterator[str]:
        yield from ["Not checked:"] if self.not_checked else ()
        for rule in self.not_checked:
            line = f"{rule.file}:{rule.line} ({rule.why}): {rule.text}"
            yield f"  {textwrap.shorten(line, 98, placeholder=' ...')}"

    def summary(self, command: str) -> Iterator[str]:
        """Yield the counts and the next steps. `command` starts `rules` on the same file."""
        proposed, whys = (
            sum(c.proposed for c in self.checks),
            Counter(r.why for r in self.not_checked),
        )
        yield (
            f"{count(len(self.checks) - proposed, 'check')} confirmed, {proposed} proposed, and "
            f"{count(whys.total(), 'rule')} not checked, in {self.file}"
        )
        for name in (each.name for each in self.checks if each.check.rule_is == "gone"):
            yield f"The rule of {name} is gone. To drop it: {command.format('')} --reject {name}"
        if whys["no pattern fits"]:
            yield f"To have a model write checks where no pattern fits: {command.format(' draft')}"


def listing_of(rules: RulesFile, file: str, top: Path | None, logs: Path | None) -> RulesListing:
    """List a file's checks. With `top`, try them on that repository's logs, or those in `logs`."""
    # With no rule to date it by, a check is judged in every session.
    undated = [check.model_copy(update={"rule": None, "part": None}) for check in rules.checks]
    found = audit(top, RulesFile(format=1, checks=undated), logs) if top else None
    keys = {"followed", "broken", "breaches", "examples"}
    matches = (
        {each.name: each.model_dump(include=keys) for each in found.adherence} if found else {}
    )
    checks = [
        ShownCheck(
            name=check.name,
            proposed=check.is_proposed,
            meaning=meaning_of(check),
            check=check,
            **matches.get(check.name, {}),
        )
        for check in rules.checks
    ]
    sessions = found.sessions if found else 0
    return RulesListing(
        file=file, sessions=sessions, checks=checks, not_checked=rules.without_check
    )


def _field(label: str, text: str) -> list[str]:
    start = f"  {label:<11}"
    return textwrap.wrap(
        text, 100, initial_indent=start, subsequent_indent=" " * len(start), break_on_hyphens=False
    )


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
