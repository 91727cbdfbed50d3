"""How a step reaches its model: through the relay, directly, or not at all."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pinbench.agents.protocol import Agent, ModelAccess, holds_turn_cap, speaks
from pinbench.relay.policy import Policy
from pinbench.relay.prices import Prices
from pinbench.relay.provider import Provider, find_provider
from pinbench.running.bench import Bench
from pinbench.running.cells import Cell
from pinbench.running.local import LocalServers
from pinbench.running.script import script_of
from pinbench.sandbox.protocol import MODEL_URL
from pinbench.spec.campaign import SCRIPTED, Api, CampaignSpec, is_free, is_scripted
from pinbench.spec.local import is_local
from pinbench.store.redaction import Redactor

if TYPE_CHECKING:
    from pinbench.relay.relay import Line, Relay
    from pinbench.relay.scripted import Scripted

STAND_IN = "stand-in"
"""The flag of a run whose provider's variable led to the machine itself."""

_KEY_VARIABLE: dict[Api, str] = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}


@dataclass(frozen=True)
class Link:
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

    def __init__(self, bench: Bench, environ: Mapping[str, str], resources: ExitStack) -> None:
        self.local = LocalServers(bench, resources)
        self._bench = bench
        self._environ = environ
        self._resources = resources
        self._relay: Relay | None = None
        self._starting = threading.Lock()

    def api(self, model: str) -> Api | None:
        return api_of(self._bench.campaign.spec, self._bench.agent, model)

    def provider(self, model: str) -> Provider | None:
        return provider_of(self._bench.campaign.spec, self._bench.agent, model, self._environ)

    def prices(self, model: str) -> Prices:
        return Prices.for_model(self._bench.campaign.spec, model)

    def given(self, model: str) -> str:
        """The name that the agent is given."""
        bench = self._bench
        return bench.agent.scripted_as if is_scripted(model) else bench.campaign.spec.id_of(model)

    def is_relayed(self, model: str) -> bool:
        return self.api(model) is not None and self._bench.campaign.spec.model_access == "relay"

    @contextmanager
    def link(self, cell: Cell, step: int, ledger: Path, cap_usd: float) -> Iterator[Link]:
        api, provider, name = (
            self.api(cell.model),
            self.provider(cell.model),
            self.given(cell.model),
        )
        spec, agent = self._bench.campaign.spec, self._bench.agent
        if api is None:
            yield Link(name, Redactor([]))
            return
        flags = _doubts(spec, cell.model, provider)
        if is_local(cell.model):
            provider = self.local.provider(cell.model, api)
        if provider and not self.is_relayed(cell.model):
            own = spec.provider_for(cell.model)
            # With a key variable and no address, the agent knows its provider better than we do.
            url = None if own.key_variable and not own.url else provider.url
            access = ModelAccess(api, url, provider.key, provider.key_variable)
            yield Link(name, Redactor([provider.key]), access, flags=flags)
            return
        from pinbench.relay.scripted import Scripted

        backend = provider or Scripted(script_of(self._bench, cell, step), api)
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
                yield Link(name, Redactor([line.token]), access, line, backend)
            else:
                access = ModelAccess(api, MODEL_URL, line.token, backend.key_variable)
                yield Link(name, Redactor([line.token, backend.key]), access, line, flags=flags)

    def _started(self) -> "Relay":
        from pinbench.relay.relay import Relay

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
