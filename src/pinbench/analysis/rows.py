"""The rows of results.jsonl: what was observed of each run, joined with its scores.

A run that an outside grader judges has its row updated once the grade arrives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from math import ceil
from typing import Any, Literal

from pydantic import Field

from pinbench.agents.registry import conventions_of
from pinbench.relay.policy import is_same_model
from pinbench.rules.judge import UNCLEAR_COMMAND
from pinbench.rules.result import CheckResult, Status
from pinbench.running.context import Context
from pinbench.scoring.checks.files import UNREADABLE
from pinbench.scoring.funnel import Funnel
from pinbench.scoring.rubric.card import Card
from pinbench.scoring.runners.harbor import is_full, joined_rewards
from pinbench.scoring.static_quality import Quality
from pinbench.scoring.tally import Counts, Decided, RunScore, SuiteTally
from pinbench.spec.agent_text import part_tokens
from pinbench.spec.arm import ArmSpec, HarnessPart
from pinbench.spec.campaign import is_local, is_scripted
from pinbench.spec.checks import ProjectRule, counts_violations
from pinbench.spec.fields import matcher
from pinbench.spec.loaded import Arm, Campaign
from pinbench.spec.read_arms import paths_of, real_path
from pinbench.spec.scenario import PredictionSpec, ScenarioSpec
from pinbench.store.execution import Execution, grade_of
from pinbench.store.git.objects import FOLDER, LINK
from pinbench.store.observations import Cost, StepOutcome
from pinbench.store.records import digest
from pinbench.store.runs import Step, StoredRun
from pinbench.store.snapshots import Snapshots
from pinbench.store.usage import ModelUsage, Part, Tokens, by_model

_RulesChecked = Literal["all steps", "some steps", "some files", "no rules"]

SCRIPTED_NOTICE = (
    "The model was scripted. This result is no evidence about any harness, and nothing was paid."
)
LOCAL_NOTICE = (
    "The model is a small local one. Its runs cost nothing, and a hosted model may respond to the "
    "same harness differently."
)


def notice_for(*models: str) -> str | None:
    """Return the caveat that outputs must show if any of these models is scripted or local."""
    if any(map(is_scripted, models)):
        return SCRIPTED_NOTICE
    if not (local := [model for model in dict.fromkeys(models) if is_local(model)]):
        return None
    if all(map(is_local, models)):
        return LOCAL_NOTICE
    return f"The runs on {', '.join(local)} used a small local model, and cost nothing."


class StepRow(Part):
    """The scores, cost and time of one finished step of a run."""

    step: int
    outcome: StepOutcome
    tree: str
    suites: dict[str, SuiteTally]
    holdout: dict[str, Counts]
    checks: dict[str, CheckResult]
    cost_usd: float
    cost_is_bound: bool
    cost_is_unknown: bool = False
    cost_at_least_usd: float = 0
    seconds: float
    turns: int | None
    interventions: int


class SetupRow(Part):
    """What an arm's set-up cost in one run, before the first step (M-K3)."""

    cost_usd: float
    cost_is_bound: bool
    cost_is_unknown: bool = False
    cost_at_least_usd: float = 0
    tokens: Tokens
    seconds: float
    manual_tokens: int
    """The tokens of instructions that the arm adds to every request: bytes / 4, rounded up."""


