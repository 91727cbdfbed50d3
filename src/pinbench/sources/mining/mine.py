"""`pinbench mine commits`: a repository's newest commits, tried in parallel."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path

from pinbench.errors import count
from pinbench.sources.draft import File
from pinbench.sources.harness.detect import harness_paths
from pinbench.sources.mining.campaign import CAMPAIGN, campaign_files, campaign_of, write_campaign
from pinbench.sources.mining.drafting import PROMPT
from pinbench.sources.mining.fairness import harness_flags, keep_flags, prompt_flags
from pinbench.sources.mining.fix import Fix
from pinbench.sources.mining.frameworks import OwnCommand
from pinbench.sources.mining.miner import RECORDS, Miner
from pinbench.sources.mining.outcome import Mined, Outcome
from pinbench.sources.mining.prompts import (
    add_prompts,
    points_to_an_issue,
    prompt_of,
    prompts_in,
    read_texts,
    request_of,
)
from pinbench.sources.prescribed.providing import Provider
from pinbench.sources.repository import Commit, Repository
from pinbench.sources.shelf import Shelf
from pinbench.spec.prompt_book import BOOK
from pinbench.spec.text import decoded
from pinbench.store.files import write_atomically

REPEATS = 3


def mine_commits(
    repository: Path,
    workspace: Path,
    *,
    last: int = 100,
    test: str | None = None,
    most: int | None = None,
    say: Callable[[str], None],
    texts: Path | None = None,
    repeats: int = REPEATS,
    workers: int | None = None,
    harness: Mapping[str, File] | None = None,
    programs: Mapping[str, str] | None = None,
    provider: Provider | None = None,
) -> Mined:
    """Write the tasks and their prompts, but no campaign. `most` stops at so many of the newest.

    `harness` is what the flags are about, by default today's. `programs` join the toolchain.
    `provider` adds the tools that the harness prescribes to each task's dependencies.
    """
    started, source, workspace = time.monotonic(), Repository(repository), workspace.absolute()
    source.check_workspace(workspace)
    command = None if test is None else OwnCommand.read(test)
    supplied = read_texts(texts) if texts else {}
    prompts_in(workspace)
    miner = Miner(source, workspace, command, repeats, programs, provider)
    commits = source.history(last)
    with miner.trials.outputs.locked():
        outcomes = _in_parallel(miner, commits, most, workers or os.cpu_count() or 1, say)
        Shelf(workspace).sweep()
        outcomes, notes = _with_prompts(miner, outcomes, supplied, harness)
    kept = [each for each in outcomes if each.scenario]
    return Mined(
        repository=source.name,
        head=source.head,
        scenarios=[each.scenario for each in kept if each.scenario],
        toolchain={name: v for each in kept[::-1] for name, v in each.toolchain.items()},
        commits=outcomes,
        reused=len(miner.reused.intersection(each.commit for each in outcomes)),
        seconds=round(time.monotonic() - started, 1),
        notes=notes,
    )


def keep_campaign(workspace: Path, mined: Mined) -> str | None:
    """Write the free campaign, unless the workspace's are the user's. Gives advice if they are."""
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
        write_atomically(written, write_campaign(workspace, names, toolchain).encode())
    elif new := [name for name in mined.scenarios if name not in listed]:
        needs = f"\nIts `toolchain` needs: {mined.toolchain}" if mined.toolchain else ""
        return f"Add to your campaign's `scenarios`: [{', '.join(new)}]{needs}"
    return None


def _in_parallel(
    miner: Miner,
    commits: Sequence[Commit],
    most: int | None,
    workers: int,
    say: Callable[[str], None],
) -> list[Outcome]:
    """The outcomes of the newest commits, in order, however the workers happened to finish."""
    done: dict[str, Outcome] = {}
    running: set[Future[Outcome]] = set()
    waiting = list(reversed(commits))
    with ThreadPoolExecutor(workers) as pool:
        try:
            while True:
                # No more are started than could still be wanted.
                wanted = (most or len(commits)) - sum(bool(o.scenario) for o in done.values())
                while waiting and len(running) < min(workers, wanted):
                    running.add(pool.submit(miner.mine, waiting.pop(), say))
                if not running:
                    return [done[commit.id] for commit in commits if commit.id in done]
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                for outcome in (future.result() for future in finished):
                    done[outcome.commit] = outcome
                    if outcome.is_candidate and outcome.commit not in miner.reused:
                        verdict = "kept" if outcome.scenario else "dropped"
                        place = f"[{len(done)}/{len(commits)}] {outcome.commit[:9]}"
                        say(f"{place} {verdict} after {outcome.seconds:.0f} s: {outcome.reason}")
        except BaseException:
            miner.trials.stop.set()
            raise


def _with_prompts(
    miner: Miner,
    outcomes: Sequence[Outcome],
    texts: Mapping[str, str],
    harness: Mapping[str, File] | None,
) -> tuple[list[Outcome], list[str]]:
    """Flags are for the prompts and the harness as they are now, so each call raises them anew."""
    source, workspace = miner.repository, miner.workspace
    today, present = source.tree(source.head), prompts_in(workspace)
    if harness is None:
        harness = {path: today[path] for path in sorted(harness_paths(today))}
    new, flagged, unread = {}, [], 0
    for outcome in outcomes:
        if name := outcome.scenario:
            commit = source.commit(outcome.commit)
            request = request_of(source, commit, texts)
            if (own := workspace / "scenarios" / name / PROMPT).is_file():
                prompt = decoded(own.read_bytes())
            else:
                new[name] = prompt_of(request, outcome.interface)
                prompt = present.get(name, new[name])
                unread += request not in prompt and request != request_of(source, commit, {})
            fix = Fix(change := miner.change_of(commit))
            written = prompt_of("", outcome.interface)
            flags = [
                *prompt_flags(prompt, written, fix, has_issue=points_to_an_issue(commit)),
                *harness_flags(harness, today, change, fix),
            ]
            keep_flags(workspace / "scenarios" / name, flags, prompt)
            outcome = outcome.model_copy(update={"flags": flags})
        flagged.append(outcome)
    add_prompts(workspace, new)
    note = (
        f"{BOOK} keeps its own text for {count(unread, 'task')} that you supplied one for. "
        "Delete a task's part of the file to have it written anew."
    )
    return flagged, [note] * bool(unread)
