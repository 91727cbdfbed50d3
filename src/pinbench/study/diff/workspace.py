"""Writing the ordinary campaign that compares two harnesses: its arms, tasks and pins.

Each pair of harnesses has a campaign of its own, and so its own ceiling and its own report.
"""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinbench.drafts.draft import (
    File,
    as_block,
    as_yaml,
    read_valid,
    replace_folder,
    write_campaign,
)
from pinbench.drafts.repository import SETTINGS_FOLDER, Repository
from pinbench.errors import PinbenchError, count, listing
from pinbench.harness.arms import WITH, digests, patterns_of
from pinbench.harness.detect import for_agents
from pinbench.harness.inventory import Revision, write_inventory
from pinbench.harness.inventory_file import LEDGER, read_ledger
from pinbench.harness.items import Pricing
from pinbench.harness.rules import data_folder
from pinbench.mining.change import Change
from pinbench.mining.frameworks import OwnCommand
from pinbench.mining.miner import Miner
from pinbench.mining.prescribed.checking import PackageChooser, Prescriber
from pinbench.mining.search import search
from pinbench.mining.trials import CAMPAIGN, RECORDS, campaign_text
from pinbench.pinning.lock import lock_path
from pinbench.sandbox.bubblewrap import refuse_if_visible
from pinbench.spec.agent_text import DOCUMENTS
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.checks import ProjectRule
from pinbench.spec.read_scenario import BOOK
from pinbench.spec.rules_file import RulesFile
from pinbench.store.outputs import Outputs
from pinbench.store.records import digest, write_atomically, write_record
from pinbench.study.arising import applies
from pinbench.study.diff.changes import Side
from pinbench.study.diff.settings import PINS, SETTINGS, DiffSettings, SettingsFolder

KNOWN_KITS = f"{RECORDS}/kits.json"
"""The versions that mining resolved. The settings folder keeps a copy as its pins."""

_PASSED_ON = {"agent", "budget", "caps", "repetitions", "commands_not_needed", "sandbox"}
_PASSED_ON |= {"provider", "prices", "local"}
_FEWEST_REPEATS = 2
_TASKS = f"`tasks` in {SETTINGS_FOLDER}/{SETTINGS}"


def workspace_for(repository: Repository, remote: str | None = None) -> Path:
    """Return the folder of a repository's comparisons. Those shared through a remote lie apart."""
    name = f"diff-{digest(remote)[:8]}" if remote else "diff"
    return data_folder(repository.work_tree or repository.path) / name


@dataclass(frozen=True)
class HarnessArm:
    """One revision of a harness as an arm, before it is written."""

    side: Side
    spec: ArmSpec
    files: Mapping[str, File]
    programs: Mapping[str, str]
    """The conda-forge packages that its hooks need."""

    @classmethod
    def of(cls, side: Side, pricing: Pricing) -> "HarnessArm":
        """Make the arm that `init --from-repo` would make of this revision."""
        if not side.found.files:
            return cls(side, ArmSpec(format=1, role="harness"), {}, {})
        with tempfile.TemporaryDirectory(prefix="pinbench-") as folder:
            revision = Revision("the repository", side.commit or "work tree", side.tree)
            written = write_inventory(Path(folder), revision, side.agent, pricing)
            spec = read_valid(Path(folder), f"arms/{WITH}/arm.yaml", ArmSpec, "The arm").value
        return cls(side, spec, dict(written.files), written.toolchain)

    def differs_from(self, other: "HarnessArm") -> bool:
        mine, theirs = ((each.files, each.spec.mcp, each.spec.harness) for each in (self, other))
        return mine != theirs

    def folder(self, role: str, deleted: Sequence[str] = ()) -> dict[str, File]:
        """Return the arm's files. It takes its own documents, and `deleted`, out of each seed.

        So the seeds depend on neither harness, and the base's runs can be reused.
        """
        strips = patterns_of(sorted(p for p in {*self.files, *deleted} if not for_agents(p)))
        spec = self.spec.model_copy(update={"role": role, "strips": strips})
        files = {f"files/{path}": file for path, file in self.files.items()}
        return {"arm.yaml": File(as_yaml(spec).encode()), **files}


def tools_for(arms: Sequence[HarnessArm], not_needed: Sequence[str] = ()) -> PackageChooser:
    """Return the chooser of the tools that any of these arms prescribes. Every arm gets them."""
    prescriptions = [
        each
        for arm in arms
        for each in Prescriber(WITH, arm.spec, arm.files, written_for=arm.side.agent).prescriptions(
            arm.side.tree
        )
    ]
    files: dict[str, File] = {}
    for path, file in (each for arm in arms for each in arm.files.items()):
        # A line that tells a task's fix is withheld from both arms, whichever of them has it.
        other = files.get(path, file)
        is_both = other != file and path.endswith(DOCUMENTS) and other.kind == file.kind == "file"
        files[path] = File(b"\n".join([other.content, file.content])) if is_both else file
    return PackageChooser(prescriptions, not_needed, files, arms[-1].side.tree)


