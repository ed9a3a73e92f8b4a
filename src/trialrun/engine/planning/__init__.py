"""From a suite to the trials that will run."""
