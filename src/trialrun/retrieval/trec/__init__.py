"""TREC's files of judgements and runs."""
