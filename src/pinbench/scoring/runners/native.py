"""Starting the scripts of `compiled`, which run a project's Go or Rust tests in the sandbox."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pinbench.sandbox.protocol import TOOLCHAIN, Mount
from pinbench.scoring.runners import compiled
from pinbench.scoring.runners.compiled.job import CACHE
from pinbench.scoring.runners.protocol import SuiteJob

SCRIPTS = {"go-test": "go", "cargo-test": "cargo"}
"""The module of `compiled` for each framework."""

_MOUNT = "/opt/scorer-compiled"
_START = "import sys; sys.path.insert(0, '{mount}'); from compiled.{module} import main; main()"


def with_scripts(job: SuiteJob) -> SuiteJob:
    """Return a job whose sandbox also has the scripts, and the compiler's cache if it has one."""
    source, copy = Path(compiled.__file__).parent, job.scratch / "scripts"
    shutil.copytree(source, copy / "compiled", ignore=shutil.ignore_patterns("__pycache__"))
    mounts = [*job.mounts, Mount(copy, _MOUNT)]
    if job.compiler_cache:
        job.compiler_cache.mkdir(parents=True, exist_ok=True)
        mounts.append(Mount(job.compiler_cache, str(CACHE), writable=True))
    return replace(job, mounts=mounts)


def command(framework: str, files: Sequence[str], options: Sequence[str]) -> list[str]:
    start = _START.format(mount=_MOUNT, module=SCRIPTS[framework])
    return [f"{TOOLCHAIN}/bin/python3", "-I", "-S", "-B", "-c", start, *files, "--", *options]
