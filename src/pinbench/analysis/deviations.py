"""The ways in which an execution departed from its planned method, read from its own records.

A study's pilot is judged here too: whether any of its runs worked, and when the size was fixed.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pinbench.analysis.model import Deviation, DeviationKind
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.errors import count, some
from pinbench.pinning.inputs import Lines
from pinbench.running.context import Cell, ordered_cells
from pinbench.spec.campaign import PILOT_TASKS, CampaignSpec, is_half, is_scripted
from pinbench.store.execution import Execution
from pinbench.store.observations import REVISIONS, BuildRecord, RunRecord
from pinbench.store.runs import StoredRun

Builds = Mapping[int, BuildRecord]

_FLAGGED: dict[str, tuple[DeviationKind, str]] = {
    "switched-model": ("other-model", "A model other than the pinned one did the main work"),
    "resumed": ("resumed", "Work was resumed after an interruption"),
    "web": ("web", "The agent used web tools"),
}
_MOST_NAMED = 8
_ENDINGS = {
    "time-cap": "hit the time cap (`caps.step_seconds`)",
    "cost-cap": "hit the cost cap (`caps.run_cost_usd`)",
    "token-cap": "hit the token cap (`caps.step_tokens`)",
    "turn-cap": "hit the turn cap (`agent.max_turns`)",
    "intervention-cap": "kept asking for approval",
    "output-limit": "printed more than the output limit",
    "crashed": "crashed",
}


def why_nothing_worked(rows: Sequence[Row]) -> list[str]:
    """For each model on which no run worked, return a line per cause with an example run.

    All arms are taken together, so no difference between them decides whether a study goes on.
    """
    lines = []
    models = sorted({row.model for row in rows})
    for model in models:
        causes = {row.run: _failure(row) for row in rows if row.model == model}
        if not all(causes.values()):
            continue
        runs = count(len(causes), "run") + (f" on {model}" if len(models) > 1 else "")
        for cause, number in Counter(causes.values()).most_common():
            example = next(run for run in causes if causes[run] == cause)
            lines.append(f"{number} of {runs} {cause}. See: pinbench show {example}")
    return lines


def _failure(row: Row) -> str | None:
    """Say why a run did no work, if so. A finished change that fails its tests counts as work."""
    is_idle = "no-source-change" in row.flags
    if not is_idle and (row.resolved or 0 < row.total == row.passed):
        return None
    if ending := next((step.outcome for step in row.steps if step.outcome != "completed"), None):
        return _ENDINGS.get(ending, f"ended as {ending}")
    if is_idle:
        return "changed no file"
    return None if row.final_tree else "left no project to score"


def sized_in(builds: Builds) -> int:
    """Return the build that fixed the campaign's size: the first after the pilot, if any."""
    sets: set[tuple[str, str]] = set()
    for number, build in sorted(builds.items()):
        study = build.campaign.get("study")
        sets |= {(cell.partition("/")[0], cell.rpartition("/")[2]) for cell in build.order}
        if isinstance(study, dict) and study.get("stage") != "pilot":
            return number
        # One that was large enough for a verdict is no pilot, whatever it is called.
        if not isinstance(study, dict) or len(sets) > PILOT_TASKS:
            break
    return min(builds)


def _pilot(builds: Builds, current: Sequence[StoredRun]) -> Iterator[Deviation]:
    sized = sized_in(builds)
    if runs := [run.record.id for run in current if run.record.build < sized]:
        text = (
            f"The size and the primary metric were fixed after a pilot of {count(len(runs), 'run')}"
            ", which count in the results. The pilot was too small for a verdict."
        )
        yield Deviation(kind="sized-after-pilot", text=text, runs=runs)


def builds_with_runs(execution: Execution) -> Builds:
    """Return the builds that started a run, oldest first. No other has shown anyone a result."""
    used = {run.record.build for run in execution.runs.values()}
    return {number: execution.builds[number] for number in sorted(used & execution.builds.keys())}


def _earlier_executions(execution: Execution) -> Iterator[Deviation]:
    known = {each.number: each for build in execution.builds.values() for each in build.earlier}

    def named(number: int) -> str:
        if not (found := known.get(number)):
            return f"execution {number}"
        verdicts = (f"{n} {verdict}" for verdict, n in sorted(found.verdicts.items()))
        return f"execution {number} ({', '.join([count(found.runs, 'run'), *verdicts])})"

    if earlier := [named(number) for number in range(execution.number - 1, 0, -1)]:
        text = (
            f"This campaign was run before, as {some(earlier, _MOST_NAMED)}. Those runs do not "
            "count here, and each execution is another chance of a false verdict."
        )
        yield Deviation(kind="earlier-executions", text=text)


