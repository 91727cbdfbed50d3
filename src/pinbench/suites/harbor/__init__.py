"""Importing Harbor tasks."""
