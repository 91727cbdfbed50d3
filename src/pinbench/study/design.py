"""Designing a study that fits a budget: a pilot, a comparison, an ablation, and a candidate's test.

This writes each stage into the campaign's file, and says what to do once the last has ended.
"""

import json
import math
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinbench.analysis.ablation import Outcome
from pinbench.analysis.deviations import why_nothing_worked
from pinbench.analysis.estimates import FEWEST
from pinbench.analysis.trim import Trim, removable
from pinbench.drafts.draft import as_block, read_valid, with_keys
from pinbench.errors import PinbenchError, RefusedError, count, listing, some
from pinbench.report.stored import Stored
from pinbench.report.words import money
from pinbench.running.estimate import Estimator
from pinbench.spec.ablation import most_factors
from pinbench.spec.campaign import (
    PILOT_TASKS,
    AgentSpec,
    Budget,
    CampaignSpec,
    StudySpec,
    is_local,
)
from pinbench.spec.loaded import Campaign
from pinbench.spec.rules_file import RULES, read_rules
from pinbench.spec.text import read_text
from pinbench.spec.workspace import campaign_file, load_campaign
from pinbench.store.outputs import Outputs
from pinbench.store.records import write_atomically
from pinbench.study.arising import by_need
from pinbench.study.questions import prospects
from pinbench.study.sizing import (
    FEWEST_TO_ABLATE,
    SAFETY,
    RunPrice,
    harness_of,
    price_of_comparison,
    price_of_harness,
    price_of_tasks,
    size_of,
)

CAMPAIGN = "repo"

MINE_MORE = "If the history has more, run the same `init` with a higher --tasks or --last"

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
    agents: Sequence[AgentSpec],
    models: Sequence[str],
    budget: Budget,
    toolchain: Mapping[str, str] | None = None,
    image: str | None = None,
    doubtful: Collection[str] = (),
    earlier: Collection[str] = (),
) -> list[str]:
    """Write the pilot as pins/repo.yaml, unless that file exists. Return the lines to print.

    The `doubtful` scenarios come last, so that a tight budget is spent on the others. The `earlier`
    ones were mined before: if the file lacks one, the user has taken it out.
    """
    path = workspace / "pins" / f"{CAMPAIGN}.yaml"
    checks = read_rules(workspace / RULES).checks if (workspace / RULES).exists() else []
    tasks = by_need(workspace, scenarios, checks, doubtful)
    if not tasks:
        raise RefusedError("There is no task to make a campaign of. Mine more commits.")
    commands = [
        f"  pinbench -C {_quoted(workspace)} study --rehearse   # free: with the scripted model",
        f"  pinbench -C {_quoted(workspace)} study              # paid: it asks before each stage",
    ]
    if path.exists():
        new = [task for task in tasks if task not in earlier]
        return [*_offer(workspace, new), *_prospects(workspace), *commands]
    pilot = tasks[:PILOT_TASKS]
    runs = len(pilot) * len(arms) * len(models)
    share = _LARGEST_PILOT * budget.ceiling / budget.per_usd / runs
    cap = max(0.01, min(_HIGHEST_CAP_USD, math.floor(share * 100) / 100))
    first, *further = (agent.model_dump(mode="json", exclude_defaults=True) for agent in agents)
    fields: dict[str, Any] = {
        "format": 1,
        "agent": first,
        **({"agents": {each["kind"]: each for each in further}} if further else {}),
        "models": list(models),
        **({"toolchain": dict(toolchain)} if toolchain else {}),
        **({"sandbox": "docker", "image": image} if image else {}),
        "arms": list(arms),
        **({"checks_from": RULES} if (workspace / RULES).exists() else {}),
        "caps": {"step_seconds": 1800, "run_cost_usd": cap},
        "budget": budget.model_dump(mode="json", exclude_defaults=True),
        "margins": {"M-Q1": 0.1, "M-K1": 0.1},
        "wanted_effect": 0.1,
        "stop_early": True,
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
        *_prospects(workspace),
        *commands,
    ]


def _offer(workspace: Path, tasks: Sequence[str]) -> list[str]:
    """Add new tasks to the end of `study.tasks`, where they change no run and start none."""
    file = f"pins/{CAMPAIGN}.yaml"
    spec: CampaignSpec = read_valid(workspace, file, CampaignSpec, file).value
    new = [task for task in tasks if spec.study and task not in spec.study.tasks]
    if not (spec.study and new):
        return [f"Kept {file} as it is, since runs may depend on it."]
    listed = [*spec.study.tasks, *new]
    changes = {"study": {"stage": spec.study.stage, "tasks": listed}}
    with Outputs.of(workspace, CAMPAIGN).locked():
        text = with_keys(read_text(workspace / file), changes)
        write_atomically(workspace / file, text.encode())
    added = f"Added {count(len(new), 'task')} to `study.tasks` in {file}, and kept the rest of it."
    use = f"To use them: pinbench -C {_quoted(workspace)} study --tasks {len(listed)}"
    return [added] if spec.study.stage == "pilot" else [added, use]


