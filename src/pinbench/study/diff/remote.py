"""Keeping the runs and the record of spending in a git remote, for machines that keep nothing.

Money is reserved in refs/pinbench/spending before the first run, and settled once the runs are in
refs/pinbench/runs/NAME. A push succeeds only if the ref is as it was read. So two jobs never spend
the same money, and a job that vanishes stays counted at the most that it could spend.
"""

import os
import re
import secrets
import subprocess
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from math import fsum
from pathlib import Path

from pydantic import AwareDatetime, Field, ValidationError

from pinbench.errors import PinbenchError, RefusedError
from pinbench.report.words import money
from pinbench.running.recovery import recover
from pinbench.store.outputs import Outputs
from pinbench.store.records import Record, read_record, write_record
from pinbench.store.redaction import Redactor
from pinbench.store.usage import Part
from pinbench.study.diff.reuse import is_recent
from pinbench.study.diff.settings import DiffSettings

SPENDING, RUNS = "refs/pinbench/spending", "refs/pinbench/runs"
START_RECORD = f"git push origin HEAD:{SPENDING}"
WINDOW_DAYS = 30

ONLY_FOR_GIT: dict[str, str] = {}
"""Variables for git that no other program may inherit, such as those with a job's token."""

_FILE = "pinbench-spending.json"
_KEPT = ("builds", "runs", "setups", "snapshots.git", "derived", "pins.lock.json")
_TRIES, _GIT_SECONDS = 8, 600
_IDENTITY = ("user.name=pinbench", "user.email=pinbench@localhost", "commit.gpgSign=false")
_AS_IS = ("core.autocrlf=false", "core.attributesFile=/dev/null", "core.hooksPath=/dev/null")


class Entry(Part):
    """The money of one job that started runs."""

    id: str
    comparison: str = Field(pattern=r"^diff-[0-9a-f]{8}-[0-9a-f]{8}$")
    started: AwareDatetime
    usd: float = Field(ge=0)
    settled: bool = False
    """Whether the job has stored its runs. Until then, `usd` is the most that it could spend."""


class Spending(Part):
    """The record of spending, which refs/pinbench/spending holds."""

    entries: list[Entry] = Field(default_factory=list)

    @property
    def recent_usd(self) -> float:
        return fsum(each.usd for each in self.entries if is_recent(each.started, WINDOW_DAYS))

    def of(self, comparison: str) -> list[Entry]:
        return [each for each in self.entries if each.comparison == comparison]


class _Reserved(Record):
    """This machine's open entry, and what the comparison's executions had cost before it."""

    entry: Entry
    before_usd: float


