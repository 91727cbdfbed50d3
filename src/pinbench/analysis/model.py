"""What the analysis finds. Every output is written from this. Money is in USD."""

from typing import Literal

from pydantic import Field

from pinbench.store.usage import Part

Rules = Literal["v1", "v2"]
Unit = Literal["share", "usd", "count", "seconds"]
Verdict = Literal["better", "worse", "equivalent", "inconclusive", "same", "no comparison"]
"""`same` is of rules v1; `equivalent` and `inconclusive` are of v2."""

Pairing = Literal["baseline", "control", "noise"]
"""An arm against the baseline, a harness against its control, or the baseline against itself."""

DeviationKind = Literal[
    "not-interleaved",
    "repetitions-added",
    "scenarios-added",
    "sized-after-pilot",
    "runs-dropped",
    "oracle-changed",
    "analysis-changed",
    "other-model",
    "scripted",
    "resumed",
    "web",
    "mixed-revisions",
    "other-effort",
    "subagent-model",
]


class Value(Part):
    """A metric over some runs."""

    id: str
    n: int
    runs: list[str]
    values: list[float]
    mean: float
    """Over several scenarios, each scenario weighs the same."""
    median: float
    min: float
    max: float
    is_bound: bool
    """Whether some value is only a bound: an upper one, unless `is_unknown`."""
    is_unknown: bool = False
    """Whether some value has no upper bound. Every figure here is then a lower bound."""
    is_comparable: bool


class Paired(Part):
    """One scenario's part in a pooled comparison."""

    scenario: str
    value: float
    against_value: float
    difference: float
    """On the comparison's scale."""


class Needed(Part):
    """The campaign that would find an effect of this size four times in five."""

    effect: float
    """On the comparison's scale."""
    repetitions: int | None
    """In all, with the same scenarios. None if no number of repetitions would do."""
    scenarios: int | None
    """In all, with the same repetitions. None for a comparison inside one scenario."""
    basis: str
    """What the figures assume."""


class Comparison(Part):
    """One arm against another, on one metric and one model."""

    model: str
    arm: str
    against: str
    pairing: Pairing
    scenario: str | None
    """None in a pooled comparison, even of a pool of one."""
    scenarios: list[str]
    """Those that both sides have a value for."""
    left_out: list[str] = Field(default_factory=list)
    """Scenarios of the pool in which only one side has a result."""
    collection: str | None
    category: str | None
    metric: str
    """Its id, such as M-Q1. Metrics that share an id add a word: `M-Q1 hold-out`."""
    name: str
    """Its key in a group's `metrics`, such as hidden_pass_rate."""
    label: str
    unit: Unit
    higher_is_better: bool
    primary: bool
    """Otherwise it is exploratory."""
    of_category: bool
    """Whether its category is read through this metric."""
    value: Value | None = None
    against_value: Value | None = None
    scale: Literal["absolute", "relative"] = "absolute"
    difference: float | None = None
    """The arm less the other: in the metric's unit or, on the relative scale, `ratio` less 1."""
    ratio: float | None = None
    """Of geometric means. Only on the relative scale."""
    interval: tuple[float, float] | None = None
    """95%, of `difference`, with no correction for the number of arms."""
    p_value: float | None = None
    p_holm: float | None = None
    """For a primary metric: corrected across arms. It decides."""
    p_sign_flip: float | None = None
    """Across scenarios: exact, and shown beside the verdict."""
    margin: float | None = None
    verdict: Verdict = "no comparison"
    reason: str | None = None
    """Why there is no comparison or no interval, or why the verdict is not the interval's."""
    method: str | None = None
    preliminary: bool = False
    """Whether a side has a single run of some scenario."""
    variance: Literal["within variance", "beyond variance"] | None = None
    """None where it is preliminary, or covers several scenarios."""
    paired: list[Paired] = Field(default_factory=list)
    needed: Needed | None = None
    """What would settle an inconclusive comparison that is pooled and primary."""


