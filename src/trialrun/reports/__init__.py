"""Renders a run. Each reporter is a module with `write(run, out)`."""
