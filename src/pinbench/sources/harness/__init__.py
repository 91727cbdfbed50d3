"""A repository's own harness: what it is, what it costs, and the arms that test it."""
