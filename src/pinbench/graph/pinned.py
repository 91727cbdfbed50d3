"""Reads a campaign and compares it with its lock file, which is the first step of every build."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pinbench import places
from pinbench.agents.protocol import Agent
from pinbench.agents.registry import agent_for, conventions_of
from pinbench.errors import PinbenchError, RefusedError, count, listing
from pinbench.pinning.inputs import (
    Difference,
    differences,
    from_nix,
    held_out,
    pin_holdouts,
    pin_inputs,
    requested,
    resolved,
)
from pinbench.pinning.kits import Kits
from pinbench.pinning.lock import (
    CONDA_FORGE,
    NIX,
    Inputs,
    Lock,
    lock_path,
    read_lock,
    toolchain_role,
    write_lock,
)
from pinbench.pinning.provisioner import Provisioner
from pinbench.pinning.resolve import lacks_platform, resolve_lock, wanted_kits
from pinbench.pinning.toolchain import Shell
from pinbench.pinning.tools import sandbox_platform
from pinbench.relay.prices import Prices, pinned_price
from pinbench.report.forecast import difference_lines
from pinbench.running.preflight import campaign_problems, keys_of_agent, models_of
from pinbench.sandbox.bubblewrap import refuse_if_visible
from pinbench.spec.campaign import CampaignSpec, is_scripted
from pinbench.spec.loaded import Campaign
from pinbench.spec.read_scenario import load_holdout
from pinbench.spec.workspace import choose_campaign, load_campaign, locate
from pinbench.store.execution import Execution
from pinbench.store.outputs import Outputs


@dataclass
class Pinning:
    """A valid campaign and its agent, with the means to check or write its lock file."""

    campaign: Campaign
    agent: Agent

    def __post_init__(self) -> None:
        campaign, spec = self.campaign, self.campaign.spec
        prices = {m: None if is_scripted(m) else pinned_price(spec, m) for m in models_of(spec)}
        self.kits = Kits(places.cache(), sandbox_platform())
        self.path = lock_path(campaign.workspace, campaign.name)
        self._shown = self.path.relative_to(campaign.workspace)
        self._inputs = pin_inputs(campaign, prices)
        self._holdouts = pin_holdouts(campaign)
        self._shell = Shell.entered()
        self._offered = NIX if self._shell else CONDA_FORGE
        self.follow(Outputs.of(campaign.workspace, campaign.name).current())

    def follow(self, execution: Execution) -> None:
        """Use the toolchain provider (conda-forge or Nix) that an execution began with.

        Otherwise entering or leaving `nix develop` would supersede every run.
        """
        self.provider = self._offered
        # Damage is reported by whatever goes on to read the execution.
        with suppress(PinbenchError):
            if builds := list(execution.builds.values()):
                self.provider = NIX if builds[0].environment.provider == NIX else CONDA_FORGE
        agent = self.agent.kit(self.campaign.spec.agent)
        further = {n: agent_for(a).kit(a) for n, a in self.campaign.spec.agents.items()}
        self.wanted = wanted_kits(self.campaign, agent, self.kits.platform, self.provider, further)

    @classmethod
    def read(
        cls, workspace: Path, name: str | None, holdout: Path | None = None, *, anew: bool = False
    ) -> "Pinning":
        """Load a campaign, and refuse one that cannot be run.

        With `anew`, the parts that `ablate` leaves out are chosen again, if there are no runs yet.
        """
        name = choose_campaign(workspace, name)
        regroup = anew and not Outputs.of(workspace, name).executions()
        campaign = load_campaign(workspace, name, regroup=regroup, conventions_of=conventions_of)
        if holdout:
            campaign = _with_holdout(campaign, holdout)
        agents: list[Agent] = []
        problems: list[str] = []
        for further in None, *campaign.spec.agents:
            own = campaign.with_agent(further) if further else campaign
            try:
                agents.append(agent_for(own.spec.agent))
            except RefusedError as error:
                place = locate(workspace, name, *keys_of_agent(further), "kind")
                raise RefusedError(f"{place}: {error}") from None
            problems += campaign_problems(own, agents[-1], further)
        if problems := list(dict.fromkeys(problems)):
            raise RefusedError(listing(f"{name} cannot be run:", problems, "Nothing was run."))
        return cls(campaign, agents[0])

    @property
    def provider_notice(self) -> str | None:
        if self.provider == self._offered:
            return None
        return (
            f"This execution keeps its toolchain from {self.provider}. "
            f"To start one with {self._offered}'s, add fresh=yes."
        )

    def provisioner(
        self, lock: Lock, outputs: Path, spec: CampaignSpec | None = None
    ) -> Provisioner:
        """Return the provisioner of a lock's kits. A rehearsal passes its own `spec`."""
        campaign = self.campaign
        answers = [
            folder.root
            for each in campaign.scenarios.values()
            for folder in (*each.oracles.values(), *each.reference, *each.script_folders.values())
        ]
        spec = spec or campaign.spec
        return Provisioner(spec, lock, self.kits, campaign.workspace, outputs, answers)

    def refuse_mismatch(self, lock: Lock) -> None:
        role = toolchain_role(self.provider)
        # A provider's entry that is missing will be added, but not for a request that has changed.
        kits = lock.for_provider(self.provider).kits if role in lock.kits else lock.kits
        requests = {role: kit.request for role, kit in kits.items()}
        inputs = self._with_list_prices_of(lock)
        found = differences(requested(lock.inputs, requests), requested(inputs, self.wanted))
        pinned = kits[role].nix.get(self.kits.platform) if role in kits else None
        if pinned and (shell := self._shell):
            found += differences(*(from_nix(side.path, side.revision) for side in (pinned, shell)))
        given = self._holdouts.keys() & lock.holdouts.keys()
        sides = (lock.holdouts, self._holdouts)
        found += differences(
            *(held_out({name: side[name] for name in sorted(given)}) for side in sides)
        )
        if found:
            more = " holdout=DIR" if self._holdouts else ""
            command = f"doit pin pins={self.campaign.name}{more}"
            raise RefusedError(
                listing(
                    f"{self._shown} does not match {count(len(found), 'input')}:",
                    self._lines(found),
                    f"{self._line_ends()}Nothing was run. To accept the changes: {command}",
                )
            )

    def _with_list_prices_of(self, lock: Lock) -> Inputs:
        """Return today's inputs with the lock's list prices, which only `pin` updates."""
        spec, models = self.campaign.spec, self._inputs.models
        listed = [m for m in models if not Prices.for_model(spec, m).own(spec.id_of(m))]
        kept = {m: lock.inputs.models[m] for m in listed if m in lock.inputs.models}
        return self._inputs.model_copy(update={"models": models | kept})

    def _line_ends(self) -> str:
        """Return a hint if the lock has CRLF: what converted it has converted the seeds too."""
        if not self.path.is_file() or b"\r\n" not in self.path.read_bytes():
            return ""
        return (
            "The lock has Windows line ends (CRLF), so a checkout may have converted these too.\n"
            "If so, put `* -text` in .gitattributes and check the files out again.\n"
        )

    def existing_lock(self) -> Lock:
        """Return the lock without writing it. Refuse one that is missing or out of date."""
        if (lock := read_lock(self.path)) is None:
            raise RefusedError(f"{self._shown} is missing.")
        self.refuse_mismatch(lock)
        if lacks_platform(lock, self.wanted, self.kits.platform):
            raise RefusedError(f"{self._shown} lacks entries for this machine.")
        return lock.for_provider(self.provider)

    def checked_lock(self, say: Callable[[str], None]) -> Lock:
        """Return the lock, creating it if need be. Refuse one that differs from the files."""
        old = read_lock(self.path)
        if old:
            self.refuse_mismatch(old)
            is_whole = not lacks_platform(old, self.wanted, self.kits.platform)
            if is_whole and self._holdouts.keys() <= old.holdouts.keys():
                return old.for_provider(self.provider)
        inputs = self._with_list_prices_of(old) if old else self._inputs
        lock = self._write(old, self.resolve(old).model_copy(update={"inputs": inputs}))
        say(f"{'Added the missing entries to' if old else 'Created'} {self._shown}.")
        return lock.for_provider(self.provider)

    def pin(self, say: Callable[[str], None], *, update: bool) -> Lock:
        """Update the lock to match the files, and say what that changed."""
        old, platform = read_lock(self.path), self.kits.platform
        lock = self._write(old, self._with_offered(self.resolve(old, update=update), update=update))
        used, found = lock.for_provider(self.provider), []
        if old:
            before = resolved(old.for_provider(self.provider), platform)
            # A provider's first entry changes nothing that was pinned.
            if toolchain_role(self.provider) not in old.kits:
                before = {
                    n: v for n, v in resolved(used, platform).items() if n.startswith("toolchain: ")
                } | before
            found = differences(before, resolved(used, platform))
        if found:
            heading = f"Pinned {count(len(found), 'change')} in {self._shown}:"
            say(listing(heading, self._lines(found), "To see what will run: doit plan"))
        elif old == lock:
            say(f"{self._shown} is up to date.")
        else:
            say(f"{'Updated' if old else 'Created'} {self._shown}.")
        return used

    def resolve(self, old: Lock | None, *, update: bool = False) -> Lock:
        workspace = self.campaign.workspace
        lock = resolve_lock(
            self._inputs, self.wanted, self.kits, workspace, old, shell=self._shell, update=update
        )
        # A hold-out is private, so most builds lack it. They leave its pin alone.
        earlier = old.holdouts if old else {}
        kept = {name: earlier[name] for name in self.campaign.scenarios if name in earlier}
        return lock.model_copy(update={"holdouts": kept | self._holdouts})

    def _with_offered(self, lock: Lock, *, update: bool) -> Lock:
        """Also update this shell's toolchain in the lock, though the execution uses another.

        Otherwise no command could accept a change to it.
        """
        role = toolchain_role(self._offered)
        if self._offered == self.provider or role not in lock.kits:
            return lock
        wanted = {role: self.wanted[toolchain_role(self.provider)]}
        old = lock.model_copy(update={"kits": {role: lock.kits[role]}})
        workspace = self.campaign.workspace
        new = resolve_lock(
            lock.inputs, wanted, self.kits, workspace, old, shell=self._shell, update=update
        )
        return lock.model_copy(update={"kits": lock.kits | new.kits})

    def _write(self, old: Lock | None, lock: Lock) -> Lock:
        if lock != old:
            write_lock(self.path, lock)
        return lock

    def _lines(self, found: list[Difference]) -> list[str]:
        execution = Outputs.of(self.campaign.workspace, self.campaign.name).current()
        return difference_lines(self.campaign, execution, found, self.agent.reads_solution)


