"""Plans of which context a task is given, and the gates on them."""
