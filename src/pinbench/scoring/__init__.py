"""From snapshots to scores."""
