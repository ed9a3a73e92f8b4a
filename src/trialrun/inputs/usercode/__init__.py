"""Finds and loads the user's Python."""
