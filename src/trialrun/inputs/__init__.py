"""The one layer through which every file is read."""
