"""Designing a study that fits a budget: a pilot for the price, a comparison, then an ablation.

Each stage is sized from what the runs cost and used, and never from a verdict.
"""

import math
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from pinbench.analysis import power
from pinbench.analysis.deviations import why_nothing_worked
from pinbench.analysis.estimates import FEWEST
from pinbench.analysis.rows import Row
from pinbench.drafts.draft import as_block, with_keys
from pinbench.errors import PinbenchError, RefusedError, count, listing
from pinbench.report.stored import Stored
from pinbench.report.words import money
from pinbench.spec.ablation import most_factors
from pinbench.spec.campaign import (
    PILOT_TASKS,
    AblationSpec,
    AgentSpec,
    Budget,
    StudySpec,
)
from pinbench.spec.loaded import Campaign
from pinbench.spec.rules_file import RULES
from pinbench.spec.text import read_text
from pinbench.spec.workspace import campaign_file, load_campaign
from pinbench.store.outputs import Outputs
from pinbench.store.records import digest, write_atomically

CAMPAIGN = "repo"

_FEWEST_TO_ABLATE = 8
"""The fewest tasks that can test several parts, given two deciding metrics or more."""
_HIGHEST_CAP_USD = 5
_LARGEST_PILOT = 0.4
"""The share of the budget that a pilot takes with every run at its cap."""

_HEAD = """\
# `pinbench study` runs this campaign, and grows it in stages under the one ceiling. It rewrites
# only `scenarios`, `repetitions`, `primary`, `ablate`, `ablation` and `study`.
"""


def write_design(
    workspace: Path,
    *,
    scenarios: Iterable[str],
    arms: Sequence[str],
    agent: AgentSpec,
    model: str,
    budget: Budget,
    toolchain: Mapping[str, str] | None = None,
    doubtful: Collection[str] = (),
) -> list[str]:
    """Write the pilot as pins/repo.yaml, unless that file exists. Return the lines to print.

    The `doubtful` scenarios come last, so that a tight budget is spent on the others.
    """
    path = workspace / "pins" / f"{CAMPAIGN}.yaml"
    # Drawn by lot: the newest or the first tasks may be unlike the rest.
    tasks = sorted(set(scenarios), key=lambda name: (name in doubtful, digest(name)))
    if not tasks:
        raise RefusedError("There is no task to make a campaign of. Mine more commits.")
    commands = [
        f"  pinbench -C {_quoted(workspace)} rehearse   # free: the pilot, with the scripted model",
        f"  pinbench -C {_quoted(workspace)} study      # paid: it asks before each stage",
    ]
    if path.exists():
        return [f"Kept pins/{path.name} as it is, since runs may depend on it.", *commands]
    pilot = tasks[:PILOT_TASKS]
    runs = len(pilot) * len(arms)
    share = _LARGEST_PILOT * budget.ceiling / budget.per_usd / runs
    cap = max(0.01, min(_HIGHEST_CAP_USD, math.floor(share * 100) / 100))
    fields: dict[str, Any] = {
        "format": 1,
        "agent": agent.model_dump(mode="json", exclude_defaults=True),
        "models": [model],
        **({"toolchain": dict(toolchain)} if toolchain else {}),
        "arms": list(arms),
        **({"checks_from": RULES} if (workspace / RULES).exists() else {}),
        "caps": {"step_seconds": 1800, "run_cost_usd": cap},
        "budget": budget.model_dump(mode="json", exclude_defaults=True),
        "margins": {"M-Q1": 0.1, "M-K1": 0.1},
        "wanted_effect": 0.1,
        "scenarios": pilot,
        "study": {"stage": "pilot", "tasks": tasks},
    }
    write_atomically(path, (_HEAD + as_block(fields)).encode())
    worst = f"{runs * cap * budget.per_usd:,.2f} {budget.currency}"
    tight = (
        [f"The budget holds each run to {cap:g} USD, which may cut it short: see `caps`."]
        if cap < _HIGHEST_CAP_USD
        else []
    )
    return [
        f"Wrote pins/{path.name}. All its stages share a budget of {budget.ceiling:,.2f} "
        f"{budget.currency}:",
        f"  1. A pilot of {count(runs, 'run')} for the price, capped at {worst}. A model call "
        "that is under way at a cap is still paid for.",
        f"  2. With and without the harness, on up to {count(len(tasks), 'task')}, as the budget "
        "allows. The pilot's runs count.",
        "  3. If money remains, the harness without each of its parts.",
        *_too_few(len(tasks)),
        *tight,
        *commands,
    ]


