"""Brings an agent's own requests to trialrun: hooks in this process, and the gateway."""