class Row(Part):
    """One line of results.jsonl: a finished run with its scores, cost and warnings."""

    format: Literal[1] = 1
    run: str
    scenario: str
    collection: str | None
    category: str | None
    arm: str
    model: str
    label: str | None = None
    """The campaign's own name for the model."""
    repetition: int
    notice: str | None
    """A caveat about the model, set if it was scripted or local."""
    outcome: Literal["completed", "loss"]
    loss: str | None
    """Why the run counts as a loss, if it does."""
    passed: int
    """The public hidden tests that pass on the final snapshot. 0 if the run did not reach it."""
    total: int
    """The number of tests. 1 for a mined or imported task, and 0 if the run is not graded."""
    resolved: bool | None = None
    """For a mined or imported task: whether every test that counts passed."""
    rewards: dict[str, float] | None = None
    """For a Harbor task: its rewards by name, which decide `resolved`. None is a failure."""
    holdout: dict[str, Counts] | None
    """The results of private tests on the final snapshot, by suite. None if not scored."""
    violations: int
    """The rule violations (M-E1), summed over the steps that were reached."""
    rules_checked: _RulesChecked
    """How much of the run the rules checked. Only `all steps` can be compared between runs.

    With `no rules`, nothing was measured, and `violations` is 0 only for that reason.
    """
    not_measured: dict[str, str] = Field(default_factory=dict)
    """The checks that `violations` leaves out at some step or at all, each with the reason."""
    rules: dict[str, Status] = Field(default_factory=dict)
    """Whether the run followed each check's rule. One that was not measured is left out."""
    proposed_checks: list[str] = Field(default_factory=list)
    """The checks that the user has not confirmed. What they find is no violation."""
    regressions: list[str]
    """M-D3: the tests that passed on the seed and fail at the end."""
    decisions: dict[str, Decided]
    """What became of each decision that the scenario tracks (M-F1)."""
    quality: Quality | None
    """Static quality (M-Q2). None if there is no final snapshot, or no new source file in it."""
    outline: str | None
    """The file of the execution that holds the final paths and interface, for M-R2 and M-R3."""
    interventions: int
    cost_usd: float
    """The cost of the steps. An upper bound if `cost_is_bound`, unless `cost_is_unknown`."""
    cost_is_bound: bool
    cost_is_unknown: bool = False
    """Whether there is no upper bound. `cost_usd` is then only what the budget counted."""
    cost_at_least_usd: float
    tokens: Tokens
    """The tokens of every model called. Under rules v1, only those of the run's own model."""
    tokens_are_partial: bool = False
    """Whether some step of unknown cost reported no tokens, so that there may be more."""
    models: dict[str, ModelUsage]
    seconds: float
    turns: int | None
    web_calls: int
    harness_uses: int | None
    retries: int
    """The number of attempts that gave no result. Their cost is in the execution's spending."""
    final_tree: str | None
    suites: dict[str, SuiteTally] | None
    funnel: Funnel | None = None
    """The trace evaluation, if the scenario has `trace_eval` and the agent reports tool calls."""
    rubric: Card | None = None
    """The run's marks, if the scenario has a `rubric`."""
    setup: SetupRow
    steps: list[StepRow]
    flags: dict[str, str]
    """What a reader should know before trusting this run, by kind."""

    @property
    def pass_rate(self) -> float | None:
        return self.passed / self.total if self.total else None

    @property
    def check_gaps(self) -> dict[str, str]:
        """Why each check was not measured, apart from proposals, which count no violations."""
        return {c: why for c, why in self.not_measured.items() if c not in self.proposed_checks}

    @property
    def cost_with_setup_usd(self) -> float:
        return self.cost_usd + self.setup.cost_usd

    @property
    def tests_text(self) -> str:
        if self.resolved is not None:
            return "resolved" if self.resolved else "not resolved"
        return f"{self.passed}/{self.total}" if self.total else "not graded"


def cost_of(row: Row | StepRow | SetupRow) -> Cost:
    at_least = row.cost_at_least_usd if row.cost_is_bound else row.cost_usd
    return _cost(row.cost_usd, at_least, row.cost_is_bound, row.cost_is_unknown)


@lru_cache(maxsize=64)
def _cost(usd: float, at_least_usd: float, is_bound: bool, is_unknown: bool) -> Cost:
    return Cost(usd=usd, at_least_usd=at_least_usd, is_bound=is_bound, is_unknown=is_unknown)


