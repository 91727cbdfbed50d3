"""A leaderboard, as summary.json holds it. Money is in USD, and a rate runs from 0 to 1."""

from pinbench.store.observations import Cost
from pinbench.store.usage import Part, Tokens


class Fingerprint(Part):
    """All but the model that a result depends on. Rows compare only where the hash is the same."""

    hash: str
    parts: dict[str, str]
    tasks: dict[str, str]
    """A hash of each task's files, prompt and tests."""


class Attempts(Part):
    """One model's runs of one task."""

    runs: int
    graded: int
    passed: int


class Standing(Part):
    """One model in one arm. A rate is None where no run was graded."""

    label: str
    model: str
    arm: str
    rank: int | None = None
    """One more than the number of models that are shown to be better. None if none is ranked."""
    tasks: dict[str, Attempts]
    runs: int
    graded: int
    passed: int
    repeats: int
    """The most runs that any task has: the N of Pass@N."""
    pass_at_1: float | None
    interval: tuple[float, float] | None
    """95%, with tasks as clusters. A single task gives none."""
    pass_at_n: float | None
    all_pass: float | None
    flaky: list[str]
    edits: int
    edit_apply_rate: float | None
    """None if no call of an editing tool was traced."""
    cost: Cost
    """Of all its runs."""
    unknown_costs: int
    """Runs whose cost is only a bound. Their tokens may be too few as well."""
    tokens: Tokens
    median_turns: float | None
    median_seconds: float | None
    timeouts: int
    retries: int
    """Model calls that were tried again, as after a rate limit."""
    broken: str | None
    """Why it has no score: no run gave a result, or every one crashed."""


class Gap(Part):
    """The Pass@1 of one model less that of a lower one, paired over the tasks that both have."""

    higher: str
    lower: str
    tasks: int
    difference: float
    interval: tuple[float, float] | None
    p_holm: float | None
    is_shown: bool
    """Whether the two are told apart."""


class Board(Part):
    """The standings on one pool of tasks. With several arms, each model has its own."""

    collection: str | None
    category: str | None
    model: str | None
    tasks: list[str]
    standings: list[Standing]
    gaps: list[Gap]
    disagreements: list[str]
    """Tasks on which the standings' pass rates differ."""


class Failure(Part):
    """A run that did not pass."""

    run: str
    task: str
    label: str
    arm: str
    status: str
    grader: str
    """What the tests said, cut short."""
    agent: str
    """The agent's last words, cut short."""


class Leaderboard(Part):
    """For a campaign with `compare: models` or a `suite`."""

    suite: str | None
    is_ranked: bool
    """False where the arms are compared, and so the models are not."""
    fingerprint: Fingerprint
    boards: list[Board]
    failures: list[Failure]
    skipped: dict[str, str]
