"""How a step reaches its model: through the relay, directly, or not at all.

What the scripted model does in a step: read, use the harness, and write the solution.
"""

import shlex
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pinbench.agents.protocol import Agent, ModelAccess, holds_turn_cap, speaks
from pinbench.relay import moves
from pinbench.relay.policy import Policy
from pinbench.relay.prices import Prices
from pinbench.relay.provider import Provider, find_provider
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


def script_of(context: Context, cell: Cell, step: int) -> moves.Script:
    """The script of one step of one run."""
    scenario, arm = context.campaign.scenarios[cell.scenario], context.campaign.arms[cell.arm]
    own = scenario.spec.steps[step - 1].script

    def play(written: Sequence[Move], heard: moves.Heard) -> Iterator[moves.Move]:
        for move in written:
            if move.unless_told and heard(scenario.script_texts[move.unless_told]):
                continue
            if move.write:
                yield from _writes(context.frozen(scenario.script_folders[move.write]))
            else:
                yield from _plain(move, step)

    def script(heard: moves.Heard) -> Iterator[moves.Move]:
        if arm.manual is not None:
            yield moves.Read(context.manual_name)
        if arm.spec.generated_from:
            yield moves.Read(CONTROL_FILE)
        yield from play(arm.spec.rehearsal.before, heard)
        if own is None:
            yield from _writes(context.frozen(scenario.reference[step - 1]))
        else:
            yield from play(own, heard)
        yield from play(arm.spec.rehearsal.after, heard)
        yield moves.Say(f"Step {step} is done. This reply is scripted.")

    return script


def _plain(move: Move, step: int) -> Iterator[moves.Move]:
    if move.read is not None:
        yield moves.Read(move.read)
    elif move.run is not None:
        yield moves.Shell(move.run.replace("{step}", str(step)), move.may_fail)
    elif move.skill is not None:
        yield moves.Skill(move.skill)
    elif move.call is not None:
        yield moves.Call(move.call.name, move.call.input)
    elif move.say is not None:
        yield moves.Say(move.say)
    elif move.stall is not None:
        yield moves.Stall(move.stall)
    elif failure := move.fail:
        yield from [moves.Fail(failure.status, failure.message, failure.headers)] * failure.times


def _writes(folder: Folder) -> Iterator[moves.Move]:
    for path, entry in folder.entries.items():
        if entry.kind == "empty-folder":
            yield moves.Shell(shlex.join(["mkdir", "-p", "--", path]))
        elif entry.kind == "removed":
            yield moves.Shell(shlex.join(["rm", "-rf", "--", path]))
        elif entry.kind == "link":
            parent = shlex.join(["mkdir", "-p", "--", path.rpartition("/")[0] or "."])
            link = shlex.join(["ln", "-sfn", "--", folder.read(path).decode(), path])
            yield moves.Shell(f"{parent} && {link}")
        else:
            yield moves.Write(path, folder.read(path), executable=entry.kind == "executable")


STAND_IN = "stand-in"
"""The flag of a run whose provider's variable led to the machine itself."""

_KEY_VARIABLE: dict[Api, str] = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}


@dataclass(frozen=True)
class ModelConnection:
    """One step's way to its model."""

    model: str
    """The name that the agent is given."""
    redactor: Redactor
    access: ModelAccess | None = None
    line: "Line | None" = None
    scripted: "Scripted | None" = None
    flags: Mapping[str, str] = field(default_factory=dict)
    """Doubts about who answers, by kind."""


def api_of(spec: CampaignSpec, agent: Agent, model: str) -> Api | None:
    """The API that the agent speaks. None if pinbench gives it no model."""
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
    """Who is paid for this model. Refuses if the key is missing."""
    if is_free(model) or (api := api_of(spec, agent, model)) is None:
        return None
    return find_provider(api, spec.provider_for(model), environ, spec.provider_name(model))


class Models:
    """A build's relay and provider. The relay starts with the first step that needs it."""

    def __init__(self, context: Context, environ: Mapping[str, str], resources: ExitStack) -> None:
        self.local = LocalServers(context, resources)
        self._context = context
        self._environ = environ
        self._resources = resources
        self._relay: Relay | None = None
        self._starting = threading.Lock()

    def api(self, model: str) -> Api | None:
        return api_of(self._context.campaign.spec, self._context.agent, model)

    def provider(self, model: str) -> Provider | None:
        return provider_of(self._context.campaign.spec, self._context.agent, model, self._environ)

    def prices(self, model: str) -> Prices:
        return Prices.for_model(self._context.campaign.spec, model)

    def given(self, model: str) -> str:
        """The name that the agent is given."""
        context = self._context
        return (
            context.agent.scripted_as if is_scripted(model) else context.campaign.spec.id_of(model)
        )

    def is_relayed(self, model: str) -> bool:
        return self.api(model) is not None and self._context.campaign.spec.model_access == "relay"

    @contextmanager
    def link(
        self, cell: Cell, step: int, ledger: Path, cap_usd: float
    ) -> Iterator[ModelConnection]:
        api, provider, name = (
            self.api(cell.model),
            self.provider(cell.model),
            self.given(cell.model),
        )
        spec, agent = self._context.campaign.spec, self._context.agent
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

        backend = provider or Scripted(script_of(self._context, cell, step), api)
        opening = self._started().line(
            backend,
            prices=self.prices(cell.model),
            ledger=ledger,
            cap_usd=cap_usd,
            max_turns=None if holds_turn_cap(agent) else spec.agent.max_turns,
            # A program of the user's own may ask the scripted model under any name.
            policy=Policy(
                None if name == SCRIPTED else name, spec.agent.effort, spec.network == "open"
            ),
        )
        with opening as line:
            if isinstance(backend, Scripted):
                access = ModelAccess(api, MODEL_URL, line.token, _KEY_VARIABLE[api])
                yield ModelConnection(name, Redactor([line.token]), access, line, backend)
            else:
                access = ModelAccess(api, MODEL_URL, line.token, backend.key_variable)
                yield ModelConnection(
                    name, Redactor([line.token, backend.key]), access, line, flags=flags
                )

    def _started(self) -> "Relay":
        from pinbench.relay.server import Relay

        with self._starting:
            if self._relay is None:
                self._relay = self._resources.enter_context(Relay())
            return self._relay


def _doubts(spec: CampaignSpec, model: str, provider: Provider | None) -> dict[str, str]:
    """No pin holds an address that only a variable gave, so the run itself has to say it."""
    is_pinned = spec.provider_for(model).url or not spec.provider_name(model)
    if provider is None or is_pinned or not provider.is_on_this_machine:
        return {}
    return {STAND_IN: "A server on the same machine answered, which may have been scripted."}
