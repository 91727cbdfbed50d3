"""`pinbench import harbor`: turn Harbor tasks into scenarios, proven by their solutions and tests.

A refused task never stops the others. The imported ones get a free campaign, with one more for each
Docker image.
"""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path, PurePosixPath

import yaml
from pydantic import Field

from pinbench import places
from pinbench.drafts.draft import (
    PLAIN_ARM,
    Draft,
    File,
    Shelf,
    as_yaml,
    files_of,
    removed_paths,
    scenario_name,
    write_campaign,
)
from pinbench.drafts.written import EditedError, write_unless_edited
from pinbench.errors import RefusedError, count
from pinbench.pinning.cache import scratch as cache_scratch
from pinbench.running.session import project_mounts
from pinbench.sandbox.bubblewrap import refuse_if_visible
from pinbench.sandbox.protocol import HOME, WORKSPACE, Mount
from pinbench.scoring.runners.harbor import is_full, joined_rewards, rewards_text, script_command
from pinbench.scoring.runners.protocol import SuiteRun
from pinbench.spec.campaign import AgentSpec, Budget, CampaignSpec, Caps, StandardSuite
from pinbench.spec.folder import Folder, FolderError, read_folder
from pinbench.spec.scenario import HarborTests, ScenarioSpec, StepSpec, SuiteSpec
from pinbench.spec.text import decoded
from pinbench.spec.workspace import load_campaign
from pinbench.store.records import digest
from pinbench.store.usage import Part
from pinbench.suites.harbor.dockerfile import usable
from pinbench.suites.harbor.environment import Environment, environment_of, lay_seed
from pinbench.suites.harbor.task import Step, Task, UnfitError, read_task, resolved
from pinbench.suites.harbor.workshop import UnmetError, Workshop, kit_for, last_words, until_met

_COLLECTION = "harbor"

_EXCLUDE = ["__pycache__", ".pytest_cache"]
"""What snapshots leave out. As in Harbor, tests must see the agent's node_modules or .venv."""
_SOLUTION_SECONDS = 3600
_ELSEWHERE = re.compile(
    r"(?<![\w./:}-])/(?!(?:bin|dev|logs|proc|tests|usr/bin)\b)[\w.-]+(?:/[\w.-]*\w)+"
)
_BROKEN = re.compile(r".*(command not found|Could not resolve|EAI_AGAIN|failure in name res).*")

_STEP_SECONDS = 12 * 3600
"""A fixed cap above every task's own limit. One that followed them would change every run's key."""
_NOTICE = (
    "Imported from Harbor, and run in pinbench's sandbox: not comparable with Harbor's scores."
)
_DEEPEST = 4
_TASK_FILES = ("task.toml", "instruction.md")


class ImportedTask(Part):
    """A Harbor task that was imported, with its scenario and campaign."""

    task: str
    scenario: str
    campaign: str
    image: str | None
    proven: bool
    """Whether it has a solution, which then got the full reward."""
    passed_over: list[str] = Field(default_factory=list)
    """The instructions, flags and variables of its environment that have no effect here."""


class Imported(Part):
    """The result of `import harbor`: the imported tasks, and why the others were refused."""

    tasks: list[ImportedTask]
    refused: dict[str, str]
    """Why each refused task was refused, by its name."""
    notes: list[str]

    def lines(self) -> Iterator[str]:
        yield f"Imported {len(self.tasks)} of {count(len(self.tasks) + len(self.refused), 'task')}."
        for each in self.tasks:
            unproven = "" if each.proven else ": no solution proves its tests"
            yield f"  {each.scenario}{unproven}"
            if each.passed_over:
                yield f"    Passed over: {', '.join(each.passed_over)}."
        if self.refused:
            yield "Refused:"
        yield from (f"  {task}: {cause}" for task, cause in self.refused.items())
        yield from self.notes


