"""Scenarios before they are written to disk, and the git repositories that they are read from."""
