"""Puts the loopback guard into every Python process that a test starts."""

import os

_guard = os.path.join(os.path.dirname(os.path.dirname(__file__)), "loopback_guard.py")
with open(_guard, encoding="utf-8") as _source:
    _names = {}
    exec(compile(_source.read(), _guard, "exec"), _names)
_names["install"]()
