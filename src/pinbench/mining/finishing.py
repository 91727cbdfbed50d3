"""The last step of mining: each task's prompt, the harness that it gets, and its flags.

These concern the prompts and the harness as they are now, so each call works them out anew.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pinbench.drafts.draft import File, read_valid
from pinbench.drafts.repository import Commit, Repository
from pinbench.errors import count
from pinbench.harness.detect import harness_paths
from pinbench.harness.trees import Tree
from pinbench.mining.change import Change, Fix
from pinbench.mining.fairness import (
    Outcome,
    UnfairError,
    harness_flags,
    keep_findings,
    prompt_flags,
    without_the_fix,
)
from pinbench.mining.prompts import (
    COMMIT,
    add_prompts,
    ask_to_commit,
    points_to_an_issue,
    prompt_of,
    prompts_in,
    request_of,
)
from pinbench.mining.trials import PROMPT, campaign_files
from pinbench.mining.withholding import Versions, withheld_lines
from pinbench.spec.read_scenario import BOOK
from pinbench.spec.scenario import ScenarioSpec, WithheldLine
from pinbench.spec.text import decoded
from pinbench.spec.withheld import file_without_lines
from pinbench.store.outputs import Outputs


def tasks_with_runs(workspace: Path) -> set[str]:
    """Return the tasks that any campaign has stored runs of. What their agents see must stay."""
    outputs = (Outputs.of(workspace, path.stem) for path in campaign_files(workspace))
    executions = (execution for each in outputs for execution in each.executions())
    return {run.record.scenario for each in executions for run in each.runs.values()}


@dataclass
class Finisher:
    """Gives a workspace's tasks their prompts, withheld lines and flags."""

    repository: Repository
    workspace: Path
    texts: Mapping[str, str]
    """The pull requests and issues of --texts."""
    tested: Tree | None
    """The harness that the study tests. By default the newest commit's."""
    paths_at: Callable[[str], set[str]]
    """Returns the paths of a commit's harness."""

    @cached_property
    def _today(self) -> Tree:
        return self.repository.tree(self.repository.head)

    @cached_property
    def _harness(self) -> Tree:
        if self.tested is not None:
            return self.tested
        return {path: self._today[path] for path in sorted(harness_paths(self._today))}

    @cached_property
    def with_runs(self) -> set[str]:
        return tasks_with_runs(self.workspace)

    def request(self, commit: Commit) -> str:
        return request_of(self.repository, commit, self.texts)

    def withheld(self, task: str, commit: Commit, fix: Fix) -> list[WithheldLine]:
        """Return the harness's lines that a task goes without, or raise UnfairError."""
        path = f"scenarios/{task}/scenario.yaml"
        if task in self.with_runs and (self.workspace / path).is_file():
            spec: ScenarioSpec = read_valid(self.workspace, path, ScenarioSpec, path).value
            return spec.withheld
        before, after = map(self._harness_at, (commit.parent or "", commit.id))
        return withheld_lines(Versions(before, after, self._harness), fix)

    def _harness_at(self, commit: str) -> Tree:
        tree = self.repository.tree(commit)
        return {path: tree[path] for path in sorted(self.paths_at(commit)) if path in tree}

    def finish(
        self,
        outcomes: Sequence[Outcome],
        change_of: Callable[[Commit], Change],
        ends_with_commit: Callable[[str], bool],
    ) -> tuple[list[Outcome], list[str]]:
        """Write the missing prompts, and return the outcomes with fresh flags, and any notes."""
        present = prompts_in(self.workspace)
        new, committing, finished, unread = {}, [], list(outcomes), 0
        for index, outcome in enumerate(outcomes):
            if not (name := outcome.scenario):
                continue
            commit = self.repository.commit(outcome.commit)
            fix = Fix(change := change_of(commit))
            try:
                withheld = self.withheld(name, commit, fix)
            except UnfairError as error:
                dropped = {"scenario": None, "reason": error.reason, "detail": error.detail}
                finished[index] = outcome.model_copy(update=dropped)
                continue
            if (own := self.workspace / "scenarios" / name / PROMPT).is_file():
                prompt = decoded(own.read_bytes())
            else:
                whole = self.request(commit)
                request = without_the_fix(whole, outcome.interface, fix)
                # A task from before tests were screened may have runs with the whole request.
                is_old = outcome.relies_on is None and name in self.with_runs
                new[name] = prompt_of(whole if is_old else request, outcome.interface)
                prompt = present.get(name, new[name])
                is_supplied = whole != request_of(self.repository, commit, {})
                unread += is_supplied and request not in prompt and whole not in prompt
                if ends_with_commit(name) and COMMIT not in prompt:
                    committing.append(name)
                    prompt = f"{prompt}\n{COMMIT}\n"
            written = prompt_of("", outcome.interface) + COMMIT
            flags = [
                *prompt_flags(prompt, written, fix, has_issue=points_to_an_issue(commit)),
                *harness_flags(self._given(withheld), self._today, change, fix),
            ]
            keep_findings(self.workspace / "scenarios" / name, flags, prompt, withheld)
            finished[index] = outcome.model_copy(update={"flags": flags, "withheld": len(withheld)})
        add_prompts(self.workspace, new)
        ask_to_commit(self.workspace, committing)
        note = (
            f"--texts was not used for {count(unread, 'task')} with a prompt in {BOOK} already. "
            "Delete a task's prompt from that file to have it written again."
        )
        return finished, [note] if unread else []

    def _given(self, withheld: Sequence[WithheldLine]) -> Tree:
        if not withheld:
            return self._harness
        files = self._harness.items()
        return {path: File(file_without_lines(f.content, withheld), f.kind) for path, f in files}
