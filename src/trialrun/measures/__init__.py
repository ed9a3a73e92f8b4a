"""Pure arithmetic over counts and scores."""
