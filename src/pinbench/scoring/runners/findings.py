"""What the processes of one test file, or the reports of one command, have shown so far."""

from dataclasses import dataclass, field

from pinbench.scoring.protocol import Verdict
from pinbench.scoring.runners.common import DETAIL_CHARACTERS


@dataclass
class Findings:
    """Verdicts and details are by the tests' full names."""

    verdicts: dict[str, Verdict] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    settled: set[str] = field(default_factory=set)
    """What a new process must pass over, each as "test NAME" or "suite NAME"."""

    def settle(self, name: str, verdict: Verdict, detail: str) -> None:
        if name in self.verdicts:
            self.faults.append(f'two tests are named "{name}"')
            verdict, detail = "failed", "Two tests have this name."
        self.settled.add(f"test {name}")
        self.verdicts[name] = verdict
        if verdict in ("failed", "timed-out"):
            self.details[name] = detail[:DETAIL_CHARACTERS]
