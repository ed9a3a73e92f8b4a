"""Measures a judge against labelled examples."""
