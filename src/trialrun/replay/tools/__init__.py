"""Tools that are wrapped by `@trialrun.tool`, or simulated from a case's tables."""