def row_of(campaign: Campaign, run: StoredRun, score: RunScore, manual_tokens: int) -> Row:
    """Build a run's row from its stored records and its scores."""
    record, steps = run.record, run.steps
    scenario, arm = campaign.scenarios[record.scenario].spec, campaign.arms[record.arm].spec
    lacking = [
        need for need in scenario.needs if arm.role == "harness" and not arm.provides.get(need)
    ]
    expected_failure = f"expected failure: it lacks {', '.join(lacking)}" if lacking else None
    loss = "; ".join(filter(None, [run.ended_early, expected_failure])) or None
    models = by_model(step.work.models for step in steps)
    rows = [_step_row(step, score) for step in steps]
    passed, total = sum(tally.passed for tally in (score.final or {}).values()), score.total
    resolved = passed == total if total and scenario.origin != "written" else None
    flags = _flags(run, arm, score)
    rewards = None
    if scenario.origin != "written" and {suite.runner for suite in scenario.suites} == {"harbor"}:
        # Calibration proved that the tests give a reward, so a run without one has failed.
        rewards, error = _rewards(scenario, score)
        resolved = bool(rewards and is_full(rewards))
        if error:
            flags["no-reward"] = f"It got no reward, which counts as a failure: {error}."
    return Row(
        run=record.id,
        scenario=record.scenario,
        collection=scenario.collection,
        category=scenario.category,
        arm=record.arm,
        model=record.model,
        label=campaign.spec.labels.get(record.model),
        repetition=record.repetition,
        notice=notice_for(record.model),
        outcome="loss" if loss else "completed",
        loss=loss,
        passed=min(passed, total) if resolved is None else int(resolved),
        total=total if resolved is None else 1,
        resolved=resolved,
        rewards=rewards,
        holdout=None if score.holdout is None else dict(score.holdout),
        violations=sum(result.violations for row in rows for result in row.checks.values()),
        rules_checked=_rules_checked(scenario, score),
        not_measured={check: why for (check, _), why in sorted(score.not_measured.items())},
        rules=_rules(scenario, score),
        proposed_checks=[
            each.name
            for each in scenario.checks
            if isinstance(each, ProjectRule) and each.is_proposed
        ],
        regressions=list(score.regressions),
        decisions=dict(score.decisions),
        quality=score.quality,
        outline=score.outline,
        interventions=sum(row.interventions for row in rows),
        **_cost_fields(run.cost),
        tokens=_tokens(models, record.model_given if campaign.spec.rules == "v1" else None),
        tokens_are_partial=any(
            step.work.cost.is_bound and not _tokens(step.work.models).total for step in steps
        ),
        models=models,
        seconds=round(sum(row.seconds for row in rows), 3),
        turns=_sum_known([row.turns for row in rows]),
        web_calls=sum(step.work.web_calls for step in steps),
        harness_uses=_sum_known([step.work.harness_uses for step in steps], partly=True),
        retries=len(run.mishaps),
        final_tree=run.final_tree,
        suites=None if score.final is None else dict(score.final),
        setup=_setup_row(run, manual_tokens),
        steps=rows,
        flags=flags,
    )


def _rewards(scenario: ScenarioSpec, score: RunScore) -> tuple[dict[str, float] | None, str | None]:
    """Return a run's rewards on a Harbor task, or else why test.sh ended without one.

    Each suite counts on the snapshot of its own step. A hang or an early end gives no reason.
    """
    if score.final is None:
        return None, None
    suites = sorted(scenario.suites, key=lambda suite: max(suite.after))
    tallies = [score.steps[max(suite.after)].suites[suite.name] for suite in suites]
    steps = [
        (tally.rewards, suite.harbor.min_reward if suite.harbor else {})
        for tally, suite in zip(tallies, suites, strict=True)
    ]
    if (rewards := joined_rewards(steps, scenario.reward)) is not None:
        return rewards, None
    return None, next(each.no_reward for each in tallies if each.rewards is None)