def _with_holdout(campaign: Campaign, folder: Path) -> Campaign:
    if campaign.spec.sandbox != "docker":
        refuse_if_visible(folder, "The hold-out", [campaign.workspace])
    scenarios = {
        name: replace(scenario, holdout=load_holdout(folder, scenario))
        for name, scenario in campaign.scenarios.items()
    }
    if not any(scenario.holdout for scenario in scenarios.values()):
        raise RefusedError(
            f"The hold-out {folder} has no folder for {', '.join(scenarios)}. "
            "Name the one that holds SCENARIO/SUITE/."
        )
    return replace(campaign, scenarios=scenarios)


def commands_of_stage(workspace: Path, name: str) -> list[str]:
    """Return the commands for a study's current stage: `campaign`, after `pin` if it is needed.

    It is needed if the stage has added scenarios or arms. Any other change is refused: a file that
    was edited while a stage ran would be accepted unasked, and its runs paid for again.
    """
    pinning = Pinning.read(workspace, name)
    campaign, lock = pinning.campaign, read_lock(pinning.path)
    study = campaign.spec.study
    if lock is None or study is None or study.stage == "pilot":
        return ["campaign"]
    scenarios = campaign.scenarios.keys() - (set(study.tasks) - lock.inputs.scenarios.keys())
    arms = {n for n, arm in campaign.arms.items() if n in lock.inputs.arms or not arm.is_ablation}
    if scenarios.issuperset(campaign.scenarios) and arms.issuperset(campaign.arms):
        return ["campaign"]
    before = _restricted(campaign, scenarios, arms, set(lock.inputs.scorers))
    Pinning(before, pinning.agent).refuse_mismatch(lock)
    return ["pin", "campaign"]


def _restricted(
    campaign: Campaign, scenarios: set[str], arms: set[str], scorers: set[str]
) -> Campaign:
    listed = {
        "scenarios": [name for name in campaign.spec.scenarios if name in scenarios],
        "arms": [name for name in campaign.spec.arms if name in arms],
    }
    return replace(
        campaign,
        spec=campaign.spec.model_copy(update=listed),
        scenarios={name: each for name, each in campaign.scenarios.items() if name in scenarios},
        arms={name: each for name, each in campaign.arms.items() if name in arms},
        scorers={name: each for name, each in campaign.scorers.items() if name in scorers},
    )
