"""What `pinbench rules` shows: each check in plain words, with what it matches in the logs."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from pinbench.audit.auditing import audit
from pinbench.audit.result import Quote
from pinbench.audit.text import day
from pinbench.errors import count
from pinbench.rules.meaning import example_text, meaning_of
from pinbench.spec.checks import ProjectRule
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
        if check.rule_is == "gone":
            yield from _field("", "It is no longer in its file.")
        elif check.rule_is or (proposal and proposal.confirmed):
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
