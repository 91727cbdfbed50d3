"""Sandboxes: running a command in isolation, with bubblewrap or Docker."""
