"""Publishing, verifying and exporting results."""
