"""A study's pilot: whether its runs worked, and the growth after it, which the report declares."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pinbench.analysis.model import Deviation
from pinbench.analysis.rows import Row
from pinbench.errors import count
from pinbench.spec.stages import PILOT_TASKS
from pinbench.store.observations import BuildRecord
from pinbench.store.runs import StoredRun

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
    """A line for each cause, with an example, on each model for which no run worked.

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
    """Why a run did no work. A finished change that fails its tests is work: tasks may be hard."""
    is_idle = "no-source-change" in row.flags
    if not is_idle and (row.resolved or 0 < row.total == row.passed):
        return None
    if ending := next((step.outcome for step in row.steps if step.outcome != "completed"), None):
        return _ENDINGS.get(ending, f"ended as {ending}")
    if is_idle:
        return "changed no file"
    return None if row.final_tree else "left no project to score"


def sized_in(builds: Mapping[int, BuildRecord]) -> int:
    """The first build after the pilot, which fixed the design. With no pilot, the first of all."""
    sets: set[tuple[str, str]] = set()
    for number, build in sorted(builds.items()):
        study = build.campaign.get("study")
        sets |= {(cell.partition("/")[0], cell.rpartition("/")[2]) for cell in build.order}
        # One that was large enough for a verdict is no pilot, whatever it is called.
        if not (
            isinstance(study, dict) and study.get("stage") == "pilot" and len(sets) <= PILOT_TASKS
        ):
            return number if _followed_a_pilot(builds, number) else min(builds)
    return min(builds)


def _followed_a_pilot(builds: Mapping[int, BuildRecord], number: int) -> bool:
    study = builds[number].campaign.get("study")
    return isinstance(study, dict) and study.get("stage") != "pilot"


def pilot_deviation(
    builds: Mapping[int, BuildRecord], current: Sequence[StoredRun]
) -> Iterator[Deviation]:
    sized = sized_in(builds)
    if runs := [run.record.id for run in current if run.record.build < sized]:
        text = (
            f"The size and the primary metric were fixed after a pilot of {count(len(runs), 'run')}"
            ", which count in the results. The pilot was too small for a verdict."
        )
        yield Deviation(kind="sized-after-pilot", text=text, runs=runs)
