"""A whole run: scheduling, resuming, shards and merging."""
