"""Isolated places to run a command."""
