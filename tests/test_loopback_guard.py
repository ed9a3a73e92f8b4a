import pytest
from support import loopback_guard


def test_the_guard_refuses_what_is_not_loopback():
    # The hook is called directly, so that nothing is aimed at another host.
    loopback_guard.audit("socket.connect", (None, ("127.0.0.1", 80)))
    with pytest.raises(PermissionError):
        loopback_guard.audit("socket.getaddrinfo", ("elsewhere.invalid", 80))
    assert loopback_guard.blocked.pop() == "elsewhere.invalid"
