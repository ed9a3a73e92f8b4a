"""Embedders, hosted and local."""
