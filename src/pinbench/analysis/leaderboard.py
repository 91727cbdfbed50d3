"""The leaderboard: each model's pass rates and cost, and which models the tasks tell apart.

The task is the unit of every interval and test. Money is in USD, and a rate runs from 0 to 1.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import fsum
from statistics import median

from pinbench.analysis.estimates import (
    ALPHA,
    Interval,
    differences_of,
    estimate,
    lowest_share,
    sign_flip,
    t_critical,
)
from pinbench.analysis.looks import ONE_LOOK, Looks, PValues, Seen
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row, cost_of
from pinbench.errors import count
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.loaded import Campaign
from pinbench.store.observations import Cost
from pinbench.store.usage import Part, Tokens


class Fingerprint(Part):
    """A hash of all that a result depends on except the model. Only equal ones are comparable."""

    hash: str
    parts: dict[str, str]
    tasks: dict[str, str]
    """A hash of each task's files, prompt and tests."""


class Attempts(Part):
    """How many runs of one task a model made, how many were graded, and how many passed."""

    runs: int
    graded: int
    passed: int


class Standing(Part):
    """One line of a leaderboard: a model's results in one arm. Rates are None if none is graded."""

    label: str
    model: str
    arm: str
    rank: int | None = None
    """One more than the number of models shown to be better. None if none is ranked."""
    tasks: dict[str, Attempts]
    runs: int
    graded: int
    passed: int
    repeats: int
    """The most runs that any task has: the N of Pass@N."""
    pass_at_1: float | None
    interval: tuple[float, float] | None
    """The 95% interval of Pass@1, with tasks as clusters. None for a single task."""
    pass_at_n: float | None
    all_pass: float | None
    flaky: list[str]
    edits: int
    edit_apply_rate: float | None
    """The share of edits that applied. None if no call of an editing tool was traced."""
    cost: Cost
    """The total cost of its runs."""
    unknown_costs: int
    """The number of runs whose cost is only a bound. Their tokens may be undercounted too."""
    tokens: Tokens
    median_turns: float | None
    median_seconds: float | None
    timeouts: int
    retries: int
    """Model calls that were tried again, as after a rate limit."""
    broken: str | None
    """Why it has no score: no run gave a result, or every one crashed."""


class Gap(Part):
    """The difference in Pass@1 between two models, paired over the tasks that both ran."""

    higher: str
    lower: str
    tasks: int
    difference: float
    interval: tuple[float, float] | None
    p_holm: float | None
    is_shown: bool
    """Whether the difference is statistically significant."""


class Board(Part):
    """The standings on one pool of tasks. With several arms, each model has its own."""

    collection: str | None
    category: str | None
    model: str | None
    tasks: list[str]
    standings: list[Standing]
    gaps: list[Gap]
    disagreements: list[str]
    """Tasks on which the standings' pass rates differ."""


class Failure(Part):
    """A run that did not pass, with excerpts from its tests and its agent."""

    run: str
    task: str
    label: str
    arm: str
    status: str
    grader: str
    """An excerpt of the tests' output."""
    agent: str
    """An excerpt of the agent's last message."""


class Leaderboard(Part):
    """The standings and failures of a campaign that compares models or runs a `suite`."""

    suite: str | None
    is_ranked: bool
    """Whether the models are ranked. They are not if the campaign compares arms."""
    fingerprint: Fingerprint
    boards: list[Board]
    failures: list[Failure]
    skipped: dict[str, str]


_DIGITS = 6
"""Rounding that is far finer than what is shown, yet hides differences between machines."""


def pass_interval(tasks: Iterable[Attempts]) -> Interval | None:
    """Return the 95% interval of a pass rate, by Korn and Graubard's method for clusters.

    It is the Clopper-Pearson interval at the effective number of runs, which lies between the
    number of tasks (if their repeats all agree) and the number of runs.
    """
    graded = [task for task in tasks if task.graded]
    if (k := len(graded)) < 2:
        return None
    runs = sum(task.graded for task in graded)
    rate = sum(task.passed for task in graded) / runs
    size = float(k)
    if 0 < rate < 1 and runs > k:
        spread = fsum((t.passed - rate * t.graded) ** 2 for t in graded) * k / (k - 1) / runs**2
        few_tasks = (t_critical(ALPHA, runs - 1) / t_critical(ALPHA, k - 1)) ** 2
        effective = rate * (1 - rate) / spread if spread > 1e-12 else runs
        size = max(k, min(runs, effective) * few_tasks)
    passing, failing = (lowest_share(share * size, size, ALPHA) for share in (rate, 1 - rate))
    return round(passing, _DIGITS), round(1 - failing, _DIGITS)