def git(folder: Path, *words: str, given: str = "", **variables: str) -> str:
    """Run git and return what it prints. An error has git's own message, without credentials."""
    options = [word for each in (*_IDENTITY, *_AS_IS) for word in ("-c", each)]
    inherited = {n: v for n, v in os.environ.items() if n not in ("GIT_DIR", "GIT_INDEX_FILE")}
    try:
        done = subprocess.run(
            ["git", *options, *words],
            cwd=folder,
            env={**inherited, "GIT_TERMINAL_PROMPT": "0", **ONLY_FOR_GIT, **variables},
            input=given,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_GIT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise PinbenchError(f"`git {words[0]}` did not end within {_GIT_SECONDS} s.") from None
    if done.returncode:
        said = re.sub(r"://[^/@\s]*@", "://", " ".join(done.stderr.split()))
        raise PinbenchError(f"`git {words[0]}` failed: {said[-500:]}")
    return done.stdout.strip()


def address_of(repository: Path, remote: str) -> str:
    """Return the address of a remote, which is given by its name or by that address."""
    address = git(repository, "ls-remote", "--get-url", "--", remote)
    return str((repository / address).resolve()) if (repository / address).exists() else address


def spent_by(outputs: Outputs) -> float:
    return fsum(execution.spent.usd for execution in outputs.executions())


class Remote:
    """A git remote that holds the runs and the spending of a workspace's comparisons."""

    def __init__(self, workspace: Path, address: str) -> None:
        self._workspace, self._address = workspace, address
        self._store, self._open = workspace / "remote.git", workspace / "reserved.json"
        self._seen: Spending | None = None
        self._has_runs = False
        git(workspace, "init", "--quiet", "--bare", "--template=", str(self._store))

    @property
    def recent_usd(self) -> float | None:
        """The spending of the last 30 days, as it was last read or written."""
        return self._seen.recent_usd if self._seen else None

    def restore(self, comparison: str, days: float) -> None:
        """Fetch a comparison's runs, and those of the recent ones that share a harness with it."""
        self._seen = self._read()[1]
        _, old, new = comparison.split("-")
        recent = (each.comparison for each in self._seen.entries if is_recent(each.started, days))
        sharing = (name for name in recent if name.split("-")[1] == old or name.endswith(new))
        tips = self._fetch({f"{RUNS}/{name}" for name in (comparison, *sharing)})
        self._has_runs = f"{RUNS}/{comparison}" in tips
        for ref, tip in tips.items():
            outputs = Outputs.of(self._workspace, ref.rpartition("/")[2])
            with outputs.locked():
                self._in(outputs, "read-tree", tip)
                self._in(outputs, "checkout-index", "--all", "--force")

    def reserve(self, comparison: str, usd: float, settings: DiffSettings) -> None:
        """Record that a comparison may now spend `usd`, or refuse and say why it may not."""
        entry = Entry(
            id=secrets.token_hex(8), comparison=comparison, started=datetime.now(UTC), usd=usd
        )

        def added(record: Spending) -> list[Entry]:
            if entry in record.entries:
                return record.entries
            self._refuse_unless_free(record, entry, settings)
            return [*record.entries, entry]

        before = spent_by(Outputs.of(self._workspace, comparison))
        write_record(self._open, _Reserved(entry=entry, before_usd=before))
        try:
            self._update(added, f"Reserve {usd:.2f} USD for {comparison}")
        except RefusedError:
            self._open.unlink()
            raise

    def settle(self) -> None:
        """Store the runs of this machine's open entry, if it has one, and record their cost."""
        if (reserved := read_record(self._open, _Reserved)) is None:
            return
        name = reserved.entry.comparison
        outputs = Outputs.of(self._workspace, name)
        with outputs.locked():
            # A killed build's calls are in its ledgers, and its last work in a folder that stays.
            recover(outputs, outputs.current(), Redactor([]))
            usd = max(0, round(spent_by(outputs) - reserved.before_usd, 9))
            if not (usd or reserved.entry in self._read()[1].entries):
                # The reservation never reached the remote, so nothing was run.
                self._open.unlink()
                return
            self._push_runs(outputs)
        entry = reserved.entry.model_copy(update={"usd": usd, "settled": True})
        self._update(
            lambda record: [*(each for each in record.entries if each.id != entry.id), entry],
            f"Settle {name} at {usd:.2f} USD",
        )
        self._open.unlink()

    def _refuse_unless_free(self, record: Spending, entry: Entry, settings: DiffSettings) -> None:
        budget, name, days = settings.budget, entry.comparison, settings.recent_days
        own = [each for each in record.of(name) if is_recent(each.started, days)]
        later = f"It can run again {days:g} days after that, or once either harness changes."
        if held := [each for each in own if not each.settled]:
            raise RefusedError(
                f"Another job reserved {money(held[0].usd, budget)} for this comparison at "
                f"{held[0].started:%Y-%m-%d %H:%M} UTC. If it is still running, try again when it "
                f"ends. If it was lost, that amount counts as spent. {later}"
            )
        if self._seen and record.of(name) != self._seen.of(name):
            raise RefusedError("Another job has just made runs of this comparison. Try again.")
        if (paid := [each for each in own if each.usd]) and not self._has_runs:
            raise RefusedError(
                f"The remote has lost {RUNS}/{name}, whose runs were paid for on "
                f"{paid[-1].started:%Y-%m-%d}. {later}"
            )
        if round((record.recent_usd + entry.usd) * budget.per_usd, 6) > settings.ceiling_30_days:
            raise RefusedError(
                f"This comparison may cost {money(entry.usd, budget)}, and the last {WINDOW_DAYS} "
                f"days count {money(record.recent_usd, budget)}. That does not fit under "
                f"`ceiling_30_days`, {settings.ceiling_30_days:,.2f} {budget.currency}."
            )

    def _read(self) -> tuple[str, Spending]:
        """Return the record's commit and content. A missing one is never taken for an empty one."""
        if (tip := self._fetch({SPENDING}).get(SPENDING)) is None:
            raise RefusedError(
                f"The remote has no {SPENDING}, so what was spent is not known. To start that "
                f"record, or to start it anew: {START_RECORD}"
            )
        if not git(self._store, "ls-tree", tip, _FILE):
            return tip, Spending()
        try:
            return tip, Spending.model_validate_json(git(self._store, "show", f"{tip}:{_FILE}"))
        except ValidationError:
            raise RefusedError(
                f"{_FILE} in {SPENDING} is damaged. Put that ref back to an earlier commit."
            ) from None

    def _update(self, change: Callable[[Spending], list[Entry]], message: str) -> None:
        for tries_left in reversed(range(_TRIES)):
            tip, record = self._read()
            record = Spending(entries=change(record))
            text = record.model_dump_json(indent=1)
            blob = git(self._store, "hash-object", "-w", "--stdin", given=f"{text}\n")
            tree = git(self._store, "mktree", given=f"100644 blob {blob}\t{_FILE}\n")
            try:
                self._push(SPENDING, tree, tip, message)
            except PinbenchError as error:
                if not tries_left or self._read()[0] == tip:
                    fix = "In a workflow, the job needs the permission `contents: write`."
                    raise PinbenchError(f"{SPENDING} cannot be written. {error}\n{fix}") from None
            else:
                self._seen = record
                return

    def _push_runs(self, outputs: Outputs) -> None:
        ref, kept = f"{RUNS}/{outputs.folder.name}", []
        for execution in outputs.executions():
            kept += [f"{execution.number}/{n}" for n in _KEPT if (execution.folder / n).exists()]
        if kept:
            self._in(outputs, "read-tree", "--empty")
            self._in(outputs, "add", "--force", "--", *kept)
            # The commit that the runs were restored from, so that no other job's are overwritten.
            tip = git(self._store, "for-each-ref", "--format=%(objectname)", ref)
            self._push(ref, self._in(outputs, "write-tree"), tip, "Store runs")

    def _push(self, ref: str, tree: str, tip: str, message: str) -> None:
        commit = git(self._store, "commit-tree", tree, *(["-p", tip] if tip else []), "-m", message)
        lease = f"--force-with-lease={ref}:{tip}"
        git(self._store, "push", "--quiet", lease, "--", self._address, f"{commit}:{ref}")
        git(self._store, "update-ref", ref, commit)

    def _fetch(self, refs: Collection[str]) -> dict[str, str]:
        """Fetch those of these refs that the remote has, and return their commits."""
        listed = git(self._store, "ls-remote", "--", self._address, *refs).split()
        present = [ref for ref in listed[1::2] if ref in refs]
        for gone in set(refs) - set(present):
            git(self._store, "update-ref", "-d", gone)
        if present:
            wanted = (f"+{ref}:{ref}" for ref in present)
            git(self._store, "fetch", "-q", "--no-tags", "--depth=1", "--", self._address, *wanted)
        return {ref: git(self._store, "rev-parse", ref) for ref in present}

    def _in(self, outputs: Outputs, *words: str) -> str:
        places = {"GIT_DIR": str(self._store), "GIT_WORK_TREE": str(outputs.folder)}
        return git(outputs.folder, *words, **places)
