"""One suite's verdicts on one snapshot."""

from dataclasses import dataclass, replace

from pydantic import Field

from pinbench.running.system import programs_of
from pinbench.sandbox.protocol import Mount
from pinbench.scoring.derived import Derived
from pinbench.scoring.prepared import prepared
from pinbench.scoring.protocol import SCREENSHOTS, SuiteJob, SuiteRun, Verdict
from pinbench.scoring.runners.registry import RUNNERS
from pinbench.scoring.screenshots import Collected, collect
from pinbench.spec.folder import Folder
from pinbench.spec.scenario import SuiteSpec
from pinbench.store.keys import digest
from pinbench.store.records import Record
from pinbench.store.room import watched
from pinbench.store.screenshots import keep_screenshots

_NOT_READ = {"path", "after", "kit", "tests", "leave_out"}
"""The fields of a suite that cannot change a verdict."""


class SuiteScore(Record):
    """derived/scores/KEY.json. For a hold-out, each text is replaced by its hash."""

    tree: str
    verdicts: dict[str, Verdict]
    faults: list[str] = Field(default_factory=list)
    flags: list[str] = Field(default_factory=list)
    rewards: dict[str, float] | None = None
    no_reward: str | None = None

    @property
    def passed(self) -> frozenset[str]:
        return frozenset(test for test, verdict in self.verdicts.items() if verdict == "passed")


@dataclass(frozen=True)
class Suite:
    """A suite's tests, public or held out, and how to run them."""

    scenario: str
    spec: SuiteSpec
    tests: Folder
    key: str
    is_holdout: bool

    @classmethod
    def of(
        cls, derived: Derived, scenario: str, spec: SuiteSpec, tests: Folder, *, is_holdout: bool
    ) -> "Suite":
        parts = [
            RUNNERS[spec.runner].version,
            derived.tools_key(spec.runner, *_roles(scenario, spec)),
            spec.model_dump(exclude=_NOT_READ, exclude_defaults=True),
            tests.digest,
            is_holdout,
        ]
        if programs := derived.bench.campaign.scenarios[scenario].spec.programs:
            parts.append([each.model_dump(exclude={"install"}) for each in programs])
        return cls(scenario, spec, tests, digest(parts), is_holdout)

    def key_on(self, tree: str, repeat: int = 0) -> str:
        return digest([self.key, tree, repeat])

    def score(self, derived: Derived, tree: str, repeat: int = 0) -> SuiteScore:
        """`repeat` asks for a further scoring of the same snapshot, to compare with the first."""
        key = self.key_on(tree, repeat)

        def make() -> SuiteScore:
            seen, images = self._run(derived, tree)
            if not self.is_holdout:
                failures = [f"--- {test}\n{why}" for test, why in sorted(seen.details.items())]
                derived.keep_log(key, "\n".join([*failures, "--- output", seen.log]))
                if self.spec.screenshots:
                    keep_screenshots(derived.log_path(key), images)
            name = digest if self.is_holdout else str
            return SuiteScore(
                tree=tree,
                verdicts=dict(sorted((name(test), v) for test, v in seen.verdicts.items())),
                faults=sorted(map(name, seen.faults)),
                flags=sorted(map(name, seen.flags)),
                rewards=dict(seen.rewards) if seen.rewards and not self.is_holdout else None,
                no_reward=seen.no_reward and name(seen.no_reward),
            )

        return derived.get("scores", key, SuiteScore, make)

    def _run(self, derived: Derived, tree: str) -> tuple[SuiteRun, dict[str, bytes]]:
        bench, runner = derived.bench, self.spec.runner
        scorer = bench.campaign.scorers.get(runner)
        tools = bench.equipment.tools(*_roles(self.scenario, self.spec), f"scorer/{runner}")
        programs = programs_of(bench.scoring_sandbox(), bench.campaign.scenarios[self.scenario])
        with (
            bench.scratch() as project,
            bench.scratch(made=False) as scratch,
            bench.scratch(made=self.spec.screenshots) as shots,
            watched(project) as room,
        ):
            more = [Mount(shots, SCREENSHOTS, writable=True)] * self.spec.screenshots
            bench.execution.snapshots.restore(tree, project)
            job = SuiteJob(
                suite=self.spec,
                sandbox=bench.scoring_sandbox(),
                workspace=project,
                oracle=bench.frozen(self.tests).root,
                scratch=scratch,
                scorer=bench.frozen(scorer.files).root if scorer else None,
                mounts=[*tools.mounts, *more, *prepared(bench, self.spec, self.tests, tools)],
                path=tools.path,
                python_path=tools.python_path,
                env={name: program.path for name, program in programs.items()},
                stop=bench.stop.is_set,
            )
            seen = RUNNERS[runner].run(job)
            room.check("\n".join(seen.details.values()))
            taken = collect(shots) if self.spec.screenshots else Collected()
        notes = [*(f"{name} is {each.version}" for name, each in programs.items()), *taken.notes]
        return replace(seen, log="\n".join([*notes, seen.log])), taken.images


def _roles(scenario: str, suite: SuiteSpec) -> list[str]:
    return [f"suite/{scenario}/{suite.name}", f"scenario/{scenario}"]
