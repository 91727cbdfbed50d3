"""One call of `pinbench diff`: the free facts first, and then the campaign, if one is needed."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from pinbench.analysis.deviations import why_nothing_worked
from pinbench.analysis.error_rate import looks_of
from pinbench.drafts.repository import SETTINGS_FOLDER, Repository
from pinbench.errors import PinbenchError, RefusedError, StoppedError, listing
from pinbench.harness.items import Pricing
from pinbench.harness.work_tree import top_of
from pinbench.report.results import SITE
from pinbench.report.stored import Stored
from pinbench.running.context import Context
from pinbench.running.plan import plan_runs
from pinbench.spec.campaign import is_free
from pinbench.spec.rules_file import RULES
from pinbench.spec.workspace import load_campaign
from pinbench.store.observations import Cost
from pinbench.store.outputs import Outputs
from pinbench.study.diff import workspace as writing
from pinbench.study.diff.changes import Side, changed_files, newly_stale, paired_rules
from pinbench.study.diff.remote import Remote, address_of
from pinbench.study.diff.result import DECIDING, Diff, Measured, outcomes_of, with_failures
from pinbench.study.diff.reuse import has_expired, take_over
from pinbench.study.diff.settings import SET_UP, DiffSettings, SettingsFolder, files_in

Builder = Callable[[Path, Sequence[str], Callable[[Context], None]], PinbenchError | None]
"""Runs main commands in a workspace, calls back before any run is approved, and gives its error."""


class ExpiredError(RefusedError):
    """An unfinished comparison's runs are too old to be set beside new ones."""


@dataclass(frozen=True)
class Request:
    """The two revisions to compare, and where the settings and the stored runs come from."""

    repository: Path
    base: str = "HEAD"
    new: str | None = None
    """None for the work tree."""
    settings_from: str | None = None
    remote: str | None = None