def _too_few(tasks: int) -> list[str]:
    """Warn if there are too few tasks for a stage, while more commits can still be mined."""
    if tasks < FEWEST:
        lack = f"A verdict takes {FEWEST} tasks, so this study would end with its pilot."
    elif tasks < _FEWEST_TO_ABLATE:
        lack = f"With fewer than {_FEWEST_TO_ABLATE} tasks, stage 3 can test one part at most."
    else:
        return []
    return [f"{lack} To find more, raise --last or --tasks."]


def _quoted(workspace: Path) -> str:
    here = Path.cwd()
    return shlex.quote(
        str(workspace.relative_to(here) if workspace.is_relative_to(here) else workspace)
    )


_SAFETY = 1.2
"""A margin on the pilot's price, since its few runs may have been cheaper than the rest."""
_MOST_REPETITIONS = 10
_USEFUL_REPETITIONS = 3
"""Beyond this many repetitions, scenarios differ by more than more runs could average out."""
_LOWEST_PRICE_USD = 0.0001


class NothingWorkedError(PinbenchError):
    """No run of a stage worked, so the study buys no further stage."""


@dataclass(frozen=True)
class NextStage:
    """The campaign keys that the next stage changes, and why. With none, the study is over."""

    changes: Mapping[str, Any]
    lines: Sequence[str]


def study_of(campaign: Campaign) -> StudySpec:
    if campaign.spec.study is None:
        raise RefusedError(
            f"pins/{campaign.name}.yaml has no `study`, so it has no stages. To run it as it is: "
            f"pinbench campaign pins={campaign.name}"
        )
    return campaign.spec.study


def advance(workspace: Path, name: str) -> NextStage:
    """Write the next stage into a campaign whose present stage is finished and reported."""
    campaign, outputs = load_campaign(workspace, name), Outputs.of(workspace, name)
    study = study_of(campaign)
    with outputs.locked():
        stored = Stored(outputs.current())
        spent, rows = stored.execution.spent.usd, stored.rows
        if study.stage != "ablation" and (causes := why_nothing_worked(rows)):
            raise NothingWorkedError(
                listing(
                    f"The study stops, because nothing worked in its {study.stage}:",
                    causes,
                    f"Fix the cause, then repeat the {study.stage}: pinbench pin pins={name}, and "
                    "this command again.\nIf the cause was outside the workspace, start anew: "
                    f"pinbench campaign pins={name} fresh=yes",
                )
            )
        if study.stage == "pilot":
            step = comparison(campaign, study, _price(rows), spent, len(rows))
        elif study.stage == "comparison":
            # The derived arms will cost what the harness does, and what was lost is gone too.
            own = _price([row for row in rows if row.arm == _harness(campaign)] or rows)
            step = ablation(campaign, study, max(own, spent / len(rows)), _idle(campaign, stored))
        else:
            step = NextStage({}, [])
        if step.changes:
            _rewrite(workspace, name, step.changes)
    return step


