"""The tasks and variables that a user can name."""

from collections.abc import Collection
from dataclasses import dataclass

GOALS = {
    "pin": "Write the lock, and say what changed and what that will cost.",
    "check": "Prove the files, the pins, the controls and the hidden tests.",
    "plan": "Say what would run, why, and at what cost.",
    "rehearse": "Run each scenario and arm once with the scripted model.",
    "campaign": "Make the missing runs, score them and write the report.",
    "score": "Score the stored runs, and write the results.",
    "report": "Score the stored runs, and show the comparison.",
    "verify": "Check every stored file, and recompute every score and page.",
    "publish": "Write the site and the evidence, labelled by the gate.",
}

RUNNING_GOALS = frozenset({"campaign", "rehearse"})
SCORING_GOALS = RUNNING_GOALS | {"score", "report", "publish"}


@dataclass(frozen=True)
class Variable:
    """NAME=VALUE after a task."""

    value: str
    meaning: str
    goals: Collection[str] = tuple(GOALS)
    """The tasks whose help shows it."""


VARIABLES = {
    "pins": Variable("NAME", "The campaign in pins/NAME.yaml. By default the only one, or demo."),
    "spend": Variable(
        "yes", "Start paid runs without asking. Needed where there is no terminal.", {"campaign"}
    ),
    "fresh": Variable(
        "yes", "Start another execution, which reuses no run.", RUNNING_GOALS | {"plan"}
    ),
    "holdout": Variable("DIR", "Add the private tests in DIR/SCENARIO/SUITE/."),
    "cluster": Variable(
        "ADDRESS", "Run and score on this Dask scheduler's workers.", SCORING_GOALS | {"check"}
    ),
    "repeats": Variable(
        "N",
        "How often check scores a reference solution (by default 5), or verify a suite that "
        "disagrees (10).",
        {"check", "verify"},
    ),
    "strict": Variable("yes", "Make verify fail if the results verify only in part.", {"verify"}),
    "update": Variable(
        "yes", "Make pin resolve every version anew. Runs that this changes run again.", {"pin"}
    ),
    "sandbox": Variable(
        "KIND",
        "What `sandbox: auto` means: bubblewrap or docker. By default the first that works.",
        SCORING_GOALS | {"check", "verify"},
    ),
}
