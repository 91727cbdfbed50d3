"""Two executions: what each arm did to its own baseline there, and never a raw value.

Models and providers drift even under a pinned name, so a pass rate from one week says nothing
beside one from another. Each execution's baseline met the same drift as its arms.
"""

from collections.abc import Iterator
from typing import Literal

from pinbench.analysis.deviations import revision_note
from pinbench.analysis.headline import is_setback
from pinbench.analysis.model import Comparison, Verdict
from pinbench.analysis.rows import SCRIPTED_NOTICE
from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.pinning.differences import Reach, differences, resolved
from pinbench.reporting.compare.pins import PinChange, changed_pins, pin_lines
from pinbench.reporting.stored import Stored
from pinbench.reporting.tables import Table
from pinbench.reporting.terminal import columns
from pinbench.reporting.words import effect_text, pool_text, verdict_text
from pinbench.store.usage import Part

Key = tuple[str, str, tuple[str, ...], str]


class Effect(Part):
    """An arm against the baseline of its own execution, as that execution's report has it."""

    model: str
    against: str
    scale: Literal["absolute", "relative"]
    difference: float | None
    interval: tuple[float, float] | None
    verdict: Verdict
    preliminary: bool
    text: str


class EffectPair(Part):
    """None on the side that has no such comparison."""

    arm: str
    scenarios: list[str]
    over: str
    metric: str
    name: str
    label: str
    is_main: bool
    """Whether it is the primary metric, the cost, or worse work. The text shows only these."""
    a: Effect | None
    b: Effect | None


class ExecutionComparison(Part):
    """What `compare --json` prints for two executions."""

    kind: Literal["executions"] = "executions"
    notice: str | None
    a: str
    b: str
    pins: list[PinChange]
    warnings: list[str]
    effects: list[EffectPair]


def compare_executions(a: Stored, b: Stored) -> ExecutionComparison:
    summaries = a.summary, b.summary
    # With one model on each side, a new model is one more pin that differs.
    by_model = any(len({c.model for c in s.analysis.comparisons}) > 1 for s in summaries)
    one, two = (_by_key(summary, by_model) for summary in summaries)
    return ExecutionComparison(
        notice=" ".join(dict.fromkeys(filter(None, map(_notice, summaries)))) or None,
        a=a.name,
        b=b.name,
        pins=_pin_changes(a, b),
        warnings=[*_warnings(a, b)],
        effects=[
            EffectPair(
                arm=each.arm,
                scenarios=list(key[2]),
                over=pool_text(each) + f" on {each.model}" * by_model,
                metric=each.metric,
                name=each.name,
                label=each.label,
                is_main=each.name == "cost"
                or any(
                    side[key].primary or is_setback(side[key]) for side in (one, two) if key in side
                ),
                a=_effect(one.get(key), a.summary),
                b=_effect(two.get(key), b.summary),
            )
            for key, each in (one | two).items()
        ],
    )


def executions_text(found: ExecutionComparison) -> str:
    def cell(effect: Effect | None) -> str:
        return effect.text if effect else "not run"

    body = [
        [each.arm, each.over, f"{each.label} ({each.metric})", cell(each.a), cell(each.b)]
        for each in found.effects
        if each.is_main
    ]
    lines = [f"A: {found.a}", f"B: {found.b}", *filter(None, [found.notice])]
    lines += [*pin_lines(found.pins), ""]
    if not any(each.a and each.b for each in found.effects):
        lines.append("No arm met its baseline on the same scenario in both.")
    if body:
        lines.append("Each arm against the baseline of its own execution:")
        lines += columns(Table(["Arm", "Scenarios", "Metric", "In A", "In B"], body))
        lines += ["", "Two verdicts can differ by chance: that alone shows no change."]
    return "\n".join([*lines, *found.warnings])


def _notice(summary: Summary) -> str | None:
    return SCRIPTED_NOTICE if summary.scripted and not summary.leaderboard else summary.notice


def _by_key(summary: Summary, by_model: bool) -> dict[Key, Comparison]:
    analysis = summary.analysis
    pooled = (each for each in analysis.comparisons if len(each.scenarios) > 1)
    return {
        (
            c.model * by_model,
            c.arm,
            tuple([c.scenario] if c.scenario else sorted(c.scenarios)),
            c.name,
        ): c
        for c in (*pooled, *analysis.by_scenario)
        if c.pairing == "baseline"
    }


def _effect(comparison: Comparison | None, summary: Summary) -> Effect | None:
    if comparison is None:
        return None
    said = [effect_text(comparison, summary.budget), verdict_text(comparison.verdict)]
    return Effect(
        model=comparison.model,
        against=comparison.against,
        scale=comparison.scale,
        difference=comparison.difference,
        interval=comparison.interval,
        verdict=comparison.verdict,
        preliminary=comparison.preliminary,
        text=", ".join(said + ["preliminary"] * comparison.preliminary),
    )


def _pin_changes(a: Stored, b: Stored) -> list[PinChange]:
    one, two = (
        resolved(each.lock, each.platform)
        | {"sandbox": (each.summary.pins["sandbox"], Reach("runs"))}
        | {"rules": (each.summary.rules, Reach("report"))}
        for each in (a, b)
    )
    named = {each.input for each in differences(one, two)}
    values = ({name: side[name][0] for name in side if name in named} for side in (one, two))
    return changed_pins(*values)


def _warnings(a: Stored, b: Stored) -> Iterator[str]:
    for each in (a, b):
        if left := each.summary.unfinished:
            yield f"{each.name} has no result yet for {count(len(left), 'run')}."
    if note := revision_note(run for each in (a, b) for run in each.current_runs):
        yield note
    if a.summary.agent.split()[0] != b.summary.agent.split()[0]:
        yield "The agents differ. This shows what each arm did for each, and not which is better."
    if a.summary.rules != b.summary.rules:
        yield "The rules differ, so a verdict does not mean the same in both."
