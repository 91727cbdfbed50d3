"""The stages of a build, and the table of which stages each goal needs.

A goal is a command such as `plan` or `campaign`. The stages are written in the order that they run.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import TypeVar

from pinbench.cluster import worker
from pinbench.cluster.coordinator import take_in_strays
from pinbench.errors import RefusedError
from pinbench.graph import runs as approval
from pinbench.graph.build import Build, Nodes
from pinbench.graph.usage import RUNNING_GOALS, WRITING_GOALS
from pinbench.pinning.resolve import kind_of
from pinbench.report.forecast import forecast_text
from pinbench.report.results import Results
from pinbench.report.sections import not_measured_text
from pinbench.running.controls import control_text, controls_of, generate, stored_control
from pinbench.running.plan import Forecast, forecast, plan_runs
from pinbench.running.preflight import inspections, missing_requirements, models_of
from pinbench.running.recovery import recover
from pinbench.scoring.calibration import calibrate, end_scores, rules_not_measured, suites_of
from pinbench.scoring.proof import Proof, proofs_of
from pinbench.scoring.quality.protocol import is_measured
from pinbench.spec.campaign import is_local, is_scripted
from pinbench.spec.workspace import QUALITY_SCORERS
from pinbench.store.redaction import Redactor

T = TypeVar("T")

Stage = Callable[[Build], Nodes | None]
"""A stage either does its work at once, or yields pieces of work that may run in parallel."""


def recover_runs(build: Build) -> None:
    """Keep the work, and count the cost, of the steps that a killed build left open."""
    context, call = build.context, build.call
    newest = context.outputs.current() if build.options.fresh else context.execution
    if address := build.options.cluster:
        take_in_strays(call.cluster.connect(address), newest, build.screen.say, call.stop)
    secrets = []
    is_direct = context.campaign.spec.model_access == "direct"
    if is_direct and any(run.awaiting_snapshot for run in newest.runs.values()):
        providers = map(build.models.provider, models_of(context.campaign.spec))
        secrets = [provider.key for provider in providers if provider]
    recover(context.outputs, newest, Redactor(secrets))


def require_runs(build: Build) -> None:
    if not (build.makes_runs or build.context.execution.begun):
        raise approval.no_runs_yet(build.context.campaign.name)


def check_kits(build: Build) -> Nodes:
    """Check the kits that may be needed, and install them if work may follow. `pin` checks all.

    Any other kit is checked when something first asks for it.
    """
    provisioner, needed = build.context.provisioner, _kits_needed(build)
    is_pin = "pin" in build.goals
    installs = build.goals & {*RUNNING_GOALS, "check"}
    for role in provisioner.lock.kits if is_pin else needed:
        if provisioner.is_installed(role):
            yield role, _collecting(build, provisioner.kit, role, repair=is_pin)
        elif installs and role in needed:
            yield role, _collecting(build, provisioner.kit, role, say=build.screen.say)


def raise_refusals(build: Build) -> None:
    """Refuse the build if the stages so far have collected any reason to."""
    if build.made.refusals:
        raise RefusedError("\n".join(sorted(set(build.made.refusals))))


def check_requirements(build: Build) -> None:
    """Name every missing requirement at once, before anything slow starts."""
    if (models := _models_needed(build)) and (missing := _missing_here(build, models)):
        raise approval.refusal(missing)


def join_cluster(build: Build) -> None:
    if address := build.options.cluster:
        needs = worker.Needs(_kits_needed(build), _models_needed(build) if build.makes_runs else [])
        if missing := build.call.cluster.join(address, build.derived, needs, build.screen):
            raise approval.refusal(missing)


def inspect_arms(build: Build) -> Nodes:
    for label, inspect in inspections(build.context, everything="check" in build.goals):
        yield label, _collecting(build, inspect)


def generate_controls(build: Build) -> Nodes:
    for scenario, harness in controls_of(build.context.campaign):
        if stored_control(build.context, scenario, harness) is None:
            work = _collecting(build, control_text, build.context, scenario, harness)
            yield f"control:{scenario}/{harness}", work


def calibrate_suites(build: Build) -> Nodes:
    """Run each suite and check on the seed and on the reference solution."""
    derived, first = build.derived, build.call.cluster.first
    for name, scenario in build.context.campaign.scenarios.items():
        for suite in suites_of(derived, scenario):
            work = partial(end_scores, scenario=scenario, suite=suite)
            if derived.if_stored(work) is None:
                label = (
                    f"calibrate:{name}/{suite.spec.name}{'/holdout' if suite.is_holdout else ''}"
                )
                here = _collecting(build, work, derived)
                yield label, first(name, partial(worker.calibrate_suite, suite.key), here)
        rules = partial(rules_not_measured, scenario=scenario)
        if derived.if_stored(rules) is None:
            tried = _collecting(build, rules, derived)
            yield f"checks:{name}", first(name, rules_not_measured, tried)


def check_graders(build: Build) -> None:
    build.call.check_graders(build.derived)


def load_calibrations(build: Build) -> None:
    """Work out which tests count in each scenario. `plan` uses only scores that are stored."""
    for name, scenario in build.context.campaign.scenarios.items():
        settle = partial(calibrate, scenario=scenario)
        if build.goals & WRITING_GOALS:
            calibration = _collecting(build, settle, build.derived)()
        else:
            calibration = _collecting(build, build.derived.if_stored, settle)()
        if calibration:
            build.made.calibrations[name] = calibration


def check_arm_commands(build: Build) -> None:
    campaign = build.context.campaign
    build.made.refusals += _missing_commands(build, product(campaign.scenarios, campaign.spec.arms))


def load_results(build: Build) -> None:
    build.context.execution.check_builds()
    build.made.planned = plan_runs(build.context)
    build.made.results = Results(build.derived, build.made.calibrations, build.made.planned)


def approve_runs(build: Build) -> None:
    """Show what the missing runs may cost, check them against the budget, and ask the user."""
    context, models, screen = build.context, build.models, build.screen
    if not (pending := forecast(context, build.made.planned)):
        return
    screen.say(estimate_text(build, len(build.made.planned), pending))
    if not_measured := not_measured_text(build.made.calibrations):
        screen.say(not_measured)
    wanted = list(dict.fromkeys(each.run.cell.model for each in pending))
    budget = approval.open_budget(build, pending)
    cells = {(each.run.cell.scenario, each.run.cell.arm) for each in pending}
    problems = _missing_here(build, wanted)
    if not problems and (lacking := _missing_commands(build, sorted(cells))):
        if "rehearse" in build.goals:
            screen.say("\n".join([*lacking, "This rehearsal goes on. Paid runs will not start."]))
        else:
            problems = lacking
    problems += approval.rates_still_missing(build)
    if not budget.has_room:
        problems.append(approval.ceiling_problem(context, budget))
    if problems:
        raise approval.refusal(problems)
    if questions := questions_text(build):
        screen.say(questions)
    context.freeze({each.run.cell.scenario for each in pending})
    approval.ask(build, pending)
    models.local.say = screen.say
    for model in filter(is_local, () if build.options.cluster else wanted):
        if api := models.api(model):
            # This starts its server, so that a failure comes before the first run.
            models.local.provider(model, api)
    context.provisioner.remove_leftovers()
    build.made.runs = approval.Runs(build, pending, budget)


def withdraw_report(build: Build) -> None:
    if build.made.runs or build.results.unscored:
        build.results.withdraw_report()


def score_runs(build: Build) -> Nodes:
    """Score the stored runs that lack a score."""
    first = build.call.cluster.first
    for run in build.results.unscored:
        here = partial(build.results.add, run)
        yield run.record.id, first(run.record.scenario, worker.score_stored, here, run)


def make_runs(build: Build) -> Nodes:
    """Make the approved runs, and score each as soon as it ends."""
    if runs := build.made.runs:
        yield from ((str(run.cell), partial(runs.attempt, run)) for run in runs.pending)


def prove_scenarios(build: Build) -> Nodes:
    """Test each scenario's hidden tests and controls, and collect the problems for `check`."""
    context, campaign, repeats = build.context, build.context.campaign, build.options.repeats

    def same_twice(scenario: str, harness: str) -> Iterator[str]:
        again = generate(context, campaign.scenarios[scenario], campaign.arms[harness])
        if again.text != control_text(context, scenario, harness):
            yield (
                f"arms/{harness}: two set-ups on {scenario} give two different controls. Take "
                "the files that hold times or random values out of `information`."
            )

    def prove(proof: Proof) -> None:
        build.made.problems.extend(list(proof()))

    for name, scenario in campaign.scenarios.items():
        found = proofs_of(build.derived, scenario, build.made.calibrations[name], repeats)
        for label, proof in found.items():
            there = partial(worker.prove, label, repeats)
            yield f"{name}/{label}", build.call.cluster.first(name, there, partial(prove, proof))
    for name, harness in controls_of(campaign):
        yield f"{name}/control/{harness}", partial(prove, partial(same_twice, name, harness))


