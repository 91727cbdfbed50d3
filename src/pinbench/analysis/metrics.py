"""A campaign and its rows, as the analysis reads them.

From runs to groups: the repetitions of one scenario in one arm on one model.

The metrics that a report gives for each arm.

M-K3's manual tokens: how much text an arm adds to every request, however it delivers it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from statistics import fmean, median
from typing import Literal

from pinbench.analysis.model import Value as Value
from pinbench.analysis.record import COMPARED, Design, RunValues
from pinbench.analysis.rows import Row, cost_of
from pinbench.running.context import Context
from pinbench.scoring.static_quality import Outline, Quality
from pinbench.scoring.tally import Counts
from pinbench.spec.ablation import tokens_of
from pinbench.spec.arm import HarnessPart
from pinbench.spec.loaded import Arm, Campaign
from pinbench.spec.read_arms import paths_of, real_path
from pinbench.spec.rubric import DIMENSIONS, Dimension
from pinbench.store.git.objects import FOLDER, LINK
from pinbench.store.observations import Cost
from pinbench.store.runs import StoredRun
from pinbench.store.snapshots import Snapshots
from pinbench.store.usage import Part


class ManualSizes:
    """Each arm's parts are measured once, since a harness may have hundreds."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._parts: dict[str, tuple[int, bool]] = {}

    def tokens(self, run: StoredRun) -> int:
        """The instruction file, and the arm's parts as the inventory counts them."""
        context, arm = self._context, run.record.arm
        if arm not in self._parts:
            self._parts[arm] = self._of_parts(context.campaign.arms[arm])
        of_parts, has_the_manual = self._parts[arm]
        size = run.record.manual_bytes
        if not (size or has_the_manual) and run.snapshots:
            # The arm's `files` or its set-up may have written it.
            snapshots, trees = (
                context.execution.snapshots,
                (run.record.seed_tree, run.snapshots[0].tree),
            )
            before, after = (_content(snapshots, tree, context.manual_name) for tree in trees)
            size = len(after.removeprefix(before))
        return ceil(size / 4) + of_parts

    def _of_parts(self, arm: Arm) -> tuple[int, bool]:
        """Their tokens outside `manual`, and whether they make up the instruction file."""
        campaign, name = self._context.campaign, self._context.manual_name
        parts = (part for part in arm.spec.parts if part.file or not part.section)
        sizes = (tokens_of(arm, part, campaign.spec.agent.kind) for part in parts)
        whole = campaign.arms.get(arm.copy_of or "", arm)
        has_the_manual = any(_holds(whole, part, name) for part in whole.spec.parts)
        return sum(size.always for size in sizes if size), has_the_manual


def _holds(arm: Arm, part: HarnessPart, name: str) -> bool:
    """Whether a part is that file of the arm's `files`, or a section of it."""
    if not arm.overlay:
        return False
    files = [part.file] if part.section and part.file else paths_of(arm, part)
    return real_path(arm.overlay, name) in {real_path(arm.overlay, file) for file in files}


def _content(snapshots: Snapshots, tree: str, name: str) -> bytes:
    """Follows one link, as from CLAUDE.md to AGENTS.md."""
    mode, _ = snapshots.objects.tree(tree).get(name, (FOLDER, ""))
    content = snapshots.read(tree, name) or b""
    if mode == LINK:
        return snapshots.read(tree, content.decode(errors="replace").removeprefix("./")) or b""
    return content


@dataclass(frozen=True)
class Metric:
    """One number of a run. None means that it was not measured."""

    name: str
    id: str
    label: str
    unit: Literal["share", "usd", "count", "seconds"]
    of: Callable[[Row], float | None]
    is_bound: Callable[[Row], bool] = lambda row: False
    is_comparable: Callable[[Row], bool] = lambda row: True
    is_pending: Callable[[Row], bool] = lambda row: False
    """Whether the run will have a value, once a reviewer has graded it."""
    is_unknown: Callable[[Row], bool] = lambda row: False
    """Whether the value has no upper bound, so that only `at_least` may be shown."""
    least: Callable[[Row], float | None] = lambda row: None
    """The lower bound, where that is not the value itself."""

    def at_least(self, row: Row) -> float | None:
        least = self.least(row)
        return self.of(row) if least is None else least


def pass_rate(suites: Iterable[Counts]) -> float | None:
    tallies = list(suites)
    return _ratio(sum(each.passed for each in tallies), sum(each.total for each in tallies))


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _decision_consistency(row: Row) -> float | None:
    held = sum(outcome in ("respected", "revised") for outcome in row.decisions.values())
    return _ratio(held, len(row.decisions))


def _lint_findings(row: Row) -> float | None:
    lint = (row.quality or Quality()).lint
    return _ratio(1000 * lint.findings, lint.lines) if lint else None


def _mean_complexity(row: Row) -> float | None:
    lint = (row.quality or Quality()).lint
    return _ratio(lint.complexity_sum, lint.functions) if lint else None


def _highest_complexity(row: Row) -> float | None:
    lint = (row.quality or Quality()).lint
    return lint.complexity_max if lint and lint.functions else None


