"""Lock files and kits."""