class Comparing:
    """Compares two revisions of a repository's harness. Making one spends and writes nothing."""

    def __init__(self, request: Request) -> None:
        self._request, self.repository = request, Repository(top_of(request.repository))
        source, base = self.repository, self.repository.resolve(request.base, "BASE")
        new = request.new and source.resolve(request.new, "NEW")
        trusted = request.settings_from and source.resolve(request.settings_from, "--settings-from")
        self.folder = SettingsFolder.read(source, trusted)
        self.old, self.new = (Side.of(source, each, self.folder.agent) for each in (base, new))
        self._rules = paired_rules(self.old, self.new, self.folder.texts.get(RULES))
        settings, notes = self.folder.settings, []
        if trusted and files_in(source, new) != files_in(source, base):
            notes.append(f"The edits of {SETTINGS_FOLDER}/ apply once they are merged.")
        stale, kept_stale = newly_stale(self.old, self.new)
        added = self.new.tokens - self.old.tokens
        facts = Diff(
            base=base,
            new=new,
            changed_files=changed_files(self.old, self.new),
            rules=outcomes_of(self._rules),
            rules_with_no_check=sum(bool(rule.new and not rule.checks) for rule in self._rules),
            old_tokens=self.old.tokens,
            new_tokens=self.new.tokens,
            added_price=settings and Pricing(settings.model, settings.budget).carried(added),
            new_stale=stale,
            old_stale=kept_stale,
            budget=settings and settings.budget,
            notes=notes,
        )
        self.facts = with_failures(facts)
        self.error: PinbenchError | None = None
        """What kept `measure` from making every run."""

    def unmeasured(self, why: str) -> Diff:
        """Return the free facts, with a reason for having no runs if the harness changed."""
        is_changed = bool(self.facts.changed_files)
        return self.facts.model_copy(update={"not_measured": why if is_changed else None})

    def measure(self, build: Builder, say: Callable[[str], None]) -> Diff:
        """Make the missing runs. Whatever stops them, the result has the free facts."""
        settings = self.folder.settings
        if settings is None or not self.facts.changed_files:
            return self.unmeasured(f"There is no {SETTINGS_FOLDER}/ yet. To make it: {SET_UP}")
        try:
            if os.environ.get("CI") and not (self._request.remote or is_free(settings.model)):
                raise RefusedError("A CI job forgets what it spent. Add --remote origin.")
            with opened(self.repository, self._request.remote) as (workspace, remote):
                return self._campaign(settings, workspace, remote, build, say)
        except PinbenchError as error:
            self.error = error
            return self.unmeasured(str(error))

    def _campaign(
        self,
        settings: DiffSettings,
        workspace: Path,
        remote: Remote | None,
        build: Builder,
        say: Callable[[str], None],
    ) -> Diff:
        pricing, days = Pricing(settings.model, settings.budget), settings.recent_days
        old, new = (writing.HarnessArm.of(side, pricing) for side in (self.old, self.new))
        if not old.differs_from(new):
            return self.unmeasured("Only what no run can have has changed, such as a plug-in.")
        arms = writing.write_arms(workspace, old, new)
        name = "-".join(["diff", *(arm.partition("-")[2] for arm in arms)])
        if remote:
            remote.restore(name, days)
        changed = [c for rule in self._rules if rule.change != "unchanged" for c in rule.checks]
        tasks = writing.choose_tasks(self.repository, settings, changed)
        spec = writing.campaign_for(name, settings, tasks, arms, {**old.programs, **new.programs})
        tools = writing.tools_for([old, new], settings.commands_not_needed)
        writing.rebuild_tasks(workspace, self.repository, self.folder, spec, tools, say)
        checks = {check.name: check for rule in self._rules for check in rule.checks}
        writing.write_comparison(workspace, name, spec, list(checks.values()))

        def before_runs(context: Context) -> None:
            planned = plan_runs(context)
            if has_expired(planned, days):
                raise ExpiredError(
                    f"Some stored runs are over {days:g} days old. They are kept, and a new "
                    "execution makes them again."
                )
            take_over(context, planned, days)
            room = settings.budget.ceiling / settings.budget.per_usd - context.execution.spent.usd
            if remote and room > 0 and not all(run.finished for run in plan_runs(context)):
                remote.reserve(name, room, settings)

        began, goals = datetime.now(UTC), ["pin", "campaign", f"pins={name}"]
        try:
            self.error = build(workspace, goals, before_runs)
            if isinstance(self.error, ExpiredError):
                self.error = build(workspace, [*goals, "fresh=yes"], before_runs)
        finally:
            self._settle(remote)
        stored = Stored(Outputs.of(workspace, name).current())
        # A refused build writes no report, and an earlier one may be of other tasks or checks.
        if not isinstance(self.error, RefusedError):
            with suppress(RefusedError):
                return self._result(settings, workspace, stored, arms, began, remote)
        return self.unmeasured(str(self.error))

    def _settle(self, remote: Remote | None) -> None:
        """Store the runs. If that fails they stay on this machine, and the verdicts still count."""
        try:
            if remote:
                remote.settle()
        except PinbenchError as error:
            note = f"The runs are not in the remote yet, so their whole budget counts. {error}"
            self.facts = self.facts.model_copy(update={"notes": [*self.facts.notes, note]})
            if not isinstance(self.error, StoppedError):
                self.error = self.error or PinbenchError(note)

    def _result(
        self,
        settings: DiffSettings,
        workspace: Path,
        stored: Stored,
        arms: tuple[str, str],
        began: datetime,
        remote: Remote | None,
    ) -> Diff:
        summary, rows, analysis = stored.summary, stored.rows, stored.summary.analysis
        starts = (run.attempts[-1].start.started for run in stored.current_runs if run.attempts)
        earlier = [started for started in starts if started < began]
        attempts = (each for run in stored.execution.runs.values() for each in run.attempts)
        flags = dict.fromkeys(row.flags["stand-in"] for row in rows if "stand-in" in row.flags)
        if causes := why_nothing_worked(rows):
            self.error = self.error or PinbenchError(listing("No run worked:", causes))
        measured = Measured(
            campaign=summary.campaign,
            old_arm=arms[0],
            new_arm=arms[1],
            agent=summary.agent,
            model=settings.model,
            notices=[*filter(None, [summary.notice]), *flags],
            tasks=len({row.scenario for row in rows}),
            runs=summary.scored_runs,
            planned_runs=summary.planned_runs,
            comparisons=[each for each in analysis.comparisons if each.metric in DECIDING],
            reused=len(earlier),
            reused_from=min(earlier, default=None),
            interleaved=all(each.kind != "not-interleaved" for each in analysis.deviations),
            recent_days=settings.recent_days,
            paid=Cost.sum(each.cost for each in attempts if each.start.started >= began),
            recent_usd=remote.recent_usd if remote else None,
            ceiling_30_days=settings.ceiling_30_days,
            site=str(stored.execution.folder / SITE),
        )
        has_gaps = summary.unfinished or causes
        old, new = ([row for row in rows if row.arm == arm] for arm in arms)
        looks = looks_of(load_campaign(workspace, summary.campaign), stored.execution, rows)
        found = {
            "rules": outcomes_of(self._rules, old, new, looks.comparison),
            "measured": measured,
            "not_measured": str(self.error) if self.error and has_gaps else None,
        }
        return with_failures(self.facts.model_copy(update=found))


@contextmanager
def opened(repository: Repository, remote: str | None) -> Iterator[tuple[Path, Remote | None]]:
    """Lock the workspace of a repository's comparisons, and store what a killed call left."""
    address = remote and address_of(repository.path, remote)
    workspace = writing.workspace_for(repository, address)
    repository.check_workspace(workspace)
    workspace.mkdir(parents=True, exist_ok=True)
    lock = FileLock(workspace / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise RefusedError(f"Another `pinbench diff` is running in {workspace}.") from None
    try:
        shared = Remote(workspace, address) if address else None
        if shared:
            shared.settle()
        yield workspace, shared
    finally:
        lock.release()
