"""The build graph. The only code that knows doit."""
