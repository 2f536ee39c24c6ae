"""What SemanticCache refuses, and that a failure loses nothing."""

import gc

import numpy as np
import pytest
from live.live_support import A, B, C, D

import semcache_lib as sc


def test_nothing_is_stored_or_evicted_if_fn_fails(cache):
    cache.put_many([A, B], ["a", "b"])
    with pytest.raises(ZeroDivisionError):
        cache.get_or_compute(C, lambda _: 1 / 0)
    with pytest.raises(sc.SemcacheError, match="2 queries but 1 values"):
        cache.get_or_compute_many([C, D], lambda _: ["only one"])
    assert [hit is not None for hit in cache.get_many([A, B, C, D])] == [True, True, False, False]


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_an_answer_that_can_be_read_only_once_is_refused(cache):
    def stream(_):
        yield "word"

    async def ask(_):
        return "answer"

    async def ask_for_stream(_):
        yield "word"

    for fn in (stream, ask, ask_for_stream):
        with pytest.raises(sc.SemcacheError, match="only once"):
            cache.get_or_compute(A, fn)
        with pytest.raises(sc.SemcacheError, match="only once"):
            cache.put_many([B, C], ["whole", fn(C)])
    with pytest.raises(sc.SemcacheError, match="only once"):
        cache.get_or_compute_many([A], ask)
    assert len(cache) == 0
    assert cache.get_or_compute_many([A], stream) == ["word"]  # a stream of whole answers
    gc.collect()  # so that the coroutines' warnings come here


def test_a_policy_that_raises_leaves_an_empty_working_cache():
    class Undecided(sc.Policy):
        pass

    cache = sc.SemanticCache(1, cosine=0.9, policy=Undecided)
    cache.put(A, "a")
    with pytest.raises(sc.SemcacheError, match="choose_victim"):
        cache.put(B, "b")
    assert cache.get_many([A, B]) == [None, None]
    assert cache.put(B, "b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capacity": 0}, "capacity"),
        ({"capacity": 10**13}, "smaller capacity"),
        ({"distance": 0.5}, "exactly one"),
        ({"threshold": 0.9}, r"distance= \(L2\) or cosine="),
        ({"similarity_threshold": 0.9}, "similarity_threshold= is ambiguous"),
        ({"policy": "FGRVB"}, "future"),
        ({"index": "fais"}, "Did you mean 'faiss'"),
        ({"index_options": {"ef": 3}}, "option 'ef'"),
        ({"admit": "all"}, "admit"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(sc.SemcacheError, match=message):
        sc.SemanticCache(**{"capacity": 5, "cosine": 0.9} | options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda cache: cache.get([1, 2]), "4 dimensions, not 2"),
        (lambda cache: cache.put_many([B, A * np.nan], [1, 2]), "NaN"),
        (lambda cache: cache.get(0 * A), "zero"),
        (lambda cache: cache.get(None), "text or a vector"),
        (lambda cache: cache.get(["two", "texts"]), "get_many"),
        (lambda cache: cache.get_many("one text"), "list"),
        (lambda cache: cache.get_many(["text", A]), "mixes"),
        (lambda cache: cache.get_many([A, B], scopes="ab"), "list"),
        (lambda cache: cache.get(A, scope=object()), "scope"),
        (lambda cache: cache.get(A, tenant="acme"), "Choose from: scope"),
        (lambda cache: cache.get_many([A], scope="acme"), "Did you mean 'scopes'"),
        (lambda cache: cache.get(A, cost=-1), "cost"),
        (lambda cache: cache.nearest(A, 0), "k must"),
        (lambda cache: cache.offer(sc.SemanticCache(1, cosine=0.9).look_up([B]), [1]), "this cache's"),
    ],
)
def test_bad_requests_change_nothing(cache, call, message):
    cache.put(A, "a")
    before = cache.stats
    with pytest.raises(sc.SemcacheError, match=message):
        call(cache)
    assert cache.stats == before
    assert cache.get(A).value == "a"


def test_empty_batches_and_a_closed_cache(cache):
    assert cache.get_many([]) == cache.put_many([], []) == cache.get_or_compute_many([], pytest.fail) == []
    cache.close()
    with pytest.raises(sc.SemcacheError, match="closed"):
        cache.get(A)


def test_a_policy_that_never_evicts_says_when_it_is_full():
    with pytest.raises(sc.SemcacheError, match="larger capacity"):
        sc.SemanticCache(1, cosine=0.9, policy="Unbounded").put_many([A, B], [1, 2])
