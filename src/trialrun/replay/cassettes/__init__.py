"""Recordings: their format, their folder, and how a request is matched to one."""
