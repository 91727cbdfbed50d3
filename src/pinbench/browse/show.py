"""The `show` command's output: one run as plain text."""

import json
from collections.abc import Iterator, Sequence
from textwrap import indent

from pinbench.browse.run_view import AttemptView, RunView, StepView, SuiteView
from pinbench.errors import count, first_few
from pinbench.report.rubric import mark_text, score_text
from pinbench.report.tables import Table
from pinbench.report.text import columns
from pinbench.report.words import USD, cost_text, duration, money, plain, short_pin
from pinbench.scoring.rubric.card import Card
from pinbench.spec.rubric import DIMENSIONS
from pinbench.store.trace import TraceEvent

_STATES = {
    "scored": "",
    "not scored": "It is not scored yet. To score it, which is free: pinbench score",
    "superseded": "It is superseded: its inputs changed, so no result uses it.",
    "unfinished": "It is unfinished. `pinbench campaign` goes on from its last finished step.",
}
_WIDTH, _MOST_LINES, _MOST_ITEMS = 160, 12, 10


def run_text(view: RunView, *, full: bool, whole_run: bool) -> str:
    """Format a run as text. Without `full`, long texts and lists are cut, and the end says so."""
    writer = _Writer(full)
    lines = [*_head(view)]
    if whole_run:
        lines += [*writer.result(view), *_accounts(view)]
    steps = {each.step: each for each in view.steps}
    last = view.steps[-1].suites if view.steps else []
    for number in sorted({*steps, *(each.step for each in view.attempts)}):
        attempts = [each for each in view.attempts if each.step == number]
        lines += writer.step(number, steps.get(number), attempts)
    if whole_run and (rest := [suite for suite in view.final_suites if suite not in last]):
        lines += ["", "The other suites, on the final snapshot", *writer.suites(rest)]
    if writer.has_cut:
        lines += ["", "Long texts are cut. --full shows all, and --step N one step."]
    return plain("\n".join(lines))


def _head(view: RunView) -> Iterator[str]:
    yield f"{view.run}, of {view.execution}"
    yield (
        f"{view.scenario} in {view.arm} on {view.model}, repetition {view.repetition}, "
        f"by {view.agent}"
    )
    yield from filter(None, [view.notice, _STATES[view.state]])
    yield ""
    yield f"Outcome: {view.outcome}{f' ({view.loss})' if view.loss else ''}"


def _accounts(view: RunView) -> Iterator[str]:
    yield (
        f"Cost at API prices: {cost_text(view.cost, USD)} for its steps, "
        f"{cost_text(view.spent, USD)} with the set-up and retries"
    )
    usage = [
        [
            model,
            *(f"{tokens:,}" for tokens in used.tokens.model_dump().values()),
            "not reported" if used.cost_usd is None else money(used.cost_usd, USD),
        ]
        for model, used in view.models.items()
    ]
    yield from columns(
        Table(["Model", "Input", "Output", "Cache reads", "Cache writes", "Cost"], usage)
    )
    attempts = [
        [
            str(each.attempt),
            str(each.step or "set-up"),
            each.outcome if each.counts else f"{each.outcome} (no result)",
            cost_text(each.cost, USD),
            "" if each.seconds is None else duration(each.seconds),
            "" if each.turns is None else str(each.turns),
        ]
        for each in view.attempts
    ]
    yield from ["", "Attempts"] if attempts else []
    yield from columns(Table(["No.", "Step", "Outcome", "Cost", "Time", "Turns"], attempts))
    yield from ["", "Pins"]
    yield from columns(Table(["", ""], [[k, short_pin(v)] for k, v in view.pins.items()]))


