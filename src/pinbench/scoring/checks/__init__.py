"""Checks: pure functions of a step's files, which run none of the agent's code."""
