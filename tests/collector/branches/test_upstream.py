import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from turnscope_agent.branches.upstream import CircuitOpenError, Upstream


def gate(**limits):
    return Upstream("search", **limits)._gate


def test_the_cap_holds_across_threads_and_event_loops():
    upstream, inside, seen = gate(max_concurrency=2), set(), []

    async def visit():
        for _ in range(20):
            ticket = await upstream.enter(60)
            inside.add(ticket)
            await asyncio.sleep(0.001)
            seen.append(len(inside))
            inside.remove(ticket)
            upstream.leave(ticket, True)

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda _: asyncio.run(visit()), range(5)))
    assert len(seen) == 100
    assert max(seen) <= 2


def test_only_failures_in_a_row_open_the_circuit():
    async def main():
        upstream = gate(failure_threshold=2)
        states = []
        for is_healthy in (False, True, False, None, False):
            upstream.leave(await upstream.enter(None), is_healthy)
            states.append(upstream.is_open)
        return states

    assert asyncio.run(main()) == [False, False, False, False, True]


def test_opening_fails_the_waiting_and_only_one_probe_can_close_it():
    async def main():
        upstream = gate(max_concurrency=2, failure_threshold=1, reset_after_seconds=1e-9)
        failing, straggler = await upstream.enter(None), await upstream.enter(None)
        waiting = asyncio.create_task(upstream.enter(None))
        await asyncio.sleep(0)
        upstream.leave(failing, False)
        with pytest.raises(CircuitOpenError):
            await waiting
        upstream.leave(straggler, True)
        for is_healthy in (None, False, True):  # cancelled, failed, succeeded
            assert upstream.is_open
            probe = await upstream.enter(None)
            with pytest.raises(CircuitOpenError):
                await upstream.enter(None)
            upstream.leave(probe, is_healthy)
        assert not upstream.is_open

    asyncio.run(main())


def test_a_waiter_cancelled_as_it_is_admitted_takes_no_place():
    async def main():
        upstream = gate(max_concurrency=1)
        first = await upstream.enter(None)
        waiting = asyncio.create_task(upstream.enter(None))
        await asyncio.sleep(0)
        upstream.leave(first, True)
        waiting.cancel()
        return await upstream.enter(30)

    assert asyncio.run(main()).admitted.result()
