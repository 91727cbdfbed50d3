"""Copying into an evidence bundle: the inputs, runs, scores, snapshots and patches.

Only pinned files are copied, and no score of a test that is not public today.
"""

import os
import shutil
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path

from pinbench import places
from pinbench.errors import PinbenchError, RefusedError, count, first_few, listing
from pinbench.pinning.inputs import pin_inputs
from pinbench.pinning.lock import Lock, lock_path, write_lock
from pinbench.scoring.calibration import Calibration, TreeRecord, tree_of
from pinbench.scoring.derived import Derived
from pinbench.spec.fields import matcher
from pinbench.spec.folder import Folder
from pinbench.spec.loaded import Arm, Campaign
from pinbench.spec.workspace import campaign_file, load_campaign
from pinbench.store.execution import Execution, Reviews, copy_screenshots, is_stray
from pinbench.store.git.capture import Batch, prepare_repository
from pinbench.store.git.objects import FOLDER, Database
from pinbench.store.records import read_derivation, sha256_of, write_atomically
from pinbench.store.redaction import Redactor
from pinbench.store.runs import StoredRun
from pinbench.store.snapshots import Snapshots, patch


def copy_definitions(campaign: Campaign, lock: Lock, target: Path, holdout: Path | None) -> None:
    """Copy the campaign's pinned files as a workspace, and check that the copy's pins match."""
    for place, folder in _folders(campaign):
        if holdout and holdout.resolve().is_relative_to(folder.root):
            raise RefusedError(
                f"The hold-out {holdout} lies in {place}/, which is published. "
                "Move it out of the workspace, then: doit pin"
            )
        folder.copy_to(target / place)
    for place, content in _files(campaign):
        if not os.path.lexists(path := target / place):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    write_lock(lock_path(target, campaign.name), lock)
    copy = load_campaign(target, campaign.name)
    if copy.spec != campaign.spec or pin_inputs(copy, {}) != pin_inputs(campaign, {}):
        raise PinbenchError(
            f"A file of {campaign.name} changed while it was being copied. Publish again."
        )


def _folders(campaign: Campaign) -> Iterator[tuple[str, Folder]]:
    agents = [campaign, *map(campaign.with_agent, campaign.spec.agents)]
    of_agents = {each.spec.agent.files: each.agent_files for each in agents}
    yield from ((path, files) for path, files in of_agents.items() if path and files)
    for name, scenario in campaign.scenarios.items():
        folders = {
            "seed": scenario.seed,
            **{suite.path: scenario.oracles[suite.name] for suite in scenario.spec.suites},
            **{f"reference/{n}": folder for n, folder in enumerate(scenario.reference, 1)},
            **{f"wrong/{wrong}": folder for wrong, folder in scenario.wrong.items()},
            **scenario.script_folders,
            **{each.path: scenario.services[each.name] for each in scenario.spec.services},
        }
        yield from ((f"scenarios/{name}/{path}", folder) for path, folder in folders.items())
    # Without a set-up nothing reads an arm's folder, so only its named files are pinned.
    yield from ((f"arms/{n}", arm.files) for n, arm in _arms(campaign).items() if arm.spec.setup)
    for name, arm in _arms(campaign).items():
        if arm.overlay:
            yield f"arms/{name}/{arm.spec.files}", arm.overlay
    yield from ((f"scoring/{name}", scorer.files) for name, scorer in campaign.scorers.items())


def _files(campaign: Campaign) -> Iterator[tuple[str, bytes]]:
    def described(folder: str, name: str) -> tuple[str, bytes]:
        shelf = campaign.workspace if (campaign.workspace / folder).exists() else places.bundle()
        return f"{folder}/{name}", (shelf / folder / name).read_bytes()

    own_file = campaign_file(campaign.workspace, campaign.name)
    yield f"pins/{campaign.name}.yaml", own_file.read_bytes()
    if rules := campaign.spec.checks_from:
        shelf = campaign.workspace if (campaign.workspace / rules).exists() else places.bundle()
        yield rules, (shelf / rules).read_bytes()
    for name, scenario in campaign.scenarios.items():
        yield described(f"scenarios/{name}", "scenario.yaml")
        for path, content in scenario.attachments.items():
            yield f"scenarios/{name}/{path}", content
        prompts = (step.prompt for step in scenario.spec.steps)
        texts = {
            **dict(zip(prompts, scenario.prompts, strict=True)),
            **{f"rules/{path}": text for path, text in scenario.rules.items()},
            **scenario.script_texts,
            # No pin covers it, but the site shows it, and licences ask that it go with a copy.
            **({"NOTICE.md": scenario.notice} if scenario.notice else {}),
        }
        yield from ((f"scenarios/{name}/{path}", text.encode()) for path, text in texts.items())
    for name, arm in _arms(campaign).items():
        yield described(f"arms/{name}", "arm.yaml")
        if arm.manual is not None:
            yield f"arms/{name}/{arm.spec.manual}", arm.manual.encode()
    for name, scorer in campaign.scorers.items():
        if scorer.tools is not None:
            yield described(f"scoring/{name}", "tools.yaml")


