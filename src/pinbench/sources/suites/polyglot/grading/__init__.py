"""What grades a polyglot exercise inside the scoring sandbox, with the standard library alone."""
