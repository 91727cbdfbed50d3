"""`pinbench init --from-repo`: from a repository to a campaign that tests its harness."""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from pinbench.agents.loading import RepoConventions
from pinbench.agents.registry import repo_agents
from pinbench.drafts.draft import read_valid
from pinbench.drafts.repository import Repository
from pinbench.errors import PinbenchError, RefusedError, some
from pinbench.harness.arms import WITH
from pinbench.harness.detect import differing, harness_paths
from pinbench.harness.inventory import InitResult, Revision, WrittenHarness, write_inventory
from pinbench.harness.inventory_file import INVENTORY, LEDGER, read_ledger
from pinbench.harness.items import Pricing
from pinbench.mining.mine import mine_commits
from pinbench.mining.prescribed.checking import PackageChooser, Prescriber, Search
from pinbench.mining.prompts import read_texts
from pinbench.mining.trials import Trials
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import ON_AGENT, AgentSpec, Budget, CampaignSpec, Model
from pinbench.spec.loaded import Campaign, Scenario
from pinbench.spec.problems import Problems, shown, suggest
from pinbench.spec.read_scenario import read_scenario
from pinbench.spec.rules_file import RULES
from pinbench.spec.scenario import ScenarioSpec
from pinbench.spec.workspace import write_basics
from pinbench.spec.workspace_files import WorkspaceFiles
from pinbench.store.outputs import Outputs
from pinbench.store.records import digest, write_record
from pinbench.study.design import CAMPAIGN, write_design
from pinbench.study.rules import StudyRules, checked_rules, decided_for, tasks_to_ask, write_rules

_ARM, _PINS = f"arms/{WITH}/arm.yaml", f"pins/{CAMPAIGN}.yaml"
_TASKS = 40
"""How many tasks to mine by default. A study needs 30, and some will be found unfair."""
_ASSUMED_RATES = {"USD": 1.0, "EUR": 0.9}


@dataclass(frozen=True)
class Wishes:
    """The options of `pinbench init --from-repo`."""

    budget: float | None = None
    currency: str = "USD"
    per_usd: float | None = None
    agent: str = "claude-code"
    model: str | None = None
    revision: str | None = None
    """The harness's commit. By default HEAD, or the commit that paid runs have already used."""
    last: int | None = None
    test: str | None = None
    image: str | None = None
    dockerfile: Path | None = None
    texts: Path | None = None
    tasks: int | None = None
    """The most tasks to mine. With 0, `init` stops after the inventory and the arms."""
    fill: int = 30
    """With fewer tasks than this, ungraded ones are added."""


def init_from_repo(
    workspace: Path, path: Path, wishes: Wishes, say: Callable[[str], None]
) -> InitResult:
    """Write the inventory, the arms, the tasks and the campaign. `say` prints the progress."""
    known, agents, budget = repo_agents(), agents_of(wishes), budget_of(wishes)
    (conventions, model), *others = agents
    repository = Repository(path)
    repository.check_workspace(workspace)
    if wishes.texts:
        read_texts(wishes.texts)
    kept = _kept_campaign(workspace)
    kinds = [a.kind for a in (kept.agent, *kept.agents.values()) if a.kind in known] if kept else []
    if kinds != [agent.kind for agent, _ in agents][: len(kinds)]:
        had = ",".join(kinds)
        raise RefusedError(
            f"{_PINS} is for {had}, which the arms fit. Add --agent {had}, or name another folder."
        )
    revision = _revision(workspace, repository, wishes.revision)
    decided = decided_for(repository.work_tree or repository.path, workspace)
    checked = checked_rules(workspace, decided)
    pricing, further = Pricing(model, budget), [agent for agent, _ in others]
    written = write_inventory(workspace, revision, conventions, pricing, checked, further)
    write_basics(workspace)
    result, arm = written.result, read_valid(workspace, _ARM, ArmSpec, _ARM).value
    rules = write_rules(workspace, written, arm.parts, decided)
    result.notes += rules.lines
    if wishes.per_usd is None and budget.currency != "USD":
        rate = f"{budget.per_usd:g} {budget.currency}"
        result.notes.append(f"1 USD is assumed to buy {rate}. --per-usd sets today's rate.")
    for line in [*result.in_words(), ""]:
        say(line)
    if wishes.tasks == 0:
        result.next_steps = [f"Wrote {INVENTORY} and arms/. To mine tasks, drop `--tasks 0`."]
    else:
        _design(workspace, repository, wishes, written, budget, say, rules)
    for line in result.next_steps:
        say(line)
    return result


