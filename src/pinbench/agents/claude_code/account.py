"""What one start of Claude Code used, whichever way its version counts."""

from collections import Counter
from itertools import islice

from pinbench.agents.accounts import (
    MOST_MODELS,
    Account,
    less,
    most,
    read_tokens,
    total_tokens,
    without,
)
from pinbench.agents.home import events_of, find
from pinbench.agents.protocol import Session
from pinbench.agents.settings import session_to_resume
from pinbench.agents.stream import Event, as_amount, as_name, as_object
from pinbench.store.usage import ModelUsage, Tokens, by_model

_API = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_CLI = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_OPEN_CALLS = 1000


class Calls:
    """The model's replies in a stream. Each content block repeats its reply's id and usage."""

    def __init__(self) -> None:
        self.count = 0
        self.longest_input = 0
        self.main: Counter[str] = Counter()
        self.tokens: dict[str, Tokens] = {}
        self._open: dict[str, tuple[str, Tokens]] = {}

    def add(self, message: Event, *, subagent: bool) -> None:
        call, model = as_name(message.get("id")), as_name(message.get("model"))
        if model in ("", "<synthetic>"):
            return
        if call not in self._open:
            if model not in self.tokens and len(self.tokens) >= MOST_MODELS:
                return
            if len(self._open) >= _OPEN_CALLS:
                del self._open[next(iter(self._open))]
            self._open[call] = (model, Tokens())
            self.count += 1
            if not subagent:
                self.main[model] += 1
        self.update(call, message.get("usage"))

    def update(self, call: str, usage: object) -> None:
        """Take a later, and maybe higher, figure for a reply."""
        if call in self._open:
            model, before = self._open[call]
            now = most(before, read_tokens(usage, _API))
            self._open[call] = (model, now)
            self.longest_input = max(self.longest_input, now.total - now.output)
            self.tokens[model] = self.tokens.get(model, Tokens()) + (less(now, before) or Tokens())


class Results:
    """The figures in a stream's `result` events, of which there may be several."""

    def __init__(self) -> None:
        self.own: Account | None = {}
        """This start's alone, where the version says so."""
        self.total: Account | None = None
        """The running total, which may or may not include the session's earlier starts."""
        self.main_loop = Tokens()
        """This start's alone, without subagents, side calls or a call that broke the cap."""

    def add(self, result: Event, model: str) -> None:
        since = _account(result.get("model_usage_since_last_result"))
        if self.own is None or since is None or len(self.own) > MOST_MODELS:
            self.own = None
        else:
            self.own = by_model([self.own, since])
        tokens = read_tokens(result.get("usage"), _API)
        self.main_loop += tokens
        self.total = _account(result.get("modelUsage"))
        cost = as_amount(result.get("total_cost_usd"))
        if not self.total and (cost or self.main_loop.total):
            self.total = {model: ModelUsage(tokens=self.main_loop, cost_usd=cost)}


def settle(results: Results, calls: Calls, session: Session) -> Account | None:
    """This start's own account. None if nothing settles it."""
    floor = most(sum(calls.tokens.values(), Tokens()), results.main_loop)
    if results.own or (results.own is not None and not floor.total):
        return results.own
    total = results.total
    if total is None or (floor.total and not total):
        return None
    carried = by_model(start.models or start.seen for start in session.earlier)
    if not carried:
        return total

    # The total of 2.1.260 covers one start, and that of 2.1.300 the session. Neither says which.
    rest = without(total, carried)
    if rest is not None and less(total_tokens(rest), floor) is None:
        rest = None
    # After a start with no account, what it carries over is anybody's guess.
    known = all(start.models is not None for start in session.earlier)
    if (rest is None and known) or _matches(total, calls):
        return total
    if known and rest is not None and _matches(rest, calls):
        return rest
    # Side calls are in the total but not in the stream, so neither reading matched.
    match _carries_totals_over(session):
        case False:
            return total
        case True if known:
            return rest
        case _:
            return None


def _carries_totals_over(session: Session) -> bool | None:
    """Versions that do so keep the total in the session's transcript."""
    found = find(session.home, f".claude/projects/*/{session_to_resume(session)}.jsonl")
    kinds = (event.get("type") for path in found for event in events_of(path))
    return "cost-state" in kinds if found else None


def lower_bound(results: Results, calls: Calls) -> Account:
    """The tokens that a start without a full account is sure to have used."""
    tokens = dict(calls.tokens)
    for model, used in (results.own or {}).items():
        # The stream may name a model by its dated id and the account by its alias.
        if model in tokens:
            tokens[model] = most(tokens[model], used.tokens)
    return {model: ModelUsage(tokens=counts) for model, counts in tokens.items()}


def _account(value: object) -> Account | None:
    if not isinstance(value, dict):
        return None
    return {
        as_name(model): ModelUsage(
            tokens=read_tokens(used, _CLI),
            cost_usd=as_amount(as_object(used).get("costUSD")),
            price_is_guess=as_object(used).get("costBasis", "list") != "list",
        )
        for model, used in islice(value.items(), MOST_MODELS)
    }


def _matches(reading: Account, calls: Calls) -> bool:
    """Whether a reading has just the input that the main model's replies show."""
    main = [calls.tokens[model] for model in calls.main]
    if not main:
        return not reading
    return any(
        (used.tokens.input, used.tokens.cache_read, used.tokens.cache_write)
        == (shown.input, shown.cache_read, shown.cache_write)
        for used in reading.values()
        for shown in main
    )
