"""`pinbench checkout`: a stored snapshot, as files."""

from dataclasses import dataclass
from pathlib import Path

from pinbench.analysis.rows import notice_for
from pinbench.errors import RefusedError
from pinbench.reporting.stored import run_at
from pinbench.store.outputs import find_run


@dataclass(frozen=True)
class Checkout:
    """What was written."""

    run: str
    step: int
    tree: str
    folder: str
    notice: str | None

    def __str__(self) -> str:
        done = f"Wrote step {self.step} of {self.run} (tree {self.tree[:12]}) to {self.folder}"
        return f"{done}\n{self.notice}" if self.notice else done


def check_out(workspace: Path, name: str, folder: Path, step: int | None) -> Checkout:
    """Rebuild a snapshot and check it against its tree id. Nothing is overwritten."""
    execution, run = run_at(workspace, name) or find_run(workspace, name)
    last = len(run.snapshots) - 1
    if last < 0:
        raise RefusedError(f"{run.record.id} has no snapshot: it has not got past its set-up.")
    if step is not None and step > last:
        raise RefusedError(f"{run.record.id} has steps 0 to {last}, and no step {step}.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RefusedError(f"{folder} is in the way. Name a new or empty folder.")
    step = last if step is None else step
    tree = run.snapshots[step].tree
    execution.snapshots.restore(tree, folder.resolve())
    notice = notice_for(run.record.model)
    return Checkout(run.record.id, step, tree, str(folder), notice)
