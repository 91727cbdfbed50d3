"""One attempt at a step: sessions, one after another, until the protocol ends it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from pinbench.agents.protocol import Report, Session
from pinbench.relay.ledger import Tally
from pinbench.relay.policy import Policy, is_same_model
from pinbench.running.access import Link, Models
from pinbench.running.accounting import Account, account
from pinbench.running.attachments import lay_out_attachments, prompt_of
from pinbench.running.bench import Bench
from pinbench.running.cells import Cell
from pinbench.running.liveness import faults_after_setup, with_dead_hooks
from pinbench.running.services.step import ServiceError, Services
from pinbench.running.session import SessionEnd, run_session
from pinbench.running.tracing import Tracer
from pinbench.running.verdict import End, Start, Used, cost_unknown, missing_rates, what_follows
from pinbench.sandbox.protocol import Mount, SandboxError
from pinbench.spec.campaign import CampaignSpec
from pinbench.spec.folder import Folder
from pinbench.store.disk_limit import DiskLimit, limited
from pinbench.store.execution import is_stray
from pinbench.store.files import sha256_of, sync
from pinbench.store.git.folders import NO_ROOM
from pinbench.store.observations import REVISIONS, STEP_OUTCOMES, AttemptEnd, SessionRecord
from pinbench.store.redaction import Redactor
from pinbench.store.room import reserved
from pinbench.store.runs import Attempt
from pinbench.store.trace import TraceEvent

Wait = Callable[[Cell, float], object]
"""Waits out a rate limit for so many seconds, or until the build is stopped."""

NO_BOUND = "no-bound"
"""Flags a finished step that lacks a rate which the cost cap needs. It stops the campaign."""

_KEPT_MESSAGE = 2000
_PIN_MISMATCH = (
    "The agent asked for {}. Remove the setting that overrides the pin, from the arm {} or from "
    "the scenario's seed. Only a subagent may use another model or effort."
)
_DISK_FULL = End("disk-full", "The disk filled up while the agent worked. Free some space.")


@dataclass
class StepAttempt:
    """The state of an attempt between its sessions."""

    bench: Bench
    models: Models
    cell: Cell
    attempt: Attempt
    project: Path
    wait: Wait
    allowance_is_exact: bool
    """False if an earlier step is counted at an upper bound, for lack of a rate."""
    _reports: list[Report] = field(default_factory=list)
    _sessions: list[SessionRecord] = field(default_factory=list)
    _services: Services = field(init=False)
    _attachments: list[Mount] = field(init=False)
    _disk: DiskLimit = field(init=False)

    def run(self) -> Redactor:
        """Do the step with a new HOME, and record how it ended. Gives the secrets it held."""
        bench, start = self.bench, self.attempt.start
        opening = self.models.link(self.cell, start.step, self.attempt.ledger, start.allowance_usd)
        with bench.scratch() as home, bench.scratch(made=False) as spare:
            scenario = bench.campaign.scenarios[self.cell.scenario]
            self._services = Services(bench, scenario, spare)
            self._attachments = lay_out_attachments(scenario, start.step, spare / "attachments")
            limit = limited(
                [self.project, home, spare], self._spec.caps.disk_mb, self.attempt.folder
            )
            with reserved(bench.scratch_root), limit as self._disk, opening as link:
                arm = bench.campaign.arms[self.cell.arm].spec
                programs = bench.equipment.programs(f"arm/{self.cell.arm}")
                tracer = Tracer(self.attempt.folder / "trace.jsonl", link.redactor, arm, programs)
                end = self._converse(link, home, tracer)
            if self._disk.excess:
                end = End("disk-cap", self._disk.excess)
            self.attempt.finish(self._record(end, link, tracer))
        return link.redactor

    def _converse(self, link: Link, home: Path, tracer: Tracer) -> End:
        campaign = self.bench.campaign
        prompt = prompt_of(campaign.scenarios[self.cell.scenario], self.attempt.start.step)
        move: End | Start = Start("prompt", prompt)
        left = self.attempt.start.allowance_usd
        if left <= 0:
            return End("cost-cap")
        if self.attempt.start.step == 1:
            try:
                faults = faults_after_setup(self.bench, self.cell, self.project)
            except SandboxError as error:
                return End("sandbox-error", str(error))
            if faults and not self.bench.stop.is_set():
                return End("harness-not-loaded", " ".join(faults))
        while isinstance(move, Start):
            if move.after_seconds:
                self.wait(self.cell, move.after_seconds)
            if self.bench.stop.is_set():
                return End("interrupted")
            reported = len(self._reports)
            try:
                last = self._session(move, link, home, tracer, left)
            except ServiceError as error:
                stopped = self.bench.stop.is_set()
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
            if link.line and link.line.failure:
                return End("sandbox-error", link.line.failure)
            if link.line and link.line.breach:
                return End("pin-mismatch", _PIN_MISMATCH.format(link.line.breach, self.cell.arm))
            if link.line and link.line.out_of_turns:
                return End("turn-cap")
            so_far = self._account(link)
            left = round(self.attempt.start.allowance_usd - so_far.cost.usd, 9)
            used = Used(self._sessions, so_far.tokens.total, left, self._surely_at_cap(so_far))
            arm = campaign.arms[self.cell.arm].spec
            move = what_follows(
                last,
                self._tally(link),
                used,
                self._spec,
                arm,
                knows_its_api=bool(self.bench.agent.api),
            )
        tally = self._tally(link)
        if move == End("completed") and tally and not tally.complete and self._blocks_next(link):
            return cost_unknown(tally)
        return move

    def _surely_at_cap(self, total: Account) -> bool:
        left = round(self.attempt.start.allowance_usd - total.cost.at_least_usd, 9)
        return left <= 0 and self.allowance_is_exact

    def _blocks_next(self, link: Link) -> bool:
        """Whether the run has another step, for which only upper bounds leave no money."""
        steps = len(self.bench.campaign.scenarios[self.cell.scenario].prompts)
        total, start = self._account(link), self.attempt.start
        is_used_up = round(start.allowance_usd - total.cost.usd, 9) <= 0
        return start.step < steps and is_used_up and not self._surely_at_cap(total)

    def _session(
        self, start: Start, link: Link, home: Path, tracer: Tracer, usd_left: float
    ) -> SessionEnd:
        bench, campaign = self.bench, self.bench.campaign
        session = Session(
            spec=campaign.spec.agent,
            model=link.model,
            step=self.attempt.start.step,
            message=start.message,
            home=home,
            access=link.access,
            cost_cap_usd=usd_left,
            mcp=campaign.arms[self.cell.arm].spec.mcp,
            earlier=tuple(self._reports),
            solution=self._solution(),
            network=campaign.spec.network == "open",
        )
        tracer.write([_opening(start)])
        last = run_session(
            bench,
            self.cell,
            session,
            link,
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
                message=link.redactor.clean(last.report.message)[-_KEPT_MESSAGE:],
            )
        )
        self._services.note_changes()
        tracer.write(bench.agent.trace(session, last.output))
        return replace(last, report=with_dead_hooks(bench, self.cell, self.attempt, last.report))

    @property
    def _spec(self) -> CampaignSpec:
        """The campaign, with the step's own time limit where that is the shorter."""
        spec, scenario = self.bench.campaign.spec, self.bench.campaign.scenarios[self.cell.scenario]
        own = scenario.spec.steps[self.attempt.start.step - 1].seconds
        if own is None or own >= spec.caps.step_seconds:
            return spec
        return spec.model_copy(update={"caps": spec.caps.model_copy(update={"step_seconds": own})})

    def _solution(self) -> Folder | None:
        if not self.bench.agent.reads_solution:
            return None
        reference = self.bench.campaign.scenarios[self.cell.scenario].reference
        return self.bench.frozen(reference[self.attempt.start.step - 1])

    def _tally(self, link: Link) -> Tally | None:
        tally = link.line.tally() if link.line else None
        # A program that is not known to use the relay, and did not, has not shown that it is free.
        expected = (
            self.bench.agent.api or self.bench.campaign.spec.provider_for(self.cell.model).api
        )
        return tally if expected or tally != Tally() else None

    def _account(self, link: Link) -> Account:
        reports = self._reports or [Report("done", models={})]
        allowance = self.attempt.start.allowance_usd
        return account(reports, self._tally(link), self.models.prices(self.cell.model), allowance)

    def _record(self, end: End, link: Link, tracer: Tracer) -> AttemptEnd:
        total, tally = self._account(link), self._tally(link)
        flags = {**total.flags, **link.flags}
        policy = link.line.policy if link.line else Policy()
        if any(report.refused for report in self._reports):
            flags["refused"] = "The model, or its provider's content filter, declined the task."
        if policy.subagents:
            names = ", ".join(sorted(f"{m} ({e} effort)" if e else m for m, e in policy.subagents))
            flags["subagent-model"] = f"Subagents used {names}."
        if tally and tally.missing and end.outcome in STEP_OUTCOMES:
            has_no_bound = tally.at_most_usd is None and end.outcome == "completed"
            if has_no_bound or (tally.complete and self._blocks_next(link)):
                flags[NO_BOUND] = missing_rates(tally.missing)
        mains = [report.main_model for report in self._reports]
        busiest = tally.main_model if tally else None
        if busiest and not any(is_same_model(model, busiest) for model, _ in policy.subagents):
            mains.append(busiest)
        if others := {m for m in mains if isinstance(m, str) and not is_same_model(link.model, m)}:
            names = ", ".join(sorted(others))
            flags["switched-model"] = f"{names} did the main work, not {link.model}."
        if link.scripted and link.scripted.failed_calls:
            failed = link.redactor.clean(link.scripted.failed_calls[0])
            flags["scripted-call-failed"] = f"A scripted tool call failed: {failed}"
        turns = [session.turns for session in self._sessions if session.turns is not None]
        return AttemptEnd(
            outcome=end.outcome,
            detail=link.redactor.clean(end.detail)[:_KEPT_MESSAGE],
            cost=total.cost,
            cost_source=total.source,
            models=dict(total.models),
            seconds=round(sum(session.seconds for session in self._sessions), 3),
            turns=sum(turns) if turns else None,
            sessions=self._sessions,
            web_calls=tracer.web_calls,
            harness_uses=tracer.harness_uses,
            flags=flags,
            files=seal_files(self.attempt.folder),
            service_changes=[link.redactor.clean(path) for path in self._services.changes],
            efforts=sorted(policy.efforts),
            revision=max(REVISIONS),
        )


def seal_files(folder: Path) -> dict[str, str]:
    """Make an attempt's streams and logs durable, and hash them. Empty ones are dropped."""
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
