"""The result of `pinbench diff` in words: for a terminal, and as a pull request's comment."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pinbench.analysis.adherence import Following
from pinbench.errors import count, first_few, some
from pinbench.report import tables
from pinbench.report.words import (
    USD,
    cost_text,
    effect_text,
    money,
    p_text,
    verdict_text,
)
from pinbench.study.diff.result import CheckOutcome, Diff, Measured, RuleOutcome, is_failure
from pinbench.study.questions import fewest_tasks

_MOST_LINES, _LONGEST_RULE, _LONGEST_LINE = 10, 160, 900
_UNSURE = " As one of several secondary metrics, that may be chance, and fails nothing."
_NOTIFIES = re.compile(r"@(?=\w)|#(?=\d)|\bGH-(?=\d)|\bwww(?=\.)", re.IGNORECASE)
"""What GitHub turns into a mention, a reference to an issue or a link."""


class _Block(NamedTuple):
    """A sentence or a title, and the lines under it."""

    lead: str
    lines: list[str]


def as_text(diff: Diff) -> str:
    blocks = ["\n".join([b.lead, *(f"  {line}" for line in b.lines)]) for b in _blocks(diff)]
    page = [f"As a page: {diff.measured.site}"] if diff.measured else []
    return "\n\n".join([_headline(diff), *blocks, *page])


def facts_text(diff: Diff) -> str:
    """Return what is known before any run."""
    blocks = (*_rules(diff), _facts(diff))
    return "\n".join(line for b in blocks for line in (b.lead, *(f"  {x}" for x in b.lines)))


def as_markdown(diff: Diff) -> str:
    blocks = [f"### pinbench: {_inert(_headline(diff))}"]
    for lead, lines in _blocks(diff):
        blocks += [_inert(lead), "\n".join(f"- {_inert(line)}" for line in lines)]
    return tables.document(blocks)


def _inert(line: str) -> str:
    return _NOTIFIES.sub("\\g<0>\u200b", tables.text(_cut(line, _LONGEST_LINE)))


def _cut(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 3]}..."


def _headline(diff: Diff) -> str:
    if diff.failures:
        return f"Failed: {some(diff.failures, 3)}."
    if not diff.changed_files:
        return "Passed: the harness did not change."
    if diff.measured is None:
        return "Not measured. No new reference is stale."
    if diff.not_measured:
        return "Not finished. So far nothing is shown to be worse, and no new reference is stale."
    if (tasks := diff.measured.tasks) < (fewest := fewest_tasks("works", 1)):
        too_few = f"a verdict on a rule takes {fewest} tasks, and this had {tasks}"
        return f"Passed, but that shows little: {too_few}. No new reference is stale."
    return "Passed: nothing is shown to be worse, and no new reference is stale."


def _blocks(diff: Diff) -> Iterator[_Block]:
    yield from _rules(diff)
    if diff.measured:
        yield _effects(diff, diff.measured)
    yield _facts(diff)
    if diff.measured:
        yield _Block("Runs:", list(_runs(diff, diff.measured)))
    if diff.not_measured:
        title = "The runs leave a gap:" if diff.measured else "Nothing was run:"
        why = diff.not_measured.removesuffix("Nothing was run.")
        lines = why.splitlines() or ["The runs were declined."]
        yield _Block(title, first_few([line.strip() for line in lines], _MOST_LINES))
    yield from (_Block(note, []) for note in diff.notes)


def _rules(diff: Diff) -> Iterator[_Block]:
    ranked = sorted(diff.rules, key=lambda rule: (not _has(rule, "worse"), not rule.checks))
    changed = [_rule(rule) for rule in ranked if rule.change != "unchanged"]
    if changed:
        yield _Block("Rules that changed:", first_few(changed, _MOST_LINES))
    elif diff.changed_files:
        yield _Block("No rule changed.", [])
    others = (rule for rule in ranked if rule.change == "unchanged")
    if moved := [_rule(rule) for rule in others if _has(rule, "worse") or _has(rule, "better")]:
        yield _Block("Other rules with a verdict:", first_few(moved, _MOST_LINES))


def _has(rule: RuleOutcome, verdict: str) -> bool:
    return any(check.verdict == verdict for check in rule.checks)


def _rule(rule: RuleOutcome) -> str:
    checks = " ".join(map(_check, rule.checks)) or "It has no check."
    if (now := rule.new or rule.old) is None:
        return checks
    quoted = f'"{_cut(now.text, _LONGEST_RULE)}"'
    if rule.old and rule.change == "reworded":
        quoted = f'"{_cut(rule.old.text, _LONGEST_RULE)}" is now {quoted}'
    return f"{rule.change.capitalize()}, {now.file}:{now.line}: {quoted} {checks}"


def _check(check: CheckOutcome) -> str:
    name = f"{'Proposed check' if check.proposed else 'Check'} `{check.name}`"
    if not (check.verdict and check.old and check.new):
        return f"{name}."
    if check.verdict == "did not arise":
        return f"{name}: did not arise."
    if not (check.old.tasks and check.new.tasks):
        return f"{name}: inconclusive, since it was not measured or did not arise in one arm."
    p = "" if check.p_holm is None else f" ({p_text('corrected p', check.p_holm)})"
    counts = f"followed in {_share(check.old)} before, and in {_share(check.new)} now"
    return f"{name}: {verdict_text(check.verdict)}, {counts}{p}."


def _share(side: Following) -> str:
    return f"{side.followed} of {count(side.followed + side.broken, 'run')}"


def _effects(diff: Diff, measured: Measured) -> _Block:
    lines = [
        f"{each.label}: {verdict_text(each.verdict)}, {effect_text(each, diff.budget or USD)}."
        + (_UNSURE if each.verdict == "worse" and not is_failure(each) else "")
        for each in measured.comparisons
        if each.metric in ("M-Q1", "M-K1") or each.verdict in ("better", "worse")
    ]
    return _Block(f"New against old, on {count(measured.tasks, 'task')} (95% intervals):", lines)


def _facts(diff: Diff) -> _Block:
    added, lines = diff.new_tokens - diff.old_tokens, []
    if diff.changed_files:
        price = ""
        if diff.budget and diff.added_price and round(diff.added_price, 4):
            price = f", about {diff.added_price:+.4f} {diff.budget.currency} a run"
        lines += [
            f"Changed: {some(diff.changed_files)}.",
            f"Tokens in every request: {diff.new_tokens:,} ({added:+,}{price}).",
        ]
    lines += first_few([f"New stale reference, {each}" for each in diff.new_stale], _MOST_LINES)
    older = f"Stale references: {len(diff.new_stale)} new, {diff.old_stale} from before."
    lines += [older, f"Rules with no check: {diff.rules_with_no_check}."]
    new = diff.new[:9] if diff.new else "the work tree"
    return _Block(f"From {diff.base[:9]} to {new}:", lines)


def _runs(diff: Diff, measured: Measured) -> Iterator[str]:
    budget = diff.budget or USD
    yield from measured.notices
    yield (
        f"Made with {measured.agent} on {measured.model}: {measured.runs} of "
        f"{count(measured.planned_runs, 'run')}, in the arms {measured.old_arm} and "
        f"{measured.new_arm}."
    )
    if measured.reused_from:
        yield (
            f"Reused: {count(measured.reused, 'stored run')}, the oldest from "
            f"{measured.reused_from:%Y-%m-%d}. None is set beside a new run after "
            f"{measured.recent_days:g} days."
        )
    if not measured.interleaved:
        yield "The arms did not take turns, so a drift of the provider would look like an effect."
    spent = f"This call spent {cost_text(measured.paid, budget)}."
    if measured.recent_usd is not None:
        limit = f"{measured.ceiling_30_days:,.2f}"
        spent += f" The last 30 days count {money(measured.recent_usd, budget)}, of {limit}."
    yield spent
