"""Providing, and checking for, the tools that a harness tells the agent to run."""
