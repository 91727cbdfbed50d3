"""The commands that a harness tells an agent to run: finding, providing and checking them."""
