"""One run: set-up, steps, caps and budget."""
