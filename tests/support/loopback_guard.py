"""Refuses any connection or name look-up that would leave this machine."""

import ipaddress
import sys

blocked = []


def is_local(host):
    if isinstance(host, bytes):
        host = host.decode()
    if host in (None, "", "localhost"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def audit(event, args):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if not is_local(host):
        blocked.append(host)
        raise PermissionError(f"tests may only use loopback, not {host!r}")


def install():
    sys.addaudithook(audit)
