"""Serves stored runs to a browser on this machine. It only reads."""
