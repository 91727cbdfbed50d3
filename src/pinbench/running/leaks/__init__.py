"""Finding what an agent must not be told."""
