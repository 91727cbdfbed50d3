"""A project's snapshots from its seed onwards, whether a run or a written solution made them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from pinbench.running.patterns import matcher
from pinbench.scoring.derived import Derived
from pinbench.scoring.ignored import IgnoredFiles
from pinbench.store.runs import StoredRun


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
        return frozenset(derived.bench.execution.snapshots.changed(self.seed, self.trees[0]))

    def is_harness_file(self, derived: Derived) -> Callable[[str], bool]:
        touched, owned = self.set_up_paths(derived), matcher(self.owns)
        return lambda path: path in touched or owned(path)

    def is_ignored(self, derived: Derived) -> Callable[[str], bool]:
        """Whether the seed's .gitignore files name a path, as they do build output."""
        return cache(IgnoredFiles(derived.bench.execution.snapshots, self.seed))
