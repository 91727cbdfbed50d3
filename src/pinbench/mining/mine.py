"""`pinbench mine commits`: try a repository's newest commits in parallel, and keep the tasks."""

import os
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pinbench.drafts.draft import Shelf, write_campaign
from pinbench.drafts.repository import Repository
from pinbench.errors import RefusedError, count, listing
from pinbench.mining.fairness import SHALLOW_END, Mined, Outcome
from pinbench.mining.frameworks import OwnCommand
from pinbench.mining.image import ImageFiles, own_image
from pinbench.mining.miner import Miner
from pinbench.mining.prescribed.checking import PackageChooser
from pinbench.mining.prompts import prompts_in, read_texts
from pinbench.mining.search import search
from pinbench.mining.trials import (
    CAMPAIGN,
    RECORDS,
    campaign_files,
    campaign_of,
    campaign_text,
)
from pinbench.mining.validation import (
    FLAKY,
    PASS_ANYWAY,
)
from pinbench.sandbox.bubblewrap import refuse_if_visible
from pinbench.store.records import write_atomically

FURTHEST = 1000
"""How many commits a search for a number of tasks looks at, at most."""

_NO_USABLE_TEST = ("adds or changes no test", PASS_ANYWAY, FLAKY)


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
    miner.trials.say = say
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
    if outcomes[-1].reason == SHALLOW_END:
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
