"""Aider's polyglot benchmark."""