ORDER: dict[str, Sequence[Stage]] = {
    "_recover": [recover_runs, require_runs],
    "_kit": [check_kits],
    "_prepare": [raise_refusals, check_requirements, join_cluster],
    "_derive": [inspect_arms, generate_controls, calibrate_suites],
    "_calibrated": [raise_refusals, check_graders, load_calibrations, check_arm_commands],
    "_approve": [raise_refusals, load_results, approve_runs, withdraw_report],
    "_score": [score_runs],
    "_run": [make_runs],
    "_prove": [prove_scenarios],
}
"""The stages in order, under the name of the doit task that runs them."""

_PIN: set[Stage] = {check_kits, raise_refusals}
_PLAN = _PIN | {generate_controls, load_calibrations}
_CALIBRATE = _PLAN | {join_cluster, calibrate_suites}
_SCORE = _CALIBRATE | {require_runs, load_results, withdraw_report, score_runs}
_BEFORE_RUNS = {recover_runs, check_requirements, inspect_arms, check_graders, approve_runs}
_RUN = _SCORE | _BEFORE_RUNS | {make_runs}

STAGES: dict[str, set[Stage]] = {
    "pin": _PIN,
    "check": _CALIBRATE | {inspect_arms, check_arm_commands, prove_scenarios},
    "plan": _PLAN,
    "rehearse": _RUN,
    "campaign": _RUN,
    "score": _SCORE,
    "report": _SCORE,
    "publish": _SCORE,
}
"""The stages that each goal needs. `verify` has stages of its own, in verification.py."""


