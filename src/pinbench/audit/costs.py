"""The uses of each part of a harness in logged sessions, and what carrying it cost."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pinbench.agents.logs import LoggedSession, ModelCall, Use
from pinbench.agents.registry import repo_agents
from pinbench.audit.history import History, Timeline, earliest
from pinbench.audit.quotes import safe
from pinbench.audit.result import PartUse
from pinbench.audit.version import LoadedPart, Touched
from pinbench.relay.prices import cost, list_price
from pinbench.spec.folder import printable
from pinbench.store.usage import ModelUsage, Tokens

_USED = ("skill", "command", "subagent", "hook", "mcp")


class PricedCall(NamedTuple):
    """A model call with its list price. Both figures are None if that is unknown."""

    call: ModelCall
    usd: float | None
    per_token: float | None
    """What one token of its input cost, on average over its cache reads, writes and the rest."""


def priced(call: ModelCall) -> PricedCall:
    tokens, price = call.tokens, list_price(call.model)
    sent = tokens.total - tokens.output
    usd = cost(price, tokens, cache_write_1h=call.cache_write_1h).exact if price else None
    if price is None or usd is None:
        return PricedCall(call, None, None)
    long = price.long_context
    factor = long.output_factor if long and sent > long.above else 1
    on_input = max(0, usd - tokens.output * price.output * factor / 1e6)
    return PricedCall(call, usd, on_input / sent if sent else 0)


@dataclass
class Spending:
    """A sum of costs over model calls, some of which may have no known cost."""

    calls: int = 0
    unknown: int = 0
    usd: float = 0

    def add(self, costs: Sequence[float | None], times: int = 1) -> None:
        self.calls += len(costs)
        self.unknown += costs.count(None)
        self.usd += times * sum(filter(None, costs))

    @property
    def cost_usd(self) -> float | None:
        return None if self.calls and self.calls == self.unknown else round(self.usd, 8)


class Totals:
    """The tokens and the cost of all calls, by model."""

    def __init__(self) -> None:
        self.spent, self.subagent_tokens = Spending(), Tokens()
        self._tokens: dict[str, Counter[str]] = defaultdict(Counter)
        self._by_model: dict[str, Spending] = defaultdict(Spending)

    def add(self, calls: Sequence[PricedCall]) -> None:
        self.spent.add([each.usd for each in calls])
        for call, usd, _ in calls:
            self._tokens[call.model].update(vars(call.tokens))
            self._by_model[call.model].add([usd])
            if call.subagent:
                self.subagent_tokens += call.tokens

    def usage(self) -> dict[str, ModelUsage]:
        return {
            safe(model, 100): ModelUsage(
                tokens=Tokens(**self._tokens[model]),
                cost_usd=None if spent.unknown else spent.cost_usd,
            )
            for model, spent in sorted(self._by_model.items())
        }


@dataclass
class _Tally:
    """One part's uses and cost. Several agents may load the same part."""

    part: LoadedPart
    timelines: dict[str, Timeline] = field(default_factory=dict)
    spent: Spending = field(default_factory=Spending)
    uses: int = 0
    failures: int = 0

    def result(self) -> PartUse:
        item, (tokens, scope) = self.part.item, self.part.presence
        first = earliest(list(self.timelines.values()))
        # An agent may log nothing of a hook that ran.
        is_counted = item.kind in _USED and (self.uses > 0 or item.kind != "hook")
        return PartUse(
            name=item.name,
            kind=item.kind,
            file=printable(item.file),
            tokens=tokens,
            since=first.since,
            dated_by=first.basis,
            uses=self.uses if scope or is_counted else None,
            failures=self.failures if is_counted else None,
            calls=self.spent.calls,
            uncounted_calls=self.spent.unknown,
            cost_usd=None if tokens is None else self.spent.cost_usd,
        )


class PartTallies:
    """The uses and the cost of every part of today's harness, over the sessions that are added."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._tallies: dict[tuple[str, ...], _Tally] = {}
        self._by_agent: dict[str, list[_Tally]] = {}
        self._by_name: dict[tuple[str, str, str], list[_Tally]] = defaultdict(list)
        self._others: Counter[tuple[str, str, bool]] = Counter()

    def add(self, session: LoggedSession, calls: Sequence[PricedCall], touched: Touched) -> None:
        for tally in self._of(session.agent):
            timeline = tally.timelines[session.agent]
            presence = timeline.at(session.started) if session.started else None
            if presence is None and timeline.is_unsure(session.started):
                scope = tally.part.presence.scope
                tally.spent.add([None] * len(calls) if touched.reaches(scope) else [])
            if presence is None or not touched.reaches(presence.scope):
                continue
            carrying = calls
            if presence.scope and (place := touched.first(presence.scope)):
                tally.uses += 1
                start = place.time
                carrying = [c for c in calls if not (start and c.call.time) or c.call.time > start]
            if tally.part.item.kind == "subagent":
                # A subagent cannot start another, so it is not told of them.
                carrying = [each for each in carrying if not each.call.subagent]
            tally.spent.add([each.per_token for each in carrying], presence.tokens or 0)
        for use in session.uses:
            self._count(session.agent, use)

    def result(self) -> list[PartUse]:
        """List the parts of the agents that had sessions, or with none, those of every agent."""
        if not self._by_agent:
            today = self._history.today
            parts = {_key(part): part for agent in repo_agents() for part in today.parts(agent)}
            self._tallies = {key: _Tally(part) for key, part in parts.items()}
        own = [tally.result() for tally in self._tallies.values()]
        own.sort(key=lambda part: (-(part.cost_usd or 0), -(part.tokens or 0), -(part.uses or 0)))
        others = []
        for kind, name in dict.fromkeys(key[:2] for key, _ in self._others.most_common()):
            failures = self._others[kind, name, True]
            uses = failures + self._others[kind, name, False]
            others.append(
                PartUse(name=safe(name, 80), kind=kind, file=None, uses=uses, failures=failures)
            )
        return own + others

    def _of(self, agent: str) -> list[_Tally]:
        if agent not in self._by_agent:
            self._by_agent[agent] = []
            for part in self._history.today.parts(agent):
                tally = self._tallies.setdefault(_key(part), _Tally(part))
                tally.timelines[agent] = self._history.part_timeline(agent, part)
                self._by_agent[agent].append(tally)
                for name in part.known_as:
                    self._by_name[agent, *_logged_as(part.item.kind, name)].append(tally)
        return self._by_agent[agent]

    def _count(self, agent: str, use: Use) -> None:
        if use.kind == "tool":
            tool = _logged_as("mcp", use.name)[1]
            servers = (name for *owner, name in self._by_name if owner == [agent, "mcp"])
            if not (fitting := [name for name in servers if tool.startswith(f"{name}_")]):
                return
            use = use._replace(kind="mcp", name=max(fitting, key=len))
        tallies = self._by_name.get((agent, *_logged_as(use.kind, use.name)), [])
        for tally in tallies:
            tally.uses += 1
            tally.failures += use.failed
        if not tallies:
            self._others[use.kind, use.name, use.failed] += 1


def _key(part: LoadedPart) -> tuple[str, ...]:
    return part.item.kind, part.item.file, *part.known_as


def _logged_as(kind: str, name: str) -> tuple[str, str]:
    """Return a part's kind and name in a form that its file and a log agree on."""
    if kind in ("skill", "command"):
        # A person may type a skill's name, and the model may load a command.
        return "skill", name.removeprefix("/")
    return kind, re.sub(r"\W", "_", name) if kind == "mcp" else " ".join(name.split())
