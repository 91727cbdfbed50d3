"""The fixed patterns of English that propose a check for a rule."""
