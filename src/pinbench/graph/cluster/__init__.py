"""Runs and scores on Dask workers. The store and the budget stay on the machine that builds."""