def write_arms(workspace: Path, old: HarnessArm, new: HarnessArm) -> tuple[str, str]:
    """Write the two arms, each named after its content, and return their names."""
    deleted = [path for path in old.files if path not in new.side.tree]
    folders = {"old": old.folder("baseline"), "new": new.folder("harness", deleted)}
    marks = {f"{side}-{mark[:8]}": mark for side, mark in digests(folders).items()}
    for name, files in zip(marks, folders.values(), strict=True):
        replace_folder(workspace / "arms" / name, files, workspace / "arms")
    # A build looks for prescribed commands only in what the agent loads of the arms listed there.
    ledger = read_ledger(workspace)
    write_record(workspace / LEDGER, ledger.model_copy(update={"arms": ledger.arms | marks}))
    first, second = marks
    return first, second


def choose_tasks(
    repository: Repository, settings: DiffSettings, changed: Sequence[ProjectRule]
) -> list[str]:
    """Choose the tasks in whose real commits most of the changed rules arise. No run is read."""

    def arising(task: str) -> int:
        commit = repository.commit(_commit_of(repository, task))
        paths = Change(*map(repository.tree, (commit.parent or commit.id, commit.id))).paths
        return sum(applies(check, list(paths)) for check in changed)

    ranked = sorted(settings.tasks, key=arising, reverse=True)
    return sorted(ranked[: settings.tasks_in_a_diff])


def _commit_of(repository: Repository, task: str) -> str:
    try:
        commit = repository.resolve(task.rpartition("-")[2])
    except PinbenchError:
        commit = None
    if commit is None or repository.commit(commit).parent is None:
        raise PinbenchError(
            f"The repository lacks the commit of the task {task}, or its parent. If the clone is "
            f"shallow: git fetch --unshallow. Or take it off {_TASKS}."
        )
    return commit


def rebuild_tasks(
    workspace: Path,
    repository: Repository,
    folder: SettingsFolder,
    campaign: CampaignSpec,
    tools: PackageChooser,
    say: Callable[[str], None],
) -> None:
    """Mine a campaign's tasks again from their commits, with the committed prompts and pins."""
    settings, tasks = folder.settings, campaign.scenarios
    assert settings, "a comparison has settings"
    refuse_if_visible(repository.path, "The repository")
    for name, path in ((BOOK, BOOK), (PINS, KNOWN_KITS)):
        if name in folder.texts:
            write_atomically(workspace / path, folder.texts[name].encode(), durable=False)
    # Mining takes its toolchain and its sandbox from this campaign.
    write_campaign(workspace, CAMPAIGN, campaign_text(tasks, campaign.toolchain, campaign))
    source = Repository(repository.path)
    if settings.mined_at and source.has(settings.mined_at):
        source.head = settings.mined_at
    # A clone's folder may have any name, and a task's name is part of its runs' keys.
    source.name = tasks[0].rpartition("-")[0]
    command = None if settings.test is None else OwnCommand.read(settings.test)
    miner = Miner(source, workspace, command, _FEWEST_REPEATS, None, tools, {})
    miner.known = folder.known_tasks
    # Each pair of harnesses has its own lines that tell a fix, whatever earlier runs went without.
    vars(miner.finisher)["with_runs"] = set()
    commits = [source.commit(_commit_of(source, task)) for task in tasks]
    say(f"Making {count(len(tasks), 'task')} from the repository's commits, which is free.")
    progress = (lambda _: None) if miner.known.keys() >= set(tasks) else say
    with miner.trials.outputs.locked():
        outcomes, _ = search(miner, commits, None, os.cpu_count() or 1, progress)
        if not miner.edited:
            outcomes, _ = miner.finisher.finish(outcomes, miner.change_of, lambda _: False)
    lost = [f"{o.commit[:9]}: {o.reason}. {o.detail[:300]}" for o in outcomes if not o.scenario]
    if problems := [*lost, *miner.edited]:
        fix = f"Try again, or take each off {_TASKS}."
        raise PinbenchError(listing("These tasks could not be made again:", problems, fix))


def campaign_for(
    name: str,
    settings: DiffSettings,
    tasks: Sequence[str],
    arms: Sequence[str],
    programs: Mapping[str, str],
) -> CampaignSpec:
    fields: dict[str, Any] = {key: getattr(settings, key) for key in _PASSED_ON}
    return CampaignSpec(
        format=1,
        models=[settings.model],
        scenarios=list(tasks),
        arms=list(arms),
        toolchain={**programs, **settings.toolchain},
        checks_from=f"rules/{name}.yaml",
        margins={"M-Q1": 0.1, "M-K1": 0.1},
        wanted_effect=0.1,
        **fields,
    )


def write_comparison(
    workspace: Path, name: str, campaign: CampaignSpec, checks: Sequence[ProjectRule]
) -> None:
    """Write the campaign and its checks, and give it the versions to start its lock from."""
    rules = RulesFile(format=1, checks=list(checks)).model_dump(mode="json", exclude_defaults=True)
    write_atomically(workspace / "rules" / f"{name}.yaml", as_block(rules).encode(), durable=False)
    heading = f"# Written by `pinbench diff` from {SETTINGS_FOLDER}/{SETTINGS}. Edit that file.\n"
    write_campaign(workspace, name, heading + as_yaml(campaign))
    lock = lock_path(workspace, name)
    reported = Outputs.of(workspace, name).current().folder / "pins.lock.json"
    for known in (reported, workspace / KNOWN_KITS):
        if known.is_file() and not lock.exists():
            write_atomically(lock, known.read_bytes())
