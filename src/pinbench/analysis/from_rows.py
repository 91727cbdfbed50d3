"""A campaign and its rows, as the analysis reads them."""

from collections.abc import Mapping

from pinbench.analysis.categories import COMPARED
from pinbench.analysis.metrics import METRICS
from pinbench.analysis.record import Design, Run
from pinbench.analysis.rows import Row
from pinbench.scoring.outline import Outline
from pinbench.spec.loaded import Campaign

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


def run_of(row: Row, outline: Outline | None = None, pins: Mapping[str, str] | None = None) -> Run:
    bounds = {m.name: m.at_least(row) for m in _READ if m.is_bound(row) or m.is_unknown(row)}
    failed = [f"{suite}/{t}" for suite, tally in (row.suites or {}).items() for t in tally.failed]
    if row.resolved is not None:
        failed = [] if row.resolved else ["the task"]
    return Run(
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
