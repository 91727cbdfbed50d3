"""The locations of pinbench's bundled files, and of its per-user cache and data."""

import os
from pathlib import Path

import platformdirs


def bundle() -> Path:
    """Return the folder that holds the bundled pins/, arms/, scenarios/ and scoring/."""
    package = Path(__file__).parent
    in_wheel = package / "bundle"
    return in_wheel if in_wheel.is_dir() else package.parent.parent


def cache() -> Path:
    """Return the per-user folder of installed kits. All of it can be downloaded again."""
    chosen = os.environ.get("PINBENCH_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("pinbench")


def data() -> Path:
    """Return the per-user folder of what cannot be made again, such as confirmed checks."""
    chosen = os.environ.get("XDG_DATA_HOME", "")
    return (
        Path(chosen, "pinbench")
        if os.path.isabs(chosen)
        else platformdirs.user_data_path("pinbench")
    )
