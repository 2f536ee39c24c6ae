"""What SemanticCache stores and serves."""

import numpy as np
import pytest
from live.live_support import A, B

import semcache_lib as sc

QUESTION, PARAPHRASE = "How do I reset my password?", "How can I reset my password?"


def test_a_hit_says_what_served_it_and_how_far_off(cache):
    assert cache.get(QUESTION) is None
    assert cache.put(QUESTION, "Use the link.")
    hit = cache.get(PARAPHRASE)
    one, other = sc.load([QUESTION, PARAPHRASE]).vectors
    assert (hit.value, hit.query) == ("Use the link.", QUESTION)
    assert hit.cosine == pytest.approx(one @ other, abs=1e-5)
    assert cache.get("Where is my parcel?") is None
    assert (cache.stats.hits, cache.stats.misses, cache.stats.hit_rate) == (1, 2, 1 / 3)


def test_the_k_nearest_in_range():
    cache = sc.SemanticCache(9, distance=3, normalize=False)
    cache.put_many([[2], [1], [-1], [3], [0.5]], ["two", "older", "newer", "at the edge", None])
    assert [(hit.value, hit.distance) for hit in cache.nearest([0], 3)] == [
        (None, 0.5),
        ("older", 1),
        ("newer", 1),
    ]
    assert len(cache.nearest([0], 10**12)) == 4
    assert cache.get_or_compute([0], pytest.fail) is None


def test_an_exact_repeat_is_not_embedded_again(monkeypatch):
    monkeypatch.setattr("semcache_lib.live.semantic_cache._FEWEST_RECENT_TEXTS", 1)
    cache = sc.SemanticCache(2, cosine=0.9)
    cache.get_or_compute_many([QUESTION, QUESTION, PARAPHRASE], lambda texts: texts)
    cache.refresh()
    cache.put(QUESTION, "kept")
    assert cache.stats.embedded == 2
    cache.get_many(["one", "two", "three"])  # the stored text is no longer among the recent
    assert cache.get(QUESTION).value == "kept"
    assert cache.stats.embedded == 5


@pytest.mark.parametrize(
    ("one", "other"),
    [("word " * 300 + "yes", "word " * 300 + "no"), ("What does 🦀 mean?", "What does 🦑 mean?")],
)
def test_text_that_the_model_cannot_see_keeps_queries_apart(one, other):
    for guard in (True, False):
        cache = sc.SemanticCache(5, cosine=0.99, guard=guard)
        cache.put(one, "answer")
        assert cache.get(one).distance == 0
        assert (cache.get(other) is None) == guard


def test_scopes_and_contexts_are_partitions_that_share_the_capacity(cache):
    chat = [{"role": "user", "content": "Sort a list in Rust"}]
    cache.put(A, "tenant's", scope=("acme", 1))
    cache.put(A, "chat's", context=chat)
    assert cache.get(A, scope=("acme", np.int64(1))).value == "tenant's"
    assert cache.get(A, context=[dict(reversed(chat[0].items()))]).value == "chat's"
    others = [{}, {"scope": ("acme", "1")}, {"scope": chat}, {"context": []}, {"scope": ""}, {"scope": 0}]
    assert not any(cache.get(A, **about) for about in others)
    assert not cache.invalidate(A)
    cache.put(B, "evicts the tenant's")
    assert cache.get(A, scope=("acme", 1)) is None


def test_put_replaces_the_answer_of_the_same_query(cache):
    cache.put("q", "old", vector=A)
    cache.put("q", "new", vector=A)
    assert (cache.get(A).value, len(cache)) == ("new", 1)
    cache.put("q", "moved", vector=B)
    assert (cache.get(A), cache.get(B).value, len(cache)) == (None, "moved", 1)


def test_the_callers_array_may_be_reused(cache):
    buffer = A.astype(np.float32)
    cache.put(buffer, "a")
    buffer[:] = B
    assert cache.get(buffer) is None
    assert cache.get(A).query.tolist() == A.tolist()


def test_invalidate_takes_a_query_or_a_hit_and_removes_every_copy():
    cache = sc.SemanticCache(5, cosine=0.9)
    cache.get_or_compute_many([A, A, B], lambda queries: range(len(queries)))
    assert not cache.invalidate(A + 0.01)
    assert cache.invalidate(cache.get(A + 0.01))
    assert cache.invalidate(B)
    assert (cache.get_many([A, B]), cache.stats.invalidated) == ([None, None], 3)
