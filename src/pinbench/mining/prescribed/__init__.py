"""Checking and providing the commands that a harness prescribes."""
