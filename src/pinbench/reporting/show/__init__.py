"""`pinbench show`: one run, from its execution's own files."""
