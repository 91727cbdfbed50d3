"""One attempt at a step: the agent's sessions, their trace, and what they cost.

The cost comes from the relay's count or the agent's own. An unknown cost is never zero.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import fsum, inf, isclose
from pathlib import Path
from typing import Literal

from pinbench.agents.protocol import Report, Session, reads_traffic
from pinbench.relay.billing import reprice
from pinbench.relay.ledger import Tally
from pinbench.relay.policy import Policy, is_same_model
from pinbench.relay.prices import Prices, Range, cost
from pinbench.running.access import ModelConnection, Models
from pinbench.running.context import Cell, Context
from pinbench.running.preflight import problems_after_setup, with_dead_hooks
from pinbench.running.services import ServiceError, Services
from pinbench.running.session import SessionEnd, lay_out_attachments, prompt_of, run_session
from pinbench.running.verdict import End, Start, Used, cost_unknown, missing_rates, what_follows
from pinbench.sandbox.protocol import WORKSPACE, Mount, SandboxError
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import CampaignSpec, Price
from pinbench.spec.fields import matcher
from pinbench.spec.folder import Folder
from pinbench.spec.loaded import Scenario
from pinbench.store.disk_space import DiskLimit, limited, reserved
from pinbench.store.execution import is_stray
from pinbench.store.git.folders import NO_ROOM
from pinbench.store.observations import REVISIONS, STEP_OUTCOMES, AttemptEnd, Cost, SessionRecord
from pinbench.store.records import sha256_of, sync
from pinbench.store.redaction import Redactor
from pinbench.store.runs import Attempt, StoredRun
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import ModelUsage, Tokens, by_model

Usage = Mapping[str, ModelUsage]
Source = Literal["agent", "relay", "prices", "cap"]


@dataclass(frozen=True)
class StepCost:
    """A step's cost so far, and where the figure comes from."""

    cost: Cost
    source: Source
    models: Usage
    flags: Mapping[str, str] = field(default_factory=dict)


def account(
    reports: Sequence[Report],
    tally: Tally | None,
    prices: Prices,
    allowance: float,
) -> StepCost:
    """Work out a step's cost from the relay's count if there is one, else from the agent's.

    `tally` is None unless every model call had to pass through the relay. A cost with no upper
    bound is counted at `allowance`, which is what was left of the cost cap.
    """
    claimed = by_model(
        report.seen if report.models is None else report.models for report in reports
    )
    is_whole = bool(reports) and all(report.models is not None for report in reports)
    # An agent that reports usage which the relay never saw has another way to its model.
    if tally and (tally.calls or not tally.complete or not is_whole):
        found = Range(tally.at_least_usd, tally.at_most_usd)
        flags = _disagreement(claimed, tally.models) if is_whole and tally.complete else {}
        if not tally.complete:
            flags["cut-call"] = "A model call ended without its usage, so the cost is not exact."
        if tally.missing:
            flags["missing-rate"] = f"The exact cost needs {', and '.join(tally.missing)}."
        return _account(found, "relay", tally.models, flags, allowance)

    longest = max((report.longest_input or inf for report in reports), default=0)
    costs = {model: _cost(prices.of(model), used, longest) for model, used in claimed.items()}
    priced = {
        model: used
        if used.price_is_guess and not prices.of(model)
        else ModelUsage(tokens=used.tokens, cost_usd=costs[model].exact)
        for model, used in claimed.items()
    }
    found = Range.sum([*costs.values(), Range() if is_whole else Range(0, None)])
    source: Source = "agent" if priced == claimed and found.exact is not None else "prices"
    return _account(found, source, priced, _guesses(priced), allowance)


def allowance_of(run: StoredRun, prices: Prices) -> Range:
    """Return what is left of a run's cost cap. Steps that lacked a price are priced again."""
    least = most = run.allowance_usd
    for attempt in run.attempts:
        if attempt.counts and attempt.end and attempt.end.awaits_rates:
            now = reprice(attempt.ledger, prices.of)
            least -= (inf if now.most is None else now.most) - attempt.cost.at_least_usd
            most -= now.least - attempt.cost.at_least_usd
    return Range(max(0.0, round(least, 9)), max(0.0, round(most, 9)))


def _account(
    found: Range, source: Source, models: Usage, flags: Mapping[str, str], allowance: float
) -> StepCost:
    if found.exact is not None:
        return StepCost(Cost.exactly(found.exact), source, models, flags)
    usd = max(found.least, allowance) if found.most is None else found.most
    bound = Cost(usd=usd, at_least_usd=found.least, is_bound=True, is_unknown=found.most is None)
    return StepCost(Cost.sum([bound]), "cap" if bound.is_unknown else source, models, flags)


