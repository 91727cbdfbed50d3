"""WrongStack."""
