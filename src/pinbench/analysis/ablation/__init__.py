"""Which parts of a harness earn their place."""
