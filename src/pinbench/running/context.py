"""The context that all runs and scores of a build share, and the order in which runs start."""

import secrets
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from pinbench.agents.protocol import Agent
from pinbench.agents.registry import agent_for
from pinbench.errors import StoppedError
from pinbench.pinning.provisioner import KINDS, Provisioner
from pinbench.pinning.resolve import agent_role
from pinbench.sandbox.capture import Guarded
from pinbench.sandbox.protocol import Mount, Sandbox
from pinbench.spec.campaign import ON_AGENT, CampaignSpec, SandboxKind
from pinbench.spec.folder import Folder
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution
from pinbench.store.frozen import Archive
from pinbench.store.observations import Environment, RunRecord
from pinbench.store.outputs import Outputs
from pinbench.store.records import digest, discard


@dataclass
class Context:
    """The pinned campaign, tools and output folders shared by all the work of a build."""

    campaign: Campaign
    agent: Agent
    provisioner: Provisioner
    outputs: Outputs
    execution: Execution
    scratch_root: Path
    preferred_sandbox: SandboxKind | None = None
    """The kind of sandbox that `sandbox: auto` chooses in this build, if the user named one."""
    stop: threading.Event = field(default_factory=threading.Event)
    further_agent: str | None = None
    """The entry of the campaign's `agents` that stands in `agent` here, if one does."""
    _of_agents: dict[str, "Context"] = field(default_factory=dict)
    _frozen: set[str] = field(default_factory=set)
    _archive: Archive = field(default_factory=Archive)
    _guarded: dict[Sandbox, Guarded] = field(default_factory=dict)
    _trees: dict[str, str] = field(default_factory=dict)
    _locks: dict[str, threading.Lock] = field(default_factory=dict)

    def for_model(self, model: str) -> "Context":
        """Return the context with the agent that runs a model. The two share all else."""
        name = self.campaign.spec.further_agent(model)
        if name is None or name == self.further_agent:
            return self
        if name not in self._of_agents:
            campaign = self.campaign.with_agent(name)
            agent = agent_for(campaign.spec.agent)
            own = replace(self, campaign=campaign, agent=agent, further_agent=name)
            own.environment = self.environment
            self._of_agents[name] = own
        return self._of_agents[name]

    @property
    def of_each_agent(self) -> list["Context"]:
        return [self, *(self.for_model(name + ON_AGENT) for name in self.campaign.spec.agents)]

    @property
    def agent_role(self) -> str:
        return agent_role(self.further_agent)

    @property
    def manual_name(self) -> str:
        return self.campaign.spec.agent.manual_name or self.agent.manual_name

    @property
    def agent_name(self) -> str:
        """The agent's kind and exact version."""
        spec, kit = self.campaign.spec.agent, self.provisioner.lock.kits.get(self.agent_role)
        versions = kit.versions(self.environment.platform).values() if kit else [spec.version]
        return f"{spec.kind} {next(iter(versions))}"

    @cached_property
    def environment(self) -> Environment:
        """The kind of sandbox, the toolchain provider and the platform that runs are made on.

        An execution keeps the sandbox that `auto` chose at first. Otherwise a sandbox that failed
        one day, or a report made on another machine, would supersede every run.
        """
        declared = self.campaign.spec.sandbox
        if builds := list(self.execution.builds.values()):
            if declared != "auto":
                return builds[-1].environment.model_copy(update={"sandbox": declared})
            chosen = [build for build in builds if "sandbox" not in build.campaign]
            return (chosen or builds)[-1].environment
        kind = self.scoring_sandbox().kind if declared == "auto" else declared
        provider = self.provisioner.lock.provider
        return Environment(sandbox=kind, provider=provider, platform=self.provisioner.platform)

    def sandbox(self) -> Sandbox:
        """Return the sandbox that agents run in."""
        return self.provisioner.sandbox([self.environment.sandbox])

    def scoring_sandbox(self) -> Sandbox:
        """Return the sandbox used for scoring. Scores do not depend on which kind it is."""
        declared = self.campaign.spec.sandbox
        chosen = self.preferred_sandbox if declared == "auto" else declared
        kinds: Sequence[SandboxKind] = [chosen] if chosen else KINDS
        sandbox = self.provisioner.sandbox(kinds)
        return self._guarded.setdefault(sandbox, Guarded(sandbox))

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise StoppedError("Stopped.")

    def exclusively(self, key: str) -> threading.Lock:
        """Return the lock for a key, so that two threads never compute the same thing."""
        return self._locks.setdefault(key, threading.Lock())

    @contextmanager
    def scratch(self, *, made: bool = True) -> Iterator[Path]:
        """Yield a temporary folder. Its name is random, since an agent can see the path.

        With `made=False` only the path is chosen, and whoever writes there creates it.
        """
        folder = self.scratch_root / f"tmp{secrets.token_hex(8)}"
        if made:
            folder.mkdir(mode=0o700, parents=True)
        try:
            yield folder
        finally:
            discard(folder, self.scratch_root)

    def frozen(self, folder: Folder) -> Folder:
        """Return a verified copy of an input folder, safe from edits made during the build."""
        key = folder.digest
        copy = self.scratch_root / key
        with self.exclusively(key):
            if key not in self._frozen:
                folder.copy_to(copy)
                self._frozen.add(key)
        return replace(folder, root=copy)

    def kept_build(self, key: str) -> Path | None:
        """Return where to keep a snapshot's build for its next scoring. Most are scored once."""
        return None

    def compiler_cache(self, kits: Sequence[Mount]) -> Path | None:
        """Return a folder for scorings with these kits to share. An agent's code gets none."""
        return None

    def archived(self, folder: Folder) -> Folder:
        """Like `frozen` but far quicker, for an input that is read or copied and never mounted."""
        return self._archive.freeze(folder, self.scratch_root)

    def freeze(self, scenarios: Collection[str]) -> None:
        """Copy every input that these scenarios' runs and scores will read, before they start."""
        campaign = self.campaign
        folders = [campaign.agent_files] if campaign.agent_files else []
        folders += campaign.further_files.values()
        folders += [arm.files for arm in campaign.arms.values() if arm.spec.setup]
        folders += [arm.overlay for arm in campaign.arms.values() if arm.overlay]
        folders += [scorer.files for scorer in campaign.scorers.values()]
        for scenario in map(campaign.scenarios.__getitem__, scenarios):
            self.archived(scenario.seed)
            folders += [*scenario.reference, *scenario.oracles.values()]
            folders += [*scenario.script_folders.values(), *scenario.holdout.values()]
            folders += scenario.services.values()
        for folder in folders:
            self.frozen(folder)

    def tree_of(self, layers: Sequence[Folder], exclude: Sequence[str]) -> str:
        """Store folders, each laid over the one before, as a snapshot. Return its git tree id."""
        key = digest([[layer.digest for layer in layers], exclude])
        with self.exclusively(key):
            if key not in self._trees:
                for layer in layers:
                    # The original of a layer that is frozen as files may have been edited since.
                    self.archived(self.frozen(layer) if layer.digest in self._frozen else layer)
                write = partial(self._archive.store, layers, exclude)
                self._trees[key] = self.execution.snapshots.store(write)
            return self._trees[key]


