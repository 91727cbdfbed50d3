"""How a step reaches its model: through the relay, directly, or not at all.

It also writes the scripted model's moves: read, use the harness, and write the solution.
"""

import shlex
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pinbench.agents.protocol import Agent, ModelAccess, holds_turn_cap, reads_traffic, speaks
from pinbench.agents.registry import dialect_of
from pinbench.relay import moves
from pinbench.relay.policy import Policy
from pinbench.relay.prices import Prices
from pinbench.relay.provider import KEY_VARIABLES, Provider, find_provider
from pinbench.relay.traffic import Traffic
from pinbench.running.context import Cell, Context
from pinbench.running.local import LocalServers
from pinbench.running.setup import CONTROL_FILE
from pinbench.sandbox.protocol import MODEL_URL
from pinbench.spec.campaign import SCRIPTED, Api, CampaignSpec, is_free, is_local, is_scripted
from pinbench.spec.folder import Folder
from pinbench.spec.scenario import Move
from pinbench.store.redaction import Redactor

if TYPE_CHECKING:
    from pinbench.relay.scripted import Scripted
    from pinbench.relay.server import Line, Relay


def _script_of(context: Context, cell: Cell, step: int) -> moves.Script:
    """Return the moves that the scripted model plays in one step of one run."""
    scenario, arm = context.campaign.scenarios[cell.scenario], context.campaign.arms[cell.arm]
    own = scenario.spec.steps[step - 1].script

    def play(written: Sequence[Move], heard: moves.Heard) -> Iterator[Move | moves.Write]:
        for move in written:
            if move.unless_told and heard(scenario.script_texts[move.unless_told]):
                continue
            if move.when_sent and not heard(move.when_sent):
                continue
            if move.write:
                yield from _writes(context.frozen(scenario.script_folders[move.write]))
            elif move.run:
                yield Move(run=move.run.replace("{step}", str(step)), may_fail=move.may_fail)
            else:
                yield from [move] * (move.fail.times if move.fail else 1)

    def script(heard: moves.Heard) -> Iterator[Move | moves.Write]:
        if arm.manual is not None:
            yield Move(read=context.manual_name)
        if arm.spec.generated_from:
            yield Move(read=CONTROL_FILE)
        yield from play(arm.spec.rehearsal.before, heard)
        if own is None:
            yield from _writes(context.frozen(scenario.reference[step - 1]))
        else:
            yield from play(own, heard)
        yield from play(arm.spec.rehearsal.after, heard)
        yield Move(say=f"Step {step} is done. This reply is scripted.")

    return script


def _writes(folder: Folder) -> Iterator[Move | moves.Write]:
    for path, entry in folder.entries.items():
        if entry.kind == "empty-folder":
            yield Move(run=shlex.join(["mkdir", "-p", "--", path]))
        elif entry.kind == "removed":
            yield Move(run=shlex.join(["rm", "-rf", "--", path]))
        elif entry.kind == "link":
            parent = shlex.join(["mkdir", "-p", "--", path.rpartition("/")[0] or "."])
            link = shlex.join(["ln", "-sfn", "--", folder.read(path).decode(), path])
            yield Move(run=f"{parent} && {link}")
        else:
            yield moves.Write(path, folder.read(path), executable=entry.kind == "executable")


STAND_IN = "stand-in"
"""The flag of a run whose provider's URL, set by an environment variable, was on this machine."""


@dataclass(frozen=True)
class ModelConnection:
    """How the agent reaches its model during one step, and the secrets to redact."""

    model: str
    """The model's name, as the agent is given it."""
    redactor: Redactor
    access: ModelAccess | None = None
    line: "Line | None" = None
    scripted: "Scripted | None" = None
    flags: Mapping[str, str] = field(default_factory=dict)
    """The run's flags that warn that the real provider may not have answered."""


def api_of(spec: CampaignSpec, agent: Agent, model: str) -> Api | None:
    """Return the API in which the agent talks to a model, or None if pinbench gives it none."""
    if agent.reads_solution:
        return None
    if is_local(model):
        return "openai" if speaks(agent, "openai") else agent.api
    provider = spec.provider_for(model)
    if is_scripted(model):
        return provider.api or agent.api or "anthropic"
    return provider.api or agent.api or ("openai" if provider.key_variable else None)


