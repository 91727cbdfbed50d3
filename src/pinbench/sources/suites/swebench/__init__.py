"""SWE-bench instances."""
