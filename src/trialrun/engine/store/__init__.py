"""The run file, and the report that is read from it."""
