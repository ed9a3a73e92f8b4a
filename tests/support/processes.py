"""Whether processes are gone. One that nobody has reaped is gone too."""

import time

import psutil


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def assert_ended(pids):
    wait_until(lambda: not any(map(is_running, pids)), 10)
    assert [pid for pid in pids if is_running(pid)] == []