def agents_of(wishes: Wishes) -> list[tuple[RepoConventions, str]]:
    """Return each agent that the options name, with its model."""
    known, kinds = repo_agents(), [kind.strip() for kind in wishes.agent.split(",")]
    for kind in kinds:
        if kind not in known:
            raise RefusedError(
                f"--agent: pinbench does not know which files {shown(kind)} loads. "
                f"{suggest(kind, known)}"
            )
        if kinds.count(kind) > 1:
            raise RefusedError(f"--agent names {kind} twice. Remove one.")
    models = wishes.model.split(",") if wishes.model else [known[kind].model for kind in kinds]
    if len(models) != len(kinds):
        raise RefusedError("--model must name one model for each agent, with commas between.")
    return [(known[kind], _model(model.strip())) for kind, model in zip(kinds, models, strict=True)]


def _specs_and_models(wishes: Wishes) -> tuple[list[AgentSpec], list[str]]:
    """Return the campaign's agents and models. With several agents, each model names its own."""
    agents = agents_of(wishes)
    specs = [AgentSpec(kind=agent.kind, version=agent.version) for agent, _ in agents]
    return specs, [f"{a.kind}{ON_AGENT}{model}" if agents[1:] else model for a, model in agents]


def _design(
    workspace: Path,
    repository: Repository,
    wishes: Wishes,
    written: WrittenHarness,
    budget: Budget,
    say: Callable[[str], None],
    rules: StudyRules,
) -> None:
    result, agent = written.result, agents_of(wishes)[0][0]
    spec = read_valid(workspace, _ARM, ArmSpec, _ARM).value
    arm = Prescriber(WITH, spec, written.files, written_for=agent)
    kept, today = _kept_campaign(workspace), repository.tree(result.revision)
    executions = Outputs.of(workspace, CAMPAIGN).executions()
    provider = PackageChooser(
        arm.prescriptions(today),
        kept.commands_not_needed if kept else [],
        written.files,
        today,
        {run.record.scenario for each in executions[-1:] for run in each.runs.values()},
    )
    asked = written.ledger.asked_to_commit
    ends_with_commit = tasks_to_ask(workspace, asked, is_wanted=rules.are_about_commits)
    earlier = {path.name for path in workspace.glob("scenarios/*/")}
    mined = mine_commits(
        repository.path,
        workspace,
        last=wishes.last,
        test=wishes.test,
        image=wishes.image,
        dockerfile=wishes.dockerfile,
        most=wishes.tasks or (None if wishes.last else _TASKS),
        fill=wishes.fill,
        say=say,
        texts=wishes.texts,
        programs=written.toolchain,
        provider=provider,
        ends_with_commit=ends_with_commit,
    )
    for line in [*mined.lines(), ""]:
        say(line)
    if not mined.scenarios:
        raise PinbenchError(f"No commit became a task, so there is no campaign. {mined.why_none()}")
    result.scenarios, toolchain = list(mined.scenarios), {**written.toolchain, **mined.toolchain}
    file = workspace / _PINS
    if kept is None:
        file.unlink(missing_ok=True)
    specs, models = _specs_and_models(wishes)
    lines = write_design(
        workspace,
        scenarios=result.scenarios,
        arms=result.arms,
        agents=specs,
        models=models,
        budget=budget,
        toolchain=toolchain,
        image=mined.image,
        earlier=earlier,
        doubtful=[
            each.scenario
            for each in mined.commits
            if each.scenario and any(flag.kind != "stale" for flag in each.flags)
        ],
    )
    text_digest = (written.ledger.campaign or "") if kept else digest(file.read_text("utf-8"))
    new = [task for task in result.scenarios if task not in asked and ends_with_commit(task)]
    done = {"finished": True, "campaign": text_digest, "asked_to_commit": [*asked, *new]}
    done["repository"] = os.path.relpath(repository.path, workspace.resolve())
    write_record(workspace / LEDGER, written.ledger.model_copy(update=done))
    if kept and mined.image and mined.image != kept.image:
        lines.insert(0, f"{_PINS} lacks `image: {mined.image}`. A new image repeats every run.")
    if new:
        lines.insert(0, "The harness has rules about commits, so every arm is asked to commit.")
    kept = kept and _kept_campaign(workspace)
    result.next_steps = [*(_unmet(kept, result, models, budget, toolchain) if kept else ()), *lines]
    if file.with_suffix(".lock.json").exists():
        result.next_steps.append("If anything changed, first accept it with the command `pin`.")
    if provider.prescriptions:
        result.next_steps += _missing_commands(workspace, arm, result.scenarios)