def _cost(price: Price | None, used: ModelUsage, longest_input: float) -> Range:
    """Return one model's cost: the agent's figure, unless it is a guess and the price is known."""
    if used.cost_usd is not None and not (used.price_is_guess and price):
        return Range(used.cost_usd, used.cost_usd)
    if price is None:
        return Range(0, None)
    sent = used.tokens.total - used.tokens.output
    return cost(price, used.tokens, longest_input=int(min(sent, longest_input)))


def _total(usage: Usage) -> float | None:
    known = [used.cost_usd for used in usage.values() if used.cost_usd is not None]
    return fsum(known) if len(known) == len(usage) else None


def _tokens(usage: Usage) -> Tokens:
    return sum((used.tokens for used in usage.values()), Tokens())


def _guesses(usage: Usage) -> dict[str, str]:
    guessed = ", ".join(model for model, used in usage.items() if used.price_is_guess)
    return {"guessed-price": f"The agent guessed the price of {guessed}."} if guessed else {}


def _disagreement(claimed: Usage, counted: Usage) -> dict[str, str]:
    ours, theirs = _tokens(counted), _tokens(claimed)
    if ours != theirs:
        found = f"{theirs.total:,} tokens and the relay {ours.total:,}"
    elif (
        not _guesses(claimed)
        and (stated := _total(claimed)) is not None
        and (price := _total(counted)) is not None
        and not isclose(stated, price, rel_tol=0.01)
    ):
        found = f"{stated:.4f} USD and the relay, at the pinned prices, {price:.4f} USD"
    else:
        return {}
    return {"counts-differ": f"The agent counted {found}."}


_WORD = re.compile(r"[^\s;|&()<>'\"`=]+")


