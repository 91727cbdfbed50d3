"""Keys, records, snapshots and locks: what a campaign keeps on disk."""
