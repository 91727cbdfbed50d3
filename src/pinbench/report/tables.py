"""A part of the report that only some campaigns have, laid out for each place that shows it.

Markdown in which foreign text stays text.

The report's tables, as plain text that Markdown and the terminal each lay out.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from pinbench.analysis.metrics import Group, metrics_for
from pinbench.analysis.rows import Row, cost_of
from pinbench.analysis.summary import Summary
from pinbench.errors import first_few
from pinbench.report.words import cost_text, plain, split_code, value_text

_MOST_FINDINGS = 60


@dataclass(frozen=True)
class Table:
    """Cells of text under their headings."""

    head: Sequence[str]
    body: Sequence[Sequence[str]]


def comparisons(summary: Summary) -> list[tuple[str, list[Group]]]:
    """The groups that stand side by side, each set under its title."""
    return [
        (f"{scenario} on {model}{' (a slice, with no comparison)' * is_slice}", list(groups))
        for (scenario, model, is_slice), groups in groupby(
            summary.groups, key=lambda group: (group.scenario, group.model, group.is_slice)
        )
    ]


def by_arm(summary: Summary, groups: Sequence[Group], only: Collection[str] = ()) -> Table:
    """A line for each metric that some arm has, and a column for each arm.

    The whole table gives ranges, and says so if the hold-out was not scored.
    """
    body = [
        [
            f"{metric.label} ({metric.id})" if metric.id else metric.label,
            *(
                value_text(g.metrics.get(name), metric, summary.budget, spread=not only)
                for g in groups
            ),
        ]
        for name, metric in metrics_for(groups[0].steps).items()
        if name in only or not only
        if _measured(groups, name) or (name == "holdout_pass_rate" and not only)
    ]
    counts = [["Runs", *(f"{group.n}{' (preliminary)' * (group.n == 1)}" for group in groups)]]
    if not only or any(group.losses or group.retries for group in groups):
        counts.append(["Losses", *(str(group.losses) for group in groups)])
        counts.append(["Retries", *(str(group.retries) for group in groups)])
    return Table(["", *(group.arm for group in groups)], [*body, *counts])


def runs(summary: Summary, rows: Sequence[Row]) -> Table:
    """A line for each run."""

    def steps(row: Row) -> str:
        tallies = (step.suites.values() for step in row.steps)
        return ", ".join(
            f"{sum(t.passed for t in each)}/{sum(t.total for t in each)}" if each else "no suite"
            for each in tallies
        )

    body = [
        [
            row.run,
            f"loss: {row.loss}" if row.loss else row.outcome,
            f"{row.tests_text}{' (not reached)' * (row.final_tree is None)}",
            steps(row),
            cost_text(cost_of(row), summary.budget),
        ]
        for row in rows
    ]
    return Table(["Run", "Outcome", "Final tests", "Tests after each step", "Cost"], body)


def findings(rows: Sequence[Row]) -> Table:
    """What the checks, the decisions and the seed's own tests say against each run."""
    body = []
    for row in rows:
        seen = set()
        for step, name, result in ((s.step, *item) for s in row.steps for item in s.checks.items()):
            found = [f"{f.file}:{f.line}: {f.message}" for f in result.findings] or ["no record"]
            # A violation that is left in place counts at each step, and is listed at its first.
            new = [] if result.passed else [text for text in found if (name, text) not in seen]
            body += [[row.run, f"{name}, step {step}", text] for text in new]
            seen |= {(name, text) for text in new}
        if row.final_tree:
            broken = {
                d: how for d, how in row.decisions.items() if how in ("failed", "changed silently")
            }
            body += [[row.run, f"decision {name}", how] for name, how in broken.items()]
            body += [[row.run, "regression", test] for test in row.regressions]
    more = [["", "", f"and {len(body) - _MOST_FINDINGS} more in results.jsonl"]]
    return Table(
        ["Run", "Found by", "What"], body[:_MOST_FINDINGS] + more * (len(body) > _MOST_FINDINGS)
    )


def _measured(groups: Sequence[Group], name: str) -> bool:
    return any(name in group.metrics for group in groups)


def spending(summary: Summary) -> Table:
    parts = summary.spending
    lines = {
        "Finished steps": parts.steps,
        "Set-ups": parts.setups,
        "Attempts that gave no result": parts.mishaps,
        f"Superseded runs ({len(summary.superseded)})": parts.superseded,
        "Total": parts.total,
    }
    return Table(
        ["Spent on", "Cost"], [[k, cost_text(v, summary.budget)] for k, v in lines.items()]
    )


def mishaps(summary: Summary) -> Table:
    body = [
        [
            each.run,
            f"step {each.step}" if each.step else "set-up",
            f"{each.outcome.replace('-', ' ')}{': ' * bool(each.detail)}{each.detail[:300]}",
            cost_text(each.cost, summary.budget),
        ]
        for each in summary.mishaps
    ]
    return Table(["Run", "At", "What happened", "Cost"], body)


_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)")
_UNFIT_FOR_CODE = re.compile(r"[|<\\]")
"""Renderers disagree on a table's code with a pipe or a backslash, and on code around a tag."""


def text(foreign: str) -> str:
    """Inside one line. What it has in backticks is code."""
    line = " ".join(plain(foreign).split())
    if "`" not in line:
        return _escaped(line)
    pieces = enumerate(split_code(line))
    return "".join(_code(each) if n % 2 else _escaped(each) for n, each in pieces)


def _code(code: str) -> str:
    return _escaped(f"`{code}`") if _UNFIT_FOR_CODE.search(code) else f"`{code}`"


def _escaped(words: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", words)


def bullets(items: Iterable[str], most: int | None = None) -> str:
    every = list(items)
    return "\n".join(f"- {text(item)}" for item in first_few(every, most or len(every)))


def table(cells: Table) -> str:
    def line(row: Iterable[str]) -> str:
        return f"| {' | '.join(map(text, row))} |"

    lines = [line(cells.head), "|---" * len(cells.head) + "|", *map(line, cells.body)]
    return "\n".join(lines) if cells.body else ""


def document(blocks: Iterable[str | None]) -> str:
    """Empty blocks are left out."""
    return "\n\n".join(filter(None, blocks)) + "\n"


@dataclass(frozen=True)
class Section:
    """Plain text, which Markdown, the site and the terminal each escape in their own way."""

    title: str
    blocks: Sequence[str | Table]
    """Paragraphs and tables. On the site, a cell that is a run's id leads to that run."""
    in_terminal: bool = True
    brief: Sequence[str | Table] | None = None
    """What the terminal shows, where `blocks` would be too much."""
    in_summary: bool = True
    """Whether `export summary` has it, as briefly as the terminal."""

    def markdown(self) -> Iterator[str]:
        yield f"## {text(self.title)}"
        for block in self.blocks:
            yield text(block) if isinstance(block, str) else table(block)
