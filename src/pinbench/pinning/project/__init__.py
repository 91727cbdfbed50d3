"""Pinning and installing the dependencies of the project that a scenario works on."""
