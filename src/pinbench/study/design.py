"""Designing a study that fits a budget: a pilot, a comparison, an ablation, and a candidate's test.

Each stage is sized from what the runs cost and used, and never from a difference between arms.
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
from pinbench.analysis.trim import Trim
from pinbench.drafts.draft import as_block, with_keys
from pinbench.errors import PinbenchError, RefusedError, count, listing, some
from pinbench.report.stored import Stored
from pinbench.report.words import money
from pinbench.spec.ablation import most_factors
from pinbench.spec.campaign import (
    PILOT_TASKS,
    AgentSpec,
    Budget,
    StudySpec,
    is_local,
)
from pinbench.spec.loaded import Campaign
from pinbench.spec.rules_file import RULES
from pinbench.spec.text import read_text
from pinbench.spec.workspace import campaign_file, load_campaign
from pinbench.store.outputs import Outputs
from pinbench.store.records import digest, write_atomically

CAMPAIGN = "repo"

_FEWEST_TO_ABLATE = 8
"""With fewer tasks, not even a part that decides every run may get a verdict."""
_HIGHEST_CAP_USD = 5
_LARGEST_PILOT = 0.4
"""The share of the budget that a pilot takes with every run at its cap."""

_HEAD = """\
# `pinbench study` runs this campaign, and grows it in stages under the one ceiling. It rewrites
# only `scenarios`, `repetitions`, `primary`, `ablate`, `ablation`, `trim` and `study`.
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
        "  3. Each of those tasks with half of the harness's parts, and with the other half.",
        "  4. The harness without the parts that can be cut, against the whole.",
        *_too_few(len(tasks)),
        *tight,
        *commands,
    ]


def _too_few(tasks: int) -> list[str]:
    """Warn if there are too few tasks for a stage, while more commits can still be mined."""
    if tasks < FEWEST:
        lack = f"A verdict takes {FEWEST} tasks, so this study would end with its pilot."
    elif tasks < _FEWEST_TO_ABLATE:
        lack = f"With fewer than {_FEWEST_TO_ABLATE} tasks, stage 3 may decide on no part."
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
    """The keys that the next stage changes, and why. With none, the lines say what to do next."""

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
        if study.stage in ("pilot", "comparison") and (causes := why_nothing_worked(rows)):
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
        elif stored.summary.trim:
            step = last_stage(campaign, study, stored.summary.trim, spent)
        else:
            # The derived arms will cost what the harness does.
            price = _price([row for row in rows if row.arm == _harness(campaign)] or rows)
            step = ablation(campaign, study, price, spent, _idle(campaign, stored))
        if step.changes:
            _rewrite(workspace, name, step.changes)
    return step