def import_tasks(
    folder: Path,
    workspace: Path,
    *,
    arms: Sequence[str] = (),
    images: bool = False,
    say: Callable[[str], object] = lambda _: None,
) -> Imported:
    """Write a scenario for each task that a snapshot can grade, and campaigns that run them."""
    folder, workspace = folder.resolve(), workspace.resolve()
    found = _tasks_in(folder)
    _check_request(folder, found, workspace, arms)
    tasks, refused, edited = [], {}, {}
    # In the cache, which a Docker engine can mount.
    with cache_scratch(places.cache()) as scratch:
        shop_for = cache(partial(_workshop, scratch))
        for number, (task, path) in enumerate(found.items(), 1):
            say(f"[{number}/{len(found)}] {task}")
            try:
                draft, done = _import(task, path, shop_for, own_images=images)
                write_unless_edited(workspace, draft)
            except EditedError as error:
                # It is not skipped: the campaign keeps the user's version.
                edited[task] = f"{error} To import it again, move it away."
            except (UnfitError, FolderError) as error:
                refused[task] = " ".join(str(error).split()).rstrip(".") + "."
            else:
                tasks.append(done)
    notes, skipped = [], {_name(task): cause for task, cause in refused.items()}
    for image in dict.fromkeys(each.image for each in tasks):
        names = [each.scenario for each in tasks if each.image == image]
        advice = _keep_campaign(workspace, _campaign_spec(image, names, arms, skipped), [*skipped])
        command = f"pinbench -C {shlex.quote(str(workspace))} pin campaign"
        notes.append(advice or f"To run them, for free: {command} pins={_campaign_name(image)}")
    Shelf(workspace).sweep()
    return Imported(tasks=tasks, refused=refused | edited, notes=notes)


def _import(
    name: str, folder: Path, shop_for: Callable[[str | None], Workshop], *, own_images: bool
) -> tuple[Draft, ImportedTask]:
    task = read_task(folder)
    environment = environment_of(task, own_images=own_images)
    image = environment.image.name if environment.image else None
    shop = shop_for(image)
    with ExitStack() as folders:
        try:
            draft = _Drafter(task, environment, shop, folders).draft(_name(name))
        except UnmetError as error:
            raise UnfitError(f"its tests ask for {min(error.requests)} only at times") from None
        except ValueError as error:
            raise UnfitError(f"it makes no valid scenario: {error}") from None
    # What a campaign would refuse must not stop the other tasks with it.
    with shop.folder() as stage:
        try:
            Shelf(stage).write(draft)
            write_campaign(stage, _COLLECTION, as_yaml(_campaign_spec(image, [draft.name])))
            load_campaign(stage, _COLLECTION)
        except RefusedError as error:
            raise UnfitError(f"it makes no valid scenario: {error}") from None
    return draft, ImportedTask(
        task=name,
        scenario=draft.name,
        campaign=_campaign_name(image),
        image=image,
        proven=task.steps[0].solution is not None,
        passed_over=list(environment.passed_over),
    )


def _workshop(scratch: Path, image: str | None) -> Workshop:
    try:
        return Workshop(_campaign_spec(image, ["any"]), scratch)
    except RefusedError as error:
        if image is None:
            raise
        raise UnfitError(str(error)) from None


def _name(task: str) -> str:
    return scenario_name(f"{_COLLECTION}/{task}")


def _tasks_in(folder: Path) -> dict[str, Path]:
    """Find the task folders by relative path. Harbor's cache keeps them several levels down."""
    found = {}
    for parent, names, files in os.walk(folder):
        path = Path(parent)
        if is_task := any(name in files for name in _TASK_FILES):
            found[folder.name if path == folder else path.relative_to(folder).as_posix()] = path
        is_last = is_task or len(path.relative_to(folder).parts) >= _DEEPEST
        names[:] = [] if is_last else sorted(name for name in names if not name.startswith("."))
    return found


def _check_request(
    folder: Path, found: dict[str, Path], workspace: Path, arms: Sequence[str]
) -> None:
    if not found:
        raise RefusedError(f"{folder} holds no Harbor task. Name a folder that has a task.toml.")
    refuse_if_visible(folder, "The folder of tasks")
    if workspace.exists() and not workspace.is_dir():
        raise RefusedError(f"--out: {workspace} is a file. Name a folder.")
    if any(workspace.is_relative_to(path) for path in found.values()):
        raise RefusedError(f"{workspace} lies inside a task. Name another folder with --out.")
    for arm in arms:
        if not any(
            (top / "arms" / arm / "arm.yaml").is_file() for top in (workspace, places.bundle())
        ):
            raise RefusedError(
                f"--arms: there is no arms/{arm}/ in {workspace}, nor a bundled one."
            )
    first: dict[str, str] = {}
    for task in found:
        if (other := first.setdefault(_name(task).casefold(), task)) != task:
            raise RefusedError(f"The tasks {other} and {task} would have one name. Rename one.")


