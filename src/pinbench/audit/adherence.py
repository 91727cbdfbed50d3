"""Judging logged sessions by each check, and keeping only the counts and the latest quotes."""

import os
from collections import Counter, deque
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pinbench.agents.logs import LoggedSession, Place
from pinbench.agents.registry import repo_agents
from pinbench.audit.history import History, Timeline, earliest
from pinbench.audit.quotes import safe
from pinbench.audit.result import Adherence, Counts, Quote
from pinbench.audit.version import Presence, Touched, Version
from pinbench.harness.detect import for_agents
from pinbench.harness.trees import file_at
from pinbench.rules.judge import judge
from pinbench.rules.result import CheckResult, Finding, not_measured
from pinbench.rules.work import Work
from pinbench.spec.checks import ProjectRule, RuleText
from pinbench.spec.folder import printable

_MOST_QUOTES = 3
_Kept = tuple[Finding, str, Place]


@dataclass
class _Tally:
    """The results of one check in some sessions."""

    statuses: Counter[str | None] = field(default_factory=Counter)
    breaches: deque[_Kept] = field(default_factory=lambda: deque(maxlen=_MOST_QUOTES))
    examples: deque[_Kept] = field(default_factory=lambda: deque(maxlen=_MOST_QUOTES))

    def add(self, result: CheckResult, session: LoggedSession) -> None:
        self.statuses[result.status] += 1
        if found := result.findings or result.evidence:
            last = max(found, key=lambda each: each.event or 0)
            start = Place(session.file, 1, session.started)
            place = session.places[last.event - 1] if last.event else start
            kept = self.breaches if result.findings else self.examples
            kept.append((last, session.id, place._replace(time=place.time or session.started)))

    def fields(self) -> dict[str, Any]:
        followed, broken = self.statuses["followed"], self.statuses["broken"]
        return {
            "arose": followed + broken,
            "followed": followed,
            "broken": broken,
            "did_not_arise": self.statuses["did not arise"],
            "not_measured": self.statuses[None],
            "breaches": [_quote(*each) for each in reversed(self.breaches)],
            "examples": [_quote(*each) for each in reversed(self.examples)],
        }


class CheckTally:
    """One check's results over sessions, which must be added oldest first."""

    def __init__(self, check: ProjectRule, history: History) -> None:
        self._check, self._history = check, history
        self._after, self._before, self._not_loaded = _Tally(), _Tally(), 0
        self._timeline = cache(self._trace)
        self._agents: set[str] = set()

    def add(self, session: LoggedSession, work: Work, touched: Touched) -> None:
        self._agents.add(session.agent)
        timeline, time = self._timeline(session.agent), session.started
        if timeline is None:
            self._after.add(judge(self._check, work), session)
        elif timeline.since is None and not self._is_gone():
            self._not_loaded += 1
        elif time is None:
            self._after.add(not_measured("the log has no time"), session)
        else:
            is_before = timeline.since is None or time < timeline.since
            first = timeline.steps[0][1] if timeline.steps else Presence()
            presence = first if is_before else timeline.at(time)
            if presence and touched.reaches(presence.scope):
                (self._before if is_before else self._after).add(judge(self._check, work), session)
            else:
                self._not_loaded += 1

    def result(self) -> Adherence:
        check = self._check
        first = earliest([each for agent in self._agents if (each := self._timeline(agent))])
        return Adherence(
            **self._after.fields(),
            name=check.name,
            kind=check.kind,
            part=check.part,
            rule=check.rule and shown_rule(check.rule),
            proposed=check.is_proposed,
            text_is_gone=self._is_gone(),
            since=first.since,
            dated_by=first.basis,
            before=Counts(**self._before.fields()) if self._before.statuses else None,
            not_loaded=self._not_loaded,
        )

    def _is_gone(self) -> bool:
        rule = self._check.rule
        return rule is not None and not self._history.today.holds(rule.file, rule.text)

    def _trace(self, agent: str) -> Timeline | None:
        """Return when an agent had the check's rule, or None if every session counts."""
        if (rule := self._check.rule) is None:
            return self._trace_section()
        today = self._history.today
        is_loaded = file_at(today.tree, rule.file) in today.files
        if is_loaded or (for_agents(rule.file) and not rule.file.endswith("/SKILL.md")):
            return self._history.timeline(lambda v: v.find_text(agent, rule.text), rule.file)

        def in_document(version: Version) -> Presence | None:
            return Presence() if version.holds(rule.file, rule.text) else None

        return self._history.timeline(in_document, rule.file)

    def _trace_section(self) -> Timeline | None:
        history = self._history
        timelines = [
            history.part_timeline(agent, part)
            for agent in (repo_agents() if self._check.part else ())
            for part in history.today.parts(agent)
            if (part.item.kind, part.item.name) == ("section", self._check.part)
        ]
        first = earliest(timelines)
        return first if first.basis == "commit" else None


def shown_rule(rule: RuleText) -> RuleText:
    return RuleText.model_construct(
        text=safe(rule.text, 500), file=printable(rule.file), line=rule.line
    )


def _quote(finding: Finding, session: str, place: Place) -> Quote:
    text = finding.message
    if not finding.file.startswith("("):
        # A log does not always say where in the file a line went.
        text = f"{finding.file} {text}"
    file = printable(str(place.file))
    return Quote(
        text=safe(text),
        time=place.time,
        session=safe(os.path.basename(session), 80),
        file=file,
        line=place.line,
    )