def _rules_checked(scenario: ScenarioSpec, score: RunScore) -> _RulesChecked:
    rules = filter(counts_violations, scenario.checks)
    checked = {n for rule in rules for n in rule.steps if (rule.name, n) not in score.not_measured}
    if not checked:
        return "no rules"
    results = (result for step in score.steps.values() for result in step.checks.values())
    if any(found.rule == UNREADABLE for result in results for found in result.findings):
        return "some files"
    is_whole = checked <= score.steps.keys() and UNCLEAR_COMMAND not in score.not_measured.values()
    return "all steps" if is_whole else "some steps"


def _rules(scenario: ScenarioSpec, score: RunScore) -> dict[str, Status]:
    """Return each rule's status over its steps. Only a breach is known of a run cut short."""
    statuses: dict[str, Status] = {}
    for check in scenario.checks:
        results = (score.steps[n].checks[check.name] for n in check.steps if n in score.steps)
        seen = [result.status for result in results]
        if "broken" in seen:
            statuses[check.name] = "broken"
        elif len(seen) == len(check.steps) and None not in seen:
            statuses[check.name] = "followed" if "followed" in seen else "did not arise"
    return statuses


def _step_row(step: Step, score: RunScore) -> StepRow:
    work = step.work
    return StepRow(
        step=step.number,
        outcome=work.outcome,
        tree=step.snapshot.tree,
        **vars(score.steps[step.number]),
        **_cost_fields(work.cost),
        seconds=work.seconds,
        turns=work.turns,
        interventions=sum(each.cause in ("approval", "question") for each in work.sessions),
    )


def _setup_row(run: StoredRun, manual_tokens: int) -> SetupRow:
    work = run.work_of(0)
    return SetupRow(
        **_cost_fields(work.cost if work else Cost()),
        tokens=_tokens(work.models if work else {}),
        seconds=round(work.seconds, 3) if work else 0,
        manual_tokens=manual_tokens,
    )


def _cost_fields(cost: Cost) -> dict[str, Any]:
    names = ("usd", "is_bound", "is_unknown", "at_least_usd")
    return {f"cost_{name}": getattr(cost, name) for name in names}


def _tokens(models: dict[str, ModelUsage], only: str | None = None) -> Tokens:
    chosen = (used for model, used in models.items() if not only or is_same_model(only, model))
    return sum((used.tokens for used in chosen), Tokens())


def _sum_known(counts: list[int | None], *, partly: bool = False) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known and (partly or len(known) == len(counts)) else None


def _flags(run: StoredRun, arm: ArmSpec, score: RunScore) -> dict[str, str]:
    steps = run.steps
    flags = {kind: text for step in steps for kind, text in step.work.flags.items()}
    if capped := [
        f"{s.number} ({s.work.outcome})" for s in steps if s.work.outcome.endswith("cap")
    ]:
        flags["capped"] = f"Steps that ended at a cap: {', '.join(capped)}."
    needs_a_call = arm.role == "harness" and all(part.loaded != "always" for part in arm.parts)
    if needs_a_call and _sum_known([s.work.harness_uses for s in steps], partly=True) == 0:
        flags["harness-unused"] = "No tool call used the harness."
    if any(attempt.start.build != run.record.build for attempt in run.attempts):
        flags["resumed"] = "It was resumed by a later build."
    elif not all(attempt.counts for attempt in run.attempts[:-1]):
        flags["resumed"] = "It was resumed on another worker."
    if calls := sum(step.work.web_calls for step in steps):
        flags["web"] = f"Calls of web tools: at least {calls}."
    if redacted := sorted({path for step in run.snapshots for path in step.redacted}):
        flags["redacted"] = f"A secret was replaced in {', '.join(redacted[:5])}."
    return flags | dict(score.flags)


