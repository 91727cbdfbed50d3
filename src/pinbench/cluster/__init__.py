"""Running a build on Dask workers."""
