"""The `smoke` suite: three trivial edits, which show only that everything is connected."""

from dataclasses import replace
from pathlib import Path

from pinbench.sources.draft import Collection
from pinbench.sources.suites.local.suite import MANIFEST, load_local

NOTICE = "The smoke suite is a wiring check, not a quality score. Do not rank models on it."


def load_smoke(*, limit: int | None = None) -> Collection:
    manifest = Path(__file__).with_name("smoke") / MANIFEST
    return replace(load_local(manifest, limit=limit, seconds=60, name="smoke"), notice=NOTICE)
