"""The programs that run hidden tests, one module a kind of suite."""
