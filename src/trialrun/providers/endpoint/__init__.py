"""HTTP APIs whose shape the user describes."""
