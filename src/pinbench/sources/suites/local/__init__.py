"""The `local` suite and its manifest."""
