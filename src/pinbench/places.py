"""Where pinbench keeps what belongs to no workspace."""

import os
from pathlib import Path

import platformdirs


def bundle() -> Path:
    """The folder that holds the bundled pins/, arms/, scenarios/ and scoring/."""
    package = Path(__file__).parent
    in_wheel = package / "bundle"
    return in_wheel if in_wheel.is_dir() else package.parent.parent


def cache() -> Path:
    """The per-user cache of kits. All of it can be fetched again."""
    chosen = os.environ.get("PINBENCH_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("pinbench")
