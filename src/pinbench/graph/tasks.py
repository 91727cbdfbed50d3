"""The doit tasks. The store decides what is done, so doit's own database is never written."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from doit import create_after
from doit.exceptions import TaskFailed

from pinbench.errors import PinbenchError, StoppedError
from pinbench.graph import goals
from pinbench.graph.build import Build, Nodes
from pinbench.graph.names import GOALS
from pinbench.graph.progress import Progress
from pinbench.graph.reporter import Outcome, reporter_for
from pinbench.graph.verification import Verification

Task = dict[str, Any]


def task_namespace(build: Build) -> dict[str, Any]:
    """What a dodo.py holds: the task creators and doit's configuration."""
    outcome, faults = Outcome(build), list[str]()
    verification = Verification(build)

    def guarded(work: Callable[[], object]) -> TaskFailed | None:
        try:
            work()
        except StoppedError as error:
            # The runs that are left return at once, and the report is still written.
            outcome.errors.append(error)
        except PinbenchError as error:
            return outcome.failure(error)
        except OSError as error:
            return outcome.failure(PinbenchError.from_system(error))
        return None

    def action(work: Callable[[], object]) -> Task:
        # Without this, doit swaps sys.stdout for each action, which threads cannot share.
        return {"actions": [lambda: guarded(work)], "io": {"capture": False}, "verbosity": 0}

    def single(after: str | None, work: Callable[[], object], doc: str = "") -> Callable[[], Task]:
        return lambda: {**action(work), "task_dep": [after] if after else [], "doc": doc}

    def stage(
        after: str, nodes: Callable[[], Nodes], doing: str = "", *, paid: bool = False
    ) -> Callable[[], Iterator[Task]]:
        # Made only once the stage before is done: so there is no task for finished work, and no
        # shared dependency, which would scramble the seeded order of the runs.
        def creator() -> Iterator[Task]:
            found: list[tuple[str, Callable[[], object]]] = []
            if build.goals and not outcome.failed:
                guarded(lambda: found.extend(nodes()))
            if outcome.failed:
                yield {"name": "failed", "actions": [lambda: TaskFailed("", report=False)]}
            else:
                earlier: list[str] = []
                progress = Progress(build.screen, doing, len(found))
                for name, work in found:
                    shown = progress.counted(work) if doing else work
                    yield {"name": name, **action(shown), "task_dep": earlier}
                    if paid and build.runs_one_at_a_time:
                        earlier = [f"_run:{name}"]

        decorated: Callable[[], Iterator[Task]] = create_after(executed=after)(creator)
        return decorated

    creators = {
        "_pins": single(None, build.open),
        "_kit": stage("_pins", build.kits),
        "_prepare": single("_kit", build.prepare),
        "_derive": stage("_prepare", build.derivations, "Controls and calibration"),
        "_approve": single("_derive", build.approve),
        "_score": stage("_approve", build.scores, "Scoring runs"),
        "_run": stage("_score", build.attempts, paid=True),
        "_prove": stage("_approve", partial(goals.proofs, build, faults), "Proofs"),
        "_inspect": single(None, verification.inspect),
        "_rescore": stage("_inspect", verification.scores, "Snapshots and scores"),
        "_recount": stage("_rescore", verification.rows, "Rows"),
    }
    last: dict[str, tuple[str, Callable[[], object]]] = {
        "pin": ("_prepare", lambda: None),
        "check": ("_prove", partial(goals.check, build, faults)),
        "plan": ("_approve", partial(goals.plan, build)),
        "rehearse": ("_run", partial(goals.rehearse, build)),
        "campaign": ("_run", partial(goals.campaign, build)),
        "score": ("_run", partial(goals.score, build)),
        "report": ("_run", partial(goals.report, build)),
        "verify": ("_recount", verification.conclude),
        "publish": ("_run", partial(goals.publish, build)),
    }
    creators |= {name: single(*last[name], doc) for name, doc in GOALS.items()}
    return {
        **{f"task_{name}": creator for name, creator in creators.items()},
        "OUTCOME": outcome,
        "DOIT_CONFIG": {
            "default_tasks": ["plan"],
            "par_type": "thread",
            "backend": "sqlite3",
            "dep_file": ":memory:",
            "reporter": reporter_for(outcome, GOALS),
        },
    }
