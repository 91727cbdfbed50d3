"""Standard suites, each a source of scenarios."""
