import asyncio
from types import SimpleNamespace

import pytest

from trialrun.providers import throttle


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)

    async def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(throttle, "sleep", sleep)
    monkeypatch.setattr(throttle, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_a_429_holds_back_every_request_then_the_pace_recovers(clock):
    async def run():
        pace = throttle.Throttle()
        burst = [await pace.wait_turn() for _ in range(20)]
        assert set(burst) == {100}
        clock.now += 1
        for sent_at in burst:
            pace.limited(sent_at, 5)
        assert pace.gap == throttle.FIRST_GAP_SECONDS
        later = await asyncio.gather(*(pace.wait_turn() for _ in range(3)))
        assert later == pytest.approx([106, 106.02, 106.04])
        pace.limited(later[-1], None)
        assert pace.gap == 2 * throttle.FIRST_GAP_SECONDS
        for _ in range(30):
            pace.succeeded()
        assert pace.gap == 0

    asyncio.run(run())
