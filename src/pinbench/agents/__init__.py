"""The agents that pinbench can run, one module each."""