@dataclass
class _Drafter:
    """Drafts the scenario of one task. `folders` keeps its seed and each step's solved project."""

    task: Task
    environment: Environment
    shop: Workshop
    folders: ExitStack
    installs: set[str] = field(default_factory=set)
    """What the Dockerfile and the solution install. The agent, which has no network, gets it."""
    trouble: str = ""
    """A known reason why the solution might not get the full reward."""
    _seen: dict[tuple[str, str], SuiteRun] = field(default_factory=dict)

    def draft(self, name: str) -> Draft:
        task, workdir = self.task, self.environment.workdir
        trees = [until_met(self.installs, self._seed)]
        for step in task.steps:
            trees.append(self._solved(step, trees[-1]))
        suites = [self._suite(n, step, trees) for n, step in enumerate(task.steps, 1)]
        self._prove(suites, trees)
        files, steps = files_of(trees[0], "seed"), []
        for n, step in enumerate(task.steps, 1):
            old, new = trees[n - 1].entries, trees[n].entries
            changed = {path: entry for path, entry in new.items() if old.get(path) != entry}
            files |= files_of(Folder(trees[n].root, changed), f"reference/{n}")
            removes = removed_paths(old, new)
            files |= {p: f for each in step.tests for p, f in files_of(each, f"oracle/{n}").items()}
            files[f"prompts/{n}.md"] = File(step.prompt.encode())
            steps.append(
                StepSpec(prompt=f"prompts/{n}.md", removes=removes, seconds=step.agent_seconds)
            )
        spec = ScenarioSpec(
            format=1,
            version=task.settings.task.version or "1",
            title=task.settings.task.name or task.folder.name,
            collection=_COLLECTION,
            origin="imported",
            dependencies=kit_for(self.installs),
            workdir=None if workdir == WORKSPACE else workdir,
            env=dict(self.environment.env),
            reward=task.settings.multi_step_reward_strategy,
            exclude=_EXCLUDE,
            steps=steps,
            suites=suites,
        )
        return Draft(name, spec, files)

    def _seed(self) -> Folder:
        project = self.folders.enter_context(self.shop.folder())
        lay_seed(self.task, self.environment, self.shop, project, self.installs)
        return _snapshot(project, "its environment")

    def _solved(self, step: Step, before: Folder) -> Folder:
        if (solution := step.solution) is None:
            return before
        shop, workdir = self.shop, self.environment.workdir

        def attempt() -> Folder:
            project = self.folders.enter_context(shop.folder(before))
            with shop.folder(solution) as own, shop.folder() as home, shop.folder() as temporary:
                outside = {HOME: home, "/tmp": temporary}
                mounts = [
                    Mount(each, at, True) for at, each in {"/solution": own, **outside}.items()
                ]
                succeeded, log = shop.run(
                    script_command("/solution/solve.sh"),
                    [*project_mounts(project, workdir), *mounts],
                    cwd=workdir,
                    env=usable(
                        {**self.environment.env, **resolved(self.task.settings.solution.env)}
                    ),
                    seconds=step.agent_seconds or _SOLUTION_SECONDS,
                    installs=self.installs,
                )
                left = [f"{at}/{p.name}" for at, each in outside.items() for p in each.iterdir()]
            left = [path for path in left if path != workdir and "/." not in path]
            if re.search("Read-only file|Permission denied", log):
                self.trouble = f"it works outside {workdir}{last_words(log)}"
            elif not succeeded:
                self.trouble = f"solve.sh fails in a sandbox{last_words(log)}"
            elif left:
                self.trouble = f"it works outside {workdir}, in {min(left).replace(HOME, '~')}"
            return _snapshot(project, "its solution")

        return until_met(self.installs, attempt)

    def _suite(self, number: int, step: Step, trees: Sequence[Folder]) -> SuiteSpec:
        """Return a step's suite, with a kit of what test.sh installs before or after the step."""
        installs: set[str] = set()
        name = "tests" if len(self.task.steps) == 1 else f"step-{number}"

        def attempt() -> SuiteSpec:
            suite = SuiteSpec(
                name=name,
                runner="harbor",
                path=f"oracle/{number}",
                harbor=HarborTests(
                    workdir=self.environment.workdir,
                    env=usable({**self.environment.env, **step.test_env}),
                    installs=sorted(installs | self.installs),
                    min_reward=dict(step.min_reward),
                ),
                after=[number],
                kit=kit_for(installs),
                test_seconds=step.test_seconds,
                tests=[name],
            )
            self._seen = {k: seen for k, seen in self._seen.items() if k[0] != name}
            for tree in (trees[number], trees[0]):
                self._score(suite, tree)
            return suite

        return until_met(installs, attempt)

    def _score(self, suite: SuiteSpec, tree: Folder) -> SuiteRun:
        if (key := (suite.name, tree.digest)) not in self._seen:
            tests = self.task.steps[suite.after[0] - 1].tests
            self._seen[key] = self.shop.verify(suite, tests, tree, kit_for(self.installs))
        return self._seen[key]

    def _prove(self, suites: Sequence[SuiteSpec], trees: Sequence[Folder]) -> None:
        idle = []
        for number, (suite, step) in enumerate(zip(suites, self.task.steps, strict=True), 1):
            if step.solution:
                self._must_be_full(suite, trees[number], "its solution")
                self._must_be_full(suite, trees[-1], f"the last step's solution, on {suite.name},")
            seen = self._score(suite, trees[0])
            if seen.rewards is None:
                why = seen.details[suite.name].rstrip(".")
                raise UnfitError(f"an idle agent would get no reward, not even 0: {why}")
            if not step.solution:
                self._must_look_sound(step, seen)
            idle.append((seen.rewards, step.min_reward))
        if is_full(joined_rewards(idle, self.task.settings.multi_step_reward_strategy) or {}):
            raise UnfitError("an idle agent would get the full reward")

    def _must_be_full(self, suite: SuiteSpec, tree: Folder, who: str) -> None:
        seen = self._score(suite, tree)
        if seen.verdicts.get(suite.name) != "passed":
            got = rewards_text(seen.rewards) if seen.rewards else "no reward"
            why = self.trouble or (seen.no_reward or "the tests fail") + last_words(seen.log)
            raise UnfitError(f"{who} gets {got} from a snapshot: {why}")

    def _must_look_sound(self, step: Step, seen: SuiteRun) -> None:
        """Refuse a task that has no solution if its tests show plain signs of being broken."""
        if broken := _BROKEN.search(seen.log):
            raise UnfitError(f"it has no solution, and its tests look broken ({broken[0][:200]})")
        tests = "".join(decoded(each.read(path)) for each in step.tests for path in each.entries)
        for path in _ELSEWHERE.findall(step.prompt):
            if path in tests and not PurePosixPath(path).is_relative_to(self.environment.workdir):
                raise UnfitError(f"it has no solution, and its prompt and tests both name {path}")


