"""What the bundled campaigns have pinned, so that tests need not resolve it again."""

from pinbench.pinning.resolve import bundled_kits as known_locks

__all__ = ["known_locks"]
