"""Tokens and what they cost."""

from collections.abc import Iterable, Mapping

from pydantic import BaseModel, Field

from pinbench.spec.fields import EXACT


class Part(BaseModel):
    """A part of a stored record."""

    model_config = EXACT


class Tokens(Part):
    """Four counts that do not overlap: `input` holds no cached token."""

    input: int = Field(default=0, ge=0)
    output: int = Field(default=0, ge=0)
    cache_read: int = Field(default=0, ge=0)
    cache_write: int = Field(default=0, ge=0)

    @property
    def total(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(**{kind: count + getattr(other, kind) for kind, count in self})


class ModelUsage(Part):
    """What one model was used for."""

    tokens: Tokens = Tokens()
    cost_usd: float | None = Field(default=None, ge=0)
    """None when it is not known, which is not the same as free."""
    price_is_guess: bool = False

    def __add__(self, other: "ModelUsage") -> "ModelUsage":
        mine, theirs = self.cost_usd, other.cost_usd
        return ModelUsage(
            tokens=self.tokens + other.tokens,
            cost_usd=None if mine is None or theirs is None else mine + theirs,
            price_is_guess=self.price_is_guess or other.price_is_guess,
        )


def by_model(usages: Iterable[Mapping[str, ModelUsage]]) -> dict[str, ModelUsage]:
    """Add up several accounts, model by model."""
    total: dict[str, ModelUsage] = {}
    for usage in usages:
        for model, used in usage.items():
            total[model] = total[model] + used if model in total else used
    return total