def deviations_of(
    spec: CampaignSpec, pins: Lines, execution: Execution, rows: Sequence[Row], spared: int = 0
) -> Iterator[Deviation]:
    """Yield each way in which an execution departed from its plan.

    `pins` are the current ones, and `spared` counts the runs that an early stop left unmade.
    """
    stored, builds = list(execution.runs.values()), builds_with_runs(execution)
    scored = {row.run for row in rows}
    current = [run for run in stored if run.record.id in scored]
    yield from scripted_runs({row.run: row.model for row in rows})
    yield from _earlier_executions(execution)
    if spared:
        text = (
            f"A planned look decided every question, so {count(spared, 'run')} were not made. "
            "Stopping then tends to overstate an effect. To make them, set `stop_early: false`."
        )
        yield Deviation(kind="stopped-early", text=text)
    # The two arms of `trim` are compared only with each other.
    apart = spec.trim_arms
    for runs_compared in grouped(current, lambda run: run.record.arm in apart).values():
        yield from _not_interleaved(builds, stored, runs_compared)
    if builds:
        yield from _pilot(builds, current)
        yield from _resized(spec, builds, stored)
        yield from _changed_tests(pins, builds, current)
        yield from _analysis(spec, builds)
    if note := revision_note(current):
        earlier = [run.record.id for run in current if _revisions([run]) - {max(REVISIONS)}]
        yield Deviation(kind="mixed-revisions", text=note, runs=earlier)
    yield from _other_efforts(current)
    yield from _subagent_models(rows)
    for flag, (kind, text) in _FLAGGED.items():
        if runs := [row.run for row in rows if flag in row.flags]:
            yield Deviation(kind=kind, text=f"{text} in {count(len(runs), 'run')}.", runs=runs)


def scripted_runs(models: Mapping[str, str]) -> Iterator[Deviation]:
    if runs := [run for run, model in models.items() if is_scripted(model)]:
        text = f"The model was scripted in {count(len(runs), 'run')}."
        yield Deviation(kind="scripted", text=text, runs=runs)


def revision_note(runs: Iterable[StoredRun]) -> str | None:
    """Describe what pinbench upgrades changed for the agent between these runs, if anything."""
    met = _revisions(runs)
    if len(met) < 2:
        return None
    changes = "; ".join(text for n, text in REVISIONS.items() if min(met) < n <= max(met))
    return f"Some runs were made before an upgrade of pinbench, which changed this: {changes}."


def _revisions(runs: Iterable[StoredRun]) -> set[int]:
    return {step.work.revision for run in runs for step in run.steps}


def _other_efforts(runs: Sequence[StoredRun]) -> Iterator[Deviation]:
    """Report arms that ran at different reasoning efforts, as a harness may set its own."""
    for own in grouped(runs, lambda run: run.record.model).values():
        efforts = {
            arm: " and ".join(sorted({e for r in each for s in r.steps for e in s.work.efforts}))
            for arm, each in grouped(own, lambda run: run.record.arm).items()
        }
        known = {arm: effort for arm, effort in efforts.items() if effort}
        if len(set(known.values())) > 1:
            listed = some([f"{known[arm]} in {arm}" for arm in sorted(known)], _MOST_NAMED)
            yield Deviation(
                kind="other-effort",
                text=f"The arms ran at different reasoning efforts: {listed}. "
                "To hold them to one, set `agent.effort`.",
                runs=[run.record.id for run in own],
            )


def _subagent_models(rows: Sequence[Row]) -> Iterator[Deviation]:
    flagged = [row for row in rows if "subagent-model" in row.flags]
    for arm, own in grouped(flagged, lambda row: row.arm).items():
        used = " ".join(dict.fromkeys(row.flags["subagent-model"] for row in own))
        yield Deviation(
            kind="subagent-model",
            text=f"In {count(len(own), 'run')} of {arm}, a subagent did not use the pinned model "
            f"and effort. {used}",
            runs=[row.run for row in own],
        )