def _duplication(row: Row) -> float | None:
    found = (row.quality or Quality()).duplication
    return _ratio(found.duplicated_lines, found.lines) if found else None


def _coverage(row: Row) -> float | None:
    found = (row.quality or Quality()).coverage
    return _ratio(found.covered, found.total) if found else None


def _quality(
    tool: str,
    name: str,
    label: str,
    unit: Literal["share", "count"],
    of: Callable[[Row], float | None],
) -> Metric:
    def is_comparable(row: Row) -> bool:
        # A mean that leaves out the run with the most code would flatter its arm.
        return row.quality is None or getattr(row.quality, tool) is not None

    return Metric(name, "M-Q2", label, unit, of, is_comparable=is_comparable)


def _cost(name: str, id: str, label: str, of: Callable[[Row], Cost | None]) -> Metric:
    return Metric(
        name,
        id,
        label,
        "usd",
        lambda row: cost.usd if (cost := of(row)) else None,
        is_bound=lambda row: (of(row) or Cost()).is_bound,
        is_unknown=lambda row: (of(row) or Cost()).is_unknown,
        least=lambda row: cost.at_least_usd if (cost := of(row)) else None,
    )


def _tokens(name: str, label: str, of: Callable[[Row], int]) -> Metric:
    return Metric(name, "M-K1", label, "count", of, is_unknown=lambda row: row.tokens_are_partial)


def _rubric(dimension: Dimension | None) -> Metric:
    def is_pending(row: Row) -> bool:
        return bool(row.rubric and row.rubric.waits(dimension))

    def of(row: Row) -> float | None:
        if row.rubric is None or is_pending(row):
            return None
        return row.rubric.earned(dimension) if dimension else round(row.rubric.earned() / 100, 8)

    if dimension is None:
        return Metric("rubric", "rubric", "Rubric score", "share", of, is_pending=is_pending)
    label = "{}, of {}".format(*DIMENSIONS[dimension])
    return Metric(f"rubric_{dimension}", "rubric", label, "count", of, is_pending=is_pending)


_ALL = (
    Metric("hidden_pass_rate", "M-Q1", "Hidden tests", "share", lambda r: r.pass_rate),
    Metric(
        "holdout_pass_rate",
        "M-Q1",
        "Hold-out tests",
        "share",
        lambda r: pass_rate((r.holdout or {}).values()),
    ),
    Metric(
        "violations",
        "M-E1",
        "Rule violations",
        "count",
        lambda r: None if r.rules_checked in ("no rules", "some files") else r.violations,
        # A run that stopped early had fewer steps to break rules in.
        is_comparable=lambda r: r.rules_checked == "all steps",
    ),
    Metric("decision_consistency", "M-F1", "Decisions kept", "share", _decision_consistency),
    Metric("regressions", "M-D3", "Regressions", "count", lambda r: len(r.regressions)),
    _rubric(None),
    *map(_rubric, DIMENSIONS),
    _quality("lint", "lint_findings", "Lint findings in 1,000 lines", "count", _lint_findings),
    _quality("lint", "mean_complexity", "Mean complexity", "count", _mean_complexity),
    _quality("lint", "highest_complexity", "Highest complexity", "count", _highest_complexity),
    _quality("duplication", "duplication", "Duplicated lines", "share", _duplication),
    _quality("coverage", "coverage", "Coverage", "share", _coverage),
    _cost("cost", "M-K1", "Cost", cost_of),
    _tokens("tokens", "Tokens", lambda r: r.tokens.total),
    _tokens("input_tokens", "Input tokens", lambda r: r.tokens.input),
    _tokens("output_tokens", "Output tokens", lambda r: r.tokens.output),
    _tokens("cache_read_tokens", "Cache reads", lambda r: r.tokens.cache_read),
    _tokens("cache_write_tokens", "Cache writes", lambda r: r.tokens.cache_write),
    Metric("wall_time", "M-K2", "Time", "seconds", lambda r: r.seconds),
    Metric("turns", "M-K2", "Turns", "count", lambda r: r.turns),
    Metric("interventions", "M-K2", "Interventions", "count", lambda r: r.interventions),
    _cost("setup_cost", "M-K3", "Set-up cost", lambda r: cost_of(r.setup)),
    Metric("setup_tokens", "M-K3", "Set-up tokens", "count", lambda r: r.setup.tokens.total),
    Metric("setup_time", "M-K3", "Set-up time", "seconds", lambda r: r.setup.seconds),
    Metric("manual_tokens", "M-K3", "Manual tokens", "count", lambda r: r.setup.manual_tokens),
    Metric("harness_uses", "", "Harness uses", "count", lambda r: r.harness_uses),
    Metric("web_calls", "", "Web tool calls, at least", "count", lambda r: r.web_calls),
)
METRICS = {metric.name: metric for metric in _ALL}


def next_change(step: int) -> tuple[Metric, Metric]:
    """M-F2: the cost and the pass rate of one step. A run that did not reach it has no value."""

    def reached(row: Row) -> bool:
        return step <= len(row.steps)

    return (
        _cost(
            f"step_{step}_cost",
            "M-F2",
            f"Step {step}: cost",
            lambda r: cost_of(r.steps[step - 1]) if reached(r) else None,
        ),
        Metric(
            f"step_{step}_pass_rate",
            "M-F2",
            f"Step {step}: hidden tests",
            "share",
            lambda r: pass_rate(r.steps[step - 1].suites.values()) if reached(r) else None,
        ),
    )