def _snapshot(project: Path, maker: str) -> Folder:
    try:
        return read_folder(project, _EXCLUDE)
    except FolderError as error:
        path, problem = next(iter(error.faults.items()))
        raise UnfitError(f"{maker} leaves {path}, which {problem.partition('. ')[0]}") from None


def _campaign_name(image: str | None) -> str:
    return f"{_COLLECTION}-{digest(image)[:8]}" if image else _COLLECTION


def _campaign_spec(
    image: str | None,
    scenarios: Sequence[str],
    arms: Sequence[str] = (),
    skipped: Mapping[str, str] | None = None,
) -> CampaignSpec:
    all_arms = list(dict.fromkeys([PLAIN_ARM, *arms]))
    return CampaignSpec(
        format=1,
        agent=AgentSpec(kind="reference", version="1"),
        models=["scripted"],
        suite=StandardSuite(name=_COLLECTION, notice=_NOTICE, skipped=dict(skipped or {})),
        scenarios=list(scenarios),
        arms=all_arms,
        sandbox="docker" if image else "auto",
        image=image,
        caps=Caps(run_cost_usd=5, step_seconds=_STEP_SECONDS),
        budget=Budget(ceiling=5 * len(scenarios) * len(all_arms)),
    )


def _keep_campaign(workspace: Path, spec: CampaignSpec, refused: Sequence[str]) -> str | None:
    """Merge a campaign into what earlier imports wrote. If the user edited that, return advice."""
    if (path := workspace / "pins" / f"{_campaign_name(spec.image)}.yaml").exists():
        heading, _, body = decoded(path.read_bytes()).partition("\n")
        if f"{heading}\n" != _heading(body):
            return (
                f"pins/{path.name} was edited, so it is left as it is. "
                f"Its `scenarios` can have: [{', '.join(spec.scenarios)}]"
            )
        old = CampaignSpec.model_validate(yaml.safe_load(body))
        there = (n for n in old.scenarios if (workspace / "scenarios" / n).is_dir())
        names = sorted({*spec.scenarios, *there} - {*refused})
        skipped = {
            k: v for each in (old, spec) if each.suite for k, v in each.suite.skipped.items()
        }
        skipped = {name: why for name, why in skipped.items() if name not in names}
        spec = _campaign_spec(spec.image, names, [*old.arms, *spec.arms], skipped)
    body = as_yaml(spec)
    write_campaign(workspace, path.stem, _heading(body) + body)
    return None


def _heading(body: str) -> str:
    mark = digest(body)[:8]
    return f"# Free: its agent writes the solutions. Imports add to it until it is edited. {mark}\n"
