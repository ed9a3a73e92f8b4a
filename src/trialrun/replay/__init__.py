"""Stand-ins for a model."""
