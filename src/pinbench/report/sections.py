"""The sections under the headline that only some campaigns have.

They cover rules, unmeasured checks, flagged tasks, a harness's parts and its candidate, trace
evaluation and rewards.
"""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from pinbench.analysis.ablation import COST, TESTS, Ablation, PartResult, Trial
from pinbench.analysis.adherence import Adherence
from pinbench.analysis.metrics import METRICS
from pinbench.analysis.model import Comparison
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.analysis.trim import TOKENS, CandidateTest, Trim
from pinbench.errors import count, listed, listing
from pinbench.report import words
from pinbench.report.leaderboard import DASH, leaderboard_sections
from pinbench.report.rubric import rubric_sections
from pinbench.report.tables import Linked, Section, Table
from pinbench.scoring.calibration import Calibration
from pinbench.spec.campaign import Budget

_COUNTS = (
    "Counts are the runs that followed a rule, of those in which it arose, with a 95% interval."
)
_PROPOSED = "A proposed check may misread its rule: `pinbench rules` asks you about each."
_UNTESTED = "A rule that did not arise was not tested. That is no reason to delete it."


def _rules(rules: Sequence[Adherence], rows: Sequence[Row]) -> Iterator[Section]:
    if not rules:
        return
    several = len({each.model for each in rules}) > 1
    by_id, verdicts, details, breaches = {row.run: row for row in rows}, [], [], []
    for each in rules:
        name = f"{each.name} on {each.model}" if several else each.name
        name += " (proposed)" if each.proposed else ""
        verdicts.append([name, each.verdict, _followed(each, "yes"), _followed(each, "no")])
        said = f"{each.rule.text} ({each.rule.file}:{each.rule.line})" if each.rule else DASH
        compared = f"{each.arm} against {each.against}" if each.arm and each.against else DASH
        compared = f"halves of {each.arm}" if each.arm and each.arm == each.against else compared
        details.append([name, each.reason, said, each.part, compared])
        breaches += [[name, run, _first_breach(by_id[run], each.name)] for run in each.broken_in]
    notes = [_COUNTS]
    notes += [_PROPOSED] if any(each.proposed for each in rules) else []
    notes += [_UNTESTED] if any(each.verdict == "did not arise" for each in rules) else []
    head = ["Rule", "Verdict", "Followed with its part", "Followed without"]
    yield Section("Rules", [Table(head, verdicts), " ".join(notes)])
    blocks: list[str | Table] = [Table(["Rule", "Why", "Its text", "Part", "Arms"], details)]
    if breaches:
        blocks += ["The first runs that broke a rule although they had its part:"]
        blocks += [Table(["Rule", "Run", "What it did"], breaches)]
    yield Section("The evidence on each rule", blocks, in_terminal=False)


def _followed(rule: Adherence, told: str) -> str:
    side = rule.with_part if told == "yes" else rule.without_part
    if side.interval is None:
        return DASH
    low, high = side.interval
    text = f"{side.followed} of {side.followed + side.broken} ({100 * low:.0f} to {high:.0%})"
    return Linked(text, rule=rule.name, told=told, model=rule.model) if side.broken else text


def _first_breach(row: Row, check: str) -> str:
    results = (step.checks[check] for step in row.steps if check in step.checks)
    found = (each for result in results if not result.passed for each in result.findings)
    return next((f"{each.file}:{each.line}: {each.message}" for each in found), DASH)


_MEANING = "In these scenarios, a count of violations says nothing about these checks."
_HOW_TO_MEASURE = (
    "To measure one, fix its entry under `checks` or the scenario's `dependencies`. A changed "
    "check is scored on the stored runs for free, while changed dependencies need new runs."
)


def not_measured_text(calibrations: Mapping[str, Calibration]) -> str:
    """Return the warning about checks that cannot be measured, or "" if there are none.

    `check`, `plan` and the question before the runs all show it.
    """
    lines = _lines({name: each.checks_not_measured for name, each in calibrations.items()})
    heading = "These checks are not measured, so breaking them counts as no violation:"
    return listing(heading, lines, _HOW_TO_MEASURE) if lines else ""


def _not_measured(rows: Sequence[Row]) -> Iterator[Section]:
    reasons: dict[str, dict[str, str]] = {row.scenario: {} for row in rows}
    for row in rows:
        reasons[row.scenario] |= row.check_gaps
    if body := [[check, name, why] for name, own in reasons.items() for check, why in own.items()]:
        table = Table(["Check", "Scenario", "Why"], sorted(body))
        yield Section("Checks that were not measured", [_MEANING, table], brief=_lines(reasons))


