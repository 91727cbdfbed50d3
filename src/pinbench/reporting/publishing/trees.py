"""The snapshots that go into the bundle, and the patches between them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from pathlib import Path
from threading import Lock

from pinbench.running.patterns import matcher
from pinbench.store.git.batch import Batch, prepare_repository
from pinbench.store.git.database import Database
from pinbench.store.git.objects import FOLDER
from pinbench.store.patches import patch
from pinbench.store.runs import StoredRun
from pinbench.store.snapshots import Snapshots

_LARGEST_HELD = 8 * 2**20


def objects_of(database: Database, roots: Collection[str]) -> Iterator[tuple[str, str, str, str]]:
    """Each object once, in a fixed order: its id and kind, and the first root and path to it."""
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
    """A new repository with these trees alone. Reading an object checks it against its id."""
    prepare_repository(target)
    with closing(Batch(Database(target), Lock())) as batch:
        for object_id, kind, _, _ in objects_of(source.objects, roots):
            stream = source.objects.open(object_id, kind)
            if stream.size > _LARGEST_HELD:
                batch.add_large(partial(source.objects.open, object_id, kind))
            else:
                batch.add(kind, b"".join(stream.chunks))
        batch.commit(min(roots))
    for root in roots:
        (target / "refs/snapshots" / root).write_text(f"{root}\n")


def patches_of(
    snapshots: Snapshots, run: StoredRun, owns: Sequence[str]
) -> Iterator[tuple[str, bytes]]:
    """By file name. Git refuses an empty patch, so there is none where nothing changed."""
    trees = [step.tree for step in run.snapshots]
    if not trees:
        return
    set_up, owned = set(snapshots.changed(run.record.seed_tree, trees[0])), matcher(owns)

    def is_harness_file(path: str) -> bool:
        return path in set_up or owned(path)

    def is_work(path: str) -> bool:
        return not is_harness_file(path)

    wanted = {
        "setup.patch": partial(patch, snapshots, run.record.seed_tree, trees[0]),
        "work.patch": partial(patch, snapshots, trees[0], trees[-1], is_harness_file),
    }
    for step, (old, new) in enumerate(pairwise(trees), 1):
        wanted[f"step-{step}.patch"] = partial(patch, snapshots, old, new, is_harness_file)
        wanted[f"step-{step}.harness.patch"] = partial(patch, snapshots, old, new, is_work)
    yield from ((name, content) for name, make in wanted.items() if (content := make()))
