"""Stand-ins for a model: scripts and recordings, and the ways that they reach an agent."""
