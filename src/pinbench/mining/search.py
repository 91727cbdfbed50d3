"""Going back through a history on several threads until there are enough tasks, with progress."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import takewhile
from textwrap import indent
from typing import Protocol

from pinbench.drafts.repository import Commit
from pinbench.errors import count
from pinbench.mining.fairness import Outcome
from pinbench.mining.trials import Trials

_PATIENCE = 30
"""After this many candidates in a row that give no task, older ones are unlikely to."""


class Mines(Protocol):
    """What a search needs of a miner."""

    trials: Trials
    reused: set[str]

    def mine(self, commit: Commit, say: Callable[[str], None]) -> Outcome: ...


def search(
    miner: Mines,
    commits: Sequence[Commit],
    most: int | None,
    workers: int,
    say: Callable[[str], None],
    *,
    gives_up: bool = False,
) -> tuple[list[Outcome], list[str]]:
    """Mine commits until `most` are tasks. Return the outcomes in order, and why it gave up."""
    done: dict[str, Outcome] = {}
    running: set[Future[Outcome]] = set()
    causes = {""}
    waiting, started, tried, notes = list(reversed(commits)), time.monotonic(), 0, list[str]()
    with ThreadPoolExecutor(workers) as pool:
        try:
            while True:
                # No more are started than could still be wanted.
                wanted = (most or len(commits)) - sum(bool(o.scenario) for o in done.values())
                while waiting and not notes and len(running) < min(workers, wanted):
                    running.add(pool.submit(miner.mine, waiting.pop(), say))
                if not running:
                    return [done[commit.id] for commit in commits if commit.id in done], notes
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for outcome in (future.result() for future in finished):
                    done[outcome.commit] = outcome
                    if outcome.is_candidate and outcome.commit not in miner.reused:
                        tried += 1
                        pace = (time.monotonic() - started) / tried if tried >= workers else 0
                        verdict = "kept" if outcome.scenario else "dropped"
                        say(
                            f"{_progress(done.values(), len(commits), most, pace)} "
                            f"{outcome.commit[:9]} {verdict} after {outcome.seconds:.0f} s: "
                            f"{outcome.reason}"
                        )
                        # The cause may be this machine's, and then no later commit fares better.
                        if outcome.key is None and outcome.detail not in causes:
                            causes.add(outcome.detail)
                            say(indent(outcome.detail, "  "))
                if gives_up and waiting and _in_vain(commits, done) >= _PATIENCE:
                    notes = [
                        f"It stopped after {_PATIENCE} candidates in a row gave no task. "
                        "To look further back, give --last."
                    ]
        except BaseException as error:
            miner.trials.stop.set()
            if isinstance(error, KeyboardInterrupt):
                say("Stopping. The same command goes on from the commits that have been tried.")
            raise


def _in_vain(commits: Sequence[Commit], done: dict[str, Outcome]) -> int:
    """Count the candidates since the last task, as far back as every commit has an outcome."""
    settled = [done[each.id] for each in takewhile(lambda each: each.id in done, commits)]
    since = takewhile(lambda outcome: not outcome.scenario, reversed(settled))
    return sum(outcome.is_candidate for outcome in since)


def _progress(done: Collection[Outcome], commits: int, most: int | None, pace: float) -> str:
    """Say how far the search is. `pace` is the seconds that a candidate takes, or 0 if unknown."""
    kept = sum(bool(outcome.scenario) for outcome in done)
    candidates = sum(outcome.is_candidate for outcome in done)
    to_come = (commits - len(done)) * candidates / len(done)
    if most and kept:
        to_come = min(to_come, (most - kept) * candidates / kept)
    tasks = f"{kept} of {count(most, 'task')}" if most else count(kept, "task")
    parts = [f"{len(done)}/{commits}", tasks]
    if (left := pace * to_come) > 0:
        about = f"{10 * math.ceil(left / 10)} s" if left <= 90 else f"{round(left / 60)} min"
        parts.append(f"about {about} left")
    return f"[{', '.join(parts)}]"
