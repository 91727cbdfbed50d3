"""From rows to standings: Pass@1, Pass@N, All-pass, flaky tasks and cost."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from pinbench.analysis.leaderboard.model import Attempts, Board, Standing
from pinbench.analysis.leaderboard.ranks import pass_interval, ranked
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row, cost_of
from pinbench.errors import count
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.loaded import Campaign
from pinbench.store.observations import Cost
from pinbench.store.usage import Tokens


@dataclass(frozen=True)
class Conduct:
    """What a run's trace and records show, and its row does not."""

    tools: frozenset[str] = frozenset()
    edits: int = 0
    failed_edits: int = 0
    retries: int = 0
    last_words: str = ""


def has_passed(row: Row) -> bool:
    return row.total > 0 and row.passed == row.total


def has_leaderboard(spec: CampaignSpec) -> bool:
    return spec.compare == "models" or spec.suite is not None


def without_broken_scores(spec: CampaignSpec, rows: Sequence[Row]) -> Sequence[Row]:
    """The runs of a model that has a dash on the leaderboard are not zeros anywhere else."""
    if not has_leaderboard(spec):
        return rows
    places = grouped(rows, lambda row: (row.model, row.arm))
    broken = {place for place, own in places.items() if _all_crashed(own)}
    ungraded = {"total": 0, "decisions": {}} | dict.fromkeys(["resolved", "holdout", "rubric"])
    return [
        row.model_copy(update=ungraded) if (row.model, row.arm) in broken else row for row in rows
    ]


def boards_of(
    campaign: Campaign,
    rows: Sequence[Row],
    conduct: Mapping[str, Conduct],
    mishaps: Mapping[tuple[str, str], str],
) -> Iterator[Board]:
    """`conduct` is by run. `mishaps` has the last cause of no result, by model and arm."""
    spec = campaign.spec
    places = grouped(rows, lambda row: (row.model, row.arm))

    def pool(task: str) -> tuple[str | None, str | None]:
        scenario = campaign.scenarios[task].spec
        return scenario.collection, scenario.category

    def standing(model: str, arm: str, label: str, tasks: Sequence[str]) -> Standing:
        every, wanted = places.get((model, arm), []), set(tasks)
        own = [row for row in every if row.scenario in wanted]
        broken = _broken(every, conduct, mishaps.get((model, arm)))
        return standing_of(own, conduct, model=model, arm=arm, label=label, broken=broken)

    for (collection, category), tasks in grouped(spec.scenarios, pool).items():
        for model in [None] if spec.compare == "models" else spec.models:
            if model is None:
                standings, gaps = ranked(
                    [standing(m, spec.arms[0], spec.labels.get(m, m), tasks) for m in spec.models]
                )
            else:
                standings, gaps = [standing(model, arm, arm, tasks) for arm in spec.arms], []
            yield Board(
                collection=collection,
                category=category,
                model=model and spec.labels.get(model, model),
                tasks=tasks,
                standings=standings,
                gaps=gaps,
                disagreements=disagreements(tasks, standings),
            )


def standing_of(
    rows: Sequence[Row],
    conduct: Mapping[str, Conduct],
    *,
    model: str,
    arm: str,
    label: str,
    broken: str | None = None,
) -> Standing:
    """A run with no tests is not graded, and nor is any run of a model that is `broken`."""
    tasks = {
        task: Attempts(
            runs=len(own),
            graded=0 if broken else sum(row.total > 0 for row in own),
            passed=sum(map(has_passed, own)),
        )
        for task, own in grouped(rows, lambda row: row.scenario).items()
    }
    judged = [each for each in tasks.values() if each.graded]
    graded, passed = sum(t.graded for t in judged), sum(t.passed for t in judged)
    traced = [conduct.get(row.run, Conduct()) for row in rows]
    edits = sum(each.edits for each in traced)
    return Standing(
        label=label,
        model=model,
        arm=arm,
        tasks=tasks,
        runs=len(rows),
        graded=graded,
        passed=passed,
        repeats=max((each.runs for each in tasks.values()), default=0),
        pass_at_1=_share(passed, graded),
        interval=pass_interval(judged),
        pass_at_n=_share(sum(t.passed > 0 for t in judged), len(judged)),
        all_pass=_share(sum(t.passed == t.graded for t in judged), len(judged)),
        flaky=[task for task, each in tasks.items() if 0 < each.passed < each.graded],
        edits=edits,
        edit_apply_rate=_share(edits - sum(each.failed_edits for each in traced), edits),
        cost=Cost.sum(map(cost_of, rows)),
        unknown_costs=sum(row.cost_is_bound for row in rows),
        tokens=sum((row.tokens for row in rows), Tokens()),
        median_turns=_median(row.turns for row in rows),
        median_seconds=_median(row.seconds for row in rows),
        timeouts=sum(any(step.outcome == "time-cap" for step in row.steps) for row in rows),
        retries=sum(each.retries for each in traced),
        broken=broken,
    )


def disagreements(tasks: Iterable[str], standings: Sequence[Standing]) -> list[str]:
    def rates(task: str) -> set[float]:
        own = (standing.tasks.get(task) for standing in standings)
        return {each.passed / each.graded for each in own if each and each.graded}

    return [task for task in tasks if len(rates(task)) > 1]


def _broken(rows: Sequence[Row], conduct: Mapping[str, Conduct], mishap: str | None) -> str | None:
    if not rows:
        return mishap and f"No run gave a result. The last attempt: {mishap}"
    if _all_crashed(rows):
        said = conduct.get(rows[-1].run, Conduct()).last_words
        return f"The agent crashed in {len(rows)} of {count(len(rows), 'run')}. {said}".strip()
    return None


def _all_crashed(rows: Sequence[Row]) -> bool:
    return all(row.steps and row.steps[0].outcome == "crashed" for row in rows)


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 12) if whole else None


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(median(known), 12) if known else None
