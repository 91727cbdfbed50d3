"""One execution of a campaign: the only place where its runs are reused."""

import secrets
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from pinbench.errors import PinbenchError
from pinbench.spec.walk import is_litter
from pinbench.store.observations import BuildRecord, Cost, PaidSetup, RunRecord
from pinbench.store.records import read_record, write_record
from pinbench.store.runs import StoredRun, numbers_in

if TYPE_CHECKING:
    from pinbench.store.snapshots import Snapshots

# Names that `is_litter` lacks. Adding them there would change the keys of stored scenarios.
_MORE_LITTER = frozenset(
    {".AppleDouble", ".localized", "Icon\r", ".Spotlight-V100", ".fseventsd", ".Trashes"}
    | {".TemporaryItems", ".directory", "@eaDir", "$RECYCLE.BIN"}
)


def is_stray(path: str | PurePath) -> bool:
    """Whether a file manager, an archiver or an editor left this relative path in the outputs."""
    return any(is_litter(name) or name in _MORE_LITTER for name in PurePath(path).parts)


class Execution:
    """The folder outputs/NAME/N."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.number = int(folder.name)

    @property
    def begun(self) -> bool:
        """Before its first run is approved, it is a draft that holds only derivations."""
        return (self.folder / "runs").exists() or bool(numbers_in(self.folder / "builds"))

    @cached_property
    def snapshots(self) -> "Snapshots":
        from pinbench.store.snapshots import Snapshots

        return Snapshots(self.folder / "snapshots.git")

    @cached_property
    def runs(self) -> dict[str, StoredRun]:
        """Every run, superseded ones too, by key and oldest first."""
        folders = (folder for folder in self.folder.glob("runs/*") if folder.is_dir())
        return _oldest_first(filter(None, map(StoredRun.read, folders)))

    def forget_runs(self) -> None:
        """Read them again when they are next asked for."""
        vars(self).pop("runs", None)

    def check_builds(self) -> None:
        """Without a build's record, the report would misjudge how the campaign was changed."""
        named = {run.record.build for run in self.runs.values()}
        if missing := (named | set(range(1, max(self.builds, default=0)))) - self.builds.keys():
            path = self.folder / "builds" / f"{min(missing)}.json"
            raise PinbenchError(f"{path} is missing.\nRestore it from a backup. Nothing was run.")

    def sort_runs(self) -> None:
        """Workers may add runs in another order than they started in. Call it when they rest."""
        self.runs = _oldest_first(self.runs.values())

    @cached_property
    def builds(self) -> dict[int, BuildRecord]:
        folder = self.folder / "builds"
        found = ((n, read_record(folder / f"{n}.json", BuildRecord)) for n in numbers_in(folder))
        return {number: build for number, build in found if build}

    @property
    def paid_setups(self) -> list[PaidSetup]:
        paths = sorted(self.folder.glob("setups/[!.]*.json"))
        found = (read_record(path, PaidSetup) for path in paths if not is_stray(path.name))
        return [setup for setup in found if setup]

    @property
    def spent(self) -> Cost:
        runs = [run.spent for run in list(self.runs.values())]
        return Cost.sum([*runs, *(setup.cost for setup in self.paid_setups)])

    def dearest_setups(self) -> dict[str, float]:
        """By arm, the most that its set-up has cost here."""
        costs = [(setup.arm, setup.cost.usd) for setup in self.paid_setups]
        for run in list(self.runs.values()):
            costs += [
                (run.record.arm, a.cost.usd) for a in run.attempts if a.end and not a.start.step
            ]
        return dict(sorted(costs))

    def add_paid_setup(self, setup: PaidSetup) -> None:
        write_record(self.folder / "setups" / f"{secrets.token_hex(8)}.json", setup)

    def add_build(self, record: BuildRecord) -> int:
        number = max(self.builds, default=0) + 1
        write_record(self.folder / "builds" / f"{number}.json", record)
        self.builds[number] = record
        return number

    def add_run(self, record: RunRecord) -> StoredRun:
        run = self.runs[record.key] = StoredRun.create(self.folder / "runs" / record.id, record)
        return run

    def derivation(self, kind: str, key: str) -> Path:
        """Where the derivation with this key is kept."""
        return self.folder / "derived" / kind / f"{key}.json"


def _oldest_first(runs: Iterable[StoredRun]) -> dict[str, StoredRun]:
    return {run.record.key: run for run in sorted(runs, key=lambda run: run.record.started)}
