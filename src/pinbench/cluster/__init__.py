"""Runs a build's work on Dask workers."""
