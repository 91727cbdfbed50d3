"""Scenarios and arms from repositories and from other suites."""
