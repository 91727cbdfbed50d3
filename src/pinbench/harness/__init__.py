"""A repository's harness: its inventory, and the arms that test it."""
