"""The last look before money is spent."""

import json
import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from pinbench.errors import RefusedError, count, listing
from pinbench.graph.screen import Screen
from pinbench.pinning.differences import resolved
from pinbench.relay.account import reprice
from pinbench.relay.prices import Range, pinned_price
from pinbench.reporting.words import money
from pinbench.running.access import Models
from pinbench.running.bench import Bench
from pinbench.running.budget import Budget
from pinbench.running.plan import Forecast, PlannedRun
from pinbench.running.step import NO_BOUND
from pinbench.running.verdict import missing_rates
from pinbench.spec.campaign import Price, is_free
from pinbench.spec.workspace import locate
from pinbench.store.observations import BuildRecord


def missing_requirements(bench: Bench, models: Models, wanted: Sequence[str]) -> list[str]:
    """All that runs on these models would need and this machine lacks."""
    missing = list(_price_problems(bench, models, wanted))
    for model in wanted:
        try:
            models.provider(model)
        except RefusedError as error:
            missing.append(str(error))
    try:
        environment = bench.environment
        if environment.platform != bench.equipment.platform:
            missing.append(
                f"This execution's runs were made on {environment.platform}. Finish it on such "
                "a machine, or start another with fresh=yes."
            )
        elif bench.preferred_sandbox not in (None, environment.sandbox):
            missing.append(
                f"This execution's runs are made in {environment.sandbox}. To run them all again "
                f"in {bench.preferred_sandbox}, use `sandbox: auto` and add fresh=yes."
            )
        else:
            bench.sandbox()
    except RefusedError as error:
        missing.append(str(error))
    return list(dict.fromkeys(missing))


def _price_problems(bench: Bench, models: Models, wanted: Sequence[str]) -> Iterator[str]:
    """Why the cost cap could not be held for these models, at the prices in the lock."""
    campaign, spec = bench.campaign, bench.campaign.spec
    for model in wanted:
        if is_free(model):
            continue
        price, pinned = pinned_price(spec, model), bench.equipment.lock.inputs.models[model]
        # With direct access, a `command` agent states its own cost and holds its own cap.
        counts_tokens = bench.agent.api and not bench.agent.holds_cost_cap
        if price is None and (models.is_relayed(model) or counts_tokens):
            yield (
                f"{locate(campaign.workspace, campaign.name, 'models')}: {model} has no price, so "
                "nothing could hold a run to the cost cap. Add its rates, in USD per million "
                f"tokens: `prices: {{{model}: {{input: ..., output: ..., cache_read: ..., "
                "cache_write: ...}}`."
            )
        elif price != (Price(**json.loads(pinned)) if pinned.startswith("{") else None):
            yield (
                f"The list price of {model} is no longer the one in the lock. No stored run "
                f"changes with it. To accept it: doit pin pins={campaign.name}"
            )


def rates_still_missing(planned: Sequence[PlannedRun], models: Models) -> list[str]:
    """A rate whose lack has stopped the campaign would stop it again, after more paid calls."""
    missing: list[str] = []
    for run in planned:
        attempts = run.stored.attempts if run.stored else []
        ends = [attempt.end for attempt in attempts if attempt.end]
        if any(end.outcome == "cost-unknown" or NO_BOUND in end.flags for end in ends):
            pricing = models.prices(run.cell.model).of
            missing += Range.sum(reprice(each.ledger, pricing) for each in attempts).missing
    return [missing_rates(list(dict.fromkeys(missing)))] if missing else []


def open_budget(bench: Bench, pending: Sequence[Forecast], *, rehearsal: bool) -> Budget:
    """A rehearsal pays nothing, so it has no ceiling."""
    spec = bench.campaign.spec.budget
    ceiling = math.inf if rehearsal else spec.ceiling / spec.per_usd
    return Budget(ceiling, bench.execution.spent.usd, {f.run.cell: f.worst_usd for f in pending})


def ceiling_problem(bench: Bench, budget: Budget) -> str:
    spec = bench.campaign.spec.budget
    return (
        f"The next set of arms may cost {money(budget.next_set, spec)}, with each run at its "
        f"cap, and {money(budget.spent, spec)} count as spent. That does not fit under the "
        f"ceiling of {spec.ceiling:,.2f} {spec.currency}. To go on, raise `budget.ceiling`."
    )


def ask(screen: Screen, pending: Sequence[Forecast], *, spend: bool) -> None:
    """Refuses unless the user agrees to every run that may cost money."""
    paid = sum(not is_free(each.run.cell.model) for each in pending)
    if not paid or spend:
        return
    answer = screen.confirm(f"Start {count(paid, 'run')} that may cost money?")
    if answer is None:
        raise refusal(
            ["The runs may cost money, and there is no terminal to ask at. Add spend=yes."]
        )
    if not answer:
        raise RefusedError("Nothing was run.")


def refusal(problems: Sequence[str]) -> RefusedError:
    if len(problems) == 1:
        return RefusedError(f"{problems[0]}\nNothing was run.")
    return RefusedError(
        listing(f"{len(problems)} things are in the way:", problems, "Nothing was run.")
    )


def record_build(bench: Bench, pending: Sequence[Forecast]) -> int:
    """Write down the order and the pins. With that, a new execution has begun."""
    pins = resolved(bench.equipment.lock, bench.environment.platform)
    number = bench.execution.add_build(
        BuildRecord(
            started=datetime.now(UTC),
            environment=bench.environment,
            order=[str(each.run.cell) for each in pending],
            campaign=bench.campaign.spec.model_dump(mode="json", exclude_defaults=True),
            pins={name: value for name, (value, _) in pins.items()},
        )
    )
    bench.outputs.point_latest()
    return number
