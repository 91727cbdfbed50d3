"""One Harbor task as a scenario, proven by its own solution and tests."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from pinbench.running.place import project_mounts
from pinbench.sandbox.protocol import HOME, WORKSPACE, Mount
from pinbench.scoring.protocol import SuiteRun
from pinbench.scoring.rewards import is_full, joined_rewards, rewards_text
from pinbench.scoring.runners.harbor import script_command
from pinbench.sources.draft import Draft, File, files_of
from pinbench.sources.harbor.dockerfile import usable
from pinbench.sources.harbor.environment import Environment, lay_seed
from pinbench.sources.harbor.packages import kit_for
from pinbench.sources.harbor.task import Step, Task, UnfitError, resolved
from pinbench.sources.harbor.workshop import Workshop, last_words, until_met
from pinbench.spec.folder import Folder, FolderError, read_folder
from pinbench.spec.harbor import HarborTests
from pinbench.spec.scenario import ScenarioSpec, StepSpec, SuiteSpec
from pinbench.spec.text import decoded

COLLECTION = "harbor"

_EXCLUDE = ["__pycache__", ".pytest_cache"]
"""Harbor's tests see a node_modules or a .venv that the agent made, so ours must too."""
_SOLUTION_SECONDS = 3600
_ELSEWHERE = re.compile(
    r"(?<![\w./:}-])/(?!(?:bin|dev|logs|proc|tests|usr/bin)\b)[\w.-]+(?:/[\w.-]*\w)+"
)
_BROKEN = re.compile(r".*(command not found|Could not resolve|EAI_AGAIN|failure in name res).*")


@dataclass
class Drafter:
    """The work on one task. `folders` holds its seed and each step's solved project."""

    task: Task
    environment: Environment
    shop: Workshop
    folders: ExitStack
    installs: set[str] = field(default_factory=set)
    """What the Dockerfile and the solution install. The agent, which has no network, gets it."""
    strays: str = ""
    """What is known of why the solution might fall short."""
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
            changed, removes = _difference(trees[n - 1], trees[n])
            files |= files_of(changed, f"reference/{n}")
            files |= {p: f for each in step.tests for p, f in files_of(each, f"oracle/{n}").items()}
            files[f"prompts/{n}.md"] = File(step.prompt.encode())
            steps.append(
                StepSpec(prompt=f"prompts/{n}.md", removes=removes, seconds=step.agent_seconds)
            )
        spec = ScenarioSpec(
            format=1,
            version=task.settings.task.version or "1",
            title=task.settings.task.name or task.folder.name,
            collection=COLLECTION,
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
        return _kept(project, "its environment")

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
                ran = shop.run(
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
            if re.search("Read-only file|Permission denied", ran.log):
                self.strays = f"it works outside {workdir}{last_words(ran.log)}"
            elif not ran.exit.succeeded:
                self.strays = f"solve.sh fails in a sandbox{last_words(ran.log)}"
            elif left:
                self.strays = f"it works outside {workdir}, in {min(left).replace(HOME, '~')}"
            return _kept(project, "its solution")

        return until_met(self.installs, attempt)

    def _suite(self, number: int, step: Step, trees: Sequence[Folder]) -> SuiteSpec:
        """With a kit that has all that test.sh asks for, before the step and after it."""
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
            self._seen[key] = self.shop.verify(suite, tests, [tree], kit_for(self.installs))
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
            why = self.strays or (seen.no_reward or "the tests fail") + last_words(seen.log)
            raise UnfitError(f"{who} gets {got} from a snapshot: {why}")

    def _must_look_sound(self, step: Step, seen: SuiteRun) -> None:
        """With no solution to prove the tests, only plain signs of trouble can be seen."""
        if broken := _BROKEN.search(seen.log):
            raise UnfitError(f"it has no solution, and its tests look broken ({broken[0][:200]})")
        tests = "".join(decoded(each.read(path)) for each in step.tests for path in each.entries)
        for path in _ELSEWHERE.findall(step.prompt):
            if path in tests and not PurePosixPath(path).is_relative_to(self.environment.workdir):
                raise UnfitError(f"it has no solution, and its prompt and tests both name {path}")


def _kept(project: Path, maker: str) -> Folder:
    try:
        return read_folder(project, _EXCLUDE)
    except FolderError as error:
        path, fault = next(iter(error.faults.items()))
        raise UnfitError(f"{maker} leaves {path}, which {fault.partition('. ')[0]}") from None


def _difference(before: Folder, after: Folder) -> tuple[Folder, list[str]]:
    """What to lay over `before`, and the highest paths to remove first, to get `after`."""
    stays = {
        ".",
        *after.entries,
        *(str(p) for e in after.entries for p in PurePosixPath(e).parents),
    }
    removes = {
        next(
            each
            for each in (*map(str, PurePosixPath(path).parents[::-1]), path)
            if each not in stays
        )
        for path in before.entries
        if path not in stays
    }
    changed = {path: e for path, e in after.entries.items() if before.entries.get(path) != e}
    return Folder(after.root, changed), sorted(removes)
