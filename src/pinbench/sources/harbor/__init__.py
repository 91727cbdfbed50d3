"""Harbor's tasks, as scenarios."""
