"""Token counts and their cost, for each model."""

from collections.abc import Iterable, Mapping

from pydantic import BaseModel, Field

from pinbench.spec.fields import EXACT

_GIVEN: dict[frozenset[str], set[str]] = {}
"""The sets of field names that frozen models share. A copy of a model gets its own."""


class Part(BaseModel):
    """The base class for the models in stored records. It is frozen and refuses unknown keys."""

    model_config = EXACT

    def model_post_init(self, _: object, /) -> None:
        # pydantic gives each model a set of the fields that were given, which is most of its size.
        given = self.__pydantic_fields_set__
        object.__setattr__(
            self, "__pydantic_fields_set__", _GIVEN.setdefault(frozenset(given), given)
        )


class Tokens(Part):
    """Token counts by kind. They do not overlap: `input` includes no cached token."""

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
    """The tokens that one model used, and what they cost."""

    tokens: Tokens = Tokens()
    cost_usd: float | None = Field(default=None, ge=0)
    """The cost, or None if it is unknown, which is not the same as free."""
    price_is_guess: bool = False

    def __add__(self, other: "ModelUsage") -> "ModelUsage":
        mine, theirs = self.cost_usd, other.cost_usd
        return ModelUsage(
            tokens=self.tokens + other.tokens,
            cost_usd=None if mine is None or theirs is None else mine + theirs,
            price_is_guess=self.price_is_guess or other.price_is_guess,
        )


def by_model(usages: Iterable[Mapping[str, ModelUsage]]) -> dict[str, ModelUsage]:
    """Add up several usage tables, model by model."""
    total: dict[str, ModelUsage] = {}
    for usage in usages:
        for model, used in usage.items():
            total[model] = total[model] + used if model in total else used
    return total