class _Writer:
    """Formats the parts of a run that can be long, and remembers whether it cut any."""

    def __init__(self, full: bool) -> None:
        self.full, self.has_cut = full, False

    def result(self, view: RunView) -> Iterator[str]:
        if not (row := view.result):
            return
        reached = "" if row.final_tree else " (the final snapshot was not reached)"
        yield f"Hidden tests: {row.tests_text.replace('/', ' of ')}{reached}"
        held = [f"{k} {v.passed} of {v.total}" for k, v in (row.holdout or {}).items()]
        yield f"Hold-out: {', '.join(held) or 'not scored'}"
        if row.rules_checked != "no rules":
            yield f"Rule violations: {row.violations}, over {row.rules_checked}"
        elif row.check_gaps:
            yield "Rule violations: not measured"
        if row.proposed_checks:
            yield f"Checks that are only proposed: {', '.join(row.proposed_checks)}"
        for name, why in row.check_gaps.items():
            yield f"Not measured: the check {name}, since {self._line(why)}"
        if row.decisions:
            yield f"Decisions: {', '.join(f'{k} {v}' for k, v in row.decisions.items())}"
        yield from self._items([f"Regression: {test}" for test in row.regressions], "")
        yield from (f"Warning: {_one_line(text)}" for text in row.flags.values())
        yield from self._rubric(row.rubric) if row.rubric else ()

    def _rubric(self, card: Card) -> Iterator[str]:
        yield f"Rubric, of 100: {score_text([card])}{f', since {card.void}' if card.void else ''}"
        for dimension, (label, most) in DIMENSIONS.items():
            points = "" if card.void else f", of {most}: {score_text([card], dimension)}"
            yield f"  {label}{points}"
            for mark in (mark for mark in card.marks if mark.dimension == dimension):
                yield f"    {mark.id}: {mark_text(mark)}. {self._line(mark.found)}".rstrip()
                for each in mark.opinions:
                    said = f"{each.reviewer}: {each.grade or 'no grade yet'}."
                    yield f"      {said} {self._line(each.note)}".rstrip()

    def step(
        self, number: int, step: StepView | None, attempts: Sequence[AttemptView]
    ) -> Iterator[str]:
        state = f"{step.outcome}, tree {step.tree[:12]}" if step else "not finished"
        yield from ["", f"{f'Step {number}' if number else 'Set-up'}: {state}"]
        if step:
            yield f"  Changed {count(len(step.changed), 'file')}"
            yield from self._items(step.changed, "    ")
            yield from self._items([f"Commit: {self._line(m)}" for m in step.commit_messages], "  ")
            yield from self.suites(step.suites)
            yield from (f"  Hold-out {k}: {v.passed} of {v.total}" for k, v in step.holdout.items())
            for name, check in step.checks.items():
                void = check.not_counted and f"not measured, since {self._line(check.not_counted)}"
                yield f"  Check {name}: {void or check.status}"
                found = [f"{f.file}:{f.line}: {f.message}" for f in check.findings + check.evidence]
                yield from self._items(found, "    ")
        for attempt in attempts:
            yield f"  Attempt {attempt.attempt}: {attempt.outcome}"
            yield from self._block(attempt.detail, "    ")
            for event in attempt.trace:
                yield from self._event(event)
        if step and step.diff is not None:
            yield from ["", step.diff.removesuffix("\n") or "No file changed."]

    def suites(self, suites: Sequence[SuiteView]) -> Iterator[str]:
        for suite in suites:
            title = f"Suite {suite.name}" if suite.name else "An earlier score"
            yield f"  {title}: {suite.passed} of {suite.total} passed"
            shown = list(suite.failures.items())[: None if self.full else _MOST_ITEMS]
            for test, output in shown:
                yield f"    FAILED {_one_line(test)}"
                yield from self._block(output, "      ")
            if more := len(suite.failures) - len(shown):
                self.has_cut = True
                yield f"    and {more} more"
            if suite.output and (self.full or not all(suite.failures.values())):
                yield "    The runner printed:"
                yield from self._block(suite.output, "      ")

    def _event(self, event: TraceEvent) -> Iterator[str]:
        label = {"tool-call": event.tool or "tool", "tool-result": "  ->"}.get(event.kind)
        label = _one_line(label) if event.kind == "tool-call" and label else label or event.kind
        marks = ("(subagent) " if event.subagent else "") + ("(failed) " if event.failed else "")
        details = json.dumps(event.details, ensure_ascii=False) if event.details else ""
        if self.full:
            yield f"    {label} {marks}"
            yield from self._block(event.text, "      ")
            yield from self._block(details, "      ")
        else:
            yield f"    {label:<9} {marks}{self._line(event.text or details)}"

    def _line(self, text: str) -> str:
        return self._cut(_one_line(text))

    def _cut(self, line: str) -> str:
        if self.full or len(line) <= _WIDTH:
            return line
        self.has_cut = True
        return f"{line[: _WIDTH - 3]}..."

    def _block(self, text: str, margin: str) -> list[str]:
        lines = text.rstrip().split("\n") if text.strip() else []
        return self._items([self._cut(line) for line in lines], margin, _MOST_LINES)

    def _items(self, items: Sequence[str], margin: str, most: int = _MOST_ITEMS) -> list[str]:
        if not self.full and len(items) > most:
            self.has_cut = True
            items = first_few(items, most)
        return [indent(item, margin) for item in items]


def _one_line(text: str) -> str:
    return " ".join(text.split())
