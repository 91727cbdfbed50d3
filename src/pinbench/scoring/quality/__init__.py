"""Static quality (M-Q2): lint and complexity, duplication, and the coverage of own tests."""
