"""Readers of the logs that some recipes' agents keep. An agent needs none to be studied."""