def comparison(
    campaign: Campaign, study: StudySpec, price: float, spent: float, done: int
) -> NextStage:
    """Size the stage that compares the arms, so that the budget also pays for the later stages.

    `price` is a run's mean cost over all arms, so it reveals no difference between them.
    """
    spec, arms = campaign.spec, campaign.arms_for(campaign.spec.scenarios[0])
    likely = min(price * _SAFETY, spec.caps.run_cost_usd)
    # The last set of arms starts only if it fits with each run at its cap.
    reserved = spent + len(arms) * (spec.caps.run_cost_usd - likely)
    runs = done + max(0, int((spec.budget.ceiling / spec.budget.per_usd - reserved) / likely))
    known = list(dict.fromkeys([*spec.scenarios, *study.tasks]))
    pairs_to_come = (not spec.ablate) + (not spec.trim) if _harness(campaign) else 0
    a_set, to_the_end = (n * len(spec.models) for n in (len(arms), len(arms) + 2 * pairs_to_come))
    # Too few tasks decide no part, so a small budget is better spent on the comparison alone.
    fewest = min(len(known), _FEWEST_TO_ABLATE)
    each_task = to_the_end if runs // to_the_end >= fewest else a_set
    tasks = known[: max(len(spec.scenarios), runs // each_task)]
    if len(tasks) < FEWEST:
        why = f"The study ends with its pilot: a verdict takes {FEWEST} tasks."
        if len(known) < FEWEST:
            fix = "Mine more with `init --last N`, and list them under `study.tasks`"
            return NextStage({}, [why, f"{fix}, then: {_command(campaign, 'study')}"])
        needed = reserved + (fewest * to_the_end - done) * likely
        return NextStage({}, [why, _raise_to(campaign, needed, "reach the last stage")])
    affordable = max(1, min(_MOST_REPETITIONS, runs // (each_task * len(tasks))))

    def smallest(repetitions: int) -> float | None:
        compared = sum(campaign.arms[name].copy_of is None for name in arms) - 1
        return power.smallest_effect(power.Size(len(tasks), repetitions, max(1, compared)))

    enough = (n for n in range(1, affordable + 1) if (smallest(n) or 1) <= spec.wanted_effect)
    resolving = next(enough, None)
    repetitions = resolving or min(_USEFUL_REPETITIONS, affordable)
    primary = spec.primary or ("M-Q1" if resolving else "M-K1")
    effect = smallest(repetitions)
    finds = f"only a difference of {100 * effect:.0f} points" if effect else "no difference"
    more = max(0, a_set * len(tasks) * repetitions - done)
    lines = [
        f"The pilot's runs cost {money(price, spec.budget)} each. The budget pays for "
        f"{len(tasks)} of {count(len(known), 'task')} in {count(len(arms), 'arm')}, with "
        f"{count(repetitions, 'repetition')}.",
        f"At that price, its {count(more, 'further run')} would cost "
        f"{money(more * price, spec.budget)}.",
        f"That would find {finds} in the pass rate"
        + (
            ", so cost is the primary metric." if primary != spec.primary and not resolving else "."
        ),
    ]
    if later := (each_task - a_set) * len(tasks) * repetitions:
        kept = money(later * likely, spec.budget)
        lines.append(f"It keeps {kept} back, to test the parts and then the trimmed harness.")
    elif pairs_to_come:
        lines.append("The budget is too small to keep money back for testing the parts.")
    changes = {
        "scenarios": tasks,
        "repetitions": repetitions,
        "primary": primary,
        "study": {"stage": "comparison", "tasks": study.tasks},
    }
    return NextStage(changes, lines)


def ablation(
    campaign: Campaign, study: StudySpec, price: float, spent: float, idle: Sequence[str]
) -> NextStage:
    """Plan the mirror design if the budget pays for it, whatever the comparison found."""
    spec, harness = campaign.spec, _harness(campaign)
    if harness is None:
        fix = (
            "To learn what can be cut, list two or more `parts` in its arm.yaml (docs/ablation.md)"
        )
        why = "The study ends with its comparison, since the harness is not divided into parts."
        return _ended(campaign, spent, why, f"{fix}, then: {_again(campaign)}")
    parts = campaign.arms[harness].spec.parts
    if len(idle) == len(parts):
        why = "The study ends with its comparison, since these tasks exercised no part."
        return _ended(campaign, spent, why, _more_tasks(campaign, study))
    runs = 2 * sum(map(spec.repetitions_of, spec.scenarios)) * len(spec.models)
    cost = f"{count(runs, 'run')} would cost about {money(runs * price, spec.budget)}"
    if not _fits(campaign, spent + _needed(campaign, runs, price)):
        fix = _raise_to(campaign, spent + _needed(campaign, 2 * runs, price * _SAFETY), "finish")
        return _ended(campaign, spent, f"No part is tested yet: the next stage's {cost}.", fix)
    changes: dict[str, Any] = {"ablate": harness}
    lines = [f"The next stage runs each task with half of the parts, and with the others: {cost}."]
    if idle and len(parts) > most_factors(len(spec.scenarios)):
        changes["ablation"] = {"skip": list(idle)}
        lines.append(f"It skips the parts that no run exercised: {', '.join(idle)}.")
    return NextStage(changes | {"study": {"stage": "ablation", "tasks": study.tasks}}, lines)


def last_stage(campaign: Campaign, study: StudySpec, trim: Trim, spent: float) -> NextStage:
    """Write the candidate into the campaign for its test, or else end the study."""
    see, budget = _command(campaign, "trim"), campaign.spec.budget
    if trim.status == "recommended":
        why = "The study is finished, and the trimmed harness passed its test."
        return _ended(campaign, spent, why, f"For the patch and its pull request: {see}")
    if trim.status == "not recommended":
        why = "The study is finished, and recommends no cut."
        fix = f"To test a smaller one, shorten `trim` in pins/{campaign.name}.yaml, then"
        return _ended(campaign, spent, why, f"{fix}: {_again(campaign)}", f"For the reason: {see}")
    if campaign.spec.trim or not trim.without:
        found = "its candidate stays untested" if trim.without else "found nothing to cut"
        why = f"The study is finished, and {found}: {trim.reason}."
        return _ended(campaign, spent, why, _more_tasks(campaign, study), f"For the result: {see}")
    runs, usd = trim.runs_to_test, trim.cost_to_test_usd or 0
    cost = f"{count(runs, 'run')} would cost about {money(usd, budget)}"
    if not _fits(campaign, spent + _needed(campaign, runs, usd / runs)):
        why = f"The harness without {some(trim.without)} is not tested: the last stage's {cost}."
        fix = _raise_to(campaign, spent + _needed(campaign, runs, _SAFETY * usd / runs), "finish")
        return _ended(campaign, spent, why, fix, f"For the untested patch: {see}")
    changes = {"trim": trim.without, "study": {"stage": "trim", "tasks": study.tasks}}
    test = f"The last stage runs the harness without {some(trim.without)} against the whole"
    return NextStage(changes, [f"{test}: {cost}."])


def _needed(campaign: Campaign, runs: int, price: float) -> float:
    """Return the USD that pairs of runs need. The last pair starts only if it fits at its caps."""
    if all(map(is_local, campaign.spec.models)):
        return 0
    return (runs - 2) * price + 2 * max(price, campaign.spec.caps.run_cost_usd)


def _fits(campaign: Campaign, usd: float) -> bool:
    return round(usd * campaign.spec.budget.per_usd, 6) <= campaign.spec.budget.ceiling


def _ended(campaign: Campaign, spent: float, why: str, *next_steps: str) -> NextStage:
    budget = campaign.spec.budget
    left = money(max(0, budget.ceiling / budget.per_usd - spent), budget)
    return NextStage({}, [f"{why} {left} of the budget is unspent.", *next_steps])


def _raise_to(campaign: Campaign, usd: float, goal: str) -> str:
    ceiling = math.ceil(usd * campaign.spec.budget.per_usd)
    fix = f"raise `budget.ceiling` in pins/{campaign.name}.yaml to about {ceiling}"
    return f"To {goal}, {fix}, then: {_command(campaign, 'study')}"


def _more_tasks(campaign: Campaign, study: StudySpec) -> str:
    unused = [task for task in study.tasks if task not in campaign.spec.scenarios]
    tasks = f"the other {count(len(unused), 'task')} of `study.tasks`" if unused else "new tasks"
    mine = "" if unused else "mine further back with `init --last N`, and "
    return f"To learn more, {mine}list {tasks} under `scenarios`, then: {_again(campaign)}"


def _command(campaign: Campaign, name: str) -> str:
    return f"pinbench {name} pins={campaign.name}"


def _again(campaign: Campaign) -> str:
    return f"{_command(campaign, 'pin')}, and this command again."


def _idle(campaign: Campaign, stored: Stored) -> list[str]:
    """Return the harness's parts that no run used, on any model."""
    found = [each.parts for each in stored.summary.ablations if each.arm == _harness(campaign)]
    on_each = zip(*found, strict=True)
    return [same[0].name for same in on_each if all(p.outcome == "not exercised" for p in same)]


def _price(rows: Sequence[Row]) -> float:
    return max(_LOWEST_PRICE_USD, fmean(row.cost_with_setup_usd for row in rows))


def _harness(campaign: Campaign) -> str | None:
    arms = ((name, campaign.arms[name].spec) for name in campaign.spec.arms)
    divided = (name for name, arm in arms if arm.role == "harness" and arm.parts[1:])
    return campaign.spec.ablate or next(divided, None)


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
