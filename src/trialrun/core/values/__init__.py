"""Text and JSON values: how they are read, compared, shown and redacted."""
