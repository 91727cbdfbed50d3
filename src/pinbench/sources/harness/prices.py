"""What a part's tokens cost in one run, under stated assumptions."""

from dataclasses import dataclass

from pinbench.relay.prices import list_price
from pinbench.spec.campaign import Budget

CALLS = 40
"""The calls of the model that a run is assumed to make."""


@dataclass(frozen=True)
class Pricing:
    """A model's list prices, in the budget's currency."""

    model: str
    budget: Budget

    def carried(self, tokens: int, calls: int = CALLS) -> float | None:
        """Tokens that one call writes to the cache and each later call reads from it."""
        if (price := list_price(self.model)) is None:
            return None
        write = price.input if price.cache_write is None else price.cache_write
        read = price.input if price.cache_read is None else price.cache_read
        return round(tokens * (write + read * (calls - 1)) / 1e6 * self.budget.per_usd, 5)

    def if_read(self, tokens: int) -> float | None:
        """Tokens that the agent asks for halfway through."""
        return self.carried(tokens, CALLS // 2)

    @property
    def assumptions(self) -> str:
        if self.carried(0) is None:
            return f"A token is taken as 4 bytes. No list price of {self.model} is known."
        currency = self.budget.currency
        rate = "" if currency == "USD" else f", at {self.budget.per_usd:g} {currency} for 1 USD"
        return (
            f"Prices are in {currency} a run, from the list prices of {self.model}{rate}. They "
            f"assume 4 bytes a token, {CALLS} calls a run, a cache that always hits, and that a "
            "part on demand is read halfway. They leave out what hooks and MCP servers print, "
            "and the work that a part causes or saves: the campaign measures those."
        )
