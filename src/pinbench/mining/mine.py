"""`pinbench mine commits`: try a repository's newest commits in parallel, and keep the tasks."""

import copy
import os
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from pinbench.drafts.draft import File, Shelf, as_yaml, read_valid, scenario_name, write_campaign
from pinbench.drafts.repository import Commit, Repository, Tree
from pinbench.drafts.written import EditedError, write_unless_edited
from pinbench.errors import PinbenchError, RefusedError, StoppedError, count, listing
from pinbench.harness.inventory_file import Seeding
from pinbench.mining.change import BUILT, Change, Fix
from pinbench.mining.fairness import Mined, Outcome, UnfairError
from pinbench.mining.finishing import Finisher
from pinbench.mining.frameworks import OwnCommand, plans_of
from pinbench.mining.image import CURE, ImageFiles, own_image
from pinbench.mining.languages import dependencies_of
from pinbench.mining.prescribed.checking import PackageChooser
from pinbench.mining.prompts import prompts_in, read_texts
from pinbench.mining.screening import Screened, screen
from pinbench.mining.search import search
from pinbench.mining.trials import (
    CAMPAIGN,
    PROMPT,
    RECORDS,
    Trials,
    UnresolvedError,
    campaign_files,
    campaign_of,
    campaign_text,
    draft_of,
)
from pinbench.mining.ungraded import code_of, guards_of, is_suitable
from pinbench.mining.validation import (
    FLAKY,
    NO_GUARD,
    PASS_ANYWAY,
    KnownTask,
    NoTaskError,
    Validated,
    validate,
    validate_guard,
)
from pinbench.pinning.tools import toolchain_request
from pinbench.sandbox.bubblewrap import refuse_if_visible
from pinbench.sandbox.docker_engine import pin_image
from pinbench.sandbox.protocol import SandboxError
from pinbench.scoring.scores import RUNNERS
from pinbench.spec.kit import KitRequest
from pinbench.spec.scenario import ScenarioSpec
from pinbench.spec.yaml_tree import MAX_VALUES, MAX_YAML_BYTES
from pinbench.store.disk_space import FullDiskError
from pinbench.store.records import digest, read_derivation, write_atomically, write_record

_VERSION = 2
"""Raise it when a commit that was tried before could now get a different outcome."""

FURTHEST = 1000
"""How many commits a search for a number of tasks looks at, at most."""

_NO_FRAMEWORK = "has no test for a framework that pinbench knows"
_LATER_LOCKS = {"poetry.lock", "yarn.lock", "bun.lock", "bun.lockb"}
"""Earlier releases made tasks without these."""

