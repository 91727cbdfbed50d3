"""Making scenarios from a repository's git history."""