def _prospects(workspace: Path) -> list[str]:
    # A campaign that the user has broken is refused, with its reasons, by the next command.
    with suppress(RefusedError):
        campaign = load_campaign(workspace, CAMPAIGN)
        if campaign.spec.study:
            return ["", *prospects(campaign, Outputs.of(workspace, CAMPAIGN).current()), ""]
    return []


def _too_few(tasks: int) -> list[str]:
    """Warn if there are too few tasks for a stage, while more commits can still be mined."""
    if tasks < FEWEST:
        lack = f"A verdict takes {FEWEST} tasks, so this study would end with its pilot."
    elif tasks < FEWEST_TO_ABLATE:
        lack = f"With fewer than {FEWEST_TO_ABLATE} tasks, stage 3 may decide on no part."
    else:
        return []
    return [f"{lack} If the history has more, raise --last or --tasks."]


def _quoted(workspace: Path) -> str:
    here = Path.cwd()
    return shlex.quote(
        str(workspace.relative_to(here) if workspace.is_relative_to(here) else workspace)
    )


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
        estimator = Estimator(campaign, outputs, stored.execution)
        if study.stage == "pilot":
            price = price_of_comparison(campaign, estimator)
            step = comparison(campaign, study, price, spent, len(rows))
        elif stored.summary.trim:
            step = last_stage(campaign, study, stored.summary.trim, spent)
            step = NextStage(
                step.changes, [*step.lines[:1], *_newly_cut(campaign, stored), *step.lines[1:]]
            )
        else:
            price = price_of_harness(campaign, estimator)
            step = ablation(
                campaign, study, price, spent, _with_outcome("not exercised", campaign, stored)
            )
        if step.changes:
            rewrite(workspace, name, step.changes)
    return step


def comparison(
    campaign: Campaign, study: StudySpec, price: RunPrice, spent: float, done: int
) -> NextStage:
    """Plan the stage that compares the arms, so that the budget also pays for the later stages."""
    spec, size = campaign.spec, size_of(campaign, study, price.usd, spent, done)
    tasks, arms = size.tasks, campaign.arms_for(spec.scenarios[0])
    if len(tasks) < FEWEST:
        why = f"The study ends with its pilot: a verdict takes {FEWEST} tasks."
        if size.known < FEWEST:
            return _ended(campaign, spent, why, f"{MINE_MORE}, then: {_command(campaign, 'study')}")
        return _ended(campaign, spent, why, _raise_to(campaign, size.to_finish_usd, "finish"))
    primary = spec.primary or ("M-Q1" if size.detects_pass_rate else "M-K1")
    more = max(0, len(arms) * len(spec.models) * len(tasks) * size.repetitions - done)
    lines = [
        f"A run costs about {money(price.usd, spec.budget)}, going by {price.basis}.",
        f"The comparison takes {len(tasks)} of {count(size.known, 'task')} in "
        f"{count(len(arms), 'arm')}, with {count(size.repetitions, 'repetition')}: its "
        f"{count(more, 'further run')} would cost about {money(more * price.usd, spec.budget)}.",
    ]
    if primary != spec.primary and not size.detects_pass_rate:
        lines.append(
            "That is too few for a small change in pass rate, so cost is the primary metric."
        )
    kept = f"It keeps {money(size.kept_usd, spec.budget)} back, to test the parts"
    if size.later_pairs:
        lines.append(f"{kept} and then the trimmed harness." if size.finishes else f"{kept}.")
    elif not size.finishes:
        lines.append("The budget is too small to keep money back for testing the parts.")
    changes = {
        "scenarios": tasks,
        "repetitions": size.repetitions,
        "primary": primary,
        "study": {"stage": "comparison", "tasks": study.tasks},
    }
    return NextStage(changes, lines)


