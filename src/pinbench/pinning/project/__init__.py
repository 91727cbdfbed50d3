"""The environment of a scenario's own project: its lock files, and its links to /workspace."""
