"""What the kits of Go's and Rust's dependencies share: the project's manifests, and compiling.

Such a kit lies beside the compiler's, which is large and so is shared by all commits. It holds the
dependencies' source, their compiled form, and a script that starts the compiler with both.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pinbench import places
from pinbench.errors import RefusedError, some
from pinbench.pinning.project.install import BIN, DEPENDENCIES
from pinbench.pinning.project.python import sha256
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import TOOLCHAIN, WORKSPACE, Command, Mount, Sandbox
from pinbench.spec.folder import printable

BASH = f"{TOOLCHAIN}/bin/bash"
_COMPILE_SECONDS = 3 * 3600


def seed_with(hashes: Mapping[str, str], workspace: Path | None) -> Path:
    """Return a scenario's seed that has all these files, with these hashes."""
    for home in [*filter(None, [workspace]), places.bundle()]:
        for seed in sorted(home.glob("scenarios/*/seed")):
            files = ((seed / path, wanted) for path, wanted in hashes.items())
            if all(f.is_file() and sha256(f.read_bytes()) == wanted for f, wanted in files):
                return seed
    raise RefusedError(
        printable(
            f"No seed has {some(sorted(hashes))} with the SHA-256 that the scenario's "
            "`dependencies` give. If you edited one, put its new hash in their `files`."
        )
    )


def sources_in(seed: Path, suffix: str, skipped: Sequence[str] = ()) -> Iterator[Path]:
    """Yield the regular files of a seed that have this suffix, outside the `skipped` folders."""
    for folder, inner, names in os.walk(seed):
        inner[:] = sorted(set(inner).difference(skipped))
        paths = (Path(folder, name) for name in sorted(names) if name.endswith(suffix))
        yield from (path for path in paths if not path.is_symlink())


def put(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


@dataclass(frozen=True)
class Workshop:
    """Where one kit of dependencies is made."""

    root: Path
    """The new kit, which is empty at first."""
    mount: str
    work: Path
    """A scratch folder."""
    seed: Path
    compiler: Path
    """The kit with the compiler, as a sandbox gets it."""
    host: Path
    """The same for this machine's own system, to download with."""
    cache: Path
    platform: str
    sandbox: Callable[[], Sandbox]

    def write_program(self, name: str, script: str) -> None:
        put(path := self.root / BIN / name, f"#!{BASH}\n{script}")
        path.chmod(0o755)

    def compile(self, script: str, project: Path, output: Mount) -> None:
        """Run a script on a stand-in for the project, with no network.

        A failure costs only time: what is not compiled here is compiled where it is used.
        """
        mounts = [Mount(self.compiler, DEPENDENCIES), Mount(self.root, self.mount), output]
        command = Command(
            [BASH, "-c", script],
            [*mounts, Mount(project, WORKSPACE, writable=True)],
            path=[f"{self.mount}/{BIN}", f"{DEPENDENCIES}/bin"],
            timeout_seconds=_COMPILE_SECONDS,
        )
        capture(self.sandbox(), command)
