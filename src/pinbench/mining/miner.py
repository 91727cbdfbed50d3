"""Making a task of one commit, and remembering the outcome so that it is not tried twice."""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from pinbench.drafts.draft import File, as_yaml, read_valid, scenario_name
from pinbench.drafts.repository import Commit, Repository, Tree
from pinbench.drafts.written import EditedError, write_unless_edited
from pinbench.errors import PinbenchError, RefusedError, StoppedError, count
from pinbench.harness.inventory_file import Seeding
from pinbench.mining.change import BUILT, Change, Fix
from pinbench.mining.fairness import (
    FIRST_COMMIT,
    NO_FRAMEWORK,
    SHALLOW_END,
    Outcome,
    UnfairError,
    refuse_if_a_release,
)
from pinbench.mining.finishing import Finisher
from pinbench.mining.frameworks import OwnCommand, plans_of, side_parts_of
from pinbench.mining.image import CURE, ImageFiles
from pinbench.mining.languages import dependencies_of
from pinbench.mining.languages.protocol import Files, OptionalSet
from pinbench.mining.languages.python.dependencies import extras_for
from pinbench.mining.prescribed.checking import PackageChooser
from pinbench.mining.screening import Screened, refuse_if_too_large, screen
from pinbench.mining.trials import (
    PROMPT,
    RECORDS,
    Trials,
    UnresolvedError,
    campaign_of,
    draft_of,
)
from pinbench.mining.ungraded import code_of, guards_of, is_suitable
from pinbench.mining.validation import (
    NO_GUARD,
    NONE_PASSES,
    KnownTask,
    NoTaskError,
    Validated,
    validate,
    validate_guard,
)
from pinbench.pinning.tools import toolchain_request
from pinbench.sandbox.docker_engine import pin_image
from pinbench.sandbox.protocol import SandboxError
from pinbench.scoring.scores import RUNNERS
from pinbench.spec.kit import KitRequest
from pinbench.spec.scenario import ScenarioSpec
from pinbench.spec.yaml_tree import MAX_VALUES, MAX_YAML_BYTES
from pinbench.store.disk_space import FullDiskError
from pinbench.store.records import digest, read_derivation, write_record

_VERSION = 2
"""Raise it when a task that was made before is wrong. Every commit is then tried again."""
_DROPPED_VERSION = 2
"""Raise it when a commit that was dropped before could now be a task."""

_LATER_LOCKS = {"poetry.lock", "yarn.lock", "bun.lock", "bun.lockb"}
"""Earlier releases made tasks without these."""