def provider_of(
    spec: CampaignSpec, agent: Agent, model: str, environ: Mapping[str, str]
) -> Provider | None:
    """Return the paid provider of a model, or None if it has none. Refuse a missing API key."""
    if is_free(model) or (api := api_of(spec, agent, model)) is None:
        return None
    return find_provider(api, spec.provider_for(model), environ, spec.provider_name(model))


class Models:
    """Connects a build's steps to their models. The relay starts when a step first needs it."""

    def __init__(self, context: Context, environ: Mapping[str, str], resources: ExitStack) -> None:
        self.local = LocalServers(context, resources)
        self._context, self._spec = context, context.campaign.spec
        self._environ = environ
        self._resources = resources
        self._relay: Relay | None = None
        self._starting = threading.Lock()

    def api(self, model: str) -> Api | None:
        return api_of(self._spec, self._agent(model), model)

    def _agent(self, model: str) -> Agent:
        return self._context.for_model(model).agent

    def provider(self, model: str) -> Provider | None:
        return provider_of(self._spec, self._agent(model), model, self._environ)

    def prices(self, model: str) -> Prices:
        return Prices.for_model(self._spec, model)

    def given(self, model: str) -> str:
        """Return the name by which the agent is told to call this model."""
        return self._agent(model).scripted_as if is_scripted(model) else self._spec.id_of(model)

    def is_relayed(self, model: str) -> bool:
        return bool(self.api(model)) and self._spec.model_access == "relay"

    @contextmanager
    def connect(
        self, cell: Cell, step: int, ledger: Path, cap_usd: float
    ) -> Iterator[ModelConnection]:
        context = self._context.for_model(cell.model)
        spec, agent = context.campaign.spec, context.agent
        api, name = api_of(spec, agent, cell.model), self.given(cell.model)
        provider = self.provider(cell.model)
        if api is None:
            yield ModelConnection(name, Redactor([]))
            return
        flags = _doubts(spec, cell.model, provider)
        if is_local(cell.model):
            provider = self.local.provider(cell.model, api)
        if provider and not self.is_relayed(cell.model):
            own = spec.provider_for(cell.model)
            # With a key variable and no address, the agent knows its provider better than we do.
            url = None if own.key_variable and not own.url else provider.url
            access = ModelAccess(api, url, provider.key, provider.key_variable)
            yield ModelConnection(name, Redactor([provider.key]), access, flags=flags)
            return
        from pinbench.relay.scripted import Scripted

        backend = provider or Scripted(_script_of(context, cell, step), api, dialect_of(agent))
        opening = self._started().line(
            backend,
            prices=self.prices(cell.model),
            ledger=ledger,
            cap_usd=cap_usd,
            max_turns=None if holds_turn_cap(agent) else spec.agent.max_turns,
            # A program of the user's own may ask the scripted model under any name.
            policy=Policy(
                None if name == SCRIPTED else name,
                spec.agent.effort,
                spec.network == "open",
                dialect_of(agent),
            ),
        )
        with opening as line:
            line.traffic = Traffic() if reads_traffic(agent) else None
            scripted = backend if isinstance(backend, Scripted) else None
            variable = provider.key_variable if provider else KEY_VARIABLES[api][0]
            redactor = Redactor([line.token, provider.key] if provider else [line.token])
            access = ModelAccess(api, MODEL_URL, line.token, variable)
            yield ModelConnection(name, redactor, access, line, scripted, flags)

    def _started(self) -> "Relay":
        from pinbench.relay.server import Relay

        with self._starting:
            if self._relay is None:
                self._relay = self._resources.enter_context(Relay())
            return self._relay


def _doubts(spec: CampaignSpec, model: str, provider: Provider | None) -> dict[str, str]:
    """Flag a run whose provider was on this machine, at an address that the lock does not show."""
    is_pinned = spec.provider_for(model).url or not spec.provider_name(model)
    if provider is None or is_pinned or not provider.is_on_this_machine:
        return {}
    return {STAND_IN: "A server on the same machine answered, which may have been scripted."}
