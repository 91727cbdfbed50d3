"""Pure functions from records to comparisons."""