def _arms(campaign: Campaign) -> dict[str, Arm]:
    """Return the arms that have their own folder: all but a second baseline and ablations."""
    return {name: arm for name, arm in campaign.arms.items() if arm.copy_of is None}


_MOST_LISTED = 40


def copy_observations(execution: Execution, target: Path) -> list[str]:
    """Copy the runs' records, and return what is missing. Refuse a changed or unlisted file."""
    gaps, problems = list[str](), list[str]()
    expected: dict[Path, str | None] = {
        execution.folder / "builds" / f"{number}.json": None for number in execution.builds
    }
    expected |= dict.fromkeys(execution.folder.glob("grades/[!.]*.json"))
    if execution.paid_setups:
        expected |= dict.fromkeys(execution.folder.glob("setups/[!.]*.json"))
    for run in execution.runs.values():
        expected |= _files_of(run)
        gaps += _gaps_of(run, execution)
    # Going by the disk as well as by the records, so that no new kind of file is quietly dropped.
    on_disk = {
        path
        for folder in ("builds", "grades", "runs", "setups")
        for path in (execution.folder / folder).rglob("*")
        if not path.name.startswith(".") and (path.is_symlink() or not path.is_dir())
    }
    for path in sorted(on_disk | expected.keys()):
        if is_stray(name := path.relative_to(execution.folder)):
            continue
        if path not in on_disk:
            gaps.append(f"{name} is missing")
        elif path not in expected:
            problems.append(f"{name}: no record names it")
        elif path.is_symlink() or not path.is_file():
            problems.append(f"{name}: it is not a plain file")
        else:
            found = _copy(path, target / name)
            if expected[path] not in (None, found):
                problems.append(f"{name}: it does not match its recorded hash")
    # By number, and not by the disk: a reviewer may be adding one now.
    reviews = Reviews(execution.folder)
    for path in map(reviews.path, range(1, reviews.count + 1)):
        _copy(path, target / path.relative_to(execution.folder))
    if problems:
        raise PinbenchError(
            listing(
                f"{execution.folder} has {count(len(problems), 'file')} that cannot be evidence:",
                first_few(problems, _MOST_LISTED),
                "Restore a changed file from a backup, and move an added one out.",
            )
        )
    return gaps


def _files_of(run: StoredRun) -> Iterator[tuple[Path, str | None]]:
    """Yield a run's files and their hashes. A record gets None: reading it checks its checksum."""
    yield run.folder / "run.json", None
    yield from ((run.folder / "steps" / f"{n}.json", None) for n in range(len(run.snapshots)))
    for attempt in run.attempts:
        yield attempt.folder / "start.json", None
        if attempt.end:
            yield attempt.folder / "end.json", None
            yield from ((attempt.folder / name, sha) for name, sha in attempt.end.files.items())
        else:
            yield from ((path, None) for path in attempt.folder.glob("[!.]*"))


def _gaps_of(run: StoredRun, execution: Execution) -> Iterator[str]:
    for attempt in run.attempts:
        place = attempt.folder.relative_to(execution.folder)
        if attempt.end is None:
            yield f"{place} never ended, so its files have no recorded hashes"
        elif attempt.counts and attempt.start.step and "trace.jsonl" not in attempt.end.files:
            yield f"{place} has no trace"


def _copy(source: Path, target: Path) -> str:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    return sha256_of(target)


def trees_by_scenario(derived: Derived) -> dict[str, set[str]]:
    """Return each scenario's git trees: its seed, reference solution and runs' snapshots."""
    context = derived.context
    trees = {
        name: {tree_of(derived, scenario, layers) for layers in ((), scenario.reference)}
        for name, scenario in context.campaign.scenarios.items()
    }
    for run in context.execution.runs.values():
        own = trees.setdefault(run.record.scenario, set())
        own |= {run.record.seed_tree, *(step.tree for step in run.snapshots)}
    return trees


