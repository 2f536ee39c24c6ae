"""SemanticCache: the policies of the simulator, serving real requests."""

import math
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, Self

from ..errors import SemcacheError, unknown_name, whole_number
from ..neighbours.indexes.base import Index
from ..neighbours.indexes.registry import make_index
from ..policies.base import Setting, offers_hits
from ..policies.registry import PolicyLike
from ..policies.registry import policy as choose_policy
from ..policies.surprisal import surprisal_of
from ..units import no_bare_threshold, resolve_distance
from .contents import Contents, Hit, Lookup, require_room
from .queries import Encoder, listed, one_each
from .staleness import Misses, Staleness, Stamp

_BYTES_PER_SLOT = 200  # of a policy's own arrays
_FEWEST_RECENT_TEXTS = 1024
_ABOUT_ONE = ("scope", "context", "vector", "cost")
_ABOUT_MANY = ("scopes", "contexts", "vectors", "costs", "k")
_READ_ONCE = (Iterator, AsyncIterator, Coroutine)


@dataclass(frozen=True)
class Stats:
    """Counts since the cache was made. Always, stored = size + evicted + invalidated + flushed."""

    size: int
    embedded: int  # texts given to the model
    generation: int = 0
    hits: int = 0
    misses: int = 0
    stored: int = 0
    evicted: int = 0
    invalidated: int = 0
    flushed: int = 0  # entries dropped by a refresh
    stale: int = 0  # answers refused, because a refresh or an invalidation overtook them

    @property
    def requests(self) -> int:
        return self.hits + self.misses

    @property
    def hit_rate(self) -> float:
        return self.hits / self.requests if self.requests else math.nan


