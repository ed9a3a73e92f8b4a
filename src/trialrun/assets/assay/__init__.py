"""Assays: runs that decide whether an asset earns promotion."""