def _not_interleaved(
    builds: Builds, stored: Sequence[StoredRun], current: Sequence[StoredRun]
) -> Iterator[Deviation]:
    orders = {number: set(build.order) for number, build in builds.items()}
    in_cell = grouped((run.record for run in stored), Cell.of)
    late = []
    # A mirrored pair's runs are compared only with each other.
    records = (run.record for run in current)
    for runs in grouped(records, lambda r: (Cell.of(r).set_of_arms, is_half(r.arm))).values():
        first = min(run.build for run in runs)
        for run in (run for run in runs if run.build > first):
            # A build that was only interrupted had this very run in its order.
            added = str(Cell.of(run)) not in orders.get(first, ())
            replaced = any(first <= old.build < run.build for old in in_cell[Cell.of(run)])
            changed = _arm(builds, first, run.arm) != _arm(builds, run.build, run.arm)
            if added or replaced or changed:
                late.append(run)
    for arm, runs in grouped(late, lambda run: run.arm).items():
        yield Deviation(
            kind="not-interleaved",
            text=f"{arm} was added or changed later, so {count(len(runs), 'run')} of it did not "
            "take turns with the other arms' runs.",
            runs=[run.id for run in runs],
        )


def _arm(builds: Builds, number: int, arm: str) -> dict[str, str]:
    pins = builds[number].pins if number in builds else {}
    return {k: v for k, v in pins.items() if k.startswith((f"arms/{arm}/", f"arms/{arm}:"))}


def _resized(
    spec: CampaignSpec, builds: Builds, stored: Sequence[StoredRun]
) -> Iterator[Deviation]:
    planned = set(ordered_cells(spec))
    finished = [run.record for run in stored if run.finished]
    first_result = min((run.build for run in finished), default=max(builds))
    first_result = max(first_result, sized_in(builds))
    # The most repetitions of each scenario that were planned before any result was known.
    before: dict[tuple[str, str], int] = {}
    for cell in (Cell.parse(c) for n, b in builds.items() if n <= first_result for c in b.order):
        place = cell.scenario, cell.model
        before[place] = max(before.get(place, 0), cell.repetition)
    models = {model for _, model in before}
    runs = [r.record for r in stored if Cell.of(r.record) in planned and r.record.model in models]
    repeated = [r for r in runs if r.repetition > before.get((r.scenario, r.model), r.repetition)]
    new = [run for run in runs if (run.scenario, run.model) not in before]
    dropped = [run for run in finished if Cell.of(run) not in planned]
    risk = "Each such look needs stronger evidence for a verdict."
    added = " were added after results existed: {}. " + risk
    changes: dict[DeviationKind, tuple[Sequence[RunRecord], str]] = {
        "repetitions-added": (repeated, "Repetitions" + added),
        "scenarios-added": (new, "Scenarios" + added),
        "runs-dropped": (dropped, "Finished runs of {} were taken out of the campaign."),
    }
    for kind, (own, text) in changes.items():
        if own:
            names = some(list(dict.fromkeys(run.scenario for run in own)), _MOST_NAMED)
            yield Deviation(kind=kind, text=text.format(names), runs=[run.id for run in own])


def _changed_tests(
    pins: Lines, builds: Builds, current: Sequence[StoredRun]
) -> Iterator[Deviation]:
    read_by = grouped(pins, lambda name: (pins[name][1].nodes, pins[name][1].scenario))
    for scenario, runs in grouped(current, lambda run: run.record.scenario).items():
        then = next((b.pins for b in builds.values() if f"scenarios/{scenario}" in b.pins), None)
        if then is None:
            continue
        judges = re.compile(
            rf"scenarios/{re.escape(scenario)}: (suite |check |`decisions`|`rubric`)"
        )
        changed = [
            name
            for name in read_by.get(("scores", scenario), ())
            # A hold-out is supplied only at scoring time, so its first appearance is no change.
            if then.get(name) != pins[name][0] and (name in then or name.startswith("scenarios/"))
        ] + [name for name in then if name not in pins and judges.match(name)]
        if changed:
            yield Deviation(
                kind="oracle-changed",
                text=f"The tests or checks of {scenario} changed after its first run: "
                f"{some(changed, _MOST_NAMED)}.",
                runs=[run.record.id for run in runs],
            )


def _analysis(spec: CampaignSpec, builds: Builds) -> Iterator[Deviation]:
    first = builds[sized_in(builds)].campaign
    for key, default in (("rules", "v2"), ("primary", None), ("margins", {})):
        then, now = first.get(key, default), getattr(spec, key)
        if then != now:
            text = f"`{key}` changed after the first run, from {_setting(then)} to {_setting(now)}."
            yield Deviation(kind="analysis-changed", text=text)


def _setting(value: object) -> str:
    if isinstance(value, dict):
        return " and ".join(f"{key} {margin}" for key, margin in value.items()) or "none"
    return str(value or "the default")
