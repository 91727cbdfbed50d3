"""Finding what a project needs installed."""
