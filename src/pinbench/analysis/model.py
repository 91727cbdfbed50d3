"""The results of the analysis, from which every output is written. Money is in USD."""

from typing import Literal

from pydantic import Field

from pinbench.store.usage import Part

Rules = Literal["v1", "v2"]
Unit = Literal["share", "usd", "count", "seconds"]
Verdict = Literal["better", "worse", "equivalent", "inconclusive", "same", "no comparison"]
"""The outcome of a comparison. Rules v1 have `same`; v2 has `equivalent` and `inconclusive`."""

Pairing = Literal["baseline", "control", "noise"]
"""An arm against the baseline, a harness against its control, or the baseline against itself."""

DeviationKind = Literal[
    "not-interleaved",
    "repetitions-added",
    "scenarios-added",
    "sized-after-pilot",
    "stopped-early",
    "earlier-executions",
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
    """One metric's values in a set of runs, with their mean, median and range."""

    id: str
    n: int
    runs: list[str]
    values: list[float]
    mean: float
    """The mean. Over several scenarios, each scenario has the same weight."""
    median: float
    min: float
    max: float
    is_bound: bool
    """Whether some value is only a bound: an upper one, unless `is_unknown`."""
    is_unknown: bool = False
    """Whether some value has no upper bound. Every figure here is then a lower bound."""
    is_comparable: bool


class Paired(Part):
    """The two arms' means in one scenario of a pooled comparison."""

    scenario: str
    value: float
    against_value: float
    difference: float
    """The arm minus the other, on the comparison's scale."""


class Needed(Part):
    """The size of campaign that would detect a given effect four times in five."""

    effect: float
    """The effect to detect, on the comparison's scale."""
    repetitions: int | None
    """The total repetitions needed with the same scenarios. None if no number is enough."""
    scenarios: int | None
    """The total scenarios needed with the same repetitions. None for a single scenario."""
    basis: str
    """What the figures assume about how much runs vary."""


class Comparison(Part):
    """The comparison of one arm with another, on one metric and one model."""

    model: str
    arm: str
    against: str
    pairing: Pairing
    scenario: str | None
    """The scenario compared. None in a pooled comparison, even if the pool has only one."""
    scenarios: list[str]
    """The scenarios in which both arms have a value."""
    left_out: list[str] = Field(default_factory=list)
    """The scenarios of the pool in which only one of the two arms has a result."""
    collection: str | None
    category: str | None
    metric: str
    """The metric's id, such as M-Q1. Metrics that share an id add a word: `M-Q1 hold-out`."""
    name: str
    """The metric's key in a group's `metrics`, such as hidden_pass_rate."""
    label: str
    unit: Unit
    higher_is_better: bool
    primary: bool
    """Whether this is the primary metric, chosen before the runs. The others are secondary."""
    of_category: bool
    """Whether this is one of the metrics that the scenarios' category is judged on."""
    value: Value | None = None
    against_value: Value | None = None
    scale: Literal["absolute", "relative"] = "absolute"
    difference: float | None = None
    """The arm minus the other, in the metric's unit. On the relative scale, `ratio` minus 1."""
    ratio: float | None = None
    """The ratio of the two arms' geometric means. Only set on the relative scale."""
    interval: tuple[float, float] | None = None
    """The 95% interval of `difference`, not corrected for the number of arms."""
    p_value: float | None = None
    p_holm: float | None = None
    """For a primary metric, the p-value corrected across the report's arms, pools and models."""
    p_adjusted: float | None = None
    """The p-value corrected for the looks and other verdicts too. Under 0.05 gives a verdict."""
    p_sign_flip: float | None = None
    """The exact sign-flip p-value across scenarios. It is shown, but does not decide."""
    margin: float | None = None
    verdict: Verdict = "no comparison"
    reason: str | None = None
    """Why there is no comparison or no interval, or why the verdict is not the interval's."""
    method: str | None = None
    preliminary: bool = False
    """Whether one of the two arms has only one run of some scenario."""
    variance: Literal["within variance", "beyond variance"] | None = None
    """Whether the arms' ranges overlap. None if preliminary, or over several scenarios."""
    paired: list[Paired] = Field(default_factory=list)
    needed: Needed | None = None
    """What would settle an inconclusive comparison that is pooled and primary."""

    @property
    def decides(self) -> bool:
        """Whether it is a primary comparison, and not one of the baseline with itself."""
        return self.primary and self.pairing != "noise"


class Category(Part):
    """A kind of work that a harness may help with, and the scenarios that test it."""

    id: str
    name: str
    question: str
    metrics: list[str]
    """The ids of its metrics. The first is primary, unless the campaign names another."""
    scenarios: list[str]
    covered: bool


class VerdictCounts(Part):
    """How many of each verdict one arm got against the baseline, and its relative cost."""

    model: str
    arm: str
    verdicts: dict[Verdict, int]
    of: int
    cost_ratio: float | None
    """The arm's cost over the baseline's, summing the means of shared scenarios, if known."""
    cost_ratio_with_setup: float | None = None
    """The cost ratio with set-ups included. None if it is the same, or unknown."""


class BreakEven(Part):
    """How many steps it takes for an arm's cheaper steps to repay its set-up (M-K4)."""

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
    """How many entries, such as file paths, two runs share, out of all that either has."""

    runs: tuple[str, str]
    shared: int
    all: int


class Similarity(Part):
    """The Jaccard similarity of each pair of runs, and its mean."""

    mean: float
    pairs: list[Overlap]


class Agreement(Part):
    """How many tests have the same result in every run, out of all tests."""

    agree: int
    total: int


class Determinism(Part):
    """How alike the repetitions of one scenario in one arm are (M-R1 to M-R3)."""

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
    """How far the runs pass and fail the same tests (M-R1)."""
    interface: Similarity | None = None
    """How far the runs export the same declarations (M-R2)."""
    signatures: Similarity | None = None
    """The same as `interface`, ignoring file names. Only under rules v2."""
    structure: Similarity | None = None
    """How far the runs have the same file paths (M-R3)."""


class Loss(Part):
    """A run that stopped early, or whose harness lacks a capability that the scenario needs."""

    run: str
    scenario: str
    arm: str
    model: str
    reason: str


class SliceValue(Part):
    """A metric on an extra model (a slice), beside its value on a main model. It has no verdict."""

    scenario: str
    arm: str
    model: str
    main_model: str
    metric: str
    name: str
    value: Value
    main_value: Value | None


class Saturated(Part):
    """A scenario whose tests cannot tell arms apart, since every run passes or every run fails."""

    scenario: str
    model: str
    at: Literal["ceiling", "floor"]


class ModelCost(Part):
    """The total cost of the steps of all runs on one model."""

    model: str
    is_slice: bool
    runs: int
    cost_usd: float
    is_bound: bool
    is_unknown: bool = False
    """Whether there is no upper bound. `cost_usd` is then the lower one."""


class Deviation(Part):
    """A departure from the planned method, such as adding runs after seeing results."""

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
    """The differences outside the project's files: programs, MCP servers and variables."""


Action = Literal["use", "avoid", "weigh", "either", "wait", "cut", "keep"]


class RunCost(Part):
    """What one run of an arm costs, as a mean in which each scenario has the same weight."""

    usd: float
    """The cost of its steps."""
    setup_usd: float
    bound: Literal["at most", "at least"] | None
    """Set if some cost is not known exactly."""


class Advice(Part):
    """What to do about one arm, or about the parts of a harness, in plain words."""

    model: str
    arm: str
    against: str | None
    """The baseline. None for advice on a harness's parts, whose action may be `cut` or `keep`."""
    action: Action
    title: str
    reason: str
    next_step: str | None = None
    cautions: list[str] = Field(default_factory=list)
    cost: RunCost | None = None
    against_cost: RunCost | None = None
    """The two arms' costs on the scenarios that both ran, or those after and before a cut."""


class Analysis(Part):
    """All comparisons of a set of runs, with their verdicts and caveats."""

    rules: Rules
    baseline: str
    advice: list[Advice] = Field(default_factory=list)
    headline: list[str]
    """A sentence for each arm and model, then what is preliminary and what is not covered."""
    error_rate: str | None = None
    """A sentence on the chance of a false verdict. None under rules v1, which hold no rate."""
    tallies: list[VerdictCounts]
    categories: list[Category]
    comparisons: list[Comparison]
    """The pooled comparisons, each over the scenarios of one collection and category."""
    by_scenario: list[Comparison]
    break_even: list[BreakEven]
    determinism: list[Determinism]
    losses: list[Loss]
    slices: list[SliceValue]
    saturated: list[Saturated]
    costs: list[ModelCost]
    deviations: list[Deviation] = Field(default_factory=list)
    arm_differences: list[ArmDifference] = Field(default_factory=list)
