import asyncio

import pytest

from trialrun.system.deadlines import Deadline


async def wait(limit, seconds, after=0):
    await asyncio.sleep(after)
    began = asyncio.get_running_loop().time()
    try:
        with Deadline(limit):
            await asyncio.sleep(seconds)
    except TimeoutError:
        assert asyncio.get_running_loop().time() - began >= limit - 0.001
        return "late"
    return "done"


def test_each_wait_has_its_own_deadline_though_they_share_a_timer():
    async def main():
        waits = [wait(0.05, 0), wait(0.05, 60, 0.01), wait(0.05, 60, 0.04), wait(60, 0.1)]
        return [*await asyncio.gather(*waits), await wait(0.05, 60)]

    assert asyncio.run(main()) == ["done", "late", "late", "done", "late"]


def test_an_outer_deadline_and_a_cancellation_pass_through_an_inner_one():
    async def main():
        with pytest.raises(TimeoutError), Deadline(0.01):
            await wait(60, 60)
        task = asyncio.create_task(wait(60, 60))
        await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
