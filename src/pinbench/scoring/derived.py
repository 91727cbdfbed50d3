"""A project's snapshots from its seed onwards, whether a run or a written solution made them.

Scoring's nodes: each is made once, and kept under the key of all that it read.
"""

import copy
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

from pinbench.running.context import Context
from pinbench.running.setup import matcher
from pinbench.scoring.checks.result import IgnoredFiles
from pinbench.store.records import Record, digest, read_derivation, write_atomically, write_record
from pinbench.store.runs import StoredRun

R = TypeVar("R", bound=Record)
T = TypeVar("T")


class NotStoredError(Exception):
    """A node would have had to be computed."""


class Derived:
    """An execution's derivations. Several workers may share one."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.made = 0
        """How many this build had to compute."""
        self._computes = True
        self._known: dict[str, Record] = {}
        self._tools: dict[tuple[str, ...], str] = {}

    @property
    def keys_read(self) -> frozenset[str]:
        """Those of every node that has been asked for and found."""
        return frozenset(self._known)

    def if_stored(self, work: Callable[["Derived"], T]) -> T | None:
        """What `work` gives, or None if it needs a node that is not stored. Nothing is started."""
        reader = copy.copy(self)
        reader._computes = False
        try:
            return work(reader)
        except NotStoredError:
            return None

    def get(self, kind: str, key: str, record: type[R], make: Callable[[], R]) -> R:
        """The node with this key, computed if it is not stored."""
        with self.context.exclusively(key):
            if key not in self._known:
                path = self.context.execution.derivation(kind, key)
                found = read_derivation(path, record)
                if found is None:
                    if not self._computes:
                        raise NotStoredError
                    self.context.check_stop()
                    write_record(path, found := make(), durable=False)
                    self.made += 1
                self._known[key] = found
            return cast(R, self._known[key])

    def tools_key(self, scorer: str, *roles: str) -> str:
        """Covers a scorer's own files and kit, these other kits, and what they all run on."""
        if (scorer, *roles) not in self._tools:
            provisioner = self.context.provisioner
            kits = map(provisioner.digest, [provisioner.toolchain_role, f"scorer/{scorer}", *roles])
            files = provisioner.lock.inputs.scorers.get(scorer)
            self._tools[scorer, *roles] = digest([scorer, files, provisioner.lock.image, *kits])
        return self._tools[scorer, *roles]

    def log_path(self, key: str) -> Path:
        """A tool's output. It may vary between scorings, so it stays out of the record."""
        return self.context.execution.derivation("logs", key).with_suffix(".txt")

    def keep_log(self, key: str, text: str) -> None:
        """Its hash goes beside it, since scoring again cannot confirm a log."""
        log, content = self.log_path(key), text.encode(errors="replace")
        (hashed := log.with_suffix(".sha256")).unlink(missing_ok=True)
        write_atomically(log, content, durable=False)
        write_atomically(hashed, f"{hashlib.sha256(content).hexdigest()}\n".encode(), durable=False)


@dataclass(frozen=True)
class Course:
    """All that the scorers read of a run."""

    seed: str
    trees: Sequence[str]
    """After the set-up, then after each step that was reached."""
    final: str | None
    messages: Sequence[Sequence[str]] = ()
    """The commit messages that go with each tree."""
    owns: Sequence[str] = ()

    @classmethod
    def of(cls, run: StoredRun, owns: Sequence[str]) -> "Course":
        trees = [step.tree for step in run.snapshots]
        messages = [step.commit_messages for step in run.snapshots]
        return cls(run.record.seed_tree, trees, run.final_tree, messages, owns)

    def reached(self, steps: Sequence[int]) -> list[int]:
        return [step for step in steps if step < len(self.trees)]

    def set_up_paths(self, derived: Derived) -> frozenset[str]:
        """Those that the arm added, changed or took out before the first step."""
        return frozenset(derived.context.execution.snapshots.changed(self.seed, self.trees[0]))

    def is_harness_file(self, derived: Derived) -> Callable[[str], bool]:
        touched, owned = self.set_up_paths(derived), matcher(self.owns)
        return lambda path: path in touched or owned(path)

    def is_ignored(self, derived: Derived) -> Callable[[str], bool]:
        """Whether the seed's .gitignore files name a path, as they do build output."""
        return cache(IgnoredFiles(derived.context.execution.snapshots, self.seed))