def copy_derivations(
    execution: Execution,
    calibrations: Mapping[str, Calibration],
    trees: Mapping[str, Collection[str]],
    redactor: Redactor,
    target: Path,
) -> tuple[list[str], list[str]]:
    """Copy the derived records and test logs, without the scores of hold-out tests.

    Scores are chosen by key, since a suite that was public once may be a hold-out by now.
    Return the gaps in the evidence, and the names of the logs that were redacted.
    """
    public = {
        each.suite.key_on(tree)
        for name, calibration in calibrations.items()
        for each in calibration.public
        for tree in trees[name]
    }
    published = {tree for own in trees.values() for tree in own}

    def is_wanted(path: Path) -> bool:
        if path.parent.name == "trees":
            record = read_derivation(path, TreeRecord)
            return record is not None and record.tree in published
        return path.parent.name != "scores" or path.stem in public

    gaps, redacted = [], []
    for path in filter(is_wanted, sorted(execution.folder.glob("derived/*/[!.]*.json"))):
        _copy(path, target / path.relative_to(execution.folder))
        name = f"derived/logs/{path.stem}.txt"
        if (log := execution.folder / name).is_file():
            text = log.read_bytes().decode(errors="replace")
            cleaned = redactor.clean(text)
            write_atomically(target / name, cleaned.encode(), durable=False)
            copy_screenshots(log, (target / name).parent)
            if cleaned != text:
                redacted.append(name)
        elif path.parent.name == "scores":
            gaps.append(f"the test output {name} is missing")
    return gaps, redacted


def roots_of(execution: Execution) -> dict[str, str]:
    """Return the git trees that the runs refer to, each with a description for messages."""
    roots = {
        run.record.seed_tree: f"the seed of {run.record.id}" for run in execution.runs.values()
    }
    for run in execution.runs.values():
        for number, step in reversed([*enumerate(run.snapshots)]):
            roots[step.tree] = f"{run.record.id}, step {number}"
            if step.history:
                roots[step.history] = f"{run.record.id}, .git of step {number}"
    return roots


def entries_of(folder: Path) -> list[Path]:
    """List every folder, file and link below `folder`, sorted. No link is followed."""
    walked = os.walk(folder)
    found = [Path(parent, name) for parent, folders, files in walked for name in folders + files]
    return sorted(found, key=os.fsencode)


def objects_of(database: Database, roots: Collection[str]) -> Iterator[tuple[str, str, str, str]]:
    """Yield each git object under `roots` once, in a fixed order: id, kind, root and path."""
    seen: set[str] = set()
    for root in sorted(roots):
        pending = [(root, "tree", "")]
        while pending:
            object_id, kind, path = pending.pop()
            if object_id in seen:
                continue
            seen.add(object_id)
            yield object_id, kind, root, path
            for name, (mode, inner) in database.tree(object_id).items() if kind == "tree" else ():
                inside = f"{path}/{name}" if path else name
                pending.append((inner, "tree" if mode == FOLDER else "blob", inside))


def copy_snapshots(source: Snapshots, roots: Collection[str], target: Path) -> None:
    """Create a repository with only these trees. Reading an object checks it against its id."""
    prepare_repository(target)
    with closing(Batch(Database(target), threading.Lock())) as batch:
        for object_id, kind, _, _ in objects_of(source.objects, roots):
            batch.add_stream(partial(source.objects.open, object_id, kind))
        batch.commit(min(roots))
    for root in roots:
        (target / "refs/snapshots" / root).write_text(f"{root}\n")


def patches(campaign: Campaign, execution: Execution) -> Iterator[tuple[str, bytes]]:
    """Yield the path in the bundle and the content of each patch. Git refuses an empty one."""
    for run in (run for run in execution.runs.values() if run.snapshots):
        arm = campaign.arms.get(run.record.arm)
        for name, content in _patches_of(execution.snapshots, run, arm.spec.owns if arm else ()):
            if content:
                yield f"patches/{run.record.id}/{name}", content


def _patches_of(
    snapshots: Snapshots, run: StoredRun, owns: Sequence[str]
) -> Iterator[tuple[str, bytes]]:
    trees = [step.tree for step in run.snapshots]
    set_up, owned = set(snapshots.changed(run.record.seed_tree, trees[0])), matcher(owns)

    def is_harness(path: str) -> bool:
        return path in set_up or owned(path)

    yield "setup.patch", patch(snapshots, run.record.seed_tree, trees[0])
    yield "work.patch", patch(snapshots, trees[0], trees[-1], is_harness)
    for step, (old, new) in enumerate(pairwise(trees), 1):
        yield f"step-{step}.patch", patch(snapshots, old, new, is_harness)
        yield f"step-{step}.harness.patch", patch(snapshots, old, new, lambda p: not is_harness(p))
