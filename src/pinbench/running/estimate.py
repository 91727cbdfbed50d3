"""The one estimate of what a run will cost: the mean of the nearest runs, or else an assumption.

It only informs and sizes. The ceiling is held by each run's worst case, in plan.py.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import fsum
from statistics import fmean
from typing import NamedTuple

from pinbench.errors import PinbenchError, count, listed
from pinbench.relay.prices import pinned_price
from pinbench.spec.campaign import is_local, is_scripted, without_agent
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution
from pinbench.store.outputs import Outputs
from pinbench.store.records import digest
from pinbench.store.runs import StoredRun
from pinbench.store.usage import Tokens

ASSUMED_STEP = Tokens(output=20_000, cache_read=2_000_000, cache_write=80_000)
"""The tokens of 40 model calls, with a context of 50,000 tokens on average."""
_SCRIPTED_STEP_USD = 0.05
_SAME_PLACE, _SAME_ARM = "of the same scenario and arm", "the same arm"


@dataclass(frozen=True)
class Estimate:
    """What one run is likely to cost, with its set-up, and what that figure rests on."""

    usd: float
    basis: str
    """Which runs it is the mean of, as in "of the same scenario", or else what is assumed."""
    runs: frozenset[str] = frozenset()
    """The folders of those runs. An assumption has none."""

    @property
    def is_of_arm(self) -> bool:
        """Whether those runs are of the arm itself, on this scenario or on others."""
        return self.basis in (_SAME_PLACE, f"of {_SAME_ARM} on other scenarios")


def total_usd(estimates: Iterable[Estimate]) -> float:
    return fsum(each.usd for each in estimates)


def basis_of(estimates: Iterable[Estimate]) -> str:
    """Say what some estimates rest on: "6 runs of the same arm", or what is assumed."""
    by_basis: dict[str, set[frozenset[str]]] = {}
    for each in estimates:
        by_basis.setdefault(each.basis, set()).add(each.runs)
    counts = {basis: len(frozenset().union(*own)) for basis, own in by_basis.items()}
    return listed([f"{count(n, 'run')} {basis}" if n else basis for basis, n in counts.items()])


class _Place(NamedTuple):
    scenario: str
    arm: str
    model: str


class _Paid(NamedTuple):
    """What a finished run cost."""

    place: _Place
    pins: str
    usd: float
    steps: int
    is_exact: bool
    folder: str
    agent: str


_Index = Mapping[Hashable, Sequence[_Paid]]


class Estimator:
    """Estimates the runs of a campaign, from the finished runs of its workspace."""

    def __init__(
        self, campaign: Campaign, outputs: Outputs | None = None, current: Execution | None = None
    ) -> None:
        """`current` is an execution that has been read already, so that it is not read twice."""
        self._campaign = campaign
        self._outputs = outputs or Outputs.of(campaign.workspace, campaign.name)
        found = {each.number: each for each in self._outputs.executions()}
        found |= {current.number: current} if current else {}
        paid = [each for execution in found.values() for each in _paid(execution.runs.values())]
        exact = [each for each in paid if each.is_exact]
        newest = _with_newest_pins(exact)
        self._by_pins = _index(exact, lambda run: (run.place, run.pins))
        self._by_place = _index(newest, lambda run: run.place)
        self._by_scenario = _index(newest, lambda run: (run.place.scenario, run.place.model))
        self._by_arm = _index(newest, lambda run: (run.place.arm, run.place.model))
        self._by_model = _index(newest, lambda run: run.place.model)
        self._inexact = _index(_with_newest_pins(paid), lambda run: run.place.model)
        self._means: dict[tuple[str, Hashable, int], Estimate] = {}

    def of(
        self, scenario: str, arm: str, model: str, pins: Mapping[str, str] | None = None
    ) -> Estimate:
        """Estimate one run. A scenario that the campaign does not list yet counts as one step."""
        campaign = self._campaign
        steps = len(campaign.scenarios[scenario].prompts) if scenario in campaign.scenarios else 1
        for basis, index, key in self._nearest(_Place(scenario, arm, model), pins):
            if runs := index.get(key):
                if (mark := (basis, key, steps)) not in self._means:
                    usd = fmean(run.usd * (steps / run.steps) for run in runs)
                    self._means[mark] = Estimate(usd, basis, frozenset(r.folder for r in runs))
                return self._means[mark]
        return self._assumed(model, steps)

    def of_each(self, scenarios: Iterable[str], arms: Sequence[str]) -> list[Estimate]:
        """Estimate one run of each of these scenarios in each arm, on each of the models."""
        models = self._campaign.spec.models
        return [self.of(name, arm, model) for name in scenarios for arm in arms for model in models]

    def _nearest(
        self, place: _Place, pins: Mapping[str, str] | None
    ) -> Iterator[tuple[str, _Index, Hashable]]:
        """Yield where to look, nearest first. Tasks differ in cost by more than arms do."""
        scenario, arm, model = place
        whole = self._campaign.arms[arm].copy_of or arm
        alike = _SAME_ARM if whole == arm else whole
        if pins:
            yield "with the same inputs", self._by_pins, (place, digest(pins))
        yield _SAME_PLACE, self._by_place, place
        yield f"of {alike} on the same scenario", self._by_place, _Place(scenario, whole, model)
        yield "of the same scenario in other arms", self._by_scenario, (scenario, model)
        yield f"of {alike} on other scenarios", self._by_arm, (whole, model)
        yield "of the same model", self._by_model, model
        yield "whose cost is only an upper bound or a guess", self._inexact, model
        if not is_scripted(model):
            kind = self._campaign.spec.agent_for(model).kind
            yield (
                "of the same agent and model in other campaigns",
                self._elsewhere,
                (kind, without_agent(model)),
            )

    @cached_property
    def _elsewhere(self) -> _Index:
        paid: list[_Paid] = []
        for folder in sorted(self._campaign.workspace.glob("outputs/*/")):
            # Damage in another campaign is no reason to stop this one.
            with suppress(PinbenchError):
                if folder != self._outputs.folder:
                    paid += _paid(Outputs(folder).current().runs.values())
        exact = (each for each in paid if each.is_exact)
        return _index(exact, lambda run: (run.agent, without_agent(run.place.model)))

    def _assumed(self, model: str, steps: int) -> Estimate:
        spec = self._campaign.spec
        cap = spec.caps.run_cost_usd
        if is_local(model):
            return Estimate(0, "a local model, which is free")
        if is_scripted(model):
            usd, basis = _SCRIPTED_STEP_USD, "an assumption about the scripted model's made-up cost"
        elif price := pinned_price(spec, model):
            # A price that lacks a cache rate is taken to have no cache.
            rates = {kind: getattr(price, kind) for kind, _ in ASSUMED_STEP}
            usd = fsum(n * (price.input if rates[k] is None else rates[k]) for k, n in ASSUMED_STEP)
            usd, basis = usd / 1e6, "an assumption of 40 model calls a step, at the model's prices"
        else:
            usd, basis = cap, ""
        if usd * steps >= cap:
            return Estimate(cap, "the assumption that a run reaches its cap")
        return Estimate(usd * steps, basis)


def _paid(runs: Iterable[StoredRun]) -> Iterator[_Paid]:
    for run in sorted(runs, key=lambda run: run.record.started):
        if run.finished and (steps := run.steps):
            record, setup, cost = run.record, run.work_of(0), run.cost
            is_guess = any("guessed-price" in step.work.flags for step in steps)
            yield _Paid(
                _Place(record.scenario, record.arm, record.model),
                digest(record.pins),
                cost.usd + (setup.cost.usd if setup else 0),
                record.steps,
                not (cost.is_bound or is_guess),
                str(run.folder),
                record.agent.partition(" ")[0],
            )


def _with_newest_pins(runs: Sequence[_Paid]) -> list[_Paid]:
    """Leave out the runs that were made again since, such as those of a pilot that crashed."""
    newest = {run.place: run.pins for run in runs}
    return [run for run in runs if run.pins == newest[run.place]]


def _index(runs: Iterable[_Paid], key: Callable[[_Paid], Hashable]) -> _Index:
    found: dict[Hashable, list[_Paid]] = {}
    for run in runs:
        found.setdefault(key(run), []).append(run)
    return found