_SHALLOW_END = "is where this shallow clone ends"
_NO_USABLE_TEST = ("adds or changes no test", PASS_ANYWAY, FLAKY)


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
        first = _SHALLOW_END if self.repository.is_shallow else "has no parent"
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

    def _key(self, commit: str, toolchain: Mapping[str, str]) -> str:
        command = self._command and self._command.text
        settings = [_VERSION, RUNNERS["project"].version, command, self._repeats, toolchain]
        settings += self._image_id
        ends = (self.repository.commit(commit).parent or "", commit)
        excepted = [self._seeding.exceptions(self.repository.tree(end)) for end in ends]
        return digest(settings + excepted if any(excepted) else settings)

    def _still_holds(self, old: Outcome) -> bool:
        is_there = not old.scenario or (self.workspace / "scenarios" / old.scenario).is_dir()
        # A campaign gathers the programs of all its commits, and this one did without the others'.
        others = self._asked_for - old.toolchain.keys()
        now = {name: version for name, version in self.toolchain.items() if name not in others}
        is_same = old.key == self._key(old.commit, {**old.toolchain, **now})
        request = old.request_hash and self.finisher.request(self.repository.commit(old.commit))
        is_same &= old.request_hash is None or old.request_hash == digest(request)
        # An earlier release may not have known the framework, and asking again costs nothing.
        is_same &= not old.reason.startswith("has no test for")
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
        key = found.get("key", self._key(commit.id, outcome.toolchain))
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
                    self._make_task(commit, as_of, provider, found)
                except UnresolvedError as error:
                    if as_of == self.repository.head and not found["tools"]:
                        raise
                    problem = f"it lacks tools that the harness prescribes. {str(error)[:2000]}"
                else:
                    return
            found.setdefault("detail", problem)

    def _make_task(
        self, commit: Commit, as_of: str, provider: PackageChooser | None, found: dict[str, object]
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
            raise NoTaskError(_NO_FRAMEWORK, "give --test")
        fix = Fix(change)
        if self.image_files and (copy := next(self.image_files.copies_of(change, fix), None)):
            raise NoTaskError("the image holds the fix", f"{copy}. {CURE}")
        copies = {path for path in fix.copies_in_seed() if BUILT.search(path)}
        change = Change(change.before.without(copies), change.after)
        day, tree = self.repository.day(as_of), self._as_first_read(commit.id, change)
        if provider:
            tools_day = self._day_of_tools(commit.id)
            needs, found["tools"] = provider.dependencies(tree, day, self.toolchain, tools_day)
        else:
            needs, found["tools"] = dependencies_of(tree, day), []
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
        _refuse_copies(fix, self.trials.kits_known(toolchain))
        with self.trials.of(draft, toolchain) as trial:
            _refuse_copies(fix, trial.kits())
            if earlier := self.known.get(draft.name):
                valid = Validated(earlier.suites)
                screened = Screened(interface=earlier.interface, relies_on=[])
            elif not self.graded:
                valid = validate_guard(trial, needs.build, self._repeats)
                screened = Screened(relies_on=[])
            else:
                valid = validate(trial, needs.build, self._repeats, must_build=must_build)
                request = self.finisher.request(commit)
                screened = kept or screen(change, fix, request, valid.newly, valid.still)
                valid.leave_out(screened.left_out.keys())
        withheld = self.finisher.withheld(draft.name, commit, fix)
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


def mine_commits(
    repository: Path | Repository,
    workspace: Path,
    *,
    last: int | None = 100,
    test: str | None = None,
    image: str | None = None,
    dockerfile: Path | None = None,
    most: int | None = None,
    say: Callable[[str], None],
    texts: Path | None = None,
    repeats: int = 2,
    fill: int = 0,
    workers: int | None = None,
    programs: Mapping[str, str] | None = None,
    provider: PackageChooser | None = None,
    ends_with_commit: Callable[[str], bool] = lambda _: False,
) -> Mined:
    """Mine tasks and write their prompts, but no campaign. `most` limits the number of tasks.

    With no `last`, it goes back until it has `most` tasks, or has no more hope of one.
    With fewer than `fill` tasks, it adds ungraded ones up to that number.
    `programs` join the toolchain. `provider` adds the tools that its harness prescribes to each
    task's dependencies. The flags are about that harness, or else about today's.
    `ends_with_commit` says whether a task's prompt is to gain a request to commit.
    """
    started, workspace = time.monotonic(), workspace.absolute()
    source = repository if isinstance(repository, Repository) else Repository(repository)
    source.check_workspace(workspace)
    refuse_if_visible(source.path, "The repository")
    command = None if test is None else OwnCommand.read(test)
    supplied = read_texts(texts) if texts else {}
    prompts_in(workspace)
    image = own_image(source, image, dockerfile, say)
    miner = Miner(source, workspace, command, repeats, programs, provider, supplied, image)
    commits = source.history(last or FURTHEST)
    if miner.image:
        say(f"Searching {miner.image} for copies of the project")
        miner.image_files = ImageFiles(miner.image, source, commits)
    with miner.trials.outputs.locked():
        workers = workers or os.cpu_count() or 1
        outcomes, stopped = search(miner, commits, most, workers, say, gives_up=last is None)
        outcomes = _filled(miner, outcomes, min(fill, most or fill), workers, say)
        Shelf(workspace).sweep()
        if miner.edited:
            # Going on would leave tasks in the campaign that do not follow the new settings.
            fix = "Move each away, run this again, and repeat your edits there."
            raise RefusedError(listing("Mining must rewrite these:", sorted(miner.edited), fix))
        outcomes, notes = miner.finisher.finish(outcomes, miner.change_of, ends_with_commit)
    if outcomes[-1].reason == _SHALLOW_END:
        fetch = f"git -C {shlex.quote(str(source.path))} fetch --unshallow"
        notes.append(f"This is a shallow clone. For older commits, run `{fetch}`, and this again.")
    kept = sorted((each for each in outcomes if each.scenario), key=lambda each: not each.graded)
    if ungraded := sum(not each.graded for each in kept):
        notes.append(
            f"With no hidden test, for rules and cost only: {ungraded} of "
            f"{count(len(kept), 'task')}. They are in no pass rate. To go without them: --fill 0"
        )
    return Mined(
        repository=source.name,
        head=source.head,
        scenarios=[each.scenario for each in kept if each.scenario],
        toolchain={name: v for each in kept[::-1] for name, v in each.toolchain.items()},
        image=miner.image,
        commits=outcomes,
        reused=len(miner.reused.intersection(each.commit for each in outcomes)),
        seconds=round(time.monotonic() - started, 1),
        notes=[*stopped, *notes],
    )


def _filled(
    miner: Miner, outcomes: Sequence[Outcome], fill: int, workers: int, say: Callable[[str], None]
) -> list[Outcome]:
    """Turn commits that only lacked a usable test into ungraded tasks, until there are `fill`."""
    lacking = fill - sum(bool(each.scenario) for each in outcomes)
    untested = (each for each in outcomes if each.reason.startswith(_NO_USABLE_TEST))
    commits = [miner.repository.commit(each.commit) for each in untested if lacking > 0]
    if commits:
        say(f"Up to {count(lacking, 'more task')} may come from commits with no usable test.")
    found, _ = search(miner.ungraded(), commits, lacking, workers, say, gives_up=True)
    tasks = {each.commit: each for each in found if each.scenario}
    return [tasks.get(each.commit, each) for each in outcomes]


def keep_campaign(workspace: Path, mined: Mined) -> str | None:
    """Write pins/mined.yaml for the tasks. If the campaigns are the user's, return advice."""
    ours, written = workspace / "pins" / f"{CAMPAIGN}.yaml", workspace / RECORDS / "campaign.yaml"
    if not mined.scenarios:
        return None
    is_ours = ours.is_file() and written.is_file() and ours.read_bytes() == written.read_bytes()
    old = campaign_of(workspace, "" if is_ours else mined.scenarios[0].rpartition("-")[0])
    listed = old.scenarios if old else []
    if is_ours or not campaign_files(workspace):
        seen = tuple(each.commit[:9] for each in mined.commits)
        unseen = (name for name in listed if not name.endswith(seen))
        earlier = (name for name in unseen if (workspace / "scenarios" / name).is_dir())
        names = list(dict.fromkeys([*mined.scenarios, *earlier]))
        toolchain = {**mined.toolchain, **(old.toolchain if old else {})}
        text = campaign_text(names, toolchain, image=mined.image)
        write_campaign(workspace, CAMPAIGN, text)
        write_atomically(written, text.encode())
    elif mined.image and mined.image != (old and old.image):
        return (
            f"Give your campaign `sandbox: docker`, `image: {mined.image}` and these "
            f"`scenarios`: [{', '.join(mined.scenarios)}]"
        )
    elif new := [name for name in mined.scenarios if name not in listed]:
        needs = f"\nIts `toolchain` needs: {mined.toolchain}" if mined.toolchain else ""
        return f"Add to your campaign's `scenarios`: [{', '.join(new)}]{needs}"
    return None
