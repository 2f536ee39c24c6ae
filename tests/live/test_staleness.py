"""An answer that a refresh or an invalidation overtook is never stored."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from live.live_support import A, B, C, D

from semcache_lib.live import staleness


def in_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


@pytest.mark.parametrize("overtake", [lambda cache: cache.refresh(), lambda cache: cache.invalidate(A)])
def test_an_answer_that_was_overtaken_is_never_stored(cache, overtake):
    assert cache.get_or_compute(A, lambda _: (overtake(cache), "stale")[1]) == "stale"
    assert cache.get(A) is None
    overtake(cache)
    assert in_another_thread(cache.get, A) is None  # a later miss elsewhere does not vouch for this one
    assert not cache.put(A, "stale")
    assert cache.get(A) is None
    overtake(cache)
    assert not in_another_thread(cache.put, A, "stale")
    lookups = cache.look_up([A])
    overtake(cache)
    assert cache.get(A) is None
    assert cache.offer(lookups, ["stale"]) == [False]
    assert cache.put(A, "fresh")
    assert (cache.get(A).value, cache.stats.stale) == ("fresh", 4)


@pytest.mark.parametrize("order", [("stale", "fresh"), ("fresh", "stale")])
def test_tasks_that_share_a_thread_are_each_judged_by_their_own_miss(cache, order):
    async def handle(answer, backend_done):
        assert cache.get(A) is None
        await backend_done.wait()
        return cache.put(A, answer)

    async def serve():
        backends, tasks, stored = {answer: asyncio.Event() for answer in order}, {}, {}
        for answer in ("stale", "fresh"):
            cache.refresh()
            tasks[answer] = asyncio.create_task(handle(answer, backends[answer]))
            await asyncio.sleep(0)
        for answer in order:
            backends[answer].set()
            stored[answer] = await tasks[answer]
        return stored

    assert asyncio.run(serve()) == {"stale": False, "fresh": True}
    assert cache.get(A).value == "fresh"


def test_a_finished_task_leaves_its_miss_to_the_next_as_notebook_cells_do(cache):
    async def cell(method, *arguments):
        return method(*arguments)

    asyncio.run(cell(cache.get, A))
    cache.refresh()
    assert [asyncio.run(cell(cache.put, A, answer)) for answer in ("stale", "fresh")] == [False, True]


@pytest.mark.parametrize("misses", [1, 3])
def test_each_miss_of_another_thread_binds_one_put_and_its_own(cache, misses):
    with ThreadPoolExecutor(1) as worker:
        assert not any(worker.map(cache.get, [A] * misses))
        cache.refresh()
        assert not any(cache.put(A, "stale") for _ in range(misses))
        assert cache.put(A, "fresh")
        assert not worker.submit(cache.put, A, "stale").result()
    assert cache.get(A).value == "fresh"


def test_each_of_a_threads_own_misses_binds_one_put(cache):
    assert not any(cache.get(A) for _ in range(3))
    cache.refresh()
    assert [cache.put(A, answer) for answer in ("old", "old", "old", "new")] == [False, False, False, True]


def test_many_invalidations_do_not_let_an_old_answer_in(cache, monkeypatch):
    monkeypatch.setattr(staleness, "MOST_INVALIDATIONS", 2)
    lookups = cache.look_up([A])
    for query in (A, B, C, D):
        cache.invalidate(query)
    assert cache.offer(lookups, ["stale"]) == [False]


def test_an_answer_computed_twice_at_once_is_stored_once(cache):
    first, second = cache.look_up([A]), cache.look_up([A])
    assert cache.offer(first, [1]) + cache.offer(second, [2]) + cache.offer(first, [3]) == [
        True,
        False,
        False,
    ]
