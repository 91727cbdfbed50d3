"""Code quality (M-Q2): lint, complexity, duplication, and the coverage of the agent's tests."""
