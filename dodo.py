"""Build tasks for this checkout."""
