"""Ranking models on the same tasks."""