def comparison(
    campaign: Campaign, study: StudySpec, price: float, spent: float, done: int
) -> NextStage:
    """Size the stage that compares the arms with and without the harness, to fit the budget.

    `price` is a run's mean cost over all arms, so it reveals no difference between them.
    """
    spec = campaign.spec
    a_set, cap = len(spec.arms) * len(spec.models), spec.caps.run_cost_usd
    likely = min(price * _SAFETY, cap)
    # The last set of arms starts only if it fits with each run at its cap.
    left = spec.budget.ceiling / spec.budget.per_usd - spent - len(spec.arms) * (cap - likely)
    runs = done + max(0, int(left / likely))
    known = list(dict.fromkeys([*spec.scenarios, *study.tasks]))
    tasks = known[: max(len(spec.scenarios), runs // a_set)]
    if len(tasks) < FEWEST:
        fix = "Raise `budget.ceiling`" if known[FEWEST - 1 :] else "Add some to `study.tasks`"
        return NextStage(
            {}, [f"The study ends with its pilot: a verdict takes {FEWEST} tasks. {fix}."]
        )
    affordable = max(1, min(_MOST_REPETITIONS, runs // (a_set * len(tasks))))

    def smallest(repetitions: int) -> float | None:
        compared = len(spec.arms) - 1 - spec.second_baseline
        return power.smallest_effect(power.Size(len(tasks), repetitions, max(1, compared)))

    enough = (n for n in range(1, affordable + 1) if (smallest(n) or 1) <= spec.wanted_effect)
    if resolving := next(enough, None):
        repetitions = resolving
    else:
        harness = _harness(campaign)
        parts = len(campaign.arms[harness].spec.parts) if harness else 0
        # Money that could test the parts is not spent on repetitions.
        with_ablation = runs // ((len(spec.arms) + min(2, parts)) * len(spec.models) * len(tasks))
        repetitions = max(1, min(_USEFUL_REPETITIONS, with_ablation))
    primary = spec.primary or ("M-Q1" if resolving else "M-K1")
    effect = smallest(repetitions)
    finds = f"only a difference of {100 * effect:.0f} points" if effect else "no difference"
    more = max(0, a_set * len(tasks) * repetitions - done)
    lines = [
        f"The pilot's runs cost {money(price, spec.budget)} each. The budget pays for "
        f"{len(tasks)} of {count(len(known), 'task')} in {count(len(spec.arms), 'arm')}, with "
        f"{count(repetitions, 'repetition')}.",
        f"At that price, its {count(more, 'further run')} would cost "
        f"{money(more * price, spec.budget)}.",
        f"That would find {finds} in the pass rate"
        + (
            ", so cost is the primary metric." if primary != spec.primary and not resolving else "."
        ),
    ]
    changes = {
        "scenarios": tasks,
        "repetitions": repetitions,
        "primary": primary,
        "study": {"stage": "comparison", "tasks": study.tasks},
    }
    return NextStage(changes, lines)


def ablation(campaign: Campaign, study: StudySpec, price: float, idle: Sequence[str]) -> NextStage:
    """Plan the stage that leaves out as many parts as the budget pays for, whatever the results."""
    spec, harness = campaign.spec, _harness(campaign)
    if harness is None or spec.ablate:
        return NextStage(
            {}, [] if spec.ablate else ["No harness lists several `parts` to leave out."]
        )
    settings = AblationSpec(run_cost_usd=round(price + _LOWEST_PRICE_USD / 2, 4))
    runs = sum(map(spec.repetitions_of, spec.scenarios)) * len(spec.models)
    if (
        runs * (len(spec.arms) + 2) * (price + _LOWEST_PRICE_USD)
        > spec.budget.ceiling / spec.budget.per_usd
    ):
        why = f"its {2 * runs} runs would cost about {money(2 * runs * price, spec.budget)}"
        fix = "To go on, raise `budget.ceiling`, then: pinbench study"
        return NextStage({}, [f"No part is left out: {why}. {fix}"])
    parts, lines = campaign.arms[harness].spec.parts, []
    if len(idle) == len(parts):
        return NextStage({}, ["No part is left out, since these tasks exercised none."])
    if idle and len(parts) > most_factors(len(spec.scenarios)):
        settings = settings.model_copy(update={"skip": list(idle)})
        lines = [f"It skips the parts that no run exercised: {', '.join(idle)}."]
    changes = {
        "ablate": harness,
        "ablation": settings.model_dump(exclude_defaults=True),
        "study": {"stage": "ablation", "tasks": study.tasks},
    }
    return NextStage(
        changes, [f"Money remains, so the next stage leaves out parts of {harness}.", *lines]
    )


def _idle(campaign: Campaign, stored: Stored) -> list[str]:
    """Return the harness's parts that no run used, on any model."""
    found = [each.parts for each in stored.summary.ablations if each.arm == _harness(campaign)]
    on_each = zip(*found, strict=True)
    return [same[0].name for same in on_each if all(p.outcome == "not exercised" for p in same)]


def _price(rows: Sequence[Row]) -> float:
    return max(_LOWEST_PRICE_USD, fmean(row.cost_usd + row.setup.cost_usd for row in rows))


def _harness(campaign: Campaign) -> str | None:
    arms = ((name, campaign.arms[name].spec) for name in campaign.spec.arms)
    return next((name for name, arm in arms if arm.role == "harness" and arm.parts[1:]), None)


def _rewrite(workspace: Path, name: str, changes: Mapping[str, Any]) -> None:
    """Change keys in a campaign's file, and restore the file if the result is not valid."""
    path = campaign_file(workspace, name)
    before, text = path.read_bytes(), read_text(path)
    if not re.search(r"""^["']?study["']?[ \t]*:""", text, re.MULTILINE):
        raise RefusedError(
            f"pins/{name}.yaml cannot be rewritten. Start each of its top-level keys on a line of "
            "its own, with no indent and no braces around them, then: pinbench study"
        )
    write_atomically(path, with_keys(text, changes).encode())
    try:
        load_campaign(workspace, name)
    except BaseException:
        write_atomically(path, before)
        raise
