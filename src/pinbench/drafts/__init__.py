"""Writing scenario folders, and reading the git repositories that they come from."""
