"""What to do about each arm and about a harness's parts, in words that need no glossary.

Advice follows from the verdicts alone. Only a primary verdict can recommend an arm or reject it.
Any other verdict on the work is a hint, and one of worse still speaks against adopting the arm.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from pinbench.analysis.ablation import COST, Ablation
from pinbench.analysis.headline import percent, setbacks
from pinbench.analysis.metrics import METRICS
from pinbench.analysis.model import Action, Advice, Analysis, Comparison, RunCost, Value
from pinbench.analysis.record import RunValues, grouped, value_of
from pinbench.analysis.trim import Trim
from pinbench.errors import count, listed, plain_digits, some

# A verb for each metric, with what follows it when an arm is better, and when it is worse.
_DOES = {
    "hidden_pass_rate": ("pass", "more hidden tests", "fewer hidden tests"),
    "holdout_pass_rate": ("pass", "more private tests", "fewer private tests"),
    "violations": ("break", "fewer rules", "more rules"),
    "decision_consistency": ("keep", "more earlier decisions", "fewer earlier decisions"),
    "regressions": ("break", "less that worked before", "more that worked before"),
    "rubric": ("score", "higher on the rubric", "lower on the rubric"),
    "cost": ("cost", "less", "more"),
    "tokens": ("use", "fewer tokens", "more tokens"),
    "wall_time": ("take", "less time", "more time"),
}
MOST_SCENARIOS, MOST_REPETITIONS = 5_000, 100


def is_within_reach(scenarios: int = 1, repetitions: int = 1) -> bool:
    """Whether a campaign of this size is small enough to be worth suggesting."""
    return scenarios <= MOST_SCENARIOS and repetitions <= MOST_REPETITIONS


def tasks_text(comparison: Comparison, analysis: Analysis) -> str:
    """Name the scenarios of a comparison plainly: "json-patch", "12 development tasks"."""
    if len(comparison.scenarios) == 1:
        return comparison.scenarios[0]
    kind = next((c.name.lower() for c in analysis.categories if c.id == comparison.category), "")
    noun = " ".join(filter(None, [comparison.collection, kind])) or "other"
    return count(len(comparison.scenarios), f"{noun} task")


class _Ruling(NamedTuple):
    action: Action
    title: str
    reason: str


class _Case:
    """The evidence on one arm against the baseline, on one model."""

    def __init__(self, analysis: Analysis, model: str, arm: str, runs: Sequence[RunValues]) -> None:
        self.analysis, self.model, self.arm = analysis, model, arm
        self.own = [c for c in analysis.comparisons if (c.model, c.arm) == (model, arm)]
        self.made = [c for c in self.own if c.pairing == "baseline" and c.difference is not None]
        self.has_pools = len({(c.collection, c.category) for c in self.made}) > 1
        shared = {name for each in self.made for name in each.scenarios}
        self.sides = [
            [
                run
                for run in runs
                if (run.model, run.arm) == (model, name) and run.scenario in shared
            ]
            for name in (arm, analysis.baseline)
        ]
        self.costs = list(map(_run_cost, self.sides))

    def advice(self) -> Advice:
        ruling = self._ruling()
        return Advice(
            model=self.model,
            arm=self.arm,
            against=self.analysis.baseline,
            **ruling._asdict(),
            next_step=self._next_step() if ruling.action == "wait" else None,
            cautions=list(self._cautions(ruling.action)),
            cost=self.costs[0],
            against_cost=self.costs[1],
        )

    def _ruling(self) -> _Ruling:
        arm, analysis = self.arm, self.analysis
        if not self.made:
            why = f"No task has a result both with it and with {analysis.baseline}."
            return _Ruling("wait", f"Do not decide on {arm} yet.", why)
        work = [c for c in self.made if METRICS[c.name].kind in ("tests", "conduct")]
        gains = [c for c in work if c.verdict == "better"]
        within = setbacks(analysis.comparisons, analysis.by_scenario, analysis.rules)
        losses = [c for c in work if c.verdict == "worse"] + [
            c
            for c in within
            if c.scenario and (c.model, c.arm, c.pairing) == (self.model, arm, "baseline")
        ]
        if not (gains or losses):
            return self._with_no_difference(work)
        is_proven = any(map(_is_main, gains))
        sides = [gains, losses] if is_proven else [losses, gains]
        found = f"It {', but '.join(map(self._does, filter(None, sides)))}."
        if analysis.rules == "v1":
            why = f"{found} Only means were compared, so that may be chance."
            return _Ruling("wait", f"Confirm the result before you decide on {arm}.", why)
        if not is_proven:
            if any(map(_is_main, losses)):
                return _Ruling("avoid", f"Do not use {arm}.", found)
            why = f"{found} That is only a hint, since it is not the main comparison."
            if losses:
                return _Ruling("wait", f"Do not adopt {arm} yet: it may do harm.", why)
            return _Ruling("wait", f"Confirm the gain before you adopt {arm}.", why)
        if losses:
            return _Ruling(
                "weigh", f"Use {arm} only where its gain matters more than its harm.", found
            )
        dear = ", if the gain is worth its higher cost" if self._price() == "more" else ""
        return _Ruling("use", f"Use {arm}{dear}.", found)

    def _with_no_difference(self, work: Sequence[Comparison]) -> _Ruling:
        arm, price = self.arm, self._price()
        deciding = [c for c in work if c.primary or c.name == "hidden_pass_rate"]
        if deciding and all(each.verdict == "equivalent" for each in deciding):
            same = "The work is as good with it as without, to within the margin that you set"
            if price == "less":
                return _Ruling("use", f"Use {arm}: it saves money.", f"{same}, and it costs less.")
            if price == "more":
                return _Ruling("avoid", f"Do not use {arm}.", f"{same}, and it costs more.")
            return _Ruling("either", f"Use {arm} or not, as you like.", f"{same}.")
        unknown = "cannot tell whether the work gets better or worse"
        if price == "less":
            why = f"It costs less, but these runs {unknown}."
            return _Ruling("wait", f"Do not switch to {arm} on cost alone.", why)
        if price == "more":
            why = f"It costs more, and these runs {unknown}."
            return _Ruling("wait", f"Do not adopt {arm} yet.", why)
        return _Ruling("wait", f"Do not decide on {arm} yet.", f"These runs {unknown} with it.")

    def _price(self) -> str | None:
        """Say whether the arm costs "more" or "less", if its verdicts and its total agree."""
        mine, theirs = self.costs
        if not (mine and theirs) or self.analysis.rules == "v1":
            return None
        verdicts = {c.verdict for c in self.made if c.name == "cost"} & {"better", "worse"}
        extra = mine.usd + mine.setup_usd - theirs.usd - theirs.setup_usd
        if verdicts == {"worse"} and extra > 0:
            return "more"
        return "less" if verdicts == {"better"} and extra < 0 else None

    def _does(self, comparisons: Sequence[Comparison]) -> str:
        """Say what the arm does better or worse: "passes more hidden tests (90% against 60%)"."""
        said = []
        for name, own in grouped(comparisons, lambda each: each.name).items():
            (verb, better, worse), first = _DOES[name], own[0]
            if self.analysis.rules == "v1" or any(map(_is_main, own)):
                verb += "es" if verb.endswith("s") else "s"
            else:
                verb = f"seems to {verb}"
            text = f"{verb} {worse if first.verdict == 'worse' else better}"
            if self.has_pools or first.scenario:
                text += f" on {some([tasks_text(each, self.analysis) for each in own], 3)}"
            if not own[1:] and first.value and first.against_value:
                means = first.value.mean, first.against_value.mean
                shown = [percent(m) if first.unit == "share" else _count(m) for m in means]
                text += f" ({' against '.join(shown)}{'' if first.unit == 'share' else ' a run'})"
            said.append(text)
        return listed(said)

    def _next_step(self) -> str | None:
        tests = [c for c in self.made if c.primary and c.name == "hidden_pass_rate"]
        rates = {run.values.get("hidden_pass_rate") for side in self.sides for run in side}
        if tests and rates in ({0}, {1}):
            did, kind = ("passed", "harder") if 1 in rates else ("failed", "easier")
            return f"Every run {did} every hidden test, so try {kind} tasks."
        open_ones = [(each, each.needed) for each in self.made if each.needed]
        if len(open_ones) != 1:
            return "Run more tasks, or repeat these." if open_ones else None
        each, needed = open_ones[0]
        ways = []
        if needed.scenarios and is_within_reach(scenarios=needed.scenarios):
            ways.append(f"about {plain_digits(needed.scenarios, 2)} tasks in all")
        if needed.repetitions and is_within_reach(repetitions=needed.repetitions):
            ways.append(f"{'each task' if each.scenarios[1:] else 'it'} {needed.repetitions} times")
        aim = f"settle the question of {each.label.lower()}"
        if each.unit == "share":
            points = plain_digits(100 * abs(needed.effect), 2)
            aim = f"detect a difference of {points} points in {each.label.lower()}"
        return f"To {aim}, run {' or '.join(ways)}." if ways else None

    def _cautions(self, action: Action) -> Iterator[str]:
        tests = (
            c for c in self.made if (c.name, c.verdict) == ("hidden_pass_rate", "inconclusive")
        )
        loss = max((-each.interval[0] for each in tests if each.interval), default=0)
        if action == "use" and loss > 0:
            where = " on some tasks" if self.has_pools else ""
            yield _not_ruled_out(loss, where)
        if any(c.preliminary and len(c.scenarios) == 1 for c in self.made if c.primary):
            yield "A single run of a task cannot show how much results vary."
        lost = [sum(bool(run.loss) for run in side) for side in self.sides]
        if any(lost):
            yield (
                f"Runs that were lost, as to a crash or a cap: {lost[0]} with {self.arm}, "
                f"and {lost[1]} with {self.analysis.baseline}."
            )
        controls = (each for each in self.own if each.pairing == "control" and each.primary)
        wins = any(each.primary and each.verdict == "better" for each in self.made)
        for control, against in grouped(controls, lambda each: each.against).items():
            if wins and all(each.verdict != "better" for each in against):
                yield f"It is not shown to beat {control}, the same information as plain text."


def _is_main(comparison: Comparison) -> bool:
    """Whether a verdict is a primary one of a whole pool, and so more than a hint."""
    return comparison.primary and not comparison.scenario


def _not_ruled_out(loss: float, where: str = "") -> str:
    points = plain_digits(100 * min(loss, 1), 2)
    return f"A loss of up to {points} points of hidden tests{where} is not ruled out."


def _count(mean: float) -> str:
    return f"{mean:.1g}" if 0 < mean < 0.05 else f"{mean:,.1f}".removesuffix(".0")


def _run_cost(runs: Sequence[RunValues]) -> RunCost | None:
    """Return the mean cost of these runs, or None unless every one has a cost."""
    steps, setup = (value_of(name, "", runs) for name in ("cost", "setup_cost"))
    if steps is None or steps.n < len(runs):
        return None
    bound = _bound([steps, setup] if setup else [steps])
    return RunCost(usd=steps.mean, setup_usd=setup.mean if setup else 0, bound=bound)


def _bound(costs: Sequence[Value]) -> Literal["at most", "at least"] | None:
    if any(each.is_unknown for each in costs):
        return "at least"
    return "at most" if any(each.is_bound for each in costs) else None


def advice_on_arms(
    analysis: Analysis, runs: Sequence[RunValues], controls: Iterable[str]
) -> list[Advice]:
    """Advise on each arm that is compared with the baseline. Harm comes first, controls last."""
    found = [_Case(analysis, each.model, each.arm, runs).advice() for each in analysis.tallies]
    lost = setbacks(analysis.comparisons, analysis.by_scenario, analysis.rules)
    harmful = {(each.model, each.arm) for each in lost if each.pairing == "baseline"}

    def place(each: Advice) -> tuple[bool, ...]:
        is_harmless = (each.model, each.arm) not in harmful
        return each.arm in controls, each.action != "avoid", is_harmless

    return sorted(found, key=place)


def advice_on_parts(trim: Trim | None, ablations: Sequence[Ablation]) -> Iterator[Advice]:
    """Advise on what to cut from the harness that was ablated, once parts have been left out."""
    tried = [each for each in ablations if trim and each.arm == trim.arm and each.trials]
    if not (trim and tried):
        return
    outcomes = grouped((part for each in tried for part in each.parts), lambda part: part.outcome)
    reword = list(dict.fromkeys(part.name for part in outcomes.get("reword", ())))
    also = f" Reword {_parts(reword)}, which the agent ignores." if reword else ""
    cut, next_step = _parts(trim.without), None
    action: Action = "keep"
    if trim.status == "recommended":
        action, title = "cut", f"Cut {cut}."
        reason = "Fresh runs showed no harm from that cut."
        if loss := max((test.loss_not_ruled_out or 0 for test in trim.tests), default=0):
            reason += f" {_not_ruled_out(loss)}"
        next_step = "`pinbench trim` writes the patch."
    elif trim.status == "untested":
        action, title = "wait", f"Test cutting {cut} before you do it."
        reason = f"The cut is not proven, since {trim.reason}."
        next_step = "`pinbench trim` says how to test it."
    elif trim.status == "not recommended":
        title, reason = "Cut nothing.", f"Do not go without {cut}, since {trim.reason}."
    else:
        title, reason = "Cut nothing yet.", "No part is shown to be safe to cut."
    costs = [test.on(COST) for test in trim.tests if trim.status == "recommended"]
    only = costs[0] if len(costs) == 1 else None
    after, before = map(_of_steps, (only.value, only.against_value) if only else (None, None))
    yield Advice(
        model=", ".join(each.model for each in tried),
        arm=trim.arm,
        against=None,
        action=action,
        title=title + also,
        reason=reason,
        next_step=next_step,
        cost=after,
        against_cost=before,
    )


def _of_steps(cost: Value | None) -> RunCost | None:
    return RunCost(usd=cost.mean, setup_usd=0, bound=_bound([cost])) if cost else None


def _parts(names: Sequence[str]) -> str:
    return listed([f"“{name}”" for name in names]) if len(names) <= 3 else count(len(names), "part")
