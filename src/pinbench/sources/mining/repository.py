"""Moved to pinbench.sources.repository."""

from pinbench.sources.repository import Repository, Tree

__all__ = ["Repository", "Tree"]
