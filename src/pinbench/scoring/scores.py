"""Suite scores: each is made once for a snapshot, and kept under the key of all that it read."""

from pathlib import Path

from pydantic import Field

from pinbench.pinning.roles import TOOLCHAIN_ROLE
from pinbench.running.bench import Bench
from pinbench.scoring.protocol import SuiteJob, Verdict
from pinbench.scoring.runners.registry import RUNNERS
from pinbench.spec.loaded import Scenario
from pinbench.spec.scenario import SuiteSpec
from pinbench.store.files import write_atomically
from pinbench.store.keys import digest
from pinbench.store.records import Record, read_derivation, write_record


class SuiteScore(Record):
    """derived/scores/KEY.json: one suite's verdicts on one snapshot."""

    tree: str
    verdicts: dict[str, Verdict]
    faults: list[str] = Field(default_factory=list)
    flags: list[str] = Field(default_factory=list)

    @property
    def passed(self) -> frozenset[str]:
        return frozenset(test for test, verdict in self.verdicts.items() if verdict == "passed")


class Scores:
    """The suite scores of an execution. Several workers may share one."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.made = 0
        """How many this build had to compute."""
        self._suites: dict[tuple[str, str], str] = {}
        self._known: dict[str, SuiteScore] = {}

    def key(self, scenario: Scenario, suite: SuiteSpec, tree: str) -> str:
        if (scenario.name, suite.name) not in self._suites:
            scorer = self.bench.campaign.scorers.get(suite.runner)
            roles = [TOOLCHAIN_ROLE, *_roles(scenario, suite)]
            self._suites[scenario.name, suite.name] = digest(
                {
                    "runner": [RUNNERS[suite.runner].version, scorer and scorer.files.digest],
                    "suite": suite.model_dump(
                        exclude={"path", "after", "kit"}, exclude_defaults=True
                    ),
                    "oracle": scenario.oracles[suite.name].digest,
                    "kits": [self.bench.equipment.digest(role) for role in roles],
                    "image": self.bench.equipment.lock.image,
                }
            )
        return digest([self._suites[scenario.name, suite.name], tree])

    def stored(self, scenario: Scenario, suite: SuiteSpec, tree: str) -> SuiteScore | None:
        key = self.key(scenario, suite, tree)
        if key not in self._known:
            score = read_derivation(self.bench.execution.derivation("scores", key), SuiteScore)
            if score is None:
                return None
            self._known[key] = score
        return self._known[key]

    def log_path(self, scenario: Scenario, suite: SuiteSpec, tree: str) -> Path:
        """The tests' output. It may vary between scorings, so it stays out of the record."""
        key = self.key(scenario, suite, tree)
        return self.bench.execution.derivation("logs", key).with_suffix(".txt")

    def of(self, scenario: Scenario, suite: SuiteSpec, tree: str) -> SuiteScore:
        """The score, computed if it is not stored."""
        key = self.key(scenario, suite, tree)
        with self.bench.exclusively(key):
            if score := self.stored(scenario, suite, tree):
                return score
            score, log = self.compute(scenario, suite, tree)
            path = self.log_path(scenario, suite, tree)
            write_atomically(path, log.encode(errors="replace"), durable=False)
            write_record(self.bench.execution.derivation("scores", key), score, durable=False)
            self._known[key] = score
            self.made += 1
            return score

    def compute(self, scenario: Scenario, suite: SuiteSpec, tree: str) -> tuple[SuiteScore, str]:
        """Run the suite on a rebuilt copy of the snapshot. Gives the score and the log."""
        bench = self.bench
        bench.check_stop()
        scorer = bench.campaign.scorers.get(suite.runner)
        tools = bench.equipment.tools(*_roles(scenario, suite))
        with bench.scratch() as project, bench.scratch() as scratch:
            bench.execution.snapshots.restore(tree, project)
            job = SuiteJob(
                suite=suite,
                sandbox=bench.scoring_sandbox(),
                workspace=project,
                oracle=bench.frozen(scenario.oracles[suite.name]).root,
                scratch=scratch,
                scorer=bench.frozen(scorer.files).root if scorer else None,
                mounts=tools.mounts,
                path=tools.path,
                stop=bench.stop.is_set,
            )
            seen = RUNNERS[suite.runner].run(job)
        score = SuiteScore(
            tree=tree,
            verdicts=dict(sorted(seen.verdicts.items())),
            faults=sorted(seen.faults),
            flags=sorted(seen.flags),
        )
        failures = [f"--- {test}\n{detail}" for test, detail in sorted(seen.details.items())]
        return score, "\n".join([*failures, "--- output", seen.log])


def _roles(scenario: Scenario, suite: SuiteSpec) -> list[str]:
    name = scenario.name
    return [f"suite/{name}/{suite.name}", f"scenario/{name}", f"scorer/{suite.runner}"]
