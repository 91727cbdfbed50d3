"""Pinning a campaign's inputs in a lock file, and installing its kits of tools."""
