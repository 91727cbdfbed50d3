"""M-K3's manual tokens: how much text an arm adds to every request, however it delivers it."""

from math import ceil

from pinbench.running.bench import Bench
from pinbench.spec.loaded import Arm
from pinbench.spec.part_sizes import tokens_of
from pinbench.spec.parts import HarnessPart
from pinbench.spec.reading.parts import paths_of, real_path
from pinbench.store.git.objects import FOLDER, LINK
from pinbench.store.runs import StoredRun
from pinbench.store.snapshots import Snapshots


def manual_tokens(bench: Bench, run: StoredRun) -> int:
    """The instruction file, and the arm's parts as the inventory counts them."""
    arms, agent = bench.campaign.arms, bench.campaign.spec.agent.kind
    arm = arms[run.record.arm]
    parts = [part for part in arm.spec.parts if part.file or not part.section]
    of_parts = sum(each.always for part in parts if (each := tokens_of(arm, part, agent)))
    size, whole = run.record.manual_bytes, arms.get(arm.copy_of or "", arm)
    is_a_part = any(_holds(whole, part, bench.manual_name) for part in whole.spec.parts)
    if not (size or is_a_part) and run.snapshots:
        # The arm's `files` or its set-up may have written it.
        trees = run.record.seed_tree, run.snapshots[0].tree
        before, after = (_content(bench.execution.snapshots, t, bench.manual_name) for t in trees)
        size = len(after.removeprefix(before))
    return ceil(size / 4) + of_parts


def _holds(arm: Arm, part: HarnessPart, name: str) -> bool:
    """Whether a part is that file of the arm's `files`, or a section of it."""
    if not arm.overlay:
        return False
    files = [part.file] if part.section and part.file else paths_of(arm, part)
    return real_path(arm.overlay, name) in {real_path(arm.overlay, file) for file in files}


def _content(snapshots: Snapshots, tree: str, name: str) -> bytes:
    """Follows one link, as from CLAUDE.md to AGENTS.md."""
    mode, _ = snapshots.objects.tree(tree).get(name, (FOLDER, ""))
    content = snapshots.read(tree, name) or b""
    if mode == LINK:
        return snapshots.read(tree, content.decode(errors="replace").removeprefix("./")) or b""
    return content
