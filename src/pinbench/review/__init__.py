"""The blind-review server."""
