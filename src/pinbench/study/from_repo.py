"""`pinbench init --from-repo`: from a repository to a campaign that tests its harness."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from pinbench.agents.registry import repo_agents
from pinbench.drafts.repository import Repository
from pinbench.errors import PinbenchError, RefusedError, some
from pinbench.harness.arms import WITH
from pinbench.harness.detect import differing, harness_paths
from pinbench.harness.inventory import InitResult, Revision, Stock, take_stock
from pinbench.harness.inventory_file import INVENTORY, LEDGER, read_ledger
from pinbench.harness.items import Pricing
from pinbench.mining.mine import KIT_RECORD, mine_commits
from pinbench.mining.prescribed.checking import PackageChooser, Prescriber, Search
from pinbench.mining.prompts import read_texts
from pinbench.mining.trials import Trials
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import AgentSpec, Budget, CampaignSpec, Model
from pinbench.spec.loaded import Campaign, Scenario
from pinbench.spec.problems import Located, Problems, shown, suggest
from pinbench.spec.read_scenario import read_scenario
from pinbench.spec.scenario import ScenarioSpec
from pinbench.spec.workspace import write_basics
from pinbench.spec.workspace_files import WorkspaceFiles
from pinbench.store.outputs import Outputs
from pinbench.store.records import digest, write_record
from pinbench.study.design import CAMPAIGN, write_design

ASSUMED_RATES = {"USD": 1.0, "EUR": 0.9}


@dataclass(frozen=True)
class Wishes:
    """The command's options."""

    budget: float | None = None
    currency: str = "USD"
    per_usd: float | None = None
    agent: str = "claude-code"
    model: str | None = None
    revision: str | None = None
    """By default HEAD, until a run has been paid for with the harness of another commit."""
    last: int = 100
    test: str | None = None
    texts: Path | None = None
    tasks: int | None = None
    """The most to mine. 0 stops after the inventory and the arms."""


def init_from_repo(
    workspace: Path, path: Path, wishes: Wishes, say: Callable[[str], None]
) -> InitResult:
    """Write the inventory, the arms, the tasks and the campaign. `say` gets all of it in words."""
    known = repo_agents()
    if wishes.agent not in known:
        raise RefusedError(
            f"--agent: what {shown(wishes.agent)} loads from a repository is not known. "
            f"{suggest(wishes.agent, known)}"
        )
    conventions, budget = known[wishes.agent], _budget(wishes)
    model = _model(wishes.model or conventions.model)
    agent = AgentSpec(kind=conventions.kind, version=conventions.version)
    repository = Repository(path)
    repository.check_workspace(workspace)
    if wishes.texts:
        read_texts(wishes.texts)
    kept = _kept_campaign(workspace)
    if kept and kept.agent.kind in known.keys() - {agent.kind}:
        raise RefusedError(
            f"pins/{CAMPAIGN}.yaml is for {kept.agent.kind}, and the arms fit one agent. "
            f"Add --agent {kept.agent.kind}, or name another folder."
        )
    revision = _revision(workspace, repository, wishes.revision)
    stock = take_stock(workspace, revision, conventions, Pricing(model, budget))
    write_basics(workspace)
    account = stock.account
    if wishes.per_usd is None and budget.currency != "USD":
        rate = f"{budget.per_usd:g} {budget.currency}"
        account.notes.append(f"1 USD is assumed to buy {rate}. --per-usd sets today's rate.")
    for line in [*account.in_words(), ""]:
        say(line)
    if wishes.tasks == 0:
        account.next_steps = [f"Wrote {INVENTORY} and arms/. To mine tasks, drop `--tasks 0`."]
    else:
        _design(workspace, repository, wishes, stock, (agent, model, budget), say)
    for line in account.next_steps:
        say(line)
    return account


def _design(
    workspace: Path,
    repository: Repository,
    wishes: Wishes,
    stock: Stock,
    settings: tuple[AgentSpec, str, Budget],
    say: Callable[[str], None],
) -> None:
    spec = _document(workspace, f"arms/{WITH}/arm.yaml", ArmSpec).value
    arm = Prescriber(WITH, spec, stock.files, written_for=repo_agents()[wishes.agent])
    kept, today = _kept_campaign(workspace), repository.tree(stock.account.revision)
    executions = Outputs.of(workspace, CAMPAIGN).executions()
    provider = PackageChooser(
        arm.prescriptions(today),
        kept.commands_not_needed if kept else [],
        stock.files,
        today,
        {run.record.scenario for each in executions[-1:] for run in each.runs.values()},
    )
    mined = mine_commits(
        repository.path,
        workspace,
        last=wishes.last,
        test=wishes.test,
        most=wishes.tasks,
        say=say,
        texts=wishes.texts,
        harness=stock.files,
        programs=stock.toolchain,
        provider=provider,
    )
    for line in [*mined.lines(), ""]:
        say(line)
    if not mined.scenarios:
        raise PinbenchError(
            "No commit became a task, so there is no campaign. The reasons are above.\n"
            "Look further back with --last, or say with --test how the tests are run."
        )
    account, (agent, model, budget) = stock.account, settings
    account.scenarios, toolchain = list(mined.scenarios), {**stock.toolchain, **mined.toolchain}
    file = workspace / "pins" / f"{CAMPAIGN}.yaml"
    if kept is None:
        file.unlink(missing_ok=True)
    lines = write_design(
        workspace,
        scenarios=account.scenarios,
        arms=account.arms,
        agent=agent,
        model=model,
        budget=budget,
        toolchain=toolchain,
        doubtful=[
            each.scenario
            for each in mined.commits
            if each.scenario and any(flag.kind != "stale" for flag in each.flags)
        ],
    )
    written = (stock.ledger.campaign or "") if kept else digest(file.read_text("utf-8"))
    ledger = stock.ledger.model_copy(update={"finished": True, "campaign": written})
    write_record(workspace / LEDGER, ledger)
    account.next_steps = [*(_unmet(kept, account, budget, toolchain) if kept else ()), *lines]
    if file.with_suffix(".lock.json").exists():
        account.next_steps.append("If anything changed, first accept it with the task `pin`.")
    if provider.prescriptions:
        _check_commands(workspace, arm, account.scenarios)


