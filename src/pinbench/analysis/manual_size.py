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


class ManualSizes:
    """Each arm's parts are measured once, since a harness may have hundreds."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._parts: dict[str, tuple[int, bool]] = {}

    def tokens(self, run: StoredRun) -> int:
        """The instruction file, and the arm's parts as the inventory counts them."""
        bench, arm = self._bench, run.record.arm
        if arm not in self._parts:
            self._parts[arm] = self._of_parts(bench.campaign.arms[arm])
        of_parts, has_the_manual = self._parts[arm]
        size = run.record.manual_bytes
        if not (size or has_the_manual) and run.snapshots:
            # The arm's `files` or its set-up may have written it.
            snapshots, trees = (
                bench.execution.snapshots,
                (run.record.seed_tree, run.snapshots[0].tree),
            )
            before, after = (_content(snapshots, tree, bench.manual_name) for tree in trees)
            size = len(after.removeprefix(before))
        return ceil(size / 4) + of_parts

    def _of_parts(self, arm: Arm) -> tuple[int, bool]:
        """Their tokens outside `manual`, and whether they make up the instruction file."""
        campaign, name = self._bench.campaign, self._bench.manual_name
        parts = (part for part in arm.spec.parts if part.file or not part.section)
        sizes = (tokens_of(arm, part, campaign.spec.agent.kind) for part in parts)
        whole = campaign.arms.get(arm.copy_of or "", arm)
        has_the_manual = any(_holds(whole, part, name) for part in whole.spec.parts)
        return sum(size.always for size in sizes if size), has_the_manual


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