def metrics_for(steps: int) -> dict[str, Metric]:
    """Every metric of a scenario with so many steps."""
    later = (metric for step in range(2, steps + 1) for metric in next_change(step))
    return METRICS | {metric.name: metric for metric in later}


class Group(Part):
    """One arm's runs of one scenario on one model."""

    scenario: str
    arm: str
    model: str
    is_slice: bool
    n: int
    losses: int
    retries: int
    steps: int
    metrics: dict[str, Value]
    """A metric that no run has is absent."""


def groups_of(campaign: Campaign, rows: Sequence[Row]) -> list[Group]:
    """By model and scenario as the campaign lists them; the baseline first, then by name."""
    spec = campaign.spec
    found: dict[tuple[str, str, str], list[Row]] = {}
    for row in sorted(rows, key=lambda row: row_order(campaign, row)):
        found.setdefault((row.scenario, row.arm, row.model), []).append(row)
    return [
        Group(
            scenario=scenario,
            arm=arm,
            model=model,
            is_slice=model not in spec.models,
            n=len(runs),
            losses=sum(row.outcome == "loss" for row in runs),
            retries=sum(row.retries for row in runs),
            steps=(steps := len(campaign.scenarios[scenario].prompts)),
            metrics={name: v for name, m in metrics_for(steps).items() if (v := _value(m, runs))},
        )
        for (scenario, arm, model), runs in found.items()
    ]


def row_order(campaign: Campaign, row: Row) -> tuple[int, str, int, bool, str, int]:
    models, scenarios = campaign.spec.models, campaign.spec.scenarios
    return (
        models.index(row.model) if row.model in models else len(models),
        row.model,
        scenarios.index(row.scenario),
        campaign.arms[row.arm].spec.role != "baseline",
        row.arm,
        row.repetition,
    )


def _value(metric: Metric, rows: Sequence[Row]) -> Value | None:
    is_unknown = any(map(metric.is_unknown, rows))
    read = metric.at_least if is_unknown else metric.of
    measured = {row.run: value for row in rows if (value := read(row)) is not None}
    if not (values := list(measured.values())) or any(map(metric.is_pending, rows)):
        return None
    return Value(
        id=metric.id,
        n=len(values),
        runs=list(measured),
        values=values,
        mean=round(fmean(values), 12),
        median=round(median(values), 12),
        min=min(values),
        max=max(values),
        is_bound=is_unknown or any(map(metric.is_bound, rows)),
        is_unknown=is_unknown,
        is_comparable=all(map(metric.is_comparable, rows)),
    )


_READ = [METRICS[name] for name in (*(each.name for each in COMPARED.values()), "setup_cost")]


def design_of(campaign: Campaign) -> Design:
    spec = campaign.spec
    arms = {name: campaign.arms[name].spec for name in spec.arms}
    baselines = [name for name, arm in arms.items() if arm.role == "baseline"]
    return Design(
        baseline=(baselines or spec.arms)[0],
        second_baseline=baselines[1] if spec.second_baseline else None,
        primary=spec.primary,
        margins={str(metric): margin for metric, margin in spec.margins.items()},
        wanted_effect=spec.wanted_effect,
        rules=spec.rules,
        controls={name: arm.controls for name, arm in arms.items() if arm.controls},
        arms=list(arms),
        ablations=frozenset(name for name in arms if campaign.arms[name].left_out),
        slice_models=frozenset(each.model for each in spec.slices),
    )


def run_of(
    row: Row, outline: Outline | None = None, pins: Mapping[str, str] | None = None
) -> RunValues:
    bounds = {m.name: m.at_least(row) for m in _READ if m.is_bound(row) or m.is_unknown(row)}
    failed = [f"{suite}/{t}" for suite, tally in (row.suites or {}).items() for t in tally.failed]
    if row.resolved is not None:
        failed = [] if row.resolved else ["the task"]
    return RunValues(
        id=row.run,
        scenario=row.scenario,
        arm=row.arm,
        model=row.model,
        repetition=row.repetition,
        total=row.total,
        values={m.name: float(value) for m in _READ if (value := m.of(row)) is not None},
        at_least={name: least for name, least in bounds.items() if least is not None},
        unknown=frozenset(m.name for m in _READ if m.is_unknown(row)),
        incomparable=frozenset(m.name for m in _READ if not m.is_comparable(row)),
        pending=frozenset(m.name for m in _READ if m.is_pending(row)),
        collection=row.collection,
        category=row.category,
        loss=row.loss,
        reached_final=row.final_tree is not None,
        steps=len(row.steps),
        failed=None if row.suites is None or not row.total else frozenset(failed),
        paths=frozenset(outline.paths) if outline else None,
        interface=frozenset(outline.interface)
        if outline and not outline.interface_not_measured
        else None,
        pins=pins or {},
    )
