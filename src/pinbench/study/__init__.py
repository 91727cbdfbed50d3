"""A study of a repository's harness, from `init` to its last stage."""
