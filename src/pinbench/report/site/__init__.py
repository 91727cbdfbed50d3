"""The static site of an execution."""