def _missing_commands(workspace: Path, arm: Prescriber, tasks: Sequence[str]) -> list[str]:
    """Say now, not only when runs are refused, if a task's sandbox lacks a prescribed command."""
    spec: CampaignSpec = read_valid(workspace, _PINS, CampaignSpec, _PINS).value
    scenarios: dict[str, Scenario] = {}
    for name in tasks:
        if home := WorkspaceFiles(workspace.resolve(), "", Problems()).enter(f"scenarios/{name}"):
            scenario = read_scenario(name, home, home.document("scenario.yaml", ScenarioSpec))
            home.problems.refuse_if_any(f"The task {name}")
            scenarios |= {name: scenario} if scenario else {}
    campaign = Campaign(CAMPAIGN, workspace.absolute(), spec, None, scenarios, {}, {})
    provisioner = Trials(workspace, spec).provisioner(campaign)
    search = Search(spec, provisioner, provisioner.any_sandbox())
    search.look(arm, scenarios.values())
    until = "Until then you can rehearse, but paid runs will not start."
    return [f"\n{search.refusal(CAMPAIGN)}", until] if search.missing else []


def _kept_campaign(workspace: Path) -> CampaignSpec | None:
    """Return the existing campaign if it must not be rewritten: it was edited, or it has runs."""
    if not (workspace / _PINS).exists():
        return None
    text = (workspace / _PINS).read_bytes().decode(errors="replace")
    is_ours = digest(text) == read_ledger(workspace).campaign
    if is_ours and not Outputs.of(workspace, CAMPAIGN).executions():
        return None
    spec: CampaignSpec = read_valid(workspace, _PINS, CampaignSpec, _PINS).value
    return spec


def _unmet(
    kept: CampaignSpec,
    result: InitResult,
    models: Sequence[str],
    budget: Budget,
    toolchain: Mapping[str, str],
) -> Iterator[str]:
    """Yield a message for each option or finding that the existing campaign does not follow."""
    tasks = kept.study.tasks if kept.study else kept.scenarios
    lacking = {
        "models": [model for model in models if model not in kept.models],
        "arms": [arm for arm in result.arms if arm not in kept.arms],
        "toolchain": [name for name in toolchain if name not in kept.toolchain],
        "study.tasks" if kept.study else "scenarios": [
            task for task in result.scenarios if task not in tasks
        ],
    }
    for key, names in lacking.items():
        if names:
            yield f"{_PINS} lacks {some(names)} under `{key}`. Change it there."
    if kept.checks_from is None:
        yield f"For a verdict on each rule, add `checks_from: {RULES}` to {_PINS}."
    if others := [task for task in tasks if task not in result.scenarios]:
        yield f"Not mined this time, so their seeds are as they were: {some(others)}."
    if kept.budget.model_copy(update={"warn": None}) != budget:
        has = f"{kept.budget.ceiling:g} {kept.budget.currency} at {kept.budget.per_usd:g} for 1 USD"
        yield f"{_PINS} keeps its `budget` of {has}. Change it there, or with `study --budget`."


def _revision(workspace: Path, repository: Repository, name: str | None) -> Revision:
    commit, notes = repository.resolve(name or "HEAD"), []
    paid_for = Outputs.of(workspace, CAMPAIGN).executions() and read_ledger(workspace).revision
    if name is None and paid_for and paid_for != commit:
        if not repository.has(paid_for):
            raise RefusedError(
                f"Runs were made with the harness of {paid_for[:9]}, and {repository.path} no "
                "longer has that commit. Name one with --revision. If its harness differs, "
                "those runs are made again."
            )
        commit = paid_for
        notes.append(
            f"The harness stays at {commit[:9]}, which the runs so far had. "
            "--revision HEAD takes today's, and if that differs they are made again."
        )
    tree = repository.tree(commit)
    root = repository.work_tree
    if root and (paths := differing(root, tree, harness_paths(tree))):
        notes.append(f"The work tree differs in {some(paths)}. The arm has the commit's files.")
    return Revision(repository.name, commit, tree, notes)


def budget_of(wishes: Wishes) -> Budget:
    currency = wishes.currency.upper()
    if not re.fullmatch("[A-Z]{3}", currency):
        raise RefusedError(
            f"--currency: {shown(wishes.currency)} is not a currency code. Write one like EUR."
        )
    if wishes.budget is None and wishes.tasks != 0:
        raise RefusedError("Say what the paid runs may cost in all, as in: --budget 150")
    for option, value in (("--budget", wishes.budget), ("--per-usd", wishes.per_usd)):
        if value is not None and not (math.isfinite(value) and value > 0):
            raise RefusedError(f"{option} must be a number above 0.")
    rate = wishes.per_usd or _ASSUMED_RATES.get(currency)
    if rate is None:
        raise RefusedError(f"Say with --per-usd how many {currency} one USD buys.")
    if currency == "USD" and rate != 1:
        raise RefusedError("--per-usd needs a --currency other than USD.")
    return Budget(currency=currency, per_usd=rate, ceiling=wishes.budget or 1)


def _model(model: str) -> str:
    try:
        return TypeAdapter[str](Model).validate_python(model)
    except ValidationError:
        raise RefusedError(f"--model: {shown(model)} is not a model's id.") from None