class Miner:
    """Turns commits into tasks. Several threads may mine different commits at once."""

    graded = True

    def __init__(
        self,
        repository: Repository,
        workspace: Path,
        command: OwnCommand | None,
        repeats: int,
        programs: Mapping[str, str] | None,
        provider: PackageChooser | None,
        texts: Mapping[str, str],
        image: str | None = None,
    ) -> None:
        self.repository, self.workspace = repository, workspace
        self.collection = scenario_name(repository.name[:40])
        self.reused: set[str] = set()
        self.edited: list[str] = []
        self.known: Mapping[str, KnownTask] = {}
        """What an earlier mining found, by task. The tests of these tasks are not run again."""
        self._command, self._repeats, self.provider = command, repeats, provider
        self._seeding, self._programs = Seeding(workspace), dict(programs or {})
        self._like = campaign_of(workspace, f"{self.collection}-")
        self._records = workspace / RECORDS / "commits"
        records = (read_derivation(path, Outcome) for path in self._records.glob("*.json"))
        self._asked_for = {name for old in records if old for name in old.programs}
        # Each commit is also the next one's parent, and is looked at again for its flags.
        self._harness_of = cache(lambda end: self._seeding.harness_paths(repository.tree(end)))
        self.image = image or (self._like.image if self._like else None)
        self.image_files: ImageFiles | None = None
        self._image_id = [pin_image(self.image)] if self.image else []
        self.trials = Trials(workspace, self._like, image)
        tested = provider.harness if provider else None
        self.finisher = Finisher(repository, workspace, texts, tested, self._harness_of)

    @cached_property
    def toolchain(self) -> Mapping[str, str]:
        """The toolchain for all tasks: the existing campaign's, or else what HEAD needs."""
        if self._like:
            return self._programs | self._like.toolchain
        head = self.repository.head
        try:
            needs = dependencies_of(self.repository.tree(head), self.repository.day(head))
        except RefusedError:
            return self._programs
        return {**self._programs, **needs.toolchain}

    def ungraded(self) -> "Miner":
        """Return a miner of tasks for rules and cost alone, which keeps records of its own."""
        other = copy.copy(self)
        other.graded, other.reused, other._records = (
            False,
            set(),
            self._records.with_name("ungraded"),
        )
        return other

    def change_of(self, commit: Commit) -> Change:
        ends = commit.parent or "", commit.id
        before, after = map(self.repository.tree, ends)
        return Change.between(before, after, set().union(*map(self._harness_of, ends)))

    def mine(self, commit: Commit, say: Callable[[str], None]) -> Outcome:
        """Try to make a task of one commit, unless an earlier outcome is still valid."""
        path = self._records / f"{commit.id}.json"
        old = read_derivation(path, Outcome)
        outcome = Outcome(commit=commit.id, subject=commit.subject, reason="")
        first = SHALLOW_END if self.repository.is_shallow else FIRST_COMMIT
        if reason := self._why_no_candidate(commit) if commit.parent else first:
            outcome = outcome.model_copy(update={"reason": reason, "is_candidate": False})
        elif old and self._still_holds(old):
            self.reused.add(commit.id)
            return old
        else:
            say(f"Trying {commit.id[:9]} {commit.subject[:72]}")
            try:
                outcome = self._tried(commit, outcome)
            except EditedError as error:
                self.edited.append(str(error))
                # It counts towards `most`, and gets no line of its own before the refusal.
                return outcome.model_copy(
                    update={"scenario": error.scenario, "is_candidate": False}
                )
        if outcome != old:
            write_record(path, outcome, durable=False)
        return outcome

    def _why_no_candidate(self, commit: Commit) -> str | None:
        if self.graded:
            trees = map(self.repository.tree, (commit.parent or "", commit.id))
            return Change(*trees).why_no_task()
        is_fit = is_suitable(self.change_of(commit), self.finisher.request(commit))
        return None if is_fit else "is no small change with a clear request"

    def _key(self, outcome: Outcome, toolchain: Mapping[str, str]) -> str:
        commit, command = outcome.commit, self._command and self._command.text
        settings = [_VERSION, RUNNERS["project"].version, command, self._repeats, toolchain]
        settings += [*self._image_id, *([] if outcome.scenario else [_DROPPED_VERSION])]
        ends = (self.repository.commit(commit).parent or "", commit)
        excepted = [self._seeding.exceptions(self.repository.tree(end)) for end in ends]
        return digest(settings + excepted if any(excepted) else settings)

    def _still_holds(self, old: Outcome) -> bool:
        is_there = not old.scenario or (self.workspace / "scenarios" / old.scenario).is_dir()
        # A campaign gathers the programs of all its commits, and this one did without the others'.
        others = self._asked_for - old.toolchain.keys()
        now = {name: version for name, version in self.toolchain.items() if name not in others}
        is_same = old.key == self._key(old, {**old.toolchain, **now})
        request = old.request_hash and self.finisher.request(self.repository.commit(old.commit))
        is_same &= old.request_hash is None or old.request_hash == digest(request)
        return is_there and is_same and self._has_its_tools(old)

    def _has_its_tools(self, old: Outcome) -> bool:
        if not (self.provider and old.scenario) or old.scenario in self.provider.paid_for:
            return True
        tree = self._as_first_read(old.commit, self.change_of(self.repository.commit(old.commit)))
        day = self.repository.day(old.commit)
        return self.provider.dependencies(tree, day, self.toolchain, day)[1] == old.tools

    def _tried(self, commit: Commit, blank: Outcome) -> Outcome:
        started, found = time.monotonic(), dict[str, object](toolchain=dict(self.toolchain))
        try:
            self._make_task_with_most_tools(commit, found)
        except NoTaskError as error:
            found |= {"reason": error.reason, "detail": error.detail}
        except UnfairError as error:
            found |= {"reason": error.reason, "detail": error.detail}
            found["request_hash"] = digest(self.finisher.request(commit))
        except (StoppedError, FullDiskError, SandboxError, EditedError):
            raise
        except PinbenchError as error:
            # It may have been the network, so the next call tries again.
            found |= {"reason": "could not be set up", "detail": str(error)[:2000], "key": None}
        outcome = blank.model_copy(update=found | {"seconds": round(time.monotonic() - started, 1)})
        key = found.get("key", self._key(outcome, outcome.toolchain))
        return outcome.model_copy(update={"key": key})

    def _make_task_with_most_tools(self, commit: Commit, found: dict[str, object]) -> None:
        """Make the task, retrying with fewer of the harness's tools if some cannot be had.

        So a missing tool loses no task. The later check of the harness's commands names the tool.
        """
        every = self.provider
        for provider in (every, every and replace(every, downloads=False), None):
            # The releases of an old day may have no wheels for today's Python.
            for as_of in (commit.id, self.repository.head):
                try:
                    self._make_task_with_extras(commit, as_of, provider, found)
                except UnresolvedError as error:
                    if as_of == self.repository.head and not found["tools"]:
                        raise
                    problem = f"it lacks tools that the harness prescribes. {str(error)[:2000]}"
                else:
                    return
            found.setdefault("detail", problem)

    def _make_task_with_extras(
        self, commit: Commit, as_of: str, provider: PackageChooser | None, found: dict[str, object]
    ) -> None:
        """Make the task. If no test passes, retry with the optional packages that it is about."""
        try:
            self._make_task(commit, as_of, provider, found, [])
        except NoTaskError as error:
            if error.reason != NONE_PASSES or not (extras := self._extras_for(commit)):
                raise
            try:
                self._make_task(commit, as_of, provider, found, extras)
            except UnresolvedError:
                raise error from None

    def _extras_for(self, commit: Commit) -> list[OptionalSet]:
        change = self.change_of(commit)
        paths = [path for path in [*change.test_lines, *change.fix_lines] if path.endswith(".py")]
        imported = {name for s in map(change.source, paths) for name in s.names_in(s.imports)}
        return extras_for(Files(change.after), paths, imported, self.toolchain)

    def _make_task(
        self,
        commit: Commit,
        as_of: str,
        provider: PackageChooser | None,
        found: dict[str, object],
        extras: Sequence[OptionalSet],
    ) -> None:
        """Validate and write one task, filling `found` with its outcome's fields on the way.

        Dependencies get the versions of the day of the commit `as_of`.
        """
        change = self.change_of(commit)
        if self.graded and (reason := change.why_no_task()):
            raise NoTaskError(f"{reason} outside the harness")
        kept, chosen = self._unscreened(commit)
        if not self.graded and not (chosen := guards_of(change)):
            raise NoTaskError(NO_GUARD)
        if not (plans := plans_of(change, self._command, chosen)):
            raise NoTaskError(NO_FRAMEWORK, "give --test")
        fix, extras = Fix(change), [*extras, *side_parts_of(change, plans)]
        if self.image_files and (copy := next(self.image_files.copies_of(change, fix), None)):
            raise NoTaskError("the image holds the fix", f"{copy}. {CURE}")
        copies = {path for path in fix.copies_in_seed() if BUILT.search(path)}
        change = Change(change.before.without(copies), change.after)
        day, tree = self.repository.day(as_of), self._as_first_read(commit.id, change)
        if provider:
            tools_day = self._day_of_tools(commit.id)
            needs, found["tools"] = provider.dependencies(
                tree, day, self.toolchain, tools_day, extras
            )
        else:
            needs, found["tools"] = dependencies_of(tree, day, extras), []
        warnings = [*needs.warnings, *(f"{p} held the fix, and left the seed" for p in copies)]
        if as_of != commit.id:
            warnings.append("the packages of its own day cannot be had, so it gets later ones")
        # An older commit may add a program, but another Python or Node would be every task's.
        shared = toolchain_request({}).conda
        programs = {n: v for n, v in needs.toolchain.items() if n not in shared}
        toolchain = {**programs, **self.toolchain}
        found |= {"toolchain": toolchain, "programs": sorted(programs), "warnings": warnings}
        draft = draft_of(self.collection, commit, change, plans, needs.request)
        if not self.graded:
            keys = {"graded": False, "must_change": code_of(change)}
            name = f"{self.collection}-rules-{commit.id[:9]}"
            draft = replace(draft, name=name, spec=draft.spec.model_copy(update=keys))
        # Where built files are committed, an agent that fixes only their source is right too.
        built = [path for path in change.sources if BUILT.search(path)]
        must_build = bool(copies) or 0 < len(built) < len(change.sources)
        request, earlier = self.finisher.request(commit), self.known.get(draft.name)
        if not (kept or earlier):
            refuse_if_a_release(change, request)
            refuse_if_too_large(change, fix, request)
        withheld = self.finisher.withheld(draft.name, commit, fix)
        _refuse_copies(fix, self.trials.kits_known(toolchain))
        with self.trials.of(draft, toolchain) as trial:
            _refuse_copies(fix, trial.kits())
            if earlier:
                valid = Validated(earlier.suites)
                screened = Screened(interface=earlier.interface, relies_on=[])
            elif not self.graded:
                valid = validate_guard(trial, needs.build, self._repeats)
                screened = Screened(relies_on=[])
            else:
                valid = validate(trial, needs.build, self._repeats, must_build=must_build)
                screened = kept or screen(change, fix, request, valid.newly, valid.still)
                valid.leave_out(screened.left_out.keys())
        spec = draft.spec.model_copy(update={"suites": valid.suites, "withheld": withheld})
        text = as_yaml(spec).encode()
        if len(text) > MAX_YAML_BYTES or text.count(b"\n") > MAX_VALUES / 2:
            raise NoTaskError("has too many flaky tests to list")
        own_prompt = self.workspace / "scenarios" / draft.name / PROMPT
        files = dict(draft.files)
        # A prompt that the user has moved into the scenario survives its rewriting.
        if own_prompt.is_file():
            files[PROMPT] = File(own_prompt.read_bytes())
        write_unless_edited(self.workspace, replace(draft, spec=spec, files=files))
        flaky = f", {valid.flaky} flaky left out" if valid.flaky else ""
        tests = f"{count(valid.newly_passing, 'test')} to make pass, {valid.still_passing}"
        if not self.graded:
            tests = f"for rules and cost only, with {count(valid.still_passing, 'test')}"
        found |= {
            "scenario": draft.name,
            "graded": self.graded,
            "reason": f"{tests} to keep passing{flaky}",
            "newly_passing": valid.newly_passing,
            "still_passing": valid.still_passing,
            "flaky": valid.flaky,
            "warnings": [*warnings, *valid.warnings, *screened.warnings()],
            "interface": screened.interface,
            "relies_on": screened.relies_on,
        }

    def _existing(self, commit: str) -> tuple[Outcome, ScenarioSpec] | None:
        """Return a commit's earlier outcome and the task that it gave, if that is still there."""
        old = read_derivation(self._records / f"{commit}.json", Outcome)
        path = f"scenarios/{old and old.scenario}/scenario.yaml"
        if not (old and (self.workspace / path).is_file()):
            return None
        return old, read_valid(self.workspace, path, ScenarioSpec, path).value

    def _day_of_tools(self, commit: str) -> str:
        """Return the day of the harness's tools: the newest commit's, so that tasks share a kit.

        A task keeps the day that it has, since other packages would have its runs made again.
        """
        had = (existing := self._existing(commit)) and existing[1].dependencies
        kept = had.python.as_of if had and had.python else None
        return kept or self.repository.day(self.repository.head)

    def _as_first_read(self, commit: str, change: Change) -> Tree:
        """Return a commit's files without the lock files that its existing task was made without.

        Other packages would have the task's runs made again.
        """
        if _LATER_LOCKS.isdisjoint(change.after) or not (existing := self._existing(commit)):
            return change.after
        had = existing[1].dependencies or KitRequest()
        read = {file for project in (had.python, had.node) if project for file in project.files}
        read |= {"bun.lock", "bun.lockb"} if "bun" in had.conda else set()
        return change.after.without(_LATER_LOCKS - read)

    def _unscreened(self, commit: Commit) -> tuple[Screened | None, list[str]]:
        """Return what a task from before there was screening keeps: its prompt and test files.

        Other tests would change the scores of its runs, and its prompt would not state their needs.
        """
        if not (existing := self._existing(commit.id)) or existing[0].relies_on is not None:
            return None, []
        old, spec = existing
        files = [file for suite in spec.suites if suite.project for file in suite.project.files]
        return Screened(interface=old.interface), files


def _refuse_copies(fix: Fix, kits: Mapping[str, Path]) -> None:
    if path := next(fix.copies_in(kits), None):
        raise NoTaskError("the sandbox would hold the fix", path)