def _check_commands(workspace: Path, arm: Prescriber, tasks: Sequence[str]) -> None:
    """On every task, so that a study does not stop at a later stage for this."""
    spec: CampaignSpec = _document(workspace, f"pins/{CAMPAIGN}.yaml", CampaignSpec).value
    scenarios: dict[str, Scenario] = {}
    for name in tasks:
        if home := WorkspaceFiles(workspace.resolve(), "", Problems()).enter(f"scenarios/{name}"):
            scenario = read_scenario(name, home, home.document("scenario.yaml", ScenarioSpec))
            home.problems.refuse_if_any(f"The task {name}")
            scenarios |= {name: scenario} if scenario else {}
    campaign = Campaign(CAMPAIGN, workspace.absolute(), spec, None, scenarios, {}, {})
    provisioner = Trials(workspace, spec, workspace / KIT_RECORD).provisioner(campaign)
    search = Search(spec, provisioner, provisioner.any_sandbox())
    search.look(arm, scenarios.values())
    if search.missing:
        again = "Then run this command again. It keeps the tasks that it has mined."
        raise RefusedError(f"{search.refusal(CAMPAIGN)}\n{again}")


def _document(workspace: Path, name: str, model: type[BaseModel]) -> Located:
    home = WorkspaceFiles(workspace.resolve(), "", Problems())
    document = home.document(name, model)
    home.problems.refuse_if_any(name)
    return document


def _kept_campaign(workspace: Path) -> CampaignSpec | None:
    """The campaign, if it must stay as it is: it was edited, or runs may have been paid for."""
    name = f"pins/{CAMPAIGN}.yaml"
    if not (workspace / name).exists():
        return None
    text = (workspace / name).read_bytes().decode(errors="replace")
    is_ours = digest(text) == read_ledger(workspace).campaign
    if is_ours and not Outputs.of(workspace, CAMPAIGN).executions():
        return None
    spec: CampaignSpec = _document(workspace, name, CampaignSpec).value
    return spec


def _unmet(
    kept: CampaignSpec, account: InitResult, budget: Budget, toolchain: Mapping[str, str]
) -> Iterator[str]:
    """Each option or finding that a kept campaign does not follow."""
    tasks = kept.study.tasks if kept.study else kept.scenarios
    lacking = {
        "models": [account.model] if account.model not in kept.models else [],
        "arms": [arm for arm in account.arms if arm not in kept.arms],
        "toolchain": [name for name in toolchain if name not in kept.toolchain],
        "study.tasks" if kept.study else "scenarios": [
            task for task in account.scenarios if task not in tasks
        ],
    }
    for key, names in lacking.items():
        if names:
            yield f"pins/{CAMPAIGN}.yaml lacks {some(names)} under `{key}`. Change it there."
    if others := [task for task in tasks if task not in account.scenarios]:
        yield f"Not mined this time, so their seeds are as they were: {some(others)}."
    if kept.budget.model_copy(update={"warn": None}) != budget:
        has = f"{kept.budget.ceiling:g} {kept.budget.currency} at {kept.budget.per_usd:g} for 1 USD"
        yield f"pins/{CAMPAIGN}.yaml keeps its `budget` of {has}. Change it there."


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


def _budget(wishes: Wishes) -> Budget:
    currency = wishes.currency.upper()
    if not re.fullmatch("[A-Z]{3}", currency):
        raise RefusedError(f"--currency: {shown(wishes.currency)} is no code. Write one like EUR.")
    if wishes.budget is None and wishes.tasks != 0:
        raise RefusedError("Say what the paid runs may cost in all, as in: --budget 150")
    for option, value in (("--budget", wishes.budget), ("--per-usd", wishes.per_usd)):
        if value is not None and not (math.isfinite(value) and value > 0):
            raise RefusedError(f"{option} must be a number above 0.")
    rate = wishes.per_usd or ASSUMED_RATES.get(currency)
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
