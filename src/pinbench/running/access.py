"""How a step reaches its model: through the relay, directly, or not at all."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pinbench.agents.protocol import Agent, ModelAccess
from pinbench.relay.prices import pinned_prices
from pinbench.relay.provider import Provider, find_provider
from pinbench.running.bench import Bench
from pinbench.running.cells import Cell
from pinbench.running.script import script_of
from pinbench.sandbox.protocol import MODEL_URL
from pinbench.spec.campaign import SCRIPTED, Api, CampaignSpec
from pinbench.store.redaction import Redactor

if TYPE_CHECKING:
    from pinbench.relay.relay import Line, Relay
    from pinbench.relay.scripted import Scripted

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
    if model == SCRIPTED:
        return spec.provider.api or agent.api or "anthropic"
    return spec.provider.api or agent.api or ("openai" if spec.provider.key_variable else None)


def provider_of(
    spec: CampaignSpec, agent: Agent, model: str, environ: Mapping[str, str]
) -> Provider | None:
    """Who is paid for this model. Refuses if the key is missing."""
    if model == SCRIPTED or (api := api_of(spec, agent, model)) is None:
        return None
    return find_provider(api, spec.provider, environ)


class Models:
    """A build's relay and provider. The relay starts with the first step that needs it."""

    def __init__(self, bench: Bench, environ: Mapping[str, str], resources: ExitStack) -> None:
        self.prices = pinned_prices(bench.campaign.spec.prices)
        self._bench = bench
        self._environ = environ
        self._resources = resources
        self._relay: Relay | None = None
        self._starting = threading.Lock()

    def api(self, model: str) -> Api | None:
        return api_of(self._bench.campaign.spec, self._bench.agent, model)

    def provider(self, model: str) -> Provider | None:
        return provider_of(self._bench.campaign.spec, self._bench.agent, model, self._environ)

    def given(self, model: str) -> str:
        """The name that the agent is given."""
        return self._bench.agent.scripted_as if model == SCRIPTED else model

    def is_relayed(self, model: str) -> bool:
        return self.api(model) is not None and self._bench.campaign.spec.model_access == "relay"

    @contextmanager
    def link(self, cell: Cell, step: int, ledger: Path, cap_usd: float) -> Iterator[Link]:
        api, provider = self.api(cell.model), self.provider(cell.model)
        if api is None:
            yield Link(cell.model, Redactor([]))
            return
        if provider and not self.is_relayed(cell.model):
            spec = self._bench.campaign.spec.provider
            # With a key variable and no address, the agent knows its provider better than we do.
            url = None if spec.key_variable and not spec.url else provider.url
            access = ModelAccess(api, url, provider.key, provider.key_variable)
            yield Link(cell.model, Redactor([provider.key]), access)
            return
        from pinbench.relay.scripted import Scripted

        backend = provider or Scripted(script_of(self._bench, cell, step), api)
        opening = self._started().line(backend, prices=self.prices, ledger=ledger, cap_usd=cap_usd)
        with opening as line:
            if isinstance(backend, Scripted):
                access = ModelAccess(api, MODEL_URL, line.token, _KEY_VARIABLE[api])
                name = self._bench.agent.scripted_as
                yield Link(name, Redactor([line.token]), access, line, backend)
            else:
                access = ModelAccess(api, MODEL_URL, line.token, backend.key_variable)
                yield Link(cell.model, Redactor([line.token, backend.key]), access, line)

    def _started(self) -> "Relay":
        from pinbench.relay.relay import Relay

        with self._starting:
            if self._relay is None:
                self._relay = self._resources.enter_context(Relay())
            return self._relay
