"""Scoring a draft before it is kept, by the code and in the sandbox that a campaign uses."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pinbench import places
from pinbench.agents.registry import find_agent
from pinbench.errors import PinbenchError, RefusedError
from pinbench.pinning.equipment import Equipment
from pinbench.pinning.inputs import pin_inputs
from pinbench.pinning.kits import Kits
from pinbench.pinning.lock import CONDA_FORGE, NIX, Lock, lock_path, read_lock, write_lock
from pinbench.pinning.nix import Shell
from pinbench.pinning.resolve import resolve_lock
from pinbench.pinning.roles import kind_of, wanted_kits
from pinbench.pinning.toolchain import sandbox_platform
from pinbench.running.bench import Bench
from pinbench.sandbox.protocol import SandboxError
from pinbench.scoring.calibration import tree_of
from pinbench.scoring.derived import Derived
from pinbench.scoring.scores import Suite, SuiteScore
from pinbench.sources.draft import Draft, File
from pinbench.sources.mining.campaign import CAMPAIGN, write_campaign
from pinbench.sources.mining.drafting import PROMPT
from pinbench.sources.shelf import Shelf
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.loaded import Campaign, Scenario
from pinbench.spec.scenario import SuiteSpec
from pinbench.spec.workspace import load_campaign
from pinbench.store.files import remove_tree
from pinbench.store.keys import digest
from pinbench.store.outputs import Outputs


class UnresolvedError(PinbenchError):
    """A draft's packages could not be pinned."""


@dataclass(frozen=True)
class Trial:
    """One draft, pinned."""

    derived: Derived
    scenario: Scenario

    def score(self, spec: SuiteSpec, *, fixed: bool, repeat: int = 0) -> SuiteScore:
        return self._suite(spec).score(self.derived, self._tree(fixed), repeat)

    def log(self, spec: SuiteSpec, *, fixed: bool) -> Path:
        return self.derived.log_path(self._suite(spec).key_on(self._tree(fixed)))

    def kits(self) -> dict[str, Path]:
        """The folders that the agent's sandbox will have besides the project, by their mounts."""
        equipment = self.derived.bench.equipment
        roles = (equipment.toolchain_role, f"scenario/{self.scenario.name}")
        kits = (equipment.kit(role) for role in roles if role in equipment.lock.kits)
        return {kit.mount.target: kit.root for kit in kits}

    def _suite(self, spec: SuiteSpec) -> Suite:
        tests = self.scenario.oracles[spec.name]
        return Suite.of(self.derived, self.scenario.name, spec, tests, is_holdout=False)

    def _tree(self, fixed: bool) -> str:
        return tree_of(self.derived, self.scenario, self.scenario.reference if fixed else ())


class Trials:
    """Scores go to the free campaign's next execution, which thus starts calibrated.

    Several threads may share one, while it holds the lock of that campaign's outputs.
    """

    def __init__(self, workspace: Path, like: CampaignSpec | None, kit_record: Path) -> None:
        self.outputs = Outputs.of(workspace, CAMPAIGN)
        self.stop = threading.Event()
        self._workspace, self._like, self._kit_record = workspace, like, kit_record
        self._execution = self.outputs.current(fresh=True)
        self._kits = Kits(places.cache(), sandbox_platform())
        self._shell = Shell.entered()
        self._guard = threading.Lock()
        self._resolving: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    @contextmanager
    def of(self, draft: Draft, toolchain: Mapping[str, str]) -> Iterator[Trial]:
        """The draft is read back from a workspace of its own, as a campaign would read it."""
        stage = self.outputs.scratch / draft.name
        try:
            Shelf(stage).write(replace(draft, files={**draft.files, PROMPT: File(b"None yet.\n")}))
            write_campaign(stage, [draft.name], toolchain, self._like)
            campaign = load_campaign(stage, CAMPAIGN)
            equipment = self.equipment(campaign)
            agent, scratch = find_agent(campaign.spec.agent.kind), stage / "scratch"
            bench = Bench(
                campaign, agent, equipment, self.outputs, self._execution, scratch, stop=self.stop
            )
            try:
                bench.scoring_sandbox()
            except RefusedError as error:
                # No commit is to blame, and none would fare better.
                raise SandboxError(str(error)) from None
            yield Trial(Derived(bench), campaign.scenarios[draft.name])
        finally:
            remove_tree(stage)

    def equipment(self, campaign: Campaign) -> Equipment:
        """The campaign's kits, at the versions that mining has resolved."""
        try:
            lock = self._lock(campaign)
        except PinbenchError as error:
            raise UnresolvedError(str(error)) from None
        return Equipment(campaign.spec, lock, self._kits, campaign.workspace, self.outputs.folder)

    def _lock(self, campaign: Campaign) -> Lock:
        provider = NIX if self._shell else CONDA_FORGE
        wanted = wanted_kits(campaign, None, self._kits.platform, provider)
        inputs = pin_inputs(campaign, {})
        with self._guard:
            resolving = self._resolving[digest(list(wanted.values()))]
        with resolving:
            paths = [self._kit_record, lock_path(self._workspace, CAMPAIGN)]
            locks = list(filter(None, map(read_lock, paths)))
            known = {role: kit for lock in locks for role, kit in lock.kits.items()}
            old = Lock(format=1, inputs=inputs, kits=known)
            lock = resolve_lock(
                inputs, wanted, self._kits, campaign.workspace, old, shell=self._shell
            )
            self._remember(lock)
        return lock.for_provider(provider)

    def _remember(self, lock: Lock) -> None:
        """So that each distinct request is resolved once, however often mining is started."""
        with self._guard:
            old = read_lock(self._kit_record)
            kits = dict(old.kits) if old else {}
            for role, kit in lock.kits.items():
                if kind_of(role) in ("toolchain", "scenario"):
                    kits[f"known/{digest(kit.request)[:16]}"] = kit
            if old is None or kits != old.kits:
                write_lock(self._kit_record, lock.model_copy(update={"kits": kits}))