def ablation(
    campaign: Campaign, study: StudySpec, price: RunPrice, spent: float, idle: Sequence[str]
) -> NextStage:
    """Plan the mirror design if the budget pays for it, whatever the comparison found."""
    spec, harness = campaign.spec, harness_of(campaign)
    if harness is None:
        fix = (
            "To learn what can be cut, list two or more `parts` in its arm.yaml (docs/ablation.md)"
        )
        why = "The study ends with its comparison, since the harness is not divided into parts."
        return _ended(campaign, spent, why, f"{fix}, then: {_again(campaign)}")
    parts = campaign.arms[harness].spec.parts
    if len(idle) == len(parts):
        why = "The study ends with its comparison, since these tasks exercised no part."
        return _ended(campaign, spent, why, _more_tasks(campaign, study, spent))
    runs = 2 * sum(map(spec.repetitions_of, spec.scenarios)) * len(spec.models)
    cost = f"{count(runs, 'run')} would cost about {money(runs * price.usd, spec.budget)}"
    cost += f", going by {price.basis}"
    if not _fits(campaign, spent + _needed(campaign, runs, price.usd)):
        needed = spent + _needed(campaign, 2 * runs, price.usd * SAFETY)
        fix = _raise_to(campaign, needed, "finish")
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
        more = _more_tasks(campaign, study, spent)
        return _ended(campaign, spent, why, more, f"For the patch and its pull request: {see}")
    if trim.status == "not recommended":
        why = "The study is finished, and recommends no cut."
        fix = f"To test a smaller one, shorten `trim` in pins/{campaign.name}.yaml, then"
        return _ended(campaign, spent, why, f"{fix}: {_again(campaign)}", f"For the reason: {see}")
    if campaign.spec.trim or not trim.without:
        found = "its candidate stays untested" if trim.without else "found nothing to cut"
        why = f"The study is finished, and {found}: {trim.reason}."
        more = _more_tasks(campaign, study, spent)
        return _ended(campaign, spent, why, more, f"For the result: {see}")
    runs, usd = trim.runs_to_test, trim.cost_to_test_usd or 0
    cost = f"{count(runs, 'run')} would cost about {money(usd, budget)}"
    cost += ", going by the whole harness's runs"
    if not _fits(campaign, spent + _needed(campaign, runs, usd / runs)):
        why = f"The harness without {some(trim.without)} is not tested: the last stage's {cost}."
        fix = _raise_to(campaign, spent + _needed(campaign, runs, SAFETY * usd / runs), "finish")
        return _ended(campaign, spent, why, fix, f"For the untested patch: {see}")
    changes = {"trim": trim.without, "study": {"stage": "trim", "tasks": study.tasks}}
    test = f"The last stage runs the harness without {some(trim.without)} against the whole"
    return NextStage(changes, [f"{test}: {cost}."])


def _newly_cut(campaign: Campaign, stored: Stored) -> list[str]:
    """Say how to test another candidate, if an extension has cut parts since one was chosen."""
    spec, parts = campaign.spec, campaign.arms[campaign.spec.ablate or ""].spec.parts
    cut = removable(parts, _with_outcome("cut", campaign, stored))
    arms = spec.model_copy(update={"trim": cut}).trim_arms
    is_tried = any(run.record.arm in arms for run in stored.execution.runs.values())
    if is_tried or not (spec.trim and (new := [name for name in cut if name not in spec.trim])):
        return []
    fix = f"set `trim: {json.dumps(cut)}` in pins/{campaign.name}.yaml"
    return [f"The runs now also cut {some(new)}. To test that, {fix}, then: {_again(campaign)}"]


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
    return f"To {goal}, raise the budget: {_command(campaign, 'study')} --budget {ceiling}"


def _more_tasks(campaign: Campaign, study: StudySpec, spent: float) -> str:
    """Give the command that extends a study as far as its mined tasks and its budget allow."""
    spec, budget, command = campaign.spec, campaign.spec.budget, _command(campaign, "study")
    has, unused = len(spec.scenarios), len({*study.tasks} - {*spec.scenarios})
    outputs = Outputs.of(campaign.workspace, campaign.name)
    price = price_of_tasks(campaign, Estimator(campaign, outputs, outputs.current()))
    affordable = price.affordable(budget.ceiling / budget.per_usd - spent)
    pays = ""
    if 0 < affordable < math.inf:
        pays = f"That pays for about {count(int(affordable), 'more task')}. "
    if not unused:
        return f"{pays}All {has} mined tasks are in use. {MINE_MORE}, then: {command} --tasks N"
    # Each extension makes every later test stricter, so a very small one is not worth its price.
    if (more := int(min(unused, affordable))) >= min(unused, has / 2):
        return f"{pays}To learn more: {command} --tasks {has + more}"
    more = min(unused, has)
    ceiling = math.ceil((spent + price.usd(more)) * budget.per_usd)
    return f"To learn more, raise the budget: {command} --tasks {has + more} --budget {ceiling}"


def _command(campaign: Campaign, name: str) -> str:
    return f"pinbench {name} pins={campaign.name}"


def _again(campaign: Campaign) -> str:
    return f"{_command(campaign, 'pin')}, and this command again."


def _with_outcome(outcome: Outcome, campaign: Campaign, stored: Stored) -> list[str]:
    """Return the harness's parts that have an outcome on every model."""
    found = [each.parts for each in stored.summary.ablations if each.arm == harness_of(campaign)]
    on_each = zip(*found, strict=True)
    return [same[0].name for same in on_each if all(p.outcome == outcome for p in same)]


def rewrite(workspace: Path, name: str, changes: Mapping[str, Any]) -> None:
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
