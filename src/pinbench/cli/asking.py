"""The options and the question of the commands that ask the user's own model."""

import math
import os
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, Self

from pinbench.cli.common import option, say, switch
from pinbench.errors import RefusedError, count
from pinbench.spec.campaign import Price
from pinbench.spec.fields import provider_url_fault
from pinbench.spec.problems import shown, suggest

if TYPE_CHECKING:
    from pinbench.instructions.drafters import Drafter

_MODEL = "The model, as PROVIDER/MODEL. By default one that suits your key or your agent."
_AGENT = "Ask your own claude-code or codex, with its login. By default, if you have no key."
_URL = "Your own server with OpenAI's API. It counts as free, and is sent no key of yours."
_PRICE = "The model's USD per million tokens. By default its list price."

Model = Annotated[str | None, option("NAME", _MODEL)]
Agent = Annotated[str | None, option("KIND", _AGENT)]
Url = Annotated[str | None, option("URL", _URL)]
Rates = Annotated[str | None, option("INPUT,OUTPUT", _PRICE)]
Spend = Annotated[
    bool, switch("--spend", "Start paid calls without asking. Needed with no terminal.")
]


@dataclass
class Asking:
    """Chooses the model once one is needed, and has the user agree to its price."""

    model: str | None
    agent: str | None
    url: str | None
    price: str | None
    spend: bool

    def __enter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory(prefix="pinbench-draft-")
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def drafter(self) -> "Drafter":
        folder = Path(self._folder.name)
        self._chosen = _choose(self.model, self.agent, self.url, self.price, folder)
        return self._chosen.drafter

    def approve(self, what: str, calls: int, most: float) -> None:
        from pinbench.report.screen import Screen

        say(f"{what} would go to {self._chosen.title}, in {count(calls, 'call')}.")
        say(self._chosen.cost.format(f"{math.ceil(most * 100) / 100:.2f}"))
        agreed = self.spend or self._chosen.is_free or Screen().confirm("Go ahead?")
        if agreed is None:
            raise RefusedError(
                "This may cost money, and there is no terminal to ask at. Add --spend."
            )
        if not agreed:
            raise RefusedError("Nothing was sent.")


class _Choice(NamedTuple):
    """Who drafts, and a sentence on the cost with {} for its bound."""

    drafter: "Drafter"
    title: str
    cost: str = "That costs at most {} USD."
    is_free: bool = False


def _choose(
    model: str | None, agent: str | None, url: str | None, price: str | None, folder: Path
) -> _Choice:
    from pinbench.agents.registry import askers, find_agent, repo_agents
    from pinbench.instructions.drafters import AgentDrafter, ApiDrafter
    from pinbench.relay.provider import Provider, find_provider
    from pinbench.suites.run_options import provider_named

    if url is not None:
        if fault := provider_url_fault(url):
            raise RefusedError(f"--url {fault}")
        if agent or price or not model:
            raise RefusedError(
                "--url needs --model NAME, and goes with neither --agent nor --price."
            )
        server = Provider("openai", url.rstrip("/"), "none", "")
        server = replace(server, uses_proxy=not server.is_on_this_machine)
        drafter = ApiDrafter(model, server, Price(input=0, output=0), True, folder)
        return _Choice(drafter, f"{model} at {url}", "Your own server counts as free.", True)
    known, conventions = askers(), repo_agents()
    if agent is None and model is None:
        apis = {kind: find_agent(kind).api for kind in known}
        keyed = (k for k, api in apis.items() if os.environ.get(f"{api}_API_KEY".upper()))
        if kind := next(keyed, None):
            model = f"{apis[kind]}/{conventions[kind].model}"
        elif not (agent := next((k for k in known if shutil.which(known[k].program)), None)):
            raise RefusedError(
                "There is no model to ask. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, install Claude "
                "Code or Codex, or name your own server with --url and --model."
            )
    if agent is not None:
        if agent not in known:
            raise RefusedError(f"--agent: {shown(agent)} cannot draft. {suggest(agent, known)}")
        name = (model or conventions[agent].model).rpartition("/")[2]
        title, asker = f"{name}, through your {conventions[agent].title}", known[agent]
        if asker.added_tokens is None:
            cost = "That draws on your plan's limits. No API key is used."
            return _Choice(AgentDrafter(name, asker, None, folder), title, cost)
        cost = "On an API key that costs at most {} USD. On a subscription it draws on your limits."
        return _Choice(AgentDrafter(name, asker, _price(name, None, price), folder), title, cost)
    assert model is not None
    host, slash, name = model.partition("/")
    if not slash:
        host, name = "anthropic" if model.startswith("claude") else "openai", model
    spec = provider_named(host.lower(), os.environ, needs_api=True)
    provider = find_provider(spec.api or "openai", spec, os.environ, host)
    if provider.is_subscription:
        raise RefusedError("A subscription works only through its agent. Add --agent claude-code.")
    rates = _price(name, provider.url, price)
    drafter = ApiDrafter(name, provider, rates, spec.url is not None, folder)
    return _Choice(drafter, f"{name} at {provider.url}")


def _price(model: str, url: str | None, given: str | None) -> Price:
    from pinbench.relay.prices import list_price

    if given is None:
        if listed := list_price(model, None, url):
            return listed
        raise RefusedError(
            f"No price is known for {shown(model)}. Give its USD per million tokens of input and "
            "output, like --price 3,15."
        )
    try:
        rates = dict(zip(("input", "output"), map(float, given.split(",")), strict=True))
        return Price.model_validate(rates)
    except ValueError:
        raise RefusedError(
            f"--price {shown(given)} is not two prices. Write it like 3,15."
        ) from None
