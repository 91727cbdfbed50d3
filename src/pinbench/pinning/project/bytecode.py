"""Copying bytecode from a like kit. Two commits' kits mostly differ in a package or two."""

import contextlib
import os
from pathlib import Path

from pinbench.pinning import manifest
from pinbench.pinning.layout import PYPI_SITE
from pinbench.pinning.project.files import sha256


def borrow(cache: Path, root: Path, python: str) -> list[str] | None:
    """The sources under `root` that are still to be compiled. None if no kit is like it.

    Only what matches the other kit's list of hashes is taken, so its damage does not spread.
    """
    ours = _distributions(root)
    shared = {other: len(ours & _distributions(other)) for other in cache.glob("kits/*/root")}
    other = max(shared, key=shared.__getitem__, default=None)
    if other is None or shared[other] * 2 < len(ours):
        return None
    hashes, left = manifest.hashes(other.with_name("manifest.json")), []
    for source in sorted((root / PYPI_SITE).rglob("*.py")):
        name = source.relative_to(root)
        compiled = name.parent / f"__pycache__/{name.stem}.cpython-{python.replace('.', '')}.pyc"
        with contextlib.suppress(OSError):
            content = (other / compiled).read_bytes()
            found = [sha256(source.read_bytes()), sha256(content)]
            if found == [hashes.get(str(name)), hashes.get(str(compiled))]:
                (root / compiled).parent.mkdir(exist_ok=True)
                (root / compiled).write_bytes(content)
                continue
        left.append(str(name))
    return left


def _distributions(root: Path) -> set[str]:
    try:
        return {name for name in os.listdir(root / PYPI_SITE) if name.endswith(".dist-info")}
    except OSError:
        return set()