class Category(Part):
    """A question about a harness. With no scenario, it is not covered."""

    id: str
    name: str
    question: str
    metrics: list[str]
    """Ids. The first is primary, unless the campaign names another."""
    scenarios: list[str]
    covered: bool


class VerdictCounts(Part):
    """What the headline counts for one arm against the baseline."""

    model: str
    arm: str
    verdicts: dict[Verdict, int]
    of: int
    cost_ratio: float | None
    """Of the summed mean costs of the scenarios that both ran. None if it is not known."""
    cost_ratio_with_setup: float | None = None
    """The same with each side's set-up. None unless that is another figure."""


class BreakEven(Part):
    """M-K4: the steps after which cheaper steps have paid for an arm's set-up."""

    scenario: str
    model: str
    arm: str
    against: str
    outcome: Literal["steps", "never", "not applicable"]
    steps: float | None
    is_bound: bool
    """Whether some cost was counted at its upper bound."""
    setup_cost_usd: float
    step_cost_usd: float
    against_step_cost_usd: float
    pass_rate: float
    against_pass_rate: float
    runs: list[str]
    against_runs: list[str]


class Overlap(Part):
    """What two runs have in common, of all that either has."""

    runs: tuple[str, str]
    shared: int
    all: int


class Similarity(Part):
    """Jaccard similarity, over each pair of runs."""

    mean: float
    pairs: list[Overlap]


class Agreement(Part):
    """Tests with the same verdict in every run."""

    agree: int
    total: int


class Determinism(Part):
    """M-R1 to M-R3: how alike the repetitions of one scenario in one arm are."""

    scenario: str
    model: str
    arm: str
    n: int
    runs: list[str]
    left_out: list[str]
    """Runs that did not reach their final snapshot."""
    reason: str | None = None
    """Why there is no value."""
    differing_pins: list[str] = Field(default_factory=list)
    outcomes: Agreement | None = None
    """M-R1."""
    interface: Similarity | None = None
    """M-R2."""
    signatures: Similarity | None = None
    """M-R2 without the file names. Under rules v2."""
    structure: Similarity | None = None
    """M-R3."""


class Loss(Part):
    """A run that did not reach its final snapshot, or an expected failure."""

    run: str
    scenario: str
    arm: str
    model: str
    reason: str


class SliceValue(Part):
    """A second model's runs beside the same arm's on a main model. There is no verdict."""

    scenario: str
    arm: str
    model: str
    main_model: str
    metric: str
    name: str
    value: Value
    main_value: Value | None


class Saturated(Part):
    """A scenario whose tests cannot tell arms apart: every run passed all, or none."""

    scenario: str
    model: str
    at: Literal["ceiling", "floor"]


class ModelCost(Part):
    """What the steps of one model's runs cost in all."""

    model: str
    is_slice: bool
    runs: int
    cost_usd: float
    is_bound: bool
    is_unknown: bool = False
    """Whether there is no upper bound. `cost_usd` is then the lower one."""


class Deviation(Part):
    """A way in which the execution left its method."""

    kind: DeviationKind
    text: str
    runs: list[str] = Field(default_factory=list)


class ArmDifference(Part):
    """How an arm differs from the baseline when the agent starts a scenario."""

    scenario: str
    arm: str
    against: str
    run: str
    against_run: str
    added: list[str]
    changed: list[str]
    removed: list[str]
    settings: list[str]
    """What is not in the project's files: programs, MCP servers, variables' names."""


class Analysis(Part):
    """Verdicts, and all that qualifies them."""

    rules: Rules
    baseline: str
    headline: list[str]
    """A sentence for each arm and model, then what is preliminary and what is not covered."""
    tallies: list[VerdictCounts]
    categories: list[Category]
    comparisons: list[Comparison]
    """Pooled: over the scenarios of one collection and category."""
    by_scenario: list[Comparison]
    break_even: list[BreakEven]
    determinism: list[Determinism]
    losses: list[Loss]
    slices: list[SliceValue]
    saturated: list[Saturated]
    costs: list[ModelCost]
    deviations: list[Deviation] = Field(default_factory=list)
    arm_differences: list[ArmDifference] = Field(default_factory=list)
