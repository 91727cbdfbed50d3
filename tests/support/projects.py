"""Tiny projects, and the lock files that their package managers would write."""

import json
from datetime import date

import yaml

from pinbench.drafts.draft import File
from pinbench.mining.languages import dependencies_of

DAY = date(2025, 3, 10)
HASH = "ab" * 32
INTEGRITY = "sha512-AAAA"


def as_bytes(path, content):
    if isinstance(content, dict):
        content = json.dumps(content) if path.endswith(".json") else yaml.safe_dump(content)
    return content if isinstance(content, bytes) else content.encode()


def detected(files, day=DAY):
    return dependencies_of({path: File(as_bytes(path, c)) for path, c in files.items()}, str(day))


def pyproject(name="own", version="1.0", needs=(), more=""):
    table = f'[project]\nname = "{name}"\nversion = "{version}"\n'
    return f"{table}dependencies = {json.dumps(list(needs))}\n{more}\n"


def uv_package(name, version="1.0", needs="", *, source=None, tag="py3-none-any", sha256=HASH):
    address = f"https://files.example/{name}-{version}-{tag}.whl"
    wheels = "" if source else f'wheels = [{{ url = "{address}", hash = "sha256:{sha256}" }}]'
    source = source or 'registry = "https://index.example/simple"'
    return (
        f'[[package]]\nname = "{name}"\nversion = "{version}"\nsource = {{ {source} }}\n'
        f"dependencies = [{needs}]\n{wheels}\n"
    )


def pnpm_lock(importers, snapshots, integrity=lambda release: INTEGRITY, packages=None):
    """`importers` gives each folder's dependencies as name and version."""
    releases = {key.partition("(")[0] for key in snapshots}
    found = {release: {"resolution": {"integrity": integrity(release)}} for release in releases}
    for release, more in (packages or {}).items():
        found[release] |= more
    return {
        "lockfileVersion": "9.0",
        "importers": {
            folder: {"dependencies": {name: {"version": v} for name, v in needs.items()}}
            for folder, needs in importers.items()
        },
        "packages": found,
        "snapshots": snapshots,
    }
