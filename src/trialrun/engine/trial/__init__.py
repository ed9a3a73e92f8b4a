"""One trial, from its agent to its scores."""
