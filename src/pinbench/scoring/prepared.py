"""Work that many scorings share, such as a compiler's cache. A build does it once."""

from pathlib import Path

from pinbench.errors import PinbenchError, listing
from pinbench.pinning.equipment import Tools
from pinbench.running.bench import Bench
from pinbench.sandbox.protocol import Command, Mount
from pinbench.scoring.protocol import ORACLE
from pinbench.scoring.runners.common import run_logged
from pinbench.spec.folder import Folder
from pinbench.spec.scenario import SuiteSpec
from pinbench.store.files import remove_tree
from pinbench.store.keys import digest

PREPARED = "/opt/prepared"
_SECONDS = 1800
_LOG_BYTES = 4000


def prepared(bench: Bench, suite: SuiteSpec, tests: Folder, tools: Tools) -> list[Mount]:
    """What the suite's `prepare` wrote, to mount read-only. No snapshot has a part in it."""
    if not suite.prepare:
        return []
    own = {path: entry for path, entry in tests.entries.items() if path.startswith("prepare/")}
    inputs = Folder(bench.frozen(tests).root, own)
    kits = [[str(mount.source), mount.target] for mount in tools.mounts]
    key = digest(["prepared", suite.prepare, inputs.digest, kits])
    folder = bench.scratch_root / key
    with bench.exclusively(key):
        if not folder.is_dir():
            unfinished = folder.with_suffix(".partial")
            remove_tree(unfinished)
            unfinished.mkdir()
            _run(bench, suite, bench.frozen(inputs).root, unfinished, tools)
            unfinished.rename(folder)
    return [Mount(folder, PREPARED)]


def _run(bench: Bench, suite: SuiteSpec, inputs: Path, target: Path, tools: Tools) -> None:
    command = Command(
        argv=suite.prepare or [],
        mounts=[Mount(inputs, ORACLE), Mount(target, PREPARED, writable=True), *tools.mounts],
        env=tools.env,
        path=tools.path,
        timeout_seconds=_SECONDS,
    )
    what = f"`prepare` of the suite {suite.name}"
    ended, log = run_logged(
        bench.scoring_sandbox(), command, bench.stop.is_set, f"the {what}", _LOG_BYTES
    )
    if not ended.succeeded:
        heading = f"The {what} failed, so nothing can be scored:"
        raise PinbenchError(listing(heading, [log.strip() or "It printed nothing."]))