@dataclass(frozen=True)
class Cell:
    """The scenario, arm, model and repetition that identify one run of a campaign."""

    scenario: str
    arm: str
    model: str
    repetition: int

    @classmethod
    def of(cls, run: RunRecord) -> "Cell":
        return cls(run.scenario, run.arm, run.model, run.repetition)

    @classmethod
    def parse(cls, text: str) -> "Cell":
        """Read a cell as `str` writes it. Only a model's name may hold a slash."""
        scenario, arm, rest = text.split("/", 2)
        model, _, repetition = rest.rpartition("/")
        return cls(scenario, arm, model, int(repetition))

    @property
    def set_of_arms(self) -> tuple[str, str, int]:
        """The scenario, model and repetition, which a run shares with those it is compared with."""
        return self.scenario, self.model, self.repetition

    def __str__(self) -> str:
        return f"{self.scenario}/{self.arm}/{self.model}/{self.repetition}"


def ordered_cells(
    spec: CampaignSpec, arms_for: Callable[[str], list[str]] | None = None
) -> list[Cell]:
    """List a campaign's runs in starting order: by repetition, one set of arms after another.

    The seed shuffles the sets, and each scenario's arms. The arms then rotate, so that over the
    repetitions each takes every place equally often. More repetitions only lengthen the list.
    """
    groups = [
        (
            scenario,
            model,
            arms_for(scenario) if arms_for else spec.arms,
            spec.repetitions_of(scenario),
        )
        for model in spec.models
        for scenario in spec.scenarios
    ] + [
        (scenario, part.model, part.arms, part.repetitions)
        for part in spec.slices
        for scenario in part.scenarios
    ]

    def lot(*names: object) -> str:
        # Unlike `random`, a hash gives the same order in every version of Python.
        return digest([spec.order_seed, *names])

    cells = []
    for repetition in range(1, max(group[3] for group in groups) + 1):
        sets = {lot(repetition, *group[:2]): group for group in groups if repetition <= group[3]}
        for _, (scenario, model, arms, _) in sorted(sets.items()):
            rounds, turn = divmod(repetition - 1, len(arms))
            drawn = [arm for _, arm in sorted((lot(scenario, model, rounds, a), a) for a in arms)]
            cells += [Cell(scenario, arm, model, repetition) for arm in drawn[turn:] + drawn[:turn]]
    return cells