def run_stages(build: Build, task: str) -> Nodes:
    """Run those stages of a doit task that the goals need, and return the work that they yield."""
    goals = build.goals if build.unchanged is None else {"pin"}
    needed = (stage for stage in ORDER[task] if any(stage in STAGES[goal] for goal in goals))
    return iter([node for stage in needed for node in stage(build) or ()])


def estimate_text(build: Build, planned: int, pending: Sequence[Forecast]) -> str:
    """Say which of the `planned` runs are still to be made, and what they may cost."""
    name, spec = build.context.campaign.name, build.context.campaign.spec
    spent = build.context.execution.spent
    return forecast_text(name, planned, pending, spent, spec)


def questions_text(build: Build) -> str:
    """Say what a study can and cannot answer. Empty for other campaigns, and for a rehearsal."""
    campaign = build.context.campaign
    if campaign.spec.study is None or all(map(is_scripted, campaign.spec.models)):
        return ""
    from pinbench.study.questions import prospects

    return "\n".join(prospects(campaign, build.context.execution))


def _kits_needed(build: Build) -> list[str]:
    """List the kits to install first. Docker's image, local models and unused linters can wait."""
    context = build.context
    scenarios = context.campaign.scenarios.values() if build.makes_runs else ()
    written = (path for each in scenarios for step in each.reference for path in step.entries)
    unused = [] if any(map(is_measured, written)) else [f"scorer/{n}" for n in QUALITY_SCORERS]
    roles = (role for role in context.provisioner.lock.kits if role not in unused)
    return [role for role in roles if kind_of(role) not in ("system", "server", "model")]


def _models_needed(build: Build) -> list[str]:
    """List the models that still have runs to make."""
    if not build.context.execution.begun:
        return models_of(build.context.campaign.spec)
    pending = [run for run in plan_runs(build.context, generate=False) if not run.finished]
    # A control that has yet to be generated may turn out to be the one that was run.
    return list(dict.fromkeys(run.cell.model for run in pending if run.control != ""))


def _missing_here(build: Build, models: Sequence[str]) -> list[str]:
    """List what this machine lacks to run these models. On a cluster, the workers hold the keys."""
    return missing_requirements(
        build.context, build.models, [] if build.options.cluster else models
    )


def _missing_commands(build: Build, cells: Iterable[tuple[str, str]]) -> list[str]:
    """List the commands that an arm tells the agent to run, but that its sandbox lacks."""
    if not any(arm.manual or arm.overlay for arm in build.context.campaign.arms.values()):
        return []
    from pinbench.mining.prescribed.checking import missing_for_runs

    return missing_for_runs(build.context, cells)


def _collecting(
    build: Build, work: Callable[..., T], *given: object, **named: object
) -> Callable[[], T | None]:
    """Wrap a call so that its refusal is collected, and the rest of the stage goes on."""

    def collected() -> T | None:
        try:
            return work(*given, **named)
        except RefusedError as error:
            build.made.refusals.append(str(error))
            return None

    return collected
