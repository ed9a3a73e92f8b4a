"""Tests a suite: damages its passing transcripts, and sees which damage its checks catch."""