class ManualSizes:
    """Counts the tokens of instructions that each run's arm adds to every request.

    An arm's parts are measured once and cached, since a harness may have hundreds.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._parts = cache(self._of_parts)

    def tokens(self, run: StoredRun) -> int:
        """Count the tokens of a run's instruction file and of its arm's always-loaded parts."""
        context = self._context.for_model(run.record.model)
        of_parts, has_the_manual = self._parts(run.record.arm, run.record.model)
        size = run.record.manual_bytes
        if not (size or has_the_manual) and run.snapshots:
            # The arm's `files` or its set-up may have written it.
            snapshots = context.execution.snapshots
            trees = run.record.seed_tree, run.snapshots[0].tree
            before, after = (_content(snapshots, tree, context.manual_name) for tree in trees)
            size = len(after.removeprefix(before))
        return ceil(size / 4) + of_parts

    def _of_parts(self, arm_name: str, model: str) -> tuple[int, bool]:
        """Return the parts' tokens outside `manual`, and whether they form the instruction file."""
        context = self._context.for_model(model)
        campaign, name = context.campaign, context.manual_name
        arm, conventions = campaign.arms[arm_name], conventions_of(campaign.spec.agent.kind)
        parts = (part for part in arm.spec.parts if part.file or not part.section)
        sizes = (part_tokens(arm, part, conventions) for part in parts)
        whole = campaign.arms.get(arm.copy_of or "", arm)
        has_the_manual = any(_holds(whole, part, name) for part in whole.spec.parts)
        return sum(size.always for size in sizes if size), has_the_manual


def _holds(arm: Arm, part: HarnessPart, name: str) -> bool:
    """Whether a harness part is the named file among the arm's `files`, or a section of it."""
    if not arm.overlay:
        return False
    files = [part.file] if part.section and part.file else paths_of(arm, part)
    return real_path(arm.overlay, name) in {real_path(arm.overlay, file) for file in files}


def _content(snapshots: Snapshots, tree: str, name: str) -> bytes:
    """Read a file from a snapshot, following one symlink, as from CLAUDE.md to AGENTS.md."""
    mode, _ = snapshots.objects.tree(tree).get(name, (FOLDER, ""))
    content = snapshots.read(tree, name) or b""
    if mode == LINK:
        return snapshots.read(tree, content.decode(errors="replace").removeprefix("./")) or b""
    return content


# SWE-bench's own grader would obey a conftest.py that passes every test. django/test/ and
# sympy/testing/ are source code, so those names count only at the top.
_TESTS = ("tests/", "/test/", "/testing/", "test_*.py", "*_test.py", "conftest.py", "pytest.ini")


@dataclass(frozen=True)
class Submission:
    """The changes of a run that an outside grader gets: all but tests and harness files."""

    instance_id: str
    seed: str
    final: str
    paths: frozenset[str]
    key: str
    """A hash of the changes. The patch's text would vary with the zlib and libgit2 versions."""

    @classmethod
    def of(
        cls, execution: Execution, run: StoredRun, spec: PredictionSpec, owns: Sequence[str]
    ) -> "Submission":
        snapshots, seed = execution.snapshots, run.record.seed_tree
        final = run.final_tree or seed
        set_up = snapshots.changed(seed, run.snapshots[0].tree) if run.final_tree else []
        named, owned, is_test = {*set_up, *spec.held_out}, matcher(owns), matcher(_TESTS)
        changes = {
            path: change
            for path, change in snapshots.differences(seed, final).items()
            if not (path in named or owned(path) or is_test(path))
        }
        key = digest([spec.instance_id, [[path, *change] for path, change in changes.items()]])
        return cls(spec.instance_id, seed, final, frozenset(changes), key)


def with_grade(
    row: Row, execution: Execution, run: StoredRun, spec: PredictionSpec, owns: Sequence[str]
) -> Row:
    """Add an outside grader's verdict to a row, if one is stored for exactly this patch."""
    grade = grade_of(execution, Submission.of(execution, run, spec, owns).key)
    if grade is None:
        return row
    if grade.verdict == "error":
        flag = {"grader-error": f"It is not graded: {grade.detail}."}
        return row.model_copy(update={"flags": row.flags | flag})
    resolved = grade.verdict == "resolved"
    flags = row.flags | ({"grade": f"Not resolved: {grade.detail}."} if grade.detail else {})
    return row.model_copy(
        update={"passed": int(resolved), "total": 1, "resolved": resolved, "flags": flags}
    )
