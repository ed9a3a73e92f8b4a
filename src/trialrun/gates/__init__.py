"""The evidence rule, and the policies that turn a report into a verdict."""
