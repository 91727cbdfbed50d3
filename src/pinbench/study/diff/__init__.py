"""`pinbench diff`: an old harness against a new one, at a terminal or for a pull request."""
