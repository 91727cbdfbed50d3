"""One line of anyone's results.jsonl. The optional keys are those of our own rows."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from pinbench.analysis.record import Run
from pinbench.store.keys import digest


def _whole(value: object) -> object:
    """Data frames and spreadsheets write 3 as 3.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Name = Annotated[str, Field(min_length=1, max_length=512)]
Amount = Annotated[float, Field(ge=0, le=1e15)]
Number = Annotated[int, Field(ge=0, le=10**9), BeforeValidator(_whole)]


class _Loose(BaseModel):
    """Other keys are other tools' own. Types are strict: "3" and true are not numbers."""

    model_config = ConfigDict(extra="ignore", strict=True, allow_inf_nan=False)


class _Tests(_Loose):
    passed: Amount
    total: Amount
    failed: list[str] | Number | None = None

    @model_validator(mode="after")
    def _in_bounds(self) -> Self:
        if self.passed > self.total:
            raise ValueError(f"`passed` is {self.passed:g}, more than `total`, {self.total:g}")
        return self


class _Cost(_Loose):
    cost_usd: Amount | None = None
    cost_is_bound: bool | None = None
    cost_is_unknown: bool | None = None
    cost_at_least_usd: Amount | None = None


class Line(_Tests, _Cost):
    """A run."""

    scenario: Name
    arm: Name
    model: Name
    repetition: Number
    total: Annotated[float, Field(ge=0, le=1e15)]
    """0 for a run that was not graded."""
    run: Name | Number | None = None
    collection: Name | None = None
    category: Name | None = None
    outcome: str | None = None
    loss: str | None = None
    final_tree: str | None = None
    holdout: dict[str, _Tests] | None = None
    suites: dict[str, _Tests] | None = None
    violations: Amount | None = None
    rules_checked: str | None = None
    regressions: Amount | list[str] | None = None
    decisions: dict[str, str] | None = None
    tokens: Amount | dict[str, Amount] | None = None
    tokens_are_partial: bool | None = None
    seconds: Amount | None = None
    setup: _Cost | None = None
    steps: Number | list[Any] | None = None
    paths: list[str] | None = None
    interface: list[Annotated[list[str], Field(min_length=2, max_length=2)]] | None = None
    agent: JsonValue = None
    pins: dict[str, JsonValue] | None = None

    def as_run(self) -> Run:
        loss = self.loss or ("no reason given" if self.outcome == "loss" else None)
        reached = not loss or bool(self.final_tree)
        partly = self.rules_checked in ("some steps", "some files")
        stopped = partly if self.rules_checked else not reached
        setup, steps = self.setup or _Cost(), 1 if self.steps is None else self.steps
        values = self._values() | {"setup_cost": setup.cost_usd}
        costs = {"cost": self, "setup_cost": setup}
        unknown = {name for name, cost in costs.items() if cost.cost_is_unknown}
        bounds = {
            name: min(cost.cost_at_least_usd or 0, cost.cost_usd or 0)
            for name, cost in costs.items()
            if cost.cost_is_bound or cost.cost_is_unknown
        }
        if self.tokens_are_partial:
            unknown.add("tokens")
            bounds["tokens"] = values["tokens"] or 0
        pins = (self.pins or {}) | ({} if self.agent is None else {"agent": self.agent})
        return Run(
            id=str(self.run or f"{self.scenario}/{self.arm}/{self.model}/{self.repetition}"),
            scenario=self.scenario,
            arm=self.arm,
            model=self.model,
            repetition=self.repetition,
            total=round(self.total),
            values={name: value for name, value in values.items() if value is not None},
            at_least=bounds,
            unknown=frozenset(unknown),
            incomparable=frozenset(["violations"] if stopped else []),
            collection=self.collection,
            category=self.category
            and (self.category.upper() if len(self.category) == 1 else self.category),
            loss=loss,
            reached_final=reached,
            steps=steps if isinstance(steps, int) else len(steps),
            failed=self._failed(),
            paths=None if self.paths is None else frozenset(self.paths),
            interface=None
            if self.interface is None
            else frozenset((f, s) for f, s in self.interface),
            pins={k: v if isinstance(v, str) else digest(v) for k, v in pins.items()},
        )

    def _values(self) -> dict[str, float | None]:
        held = (self.holdout or {}).values()
        held_total = sum(each.total for each in held)
        kept = [how in ("respected", "revised") for how in (self.decisions or {}).values()]
        tokens, broken = self.tokens, self.regressions
        return {
            "hidden_pass_rate": self.passed / self.total if self.total else None,
            "holdout_pass_rate": sum(e.passed for e in held) / held_total if held_total else None,
            "violations": None if self.rules_checked == "no rules" else self.violations,
            "decision_consistency": sum(kept) / len(kept) if kept else None,
            "regressions": float(len(broken)) if isinstance(broken, list) else broken,
            "cost": self.cost_usd,
            "tokens": tokens.get("total", sum(tokens.values()))
            if isinstance(tokens, dict)
            else tokens,
            "wall_time": self.seconds,
        }

    def _failed(self) -> frozenset[str] | None:
        lists = {name: each.failed for name, each in (self.suites or {"": self}).items()}
        named = {name: tests for name, tests in lists.items() if isinstance(tests, list)}
        failed = frozenset(f"{name}/{test}" for name, tests in named.items() for test in tests)
        return failed if len(failed) == self.total - self.passed and named else None
