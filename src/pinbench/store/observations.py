"""The records stored for each run. Each is written once and never changed."""

from collections.abc import Iterable
from datetime import datetime
from math import fsum
from typing import Literal, get_args

from pydantic import Field, JsonValue, ValidationInfo, field_validator

from pinbench.spec.campaign import SandboxKind
from pinbench.store.records import Record
from pinbench.store.usage import ModelUsage, Part

StepOutcome = Literal[
    "completed",
    "time-cap",
    "token-cap",
    "turn-cap",
    "intervention-cap",
    "cost-cap",
    "output-limit",
    "disk-cap",
    "crashed",
]
"""The ways an attempt can end that count as the step's result, however badly the agent did."""

Mishap = Literal[
    "interrupted",
    "killed",
    "provider-error",
    "usage-limit",
    "sandbox-error",
    "disk-full",
    "setup-failed",
    "agent-not-started",
    "harness-not-loaded",
    "cost-unknown",
    "pin-mismatch",
]
"""The ways an attempt can fail because of pinbench or the provider. The step is tried again."""

STEP_OUTCOMES = frozenset(get_args(StepOutcome))

REVISIONS = {
    2: "`network: none` turns off the provider's web tools, Claude Code is not told its budget, "
    "the pinned model and effort win over a project's settings, a subscription uses the "
    "five-minute cache, and a run's disk space is limited",
}
"""Changes to the agent's conditions that are kept out of run keys, so no run is paid for again."""


class Cost(Part):
    """A cost in USD at API prices, whatever the real billing. Only its bounds may be known."""

    usd: float = Field(default=0, ge=0)
    """The amount that budgets count: the exact cost, or else its upper bound, or else the cap."""
    at_least_usd: float = Field(default=0, ge=0)
    is_bound: bool = False
    """Whether the cost is not known exactly."""
    is_unknown: bool = False
    """Whether it has no upper bound either, so that only `at_least_usd` may be shown."""

    @classmethod
    def exactly(cls, usd: float) -> "Cost":
        return cls.sum([cls(usd=usd, at_least_usd=usd)])

    @classmethod
    def sum(cls, costs: Iterable["Cost"]) -> "Cost":
        """Add up costs, rounding to 12 decimals so that floating-point error does not show."""
        parts = list(costs)
        return cls(
            usd=round(fsum(part.usd for part in parts), 12),
            at_least_usd=round(fsum(part.at_least_usd for part in parts), 12),
            is_bound=any(part.is_bound for part in parts),
            is_unknown=any(part.is_unknown for part in parts),
        )


class Environment(Part):
    """The kind of sandbox, the toolchain provider and the platform that a build used."""

    sandbox: SandboxKind
    provider: str
    platform: str


StoppableStage = Literal["comparison", "ablation"]


class EarlyStop(Part):
    """The decision to make no more of a stage's runs, since its questions were answered."""

    stage: StoppableStage
    plan: str
    """The hash of the keys of the stage's runs. The decision lapses if they change."""


class EarlierExecution(Part):
    """What an earlier execution of the same campaign had found when a fresh one began."""

    number: int
    runs: int
    verdicts: dict[str, int]
    """How many of its primary comparisons had each verdict."""


class BuildRecord(Record):
    """One start of `campaign` that had runs to do, or its early stop, stored as builds/N.json."""

    started: datetime
    environment: Environment
    order: list[str]
    """The runs that it meant to start, first to last."""
    campaign: dict[str, JsonValue]
    pins: dict[str, str]
    """The lock file's content, as one line for each input."""
    stop: EarlyStop | None = None
    earlier: list[EarlierExecution] = Field(default_factory=list)
    """Only in an execution's first build."""


class PaidSetup(Record):
    """The cost of a harness set-up that ran only to generate a control: setups/ID.json."""

    scenario: str
    arm: str
    cost: Cost


