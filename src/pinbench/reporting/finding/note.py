"""The note: fixed sections, with the facts filled in and the judgement left to its reader."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from pinbench.analysis.rows import cost_of
from pinbench.errors import count
from pinbench.reporting.finding.facts import ArmFacts, Facts
from pinbench.reporting.markup import bullets, document, table, text
from pinbench.reporting.site import paths
from pinbench.reporting.stored import Stored
from pinbench.reporting.tables import Table
from pinbench.reporting.words import (
    cost_text,
    effect_text,
    labels_text,
    method_text,
    needed_text,
    verdict_text,
)
from pinbench.store.usage import Part

Shape = Literal["bug", "decision"]

_JUDGEMENTS = {
    "bug": ("Expected", "Cause", "Severity"),
    "decision": ("Options", "Decision", "Consequences"),
}


class Finding(Part):
    """What `finding --json` prints."""

    notice: str | None
    file: str | None
    """Where the note was written, if anywhere."""
    facts: Facts
    markdown: str


def note_text(stored: Stored, facts: Facts, shape: Shape, folder: Path) -> str:
    """Its links start from `folder`."""
    return document(_blocks(stored, facts, shape, folder))


def _blocks(stored: Stored, facts: Facts, shape: Shape, folder: Path) -> Iterator[str | None]:
    summary, rows = stored.summary, {row.run: row for row in stored.rows}
    names = ", ".join(arm.arm for arm in facts.arms)
    yield f"# Finding: {text(f'{facts.metric} on {facts.scenario}, in {names}')}"
    yield facts.notice and f"> **{facts.notice}**"

    yield "## Campaign"
    yield bullets(
        [
            f"Campaign: {summary.campaign}, execution {summary.execution}",
            f"Agent: {summary.agent}",
            f"Model: {facts.model}",
            f"Rules: {summary.rules}",
            *(f"Deviation: {each.text}" for each in summary.analysis.deviations),
        ]
    )
    yield "## Harness"
    pinned = [[arm.arm, _harness(arm), arm.files_hash[:12]] for arm in facts.arms]
    yield table(Table(["Arm", "Pinned harness", "Hash of the arm's files"], pinned))

    yield "## Scenario"
    version = (
        facts.scenario_version or "not known, since the scenario's file has changed or is gone"
    )
    yield bullets(
        [
            f"Scenario: {facts.scenario}",
            f"Version: {version}",
            f"Hash of the seed and prompts: {facts.seen_hash[:12]}",
            f"Hash of the oracle: {facts.oracle_hash[:12]}",
        ]
    )
    yield "## Runs"
    runs = [
        [
            run,
            f"loss: {row.loss}" if row.loss else row.outcome,
            arm.measured.by_run.get(run, "no value"),
            cost_text(cost_of(row), summary.budget),
            " ".join(row.flags.values()) or "none",
        ]
        for arm in facts.arms
        for run in arm.runs
        for row in [rows[run]]
    ]
    runs += [
        [cell, "no result yet", *["no value"] * 3] for a in facts.arms for cell in a.unfinished
    ]
    yield table(Table(["Run", "Outcome", facts.metric, "Cost", "Warnings"], runs))

    yield "## Metric values"
    values = [
        [arm.arm, str(arm.measured.n), arm.measured.text, arm.measured.median or "no value"]
        for arm in facts.arms
    ]
    yield table(Table(["Arm", "n", f"{facts.metric}: mean (range)", "Median"], values))
    yield bullets(_comparisons(stored, facts)) or "The report compares no arms on this metric."

    yield "## Links"
    yield "\n".join(_links(stored, facts, folder)) or "No run has a result yet."
    yield from _record(stored, facts, shape)


def _harness(arm: ArmFacts) -> str:
    if arm.harness_hash is None:
        return "none: the arm installs no package"
    packages = ", ".join(f"{name} {version}" for name, version in arm.harness.items())
    return f"{packages} (with its dependencies: {arm.harness_hash[:12]})"


def _comparisons(stored: Stored, facts: Facts) -> Iterator[str]:
    budget = stored.summary.budget
    for each in facts.comparisons:
        how = "; ".join(filter(None, [labels_text(each), method_text(each)]))
        effect = f"{effect_text(each, budget)}, {verdict_text(each.verdict)} ({how})."
        yield f"{each.arm} against {each.against}: {effect} {needed_text(each, budget)}"


def _links(stored: Stored, facts: Facts, folder: Path) -> Iterator[str]:
    site = stored.execution.folder / "site"
    for run in (run for arm in facts.arms for run in arm.runs):
        page = quote(os.fsencode(os.path.relpath(site / paths.run(run), folder.resolve())))
        yield f"- [{text(run)}]({page}), or `pinbench show {run}`"


def _record(stored: Stored, facts: Facts, shape: Shape) -> Iterator[str]:
    is_bug = shape == "bug"
    yield "## Bug report" if is_bug else "## Decision record"
    yield "### Observed" if is_bug else "### Context"
    yield text(f"{facts.metric} on {facts.scenario}, by {stored.summary.agent} on {facts.model}:")
    yield bullets(
        [
            f"{arm.arm}{f', with {_harness(arm)}' * bool(arm.harness)}: {arm.measured.text}, "
            f"from {count(arm.measured.n, 'run')}"
            for arm in facts.arms
        ]
        + [*_comparisons(stored, facts), *filter(None, [facts.notice])]
    )
    if is_bug:
        yield "### To reproduce"
        yield (
            f"With the pins of `{facts.execution}`, which are in its pins.lock.json: "
            f"`pinbench campaign pins={stored.summary.campaign} fresh=yes`"
        )
    for heading in _JUDGEMENTS[shape]:
        yield f"### {heading}"
        yield "<!-- Yours to write. -->"
