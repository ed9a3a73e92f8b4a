"""The vendors' wire formats, as pure functions.

A format's `client` writes requests, and its `reply` reads replies. Its `server` reads an agent's
own requests, and answers them from a script.
"""