def _lines(reasons: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Return a line for each unmeasured check, given the reasons by scenario and check."""
    found = [(check, name, why) for name, own in reasons.items() for check, why in own.items()]
    return [
        f"{check}, in {len(own)} of {count(len(reasons), 'scenario')}. In {own[0][1]}, {own[0][2]}."
        for check, own in grouped(sorted(found), lambda each: each[0]).items()
    ]


_PILOT = (
    "This is a study's pilot, which is too small for a verdict. `pinbench study` uses it to learn "
    "what a run costs, and then makes as many more runs as the budget allows."
)
_NOT_EXERCISED = (
    "A part that was not exercised may still be useful: these tasks never used it, but others may."
)
_ONE_AT_A_TIME = (
    "Two parts may stand in for each other, so delete the cut ones only if `pinbench trim` "
    "recommends it."
)
_REASON_WIDTH = 64
_PRICE = (
    "The price is an estimate for carrying the part's tokens through one run, with caching. "
    "The cost is measured, and includes the work that the part causes or saves."
)


def _ablations(summary: Summary) -> Iterator[Section]:
    if summary.stage == "pilot":
        yield Section("Pilot", [_PILOT])
    for each in summary.ablations:
        title = parts_title(each, summary)
        in_terminal = bool(each.trials) or summary.stage != "pilot"
        blocks = list(_blocks(each, summary.budget))
        lines: list[str | Table] = [_narrow(each, summary.budget), *_notes(each)]
        yield Section(title, blocks, in_terminal, lines=lines, opens=bool(each.trials))


def parts_title(ablation: Ablation, summary: Summary) -> str:
    several = len({each.model for each in summary.ablations}) > 1
    return f"The parts of {ablation.arm}" + (f" on {ablation.model}" if several else "")


def _narrow(ablation: Ablation, budget: Budget) -> Table:
    """Return the parts as a table that fits a terminal, with each reason over several lines."""
    body = []
    for part in ablation.parts:
        name, outcome, tokens, _, cost, _, reason = _part(part, ablation.runs, budget)
        facts = f"Tokens: {tokens}." + (f" A run is {cost}." if part.cost else "")
        first, *rest = textwrap.wrap(f"{reason[:1].upper()}{reason[1:]}.", _REASON_WIDTH)
        body += [[name, outcome, first], *(["", "", line] for line in [*rest, facts])]
    return Table([""] * 3, body)


def _notes(ablation: Ablation) -> list[str]:
    outcomes = {part.outcome for part in ablation.parts} | {t.outcome for t in ablation.trials}
    notes = {_NOT_EXERCISED: "not exercised" in outcomes, _ONE_AT_A_TIME: "cut" in outcomes}
    return [note for note, applies in notes.items() if applies]


def _blocks(ablation: Ablation, budget: Budget) -> Iterator[str | Table]:
    head = ["Part", "Outcome", "Tokens", "Price a run", "Cost a run (95%)", "Exercised", "Why"]
    yield Table(head, [_part(part, ablation.runs, budget) for part in ablation.parts])
    yield " ".join([*_notes(ablation), _PRICE])
    if not ablation.trials:
        return
    yield (
        f"{ablation.grouping} Each line below compares going without something to having it. "
        "Verdicts marked primary decide, and are corrected together by Holm's method."
    )
    body = [line for trial in ablation.trials for line in _trial(trial, budget)]
    yield Table(["Without", "Metric", "Verdict", "Effect (95%)"], body)
    if groups := [trial for trial in ablation.trials if len(trial.parts) > 1]:
        yield "A group's outcome is about its parts together, and about no single one of them."
        body = [[each.name, each.outcome, ", ".join(each.parts), each.reason] for each in groups]
        yield Table(["Group", "Outcome", "Parts", "Why"], body)


def _part(part: PartResult, runs: int, budget: Budget) -> list[str]:
    sizes = {"always": part.always_tokens, "on demand": part.on_demand_tokens}
    tokens = ", ".join(f"{n:,} {when}" for when, n in sizes.items() if n)
    cost, reason = "not known", part.reason
    if part.cost_interval_usd == (0, 0):
        cost = "no difference in any run"
    elif part.cost_interval_usd:
        cost = f"{part.cost or cost} ({words.amounts_text(part.cost_interval_usd, budget)})"
    if part.tasks_to_decide and part.usd_to_decide is not None:
        price = words.money(part.usd_to_decide, budget)
        reason += f"; deciding takes about {count(part.tasks_to_decide, 'more task')} ({price})"
    return [
        part.name,
        part.outcome,
        "not known" if part.always_tokens is None else tokens or "0",
        "not known" if part.price_usd is None else words.money(part.price_usd, budget),
        cost,
        "not known"
        if part.exercised_in is None
        else f"{part.exercised_in} of {count(runs, 'run')}",
        reason,
    ]


def _trial(trial: Trial, budget: Budget) -> Iterator[list[str]]:
    for each in trial.comparisons:
        yield [
            trial.name,
            words.label_text(each),
            words.verdict_text(each.verdict),
            words.effect_text(each, budget),
        ]


def _candidate(summary: Summary) -> Iterator[Section]:
    if (trim := summary.trim) is None:
        return
    said = [trim_paragraph(trim, summary)]
    said += ["`pinbench trim` writes the patch."] if trim.has_patch else []
    body = [
        [
            test.model,
            each.label,
            words.verdict_text(each.verdict),
            words.effect_text(each, summary.budget),
        ]
        for test in trim.tests
        for each in test.comparisons
    ]
    table = Table(["Model", "Candidate against the whole", "Verdict", "Effect (95%)"], body)
    blocks: list[str | Table] = [*said, table] if body else [*said]
    # The terminal has given the notice just above.
    lines = [each.removeprefix(summary.notice or "").lstrip() for each in said]
    opens = any(each.trials for each in summary.ablations)
    yield Section("The trimmed harness", blocks, brief=said, lines=lines, opens=opens)


def trim_paragraph(trim: Trim, summary: Summary) -> str:
    """Say what a candidate lacks and how it did, in a paragraph that suits a pull request."""
    said = [summary.notice] if summary.notice else []
    if not trim.without:
        return " ".join([*said, f"There is nothing to cut from {trim.arm}: {trim.reason}."])
    parts = f"{count(len(trim.without), 'part')} of the harness ({listed(trim.without)})"
    if trim.status == "not recommended":
        said.append(f"Nothing is recommended. The candidate lacks {parts}, but {trim.reason}.")
        return " ".join(said)
    if trim.status == "untested":
        said.append(f"UNTESTED: this is only a candidate, since {trim.reason}.")
    size = f", and about {count(trim.always_tokens, 'token')} from every request"
    said.append(f"This removes {parts}{size if trim.always_tokens else ''}.")
    if trim.still_needed:
        said.append(f"It keeps {listed(trim.still_needed)}, which other parts need.")
    if trim.status == "recommended":
        said += [line for test in trim.tests for line in _findings(test, summary)]
    elif trim.runs_to_test:
        usd, runs = trim.cost_to_test_usd, count(trim.runs_to_test, "more run")
        price = "" if usd is None else f", for about {words.money(usd, summary.budget)}"
        basis = ", going by the whole harness's runs" if price else ""
        said.append(f"Testing it takes {runs}{price}{basis}.")
    return " ".join(said)


def _findings(test: CandidateTest, summary: Summary) -> Iterator[str]:
    yield (
        f"It was tested against the whole harness on fresh runs of {count(test.tasks, 'task')}, "
        f"by {summary.agent} on {test.model}. Intervals are 95%."
    )
    for name, metric in (("Tokens", TOKENS), ("Money", COST)):
        yield f"{name} saved a run: {_saving(test.on(metric), summary.budget)}."
    followed = [rule.name for rule in test.rules if rule.outcome == "still followed"]
    ignored = [rule.name for rule in test.rules if rule.outcome == "ignored by the whole"]
    if followed:
        yield f"Rules still followed: {listed(followed)}."
    if ignored:
        yield f"Rules that the whole harness often breaks too: {listed(ignored)}."
    if not test.rules:
        yield "No checked rule arose, so the test says nothing about rules."
    if (tests := test.on(TESTS)) and test.loss_not_ruled_out is not None:
        sides = (tests.value, tests.against_value)
        mine, whole = (words.value_text(v, METRICS[tests.name], summary.budget) for v in sides)
        yield (
            f"The pass rate is {mine}, against {whole} for the whole, and a loss of up to "
            f"{100 * test.loss_not_ruled_out:.1f} points is not ruled out."
        )


def _saving(expense: Comparison | None, budget: Budget) -> str:
    """Format how much less the candidate uses. A ratio is taken of the whole harness's mean."""
    if not (expense and expense.against_value and expense.difference is not None):
        return "not known"
    size = expense.against_value.mean if expense.scale == "relative" else 1

    def saved(difference: float) -> str:
        value = -difference * size + 0.0
        return words.amount(value, budget) if expense.unit == "usd" else f"{round(value):,}"

    text = saved(expense.difference) + (f" {budget.currency}" if expense.unit == "usd" else "")
    if expense.interval is None:
        return f"{text} (no interval)"
    low, high = expense.interval
    return f"{text} ({saved(high)} to {saved(low)}{'' if high < 0 else ', so perhaps none'})"


_MEANINGS = {
    "harness": "the harness may give the fix away, which favours the arms that have its text",
    "prompt": "the prompt may give the fix away or say too little, which can hide a difference",
    "stale": "the harness names something that the seed lacks, which may count against it",
}


def _flagged(summary: Summary) -> Iterator[Section]:
    if not (flags := summary.flagged_tasks):
        return
    tasks = {kind: {f.scenario for f in flags if f.kind == kind} for kind in _MEANINGS}
    said = [f"In {count(len(tasks[k]), 'task')}, {_MEANINGS[k]}." for k in tasks if tasks[k]]
    note = " ".join([*said, "Their runs count like all others."])
    body = [[f.scenario, f.text] for kind in _MEANINGS for f in flags if f.kind == kind]
    yield Section("Flagged tasks", [note, Table(["Task", "Flag"], body)], brief=[note])


def _funnel(summary: Summary, rows: Sequence[Row]) -> Iterator[Section]:
    body = []
    boards = summary.leaderboard.boards if summary.leaderboard else []
    broken = {(s.model, s.arm) for board in boards for s in board.standings if s.broken}
    measured = [(r, r.funnel) for r in rows if r.funnel and (r.model, r.arm) not in broken]
    for (model, arm), own in grouped(measured, lambda each: (each[0].model, each[0].arm)).items():
        retrieved = [funnel for _, funnel in own if funnel.retrieval]
        meant = [funnel for funnel in retrieved if funnel.intent]
        counts = len(own), len(retrieved), len(meant), sum(each.application for each in meant)
        body.append([own[0][0].label or model, arm, *map(_share, counts[1:], counts)])
    if body:
        head = ["Model", "Arm", "Retrieved the evidence", "Then meant the edit", "Then applied it"]
        note = "Each stage counts only the runs that passed the stage before."
        yield Section("Trace evaluation", [Table(head, body), note])


def _share(passed: int, eligible: int) -> str:
    return f"{passed} of {eligible} ({passed / eligible:.0%})" if eligible else DASH


_NOTE = (
    "Each task has the same weight in a mean, and a run without that reward counts as 0. "
    "Rewards get no verdict: arms are compared only on whether tasks were resolved."
)
_ERRORS = "The tests gave these runs no reward, so each counts as a failure."


def _rewards(rows: Sequence[Row]) -> Iterator[Section]:
    body = []
    for (model, arm), own in sorted(grouped(rows, lambda row: (row.model, row.arm)).items()):
        for name in sorted({name for row in rows for name in row.rewards or ()}):
            tasks = {row.scenario for row in rows if name in (row.rewards or ())}
            runs = [row for row in own if row.scenario in tasks]
            by_task = grouped(runs, lambda row: row.scenario).values()
            means = [fmean((r.rewards or {}).get(name, 0) for r in each) for each in by_task]
            mean = f"{fmean(means):.4g}" if means else "-"
            got = sum(name in (row.rewards or ()) for row in runs)
            body.append([own[0].label or model, arm, name, mean, f"{got} of {len(runs)}"])
    blocks: list[str | Table] = []
    if body:
        blocks += [Table(["Model", "Arm", "Reward", "Mean", "Runs that have it"], body), _NOTE]
    if errors := [[row.run, row.flags["no-reward"]] for row in rows if "no-reward" in row.flags]:
        blocks += [_ERRORS, Table(["Run", "Why"], errors)]
    if blocks:
        yield Section("Rewards", blocks)


def sections_of(summary: Summary, rows: Sequence[Row]) -> list[Section]:
    """Return the optional sections that apply to this execution, in the report's order."""
    return [
        *_rules(summary.adherence, rows),
        *_not_measured(rows),
        *_flagged(summary),
        *_ablations(summary),
        *_candidate(summary),
        *leaderboard_sections(summary),
        *_funnel(summary, rows),
        *_rewards(rows),
        *rubric_sections(summary, rows),
    ]
