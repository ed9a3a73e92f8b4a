"""An async client's connections work only on the event loop that opened them.

A framework's `run_sync` has one loop for each thread, and we give each trial a thread. So a client
that was made at import, and would have met one loop in its own program, meets many here.
"""

import asyncio
import copy
from typing import Any
from weakref import WeakKeyDictionary, ref

_first_loops: "WeakKeyDictionary[Any, ref[asyncio.AbstractEventLoop]]" = WeakKeyDictionary()


def for_this_loop(transport: Any) -> Any:
    """The transport, or for any loop but its first, a copy that keeps no connection open.

    The copy has the same proxy and TLS. A transport with no pool that we know is left as it is.
    """
    pool: Any = getattr(transport, "_pool", None)
    if not all(
        isinstance(getattr(pool, name, None), list) for name in ("_connections", "_requests")
    ):
        return transport
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:  # Trio.
        return transport
    if _first_loops.setdefault(pool, ref(loop))() is loop:
        return transport
    own = copy.copy(transport)
    own._pool = pool = copy.copy(pool)
    pool._connections, pool._requests, pool._max_keepalive_connections = [], [], 0
    return own
