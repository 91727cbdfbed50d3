"""Tables and sections of plain text, the tables of runs, and their safe rendering as Markdown."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pinbench.analysis.metrics import Group, Metric, metrics_for
from pinbench.analysis.rows import Row, cost_of
from pinbench.analysis.summary import Summary
from pinbench.errors import first_few
from pinbench.report.words import CODE, cost_text, plain, value_text

_MOST_FINDINGS = 60


class Linked(str):
    """A table's cell that, on the site, leads to the runs or the broken rules behind it."""

    filters: dict[str, str]

    def __new__(cls, text: str, **filters: str) -> "Linked":
        """`filters` may name a `task`, an `arm` and a `model`, or a `rule`."""
        cell = super().__new__(cls, text)
        cell.filters = filters
        return cell


@dataclass(frozen=True)
class Table:
    """A table of plain text: its column headings and its rows."""

    head: Sequence[str]
    body: Sequence[Sequence[str]]

    def first(self, most: int, where: str) -> "Table":
        """Keep the first rows, and add one that says how many more there are and where."""
        if len(self.body) <= most:
            return self
        more = [""] * (len(self.head) - 1) + [f"and {len(self.body) - most} more {where}"]
        return Table(self.head, [*self.body[:most], more])


def by_arm(summary: Summary, groups: Sequence[Group]) -> Table:
    """Tabulate the metrics of one scenario, with a column for each arm."""
    body = [
        [
            f"{m.label} ({m.id})" if m.id else m.label,
            *(value_text(g.metrics.get(m.name), m, summary.budget, spread=True) for g in groups),
        ]
        for m in shown_metrics(groups)
    ]
    body.append(["Runs", *("1 (preliminary)" if g.n == 1 else str(g.n) for g in groups)])
    body.append(["Losses", *(str(group.losses) for group in groups)])
    body.append(["Retries", *(str(group.retries) for group in groups)])
    return Table(["", *(group.arm for group in groups)], body)


def shown_metrics(groups: Sequence[Group]) -> list[Metric]:
    """Return the metrics that some arm has, and the hold-out, whose absence is worth stating."""
    return [
        metric
        for name, metric in metrics_for(groups[0].steps).items()
        if name == "holdout_pass_rate" or any(name in group.metrics for group in groups)
    ]


def runs(summary: Summary, rows: Sequence[Row]) -> Table:
    """Tabulate each run's outcome, test results and cost."""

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
            row.tests_text if row.final_tree else f"{row.tests_text} (not reached)",
            steps(row),
            cost_text(cost_of(row), summary.budget),
        ]
        for row in rows
    ]
    return Table(["Run", "Outcome", "Final tests", "Tests after each step", "Cost"], body)


def findings(rows: Sequence[Row]) -> Table:
    """Tabulate each run's failed checks, broken decisions and regressions."""
    body = []
    for row in rows:
        seen = set()
        for step, name, result in ((s.step, *item) for s in row.steps for item in s.checks.items()):
            found = [f"{f.file}:{f.line}: {f.message}" for f in result.findings] or ["no record"]
            # A violation that is left in place counts at each step, and is listed at its first.
            new = [] if result.passed else [text for text in found if (name, text) not in seen]
            label = f"{name} (proposed)" if name in row.proposed_checks else name
            body += [[row.run, f"{label}, step {step}", text] for text in new]
            seen |= {(name, text) for text in new}
        if row.final_tree:
            broken = {
                d: how for d, how in row.decisions.items() if how in ("failed", "changed silently")
            }
            body += [[row.run, f"decision {name}", how] for name, how in broken.items()]
            body += [[row.run, "regression", test] for test in row.regressions]
    return Table(["Run", "Found by", "What"], body).first(_MOST_FINDINGS, "in results.jsonl")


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
            ": ".join(filter(None, [each.outcome.replace("-", " "), each.detail[:300]])),
            cost_text(each.cost, summary.budget),
        ]
        for each in summary.mishaps
    ]
    return Table(["Run", "At", "What happened", "Cost"], body)


_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)")
_UNFIT_FOR_CODE = re.compile(r"[|<\\]")
"""Renderers disagree on a table's code with a pipe or a backslash, and on code around a tag."""


def text(foreign: str) -> str:
    """Escape untrusted text as one line of Markdown. Text in backticks stays code."""
    line = " ".join(plain(foreign).split())
    pieces = enumerate(CODE.split(line))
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


def block(content: str | Table) -> str:
    return text(content) if isinstance(content, str) else table(content)


def document(blocks: Iterable[str | None]) -> str:
    """Join Markdown blocks into a document, leaving out the empty ones."""
    return "\n\n".join(filter(None, blocks)) + "\n"


@dataclass(frozen=True)
class Section:
    """A titled part of the report, as plain text that each output format escapes itself."""

    title: str
    blocks: Sequence[str | Table]
    """Paragraphs and tables. On the site, a cell that is a run's id leads to that run."""
    in_terminal: bool = True
    brief: Sequence[str | Table] | None = None
    """A shorter version of `blocks` for the terminal."""
    in_summary: bool = True
    """Whether `export summary` includes the section, in its short form."""
    lines: Sequence[str | Table] = ()
    """What the terminal shows in place of `brief`, or of a table that is too wide for it."""
    opens: bool = False
    """Whether the terminal shows it first, ahead of the comparison of the arms."""
