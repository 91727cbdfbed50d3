"""`pinbench compare`: two runs, or two executions."""