def ranked(
    standings: Sequence[Standing],
    looks: Looks = ONE_LOOK,
    earlier: Callable[[Seen], Sequence[Standing]] = lambda _: (),
) -> tuple[list[Standing], list[Gap]]:
    """Sort models by Pass@1, highest first, and rank them. Ones not told apart may tie.

    `earlier` gives the standings as an earlier look saw them.
    """
    order = sorted(standings, key=lambda each: (each.pass_at_1 is None, -(each.pass_at_1 or 0)))
    scored = [each for each in order if each.pass_at_1 is not None]
    gaps = [gap for pair in combinations(scored, 2) if (gap := _gap(*pair))]

    def p_values_at(seen: Seen) -> PValues:
        then = {each.label: each for each in earlier(seen)}
        return [old.p_holm if (old := _gap(then[g.higher], then[g.lower])) else None for g in gaps]

    corrected = looks.adjusted([gap.p_holm for gap in gaps], p_values_at)
    gaps = [
        gap.model_copy(update={"p_holm": round(p, _DIGITS), "is_shown": p < ALPHA})
        if gap.p_holm is not None
        else gap
        for gap, p in zip(gaps, corrected, strict=True)
    ]

    def rank(standing: Standing) -> int | None:
        if standing.pass_at_1 is None or len(scored) < 2:
            return None
        return 1 + sum(gap.is_shown and gap.lower == standing.label for gap in gaps)

    return [each.model_copy(update={"rank": rank(each)}) for each in order], gaps


def _gap(one: Standing, other: Standing) -> Gap | None:
    """Compare two models on their shared tasks. The p-value is not yet corrected."""
    shared = [
        ([mine.passed / mine.graded], [theirs.passed / theirs.graded])
        for task, mine in one.tasks.items()
        if mine.graded and (theirs := other.tasks.get(task)) and theirs.graded
    ]
    if not shared:
        return None
    found = estimate(shared, is_share=True)
    if found.difference < -1e-9:
        # While runs are missing, the lower of two may lead on the tasks that they share.
        return _gap(other, one)
    interval = p_value = None
    if found.interval and found.p_value is not None:
        low, high = found.interval(ALPHA)
        interval = round(max(low, -1), _DIGITS), round(min(high, 1), _DIGITS)
        # Differences of passes are lumpy: t alone would tell 4 wins and 2 draws from chance.
        p_value = max(found.p_value, sign_flip(differences_of(shared)))
    return Gap(
        higher=one.label,
        lower=other.label,
        tasks=len(shared),
        difference=round(abs(found.difference), _DIGITS),
        interval=interval,
        p_holm=p_value,
        is_shown=False,
    )


@dataclass(frozen=True)
class Conduct:
    """Facts from a run's trace that its row lacks: tools, edits, retries and the last message."""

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
    """Mark the rows of a model that crashed in every run as ungraded, so they are not zeros."""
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
    looks: Looks,
) -> Iterator[Board]:
    """Yield the standings for each pool of tasks.

    `conduct` is by run. `mishaps` says why the last attempt gave no result, by model and arm.
    """
    spec = campaign.spec
    places = grouped(rows, lambda row: (row.model, row.arm))

    def pool(task: str) -> tuple[str | None, str | None]:
        scenario = campaign.scenarios[task].spec
        return scenario.collection, scenario.category

    def standing(
        model: str, arm: str, label: str, tasks: Sequence[str], seen: Seen = bool
    ) -> Standing:
        every, wanted = places.get((model, arm), []), set(tasks)
        own = [row for row in every if row.scenario in wanted and seen(row)]
        broken = _broken(every, conduct, mishaps.get((model, arm)))
        return standing_of(own, conduct, model=model, arm=arm, label=label, broken=broken)

    def of_models(tasks: Sequence[str], seen: Seen = bool) -> list[Standing]:
        return [standing(m, spec.arms[0], spec.labels.get(m, m), tasks, seen) for m in spec.models]

    pools = grouped(spec.scenarios, pool)
    for (collection, category), tasks in pools.items():
        for model in [None] if spec.compare == "models" else spec.models:
            if model is None:
                earlier = partial(of_models, tasks)
                standings, gaps = ranked(of_models(tasks), looks.split(len(pools)), earlier)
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
    """Add up one model's runs. A run with no tests is ungraded, as are all if it is `broken`."""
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
