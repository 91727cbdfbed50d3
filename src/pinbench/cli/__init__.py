"""The `pinbench` command line."""
