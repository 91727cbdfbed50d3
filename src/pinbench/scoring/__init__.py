"""Scoring a run's snapshots and traces: hidden tests, checks, code quality and the rubric."""