class RunRecord(Record):
    """A run's identity and settings, stored as run.json before it starts."""

    id: str
    key: str
    scenario: str
    arm: str
    model: str
    model_given: str
    """The model name that the agent was given. It differs only for the scripted model."""
    repetition: int
    pins: dict[str, str]
    """The hashes and settings that make up the run's key, besides the names above."""
    agent: str
    """The agent's kind and exact version."""
    steps: int
    cost_cap_usd: float
    exclude: list[str]
    seed_tree: str
    manual_bytes: int
    control_key: str | None
    environment: Environment
    system: dict[str, str]
    """The sandbox's description of the operating system that the run used."""
    build: int
    started: datetime


class AttemptStart(Record):
    """The record of an attempt's start, stored as attempts/N/start.json before it spends money."""

    step: int
    """The step's number. 0 is the arm's set-up."""
    build: int
    started: datetime
    allowance_usd: float
    """What was left of the run's cost cap."""
    relayed: bool
    """Whether all model traffic went through the relay, and so into calls.jsonl."""
    remote: bool = False
    """Whether a cluster worker ran the attempt. Its files then arrive only after it has ended."""


class SessionRecord(Part):
    """The record of one start of the agent's process. A step may need several."""

    cause: Literal["prompt", "approval", "question", "rate-limit"]
    waited_seconds: float = 0
    ending: str
    exit_code: int
    seconds: float
    turns: int | None
    message: str
    """Its last message, cut if it is long. The trace holds more."""


class AttemptEnd(Record):
    """An attempt's outcome and cost, stored as attempts/N/end.json before the snapshot is taken."""

    outcome: StepOutcome | Mishap
    detail: str = ""
    cost_source: Literal["agent", "relay", "prices", "cap"]
    cost: Cost
    models: dict[str, ModelUsage] = Field(default_factory=dict)
    seconds: float = 0
    """Time in the sandbox. Waits for a rate limit are left out."""
    turns: int | None = None
    sessions: list[SessionRecord] = Field(default_factory=list)
    web_calls: int = 0
    """Calls of web tools. A lower bound: the shell's network use is not seen."""
    harness_uses: int | None = None
    """Tool calls that used the harness. None where the agent shows no tool calls."""
    flags: dict[str, str] = Field(default_factory=dict)
    """Warnings that the figures may be wrong, by kind."""
    files: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of each stream, trace and log beside this record."""
    service_changes: list[str] = Field(default_factory=list)
    """The files of services that the step added, changed or removed, as /srv/NAME/PATH."""
    efforts: list[str] = Field(default_factory=list)
    """The reasoning efforts that the agent's main loop asked the relay for."""
    revision: int = 1
    """The revision of the conditions that the agent met. See `REVISIONS`."""

    @property
    def awaits_rates(self) -> bool:
        """Whether the cost is unknown only because a price is missing: all tokens were counted."""
        return "missing-rate" in self.flags and "cut-call" not in self.flags

    @field_validator("cost")
    @classmethod
    def _cap_is_no_bound(cls, cost: Cost, info: ValidationInfo) -> Cost:
        """Mark a cost that was estimated as the cap as unknown, since a run can exceed its cap."""
        is_unknown = cost.is_bound and info.data.get("cost_source") == "cap"
        return cost.model_copy(update={"is_unknown": True}) if is_unknown else cost


class StepRecord(Record):
    """The snapshot of the project after a step, stored as steps/N.json. Step 0 is the set-up."""

    attempt: int | None
    """The attempt that finished the step, or None for step 0 of an arm with no set-up."""
    tree: str
    history: str | None
    """The project's .git, as a tree."""
    changed: list[str]
    """Paths that differ from the step before, or from the seed. At most 10,000."""
    commit_messages: list[str] = Field(default_factory=list)
    redacted: list[str] = Field(default_factory=list)
    """Files in which a secret was replaced."""
    skipped: list[str] = Field(default_factory=list)
    """Sockets and pipes, which a snapshot cannot hold."""
