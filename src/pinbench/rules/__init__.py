"""Checks of what an agent did, for a campaign's runs and for a user's own logs alike."""