class SemanticCache:
    """Serves a query from the nearest stored one strictly within the L2 `distance`, or above the `cosine`.

    A query is a text or a vector; a text may bring its own `vector`. Queries never serve each other across
    a `scope` (tenant, model, system prompt). With `guard`, nor do they across a `context` (the conversation
    so far), or if they differ in text that the model cannot see. `admit` and `seed` are as in `simulate`.
    Any thread may call any method.
    """

    @no_bare_threshold
    def __init__(
        self,
        capacity: int,
        *,
        distance: float | None = None,
        cosine: float | None = None,
        policy: PolicyLike = "LRU",
        index: str | type[Index] = "numpy",
        index_options: Mapping[str, Any] | None = None,
        model: str | Path | None = None,
        admit: str = "miss",
        guard: bool = True,
        normalize: bool = True,
        seed: int = 0,
    ) -> None:
        self.capacity = whole_number("capacity", capacity)
        self.distance = resolve_distance(distance, cosine, normalize)
        self.policy = choose_policy(policy)
        kind = self.policy.kind
        if kind.clairvoyant:
            raise SemcacheError(f"{self.policy} must know the future. Use an online policy, or `simulate`.")
        require_room(self.capacity * _BYTES_PER_SLOT)
        self._setting = Setting(self.capacity, self.distance, whole_number("seed", seed, least=0))
        made = self.policy.make(self._setting)
        self._offers_hits = offers_hits(made, admit)
        self._encoder = Encoder(model, guard, normalize, made.exact, max(self.capacity, _FEWEST_RECENT_TEXTS))
        self._index = make_index(index, index_options or {})
        self._counts: Counter[str] = Counter()
        self._contents: Contents | None = Contents(made, self._index, self._counts)
        self._staleness, self._misses = Staleness(), Misses()
        self._lock = threading.RLock()  # never held while embedding or computing

    def get(self, query: Any, **about: Any) -> Hit | None:
        """The nearest entry in range, or None. `about` is any of `scope`, `context`, `vector` and `cost`."""
        return self.get_many([query], **_batch_of_one(about))[0]

    def get_many(self, queries: Any, **about: Any) -> list[Hit | None]:
        """`get` for each. `about` is any of `scopes`, `contexts`, `vectors` and `costs`, one per query."""
        return [lookup.hit for lookup in self._noting_misses(self.look_up(queries, **about))]

    def nearest(self, query: Any, k: int, **about: Any) -> list[Hit]:
        """Up to `k` entries in range, nearest first. The policy counts each as touched."""
        return self._noting_misses(self.look_up([query], k=k, **_batch_of_one(about)))[0].hits

    def put(self, query: Any, value: Any, **about: Any) -> bool:
        """Store an answer, or replace that of the same query. False if it is declined, or stale."""
        return self.put_many([query], [value], **_batch_of_one(about))[0]

    def put_many(self, queries: Any, values: Any, **about: Any) -> list[bool]:
        called_at = self._staleness.stamp()
        fresh = self._lookups(queries, about)
        values = _answers(values, len(fresh))
        with self._lock:
            missed = self._misses.claim([lookup.query.key for lookup in fresh])
            return [
                self._put(lookup, miss, called_at, value)
                for lookup, miss, value in zip(fresh, missed, values, strict=True)
            ]

    def get_or_compute(self, query: Any, fn: Callable[[Any], Any], **about: Any) -> Any:
        """The cached answer, or else `fn(query)`, which is offered to the policy unless `fn` raises."""
        return self.get_or_compute_many([query], lambda _: [fn(query)], **_batch_of_one(about))[0]

    def get_or_compute_many(self, queries: Any, fn: Callable[[list[Any]], Any], **about: Any) -> list[Any]:
        """An answer per query. `fn` is called at most once, with the list of queries that need one."""
        queries = listed("query", queries)
        lookups = self.look_up(queries, **about)
        wanted = [row for row, lookup in enumerate(lookups) if lookup.wants_answer]
        values = _answers(fn([queries[row] for row in wanted]), len(wanted)) if wanted else []
        self.offer([lookups[row] for row in wanted], values)
        computed = dict(zip(wanted, values, strict=True))
        return [lookup.hits[0].value if lookup.hits else computed[row] for row, lookup in enumerate(lookups)]

    def look_up(self, queries: Any, **about: Any) -> list[Lookup]:
        """The first half of `get_or_compute_many`. All the lookups see the cache as it was before them."""
        lookups = self._lookups(queries, about)
        with self._lock:
            contents = self._search(lookups)
            for lookup in lookups:
                contents.look_up(lookup)
                lookup.wants_answer = self._offers_hits or not lookup.hits
                self._counts["hits" if lookup.hits else "misses"] += 1
        return lookups

    def offer(self, lookups: Sequence[Lookup], values: Any) -> list[bool]:
        """The second half, from any thread or task. Returns whether each answer was stored."""
        lookups = listed("lookup", lookups)
        values = _answers(values, len(lookups))
        if not all(
            isinstance(lookup, Lookup) and lookup.stamp.issuer is self._staleness for lookup in lookups
        ):
            raise SemcacheError("offer takes what this cache's look_up returned. To store a query, use put.")
        with self._lock:
            contents = self._current()
            welcome = [  # of callers who computed the same answer at once, only the first stores it
                lookup.wants_answer and self._is_fresh(lookup) and not contents.stored_since(lookup)
                for lookup in lookups
            ]
            return [
                wanted and lookup.wants_answer and contents.offer(lookup, value)
                for wanted, lookup, value in zip(welcome, lookups, values, strict=True)
            ]

    def invalidate(self, entry: Any, *, scope: Any = None, context: Any = None) -> bool:
        """Remove the entry behind a Hit, or the one stored for exactly this query. Whether there was one."""
        key = entry.key if isinstance(entry, Hit) else self._encoder.keys([entry], [scope], [context])[0]
        with self._lock:
            self._staleness.invalidate(key)
            return self._current().remove(key)

    def refresh(self) -> None:
        """Start a new generation: every entry misses, and answers still being computed will not be stored."""
        with self._lock:
            self._start_afresh()
            self._counts["generation"] += 1

    @property
    def stats(self) -> Stats:
        with self._lock:
            return Stats(size=len(self), embedded=self._encoder.embedded, **self._counts)

    def close(self) -> None:
        """Drop every entry and release the index. A Milvus collection is removed."""
        with self._lock:
            if self._contents:
                self._counts["flushed"] += len(self._contents.entries)
                self._contents = None
                self._index.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        with self._lock:
            return len(self._contents.entries) if self._contents else 0

    def __bool__(self) -> bool:
        return True  # an empty cache is still a cache

    def __repr__(self) -> str:
        entries = f"{len(self):,} of {self.capacity:,} entries"
        return f"<SemanticCache of {self.policy}, distance {self.distance:.3g}: {entries}>"

    def _lookups(self, queries: Any, about: dict[str, Any]) -> list[Lookup]:
        _check_options(about, _ABOUT_MANY)
        queries = listed("query", queries)
        k = min(whole_number("k", about["k"]), self.capacity) if "k" in about else 1
        costs = one_each("cost", about.get("costs"), len(queries))
        if not all(
            cost is None or (isinstance(cost, Real) and 0 <= float(cost) < math.inf) for cost in costs
        ):
            raise SemcacheError("A cost must be a number, and not negative. Leave it out to count 1.")
        surprisals = [0.0] * len(queries)
        if self.policy.kind.reads_surprisal:
            if not all(isinstance(query, str) for query in queries):
                raise SemcacheError(
                    f"{self.policy} needs each query's text. Give the text, with vector= beside it."
                )
            surprisals = list(map(surprisal_of, queries))
        encoded = self._encoder.queries(
            queries, about.get("vectors"), about.get("scopes"), about.get("contexts")
        )
        return [
            Lookup(query, k, float(surprisal), cost)
            for query, surprisal, cost in zip(encoded, surprisals, costs, strict=True)
        ]

    def _search(self, lookups: list[Lookup]) -> Contents:
        contents, stamp = self._current(), self._staleness.stamp()
        if lookups:
            contents.search(lookups)
        for lookup in lookups:
            lookup.stamp = stamp
        return contents

    def _noting_misses(self, lookups: list[Lookup]) -> list[Lookup]:
        with self._lock:
            self._misses.note([lookup for lookup in lookups if not lookup.hits])
        return lookups

    def _put(self, lookup: Lookup, miss: Lookup | None, called_at: Stamp, value: Any) -> bool:
        contents, query = self._current(), lookup.query
        lookup.stamp = miss.stamp if miss else called_at
        if not self._is_fresh(lookup):
            return False
        contents.expect(len(query.embedding.vector))
        if contents.replace(query, value):
            return True
        if miss and miss.wants_answer and miss.query.same_place(query):
            miss.cost = miss.cost if lookup.cost is None else lookup.cost
            return contents.offer(miss, value)
        self._search([lookup]).look_up(lookup)  # a policy hears of every request before its offer
        return contents.offer(lookup, value)

    def _is_fresh(self, lookup: Lookup) -> bool:
        stale = self._staleness.overtaken(lookup.stamp, lookup.query.key)
        self._counts["stale"] += stale
        return not stale

    def _current(self) -> Contents:
        if self._contents is None:
            raise SemcacheError("This cache is closed. Make another.")
        if self._contents.damaged:  # the policy raised part of the way through, so its records are unsure
            return self._start_afresh()
        return self._contents

    def _start_afresh(self) -> Contents:
        if self._contents is None:
            return self._current()
        self._staleness.invalidate_all()
        self._contents.damaged = True  # so that it never serves again, even if the next line is interrupted
        flushed = len(self._contents.entries)
        self._contents = Contents(self.policy.make(self._setting), self._index, self._counts)
        self._counts["flushed"] += flushed
        return self._contents


def _answers(values: Any, count: int) -> list[Any]:
    answers = [values] if isinstance(values, Coroutine) else listed("value", values)
    for answer in answers:
        if isinstance(answer, _READ_ONCE):
            raise SemcacheError(
                f"Cannot store this {type(answer).__name__}, which can be read only once. "
                "Await it or read it to the end, and store that with put or offer."
            )
    return one_each("value", answers, count)


def _batch_of_one(about: dict[str, Any]) -> dict[str, Any]:
    _check_options(about, _ABOUT_ONE)
    return {f"{name}s": [value] for name, value in about.items() if value is not None}


def _check_options(about: dict[str, Any], known: Sequence[str]) -> None:
    for name in about:
        if name not in known:
            raise unknown_name("option", name, known)
