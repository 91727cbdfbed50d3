"""Makes one run: its set-up, its steps, their caps and the budget."""