class Tracer:
    """Appends a step's events to trace.jsonl, and counts its web calls and uses of the harness."""

    def __init__(self, path: Path, redactor: Redactor, arm: ArmSpec, programs: Sequence[str]):
        """Set up a trace at `path`. Running any of `programs` counts as using the harness."""
        self.web_calls = 0
        self.harness_uses: int | None = None
        """How many tool calls used the harness, or None if the agent has reported no tool call."""
        self._path, self._redactor, self._arm = path, redactor, arm
        self._programs = set(programs)
        self._owns = matcher(arm.owns)

    def write(self, events: Iterable[TraceEvent]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            for event in events:
                file.write(
                    self._redactor.clean(event.model_dump_json(exclude_defaults=True)) + "\n"
                )
                if event.kind == "tool-call":
                    self.web_calls += event.action == "web"
                    self.harness_uses = (self.harness_uses or 0) + self._uses_harness(event)

    def _uses_harness(self, call: TraceEvent) -> bool:
        if self._arm.role != "harness":
            return False
        if call.action in ("skill", "mcp"):
            return True
        if call.action not in ("shell", "read", "edit"):
            return False
        words = _WORD.findall(call.text) if call.action == "shell" else [call.text]
        paths = (word.removeprefix(f"{WORKSPACE}/").removeprefix("./") for word in words)
        return any(path in self._programs or self._owns(path) for path in paths)


Wait = Callable[[Cell, float], object]
"""A function that waits out a rate limit for some seconds, or until the build is stopped."""

NO_BOUND = "no-bound"
"""The flag of a finished step whose cost lacks a price that the cap needs. It stops the build."""

_KEPT_MESSAGE = 2000
_PIN_MISMATCH = (
    "The agent asked for {}. Remove the setting that overrides the pin, from the arm {} or from "
    "the scenario's seed. Only a subagent may use another model or effort."
)
_DISK_FULL = End("disk-full", "The disk filled up while the agent worked. Free some space.")


@dataclass
class StepAttempt:
    """One attempt at a step, which starts the agent again and again until the step ends."""

    context: Context
    models: Models
    cell: Cell
    attempt: Attempt
    project: Path
    wait: Wait
    allowance_is_exact: bool
    """Whether the money left is known exactly. It is not if an earlier step lacked a price."""
    _reports: list[Report] = field(default_factory=list)
    _sessions: list[SessionRecord] = field(default_factory=list)
    _sent: list[str] = field(default_factory=list)
    _services: Services = field(init=False)
    _attachments: list[Mount] = field(init=False)
    _disk: DiskLimit = field(init=False)
    _connection: ModelConnection = field(init=False)
    _tracer: Tracer = field(init=False)

    def run(self) -> Redactor:
        """Run the step with a new HOME and record its end. Return the redactor of its secrets."""
        context, start = self.context, self.attempt.start
        opening = self.models.connect(
            self.cell, start.step, self.attempt.ledger, start.allowance_usd
        )
        with context.scratch() as home, context.scratch(made=False) as spare:
            self._services = Services(context, self._scenario, spare)
            self._attachments = lay_out_attachments(
                self._scenario, start.step, spare / "attachments"
            )
            limit = limited(
                [self.project, home, spare], self._spec.caps.disk_mb, self.attempt.folder
            )
            with reserved(context.scratch_root), limit as self._disk, opening as self._connection:
                programs = context.provisioner.programs(f"arm/{self.cell.arm}")
                trace, redactor = self.attempt.folder / "trace.jsonl", self._connection.redactor
                self._tracer = Tracer(trace, redactor, self._arm, programs)
                end = self._converse(home)
            if self._disk.excess:
                end = End("disk-cap", self._disk.excess)
            self.attempt.finish(self._record(end))
        return redactor

    def _converse(self, home: Path) -> End:
        prompt = prompt_of(self._scenario, self.attempt.start.step)
        move: End | Start = Start("prompt", prompt)
        left, line = self.attempt.start.allowance_usd, self._connection.line
        if left <= 0:
            return End("cost-cap")
        if self.attempt.start.step == 1:
            try:
                problems = problems_after_setup(self.context, self.cell, self.project)
            except SandboxError as error:
                return End("sandbox-error", str(error))
            if problems and not self.context.stop.is_set():
                return End("harness-not-loaded", " ".join(problems))
        while isinstance(move, Start):
            if move.after_seconds:
                self.wait(self.cell, move.after_seconds)
            if self.context.stop.is_set():
                return End("interrupted")
            reported = len(self._reports)
            try:
                last = self._session(move, home, left)
            except ServiceError as error:
                stopped = self.context.stop.is_set()
                return End("interrupted") if stopped else End("setup-failed", str(error))
            except SandboxError as error:
                self._reports.append(Report("crashed"))
                return End("sandbox-error", str(error))
            except OSError as error:
                if error.errno not in NO_ROOM:
                    raise
                if len(self._reports) == reported:
                    self._reports.append(Report("crashed"))
                return _DISK_FULL
            complaint = "" if last.report.ending == "done" else last.report.message
            if self._disk.excess or self._disk.filled(complaint):
                return _DISK_FULL
            if line and line.failure:
                return End("sandbox-error", line.failure)
            if line and line.breach:
                return End("pin-mismatch", _PIN_MISMATCH.format(line.breach, self.cell.arm))
            if line and line.out_of_turns:
                return End("turn-cap")
            so_far = self._account()
            left = round(self.attempt.start.allowance_usd - so_far.cost.usd, 9)
            used = Used(self._sessions, _tokens(so_far.models).total, left, self._is_at_cap(so_far))
            agent = self.context.agent
            tally, knows_api = self._tally(), bool(agent.api) and not reads_traffic(agent)
            move = what_follows(last, tally, used, self._spec, self._arm, knows_its_api=knows_api)
        tally = self._tally()
        if move == End("completed") and tally and not tally.complete and self._blocks_next():
            return cost_unknown(tally)
        return move

    def _is_at_cap(self, total: StepCost) -> bool:
        """Whether the part of the cost that is known exactly has reached the cap."""
        left = round(self.attempt.start.allowance_usd - total.cost.at_least_usd, 9)
        return left <= 0 and self.allowance_is_exact

    def _blocks_next(self) -> bool:
        """Whether a next step is left with no money only because some costs are upper bounds."""
        steps = len(self._scenario.prompts)
        total, start = self._account(), self.attempt.start
        is_used_up = round(start.allowance_usd - total.cost.usd, 9) <= 0
        return start.step < steps and is_used_up and not self._is_at_cap(total)

    def _session(self, start: Start, home: Path, usd_left: float) -> SessionEnd:
        context, campaign, connection = self.context, self.context.campaign, self._connection
        session = Session(
            spec=campaign.spec.agent,
            model=connection.model,
            step=self.attempt.start.step,
            message=start.message,
            home=home,
            access=connection.access,
            cost_cap_usd=usd_left,
            mcp=self._arm.mcp,
            earlier=tuple(self._reports),
            solution=self._solution(),
            network=campaign.spec.network == "open",
            sent=tuple(self._sent),
            project=self.project,
            traffic=connection.line.traffic if connection.line else None,
        )
        self._sent.append(start.message)
        self._tracer.write([_opening(start)])
        last = run_session(
            context,
            self.cell,
            session,
            connection,
            project=self.project,
            keep_in=self.attempt.folder,
            seconds=self._spec.caps.step_seconds - sum(s.seconds for s in self._sessions),
            services=self._services,
            attachments=self._attachments,
            disk=self._disk,
        )
        self._reports.append(last.report)
        self._sessions.append(
            SessionRecord(
                cause=start.cause,
                waited_seconds=start.after_seconds,
                ending=last.cut_by or last.report.ending,
                exit_code=last.output.exit_code,
                seconds=round(last.seconds, 3),
                turns=last.report.turns,
                message=connection.redactor.clean(last.report.message)[-_KEPT_MESSAGE:],
            )
        )
        self._services.note_changes()
        self._tracer.write(context.agent.trace(session, last.output))
        return replace(last, report=with_dead_hooks(context, self.cell, self.attempt, last.report))

    @property
    def _scenario(self) -> Scenario:
        return self.context.campaign.scenarios[self.cell.scenario]

    @property
    def _arm(self) -> ArmSpec:
        return self.context.campaign.arms[self.cell.arm].spec

    @property
    def _spec(self) -> CampaignSpec:
        """The campaign's settings, with the step's own time limit if that is shorter."""
        spec = self.context.campaign.spec
        own = self._scenario.spec.steps[self.attempt.start.step - 1].seconds
        if own is None or own >= spec.caps.step_seconds:
            return spec
        return spec.model_copy(update={"caps": spec.caps.model_copy(update={"step_seconds": own})})

    def _solution(self) -> Folder | None:
        if not self.context.agent.reads_solution:
            return None
        return self.context.frozen(self._scenario.reference[self.attempt.start.step - 1])

    def _tally(self) -> Tally | None:
        tally = line.tally() if (line := self._connection.line) else None
        # A program that is not known to use the relay, and did not, has not shown that it is free.
        expected = self.context.agent.api or self._spec.provider_for(self.cell.model).api
        return tally if expected or tally != Tally() else None

    def _account(self) -> StepCost:
        reports = self._reports or [Report("done", models={})]
        allowance = self.attempt.start.allowance_usd
        return account(reports, self._tally(), self.models.prices(self.cell.model), allowance)

    def _record(self, end: End) -> AttemptEnd:
        total, tally, connection = self._account(), self._tally(), self._connection
        flags = {**total.flags, **connection.flags}
        policy = connection.line.policy if connection.line else Policy()
        if any(report.refused for report in self._reports):
            flags["refused"] = "The model, or its provider's content filter, declined the task."
        if policy.subagents:
            names = ", ".join(sorted(f"{m} ({e} effort)" if e else m for m, e in policy.subagents))
            flags["subagent-model"] = f"Subagents used {names}."
        if tally and tally.missing and end.outcome in STEP_OUTCOMES:
            has_no_bound = tally.at_most_usd is None and end.outcome == "completed"
            if has_no_bound or (tally.complete and self._blocks_next()):
                flags[NO_BOUND] = missing_rates(tally.missing)
        mains = [report.main_model for report in self._reports]
        busiest = tally.main_model if tally else None
        if busiest and not any(is_same_model(model, busiest) for model, _ in policy.subagents):
            mains.append(busiest)
        if others := {
            m for m in mains if isinstance(m, str) and not is_same_model(connection.model, m)
        }:
            names = ", ".join(sorted(others))
            flags["switched-model"] = f"{names} did the main work, not {connection.model}."
        if connection.scripted and connection.scripted.failed_calls:
            failed = connection.redactor.clean(connection.scripted.failed_calls[0])
            flags["scripted-call-failed"] = f"A scripted tool call failed: {failed}"
        turns = [session.turns for session in self._sessions if session.turns is not None]
        return AttemptEnd(
            outcome=end.outcome,
            detail=connection.redactor.clean(end.detail)[:_KEPT_MESSAGE],
            cost=total.cost,
            cost_source=total.source,
            models=dict(total.models),
            seconds=round(sum(session.seconds for session in self._sessions), 3),
            turns=sum(turns) if turns else None,
            sessions=self._sessions,
            web_calls=self._tracer.web_calls,
            harness_uses=self._tracer.harness_uses,
            flags=flags,
            files=seal_files(self.attempt.folder),
            service_changes=[connection.redactor.clean(path) for path in self._services.changes],
            efforts=sorted(policy.efforts),
            revision=max(REVISIONS),
        )


def seal_files(folder: Path) -> dict[str, str]:
    """Flush an attempt's logs to disk and return their hashes. Empty ones are deleted."""
    hashes = {}
    for path in sorted(folder.iterdir()):
        if is_stray(path.name):
            continue
        if path.name.startswith(".") or not path.stat().st_size:
            path.unlink()
        elif path.suffix != ".json":
            sync(path)
            hashes[path.name] = sha256_of(path)
    return hashes


def _opening(start: Start) -> TraceEvent:
    if start.cause == "prompt":
        return TraceEvent(kind="prompt", text=start.message)
    if start.cause == "rate-limit":
        return TraceEvent(kind="retry", text=start.message, details={"waited": start.after_seconds})
    return TraceEvent(kind="approval", text=start.message, details={"answers": start.cause})
