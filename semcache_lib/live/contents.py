"""One generation of a live cache: a policy, and the answers and vectors in its slots. Not thread-safe."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import SemcacheError
from ..memory import require_memory
from ..neighbours.indexes.base import Index
from ..neighbours.indexes.flat import FlatIndex
from ..neighbours.past import Ring
from ..neighbours.sketches import sketch
from ..policies.base import Policy
from ..policies.slots import FREE, GHOST, RESIDENT
from ..units import cosine_of
from .messenger import Description, Messenger, event_calls
from .queries import Key, Query
from .shelf import Shelf, Table
from .staleness import Stamp

_UNSTAMPED = Stamp(None, 0)


@dataclass(frozen=True, eq=False)
class Hit:
    """An answer, the stored query that it belongs to, and the L2 distance from that to the query asked."""

    value: Any
    query: str | np.ndarray
    distance: float
    key: Key = field(repr=False)

    @property
    def cosine(self) -> float:
        """The same distance as a cosine, for unit vectors."""
        return cosine_of(self.distance)


@dataclass(eq=False)
class Lookup:
    """A request between its lookup and the offer of its answer."""

    query: Query = field(repr=False)
    k: int = field(repr=False)
    surprisal: float = field(repr=False)
    cost: float | None = field(repr=False)
    hits: list[Hit] = field(default_factory=list)  # the K nearest in range, nearest first
    wants_answer: bool = True  # true of a miss, and of a hit under admit="always", until it is offered one
    index: int = field(default=0, repr=False)
    stamp: Stamp = field(default=_UNSTAMPED, repr=False)
    searched_at: int = field(default=0, repr=False)  # by the slots' clock, `Slots.since`
    awaited: int = field(default=1, repr=False)  # answers that may yet be `put` for this miss
    proposed: dict[int, np.ndarray] = field(default_factory=dict, repr=False)  # residents and ghosts
    past: tuple[np.ndarray, np.ndarray] | None = field(default=None, repr=False)  # ages and distances

    @property
    def hit(self) -> Hit | None:
        return self.hits[0] if self.hits else None


class Contents:
    def __init__(self, policy: Policy, index: Index, counts: Counter[str]) -> None:
        self.policy, self._counts = policy, counts
        self._index = FlatIndex() if policy.exact else index  # exact matching compares partitions alone
        self.entries: dict[int, tuple[Query, Any]] = {}  # each resident's query and answer, by slot
        self.slots_of: dict[Key, list[int]] = {}  # oldest first; only a batch or admit="always" makes copies
        self.damaged = False  # true while an event is under way, and so after one that raised
        messenger = Messenger(policy)
        self._request = messenger.request
        self._history = Ring(policy.history, policy.radius) if policy.past_seen else None
        self._near = {RESIDENT: self._request.residents, GHOST: self._request.ghosts}
        self._look_up, self._offer, self._remove = event_calls(messenger, policy)
        self._states = [FREE] * policy.cache.count
        self._shelves: dict[int, Shelf] = {}
        self._requests = self._clock = 0

    def search(self, lookups: list[Lookup]) -> None:
        """Number the requests, and ask the indexes about them. If that fails, nothing has changed."""
        vectors = np.array([lookup.query.embedding.vector for lookup in lookups])
        partitions = np.array([lookup.query.partition for lookup in lookups])
        self.expect(vectors.shape[1])
        for state, shelf in self._shelves.items():
            proposals = shelf.search(vectors, partitions, self._limit(state, lookups[0].k))
            for lookup, proposed in zip(lookups, proposals, strict=True):
                lookup.proposed[state] = proposed
                if state == RESIDENT and not self._index.exhaustive:  # a repeat hits, whatever was missed
                    slots = {*proposed.tolist(), *self.slots_of.get(lookup.query.key, ())}
                    lookup.proposed[state] = np.array(list(slots), np.int64)
        if self._history:
            shape = len(lookups), self.policy.past_seen
            ages, distances = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
            short = partitions.astype(np.int32)  # a collision here could sway an eviction, but never a hit
            self._history.recall(self._requests, sketch(vectors), short, ages, distances)
            for row, lookup in enumerate(lookups):
                lookup.past = ages[row], distances[row]
        for lookup in lookups:
            lookup.index, lookup.searched_at = self._requests, self._clock
            self._requests += 1

    def expect(self, dimensions: int) -> None:
        """The first vector decides the length of all."""
        if not self._shelves:
            self._make_shelves(dimensions)
        if dimensions != (held := self._table.vectors.shape[1]):
            raise SemcacheError(
                f"This cache holds vectors of {held} dimensions, not {dimensions}. Embed all with one model."
            )

    def look_up(self, lookup: Lookup) -> None:
        description, near = self._describe(lookup), self._near[RESIDENT]
        self.damaged = True
        changes, matches = self._look_up(description)
        for rank in range(matches):
            query, value = self.entries[near.slots.item(rank)]
            lookup.hits.append(Hit(value, query.key.query, near.distances.item(rank), query.key))
        self._follow(changes, "evicted", lookup.query)

    def offer(self, lookup: Lookup, value: Any) -> bool:
        """Whether the policy stored it."""
        if self.policy.unbounded and len(self.entries) == self.policy.cache.capacity:
            raise SemcacheError("This policy never evicts, and the cache is full. Give it a larger capacity.")
        description, before = self._describe(lookup), self._counts["stored"]
        lookup.wants_answer, self.damaged = False, True
        self._follow(self._offer(description, len(lookup.hits)), "evicted", lookup.query, value)
        return self._counts["stored"] > before

    def remove(self, key: Key) -> bool:
        present = key in self.slots_of
        while key in self.slots_of:
            self.damaged = True
            self._follow(self._remove(self.slots_of[key][0]), "invalidated")
        return present

    def replace(self, query: Query, value: Any) -> bool:
        """Give a stored query a new answer, where it is. Whether there was one, with this vector."""
        slots = self.slots_of.get(query.key, ())
        if not all(self.entries[slot][0].same_place(query) for slot in slots):
            self.remove(query.key)
            return False
        for slot in slots:
            self.entries[slot] = query, value
        return bool(slots)

    def stored_since(self, lookup: Lookup) -> bool:
        """Whether the same query has been stored since this lookup."""
        slots = self.slots_of.get(lookup.query.key)
        return slots is not None and self.policy.cache.since[slots[-1]] > lookup.searched_at

    def _limit(self, state: int, k: int) -> int:
        return max(k, self.policy.residents_seen) if state == RESIDENT else self.policy.ghosts_seen

    def _describe(self, lookup: Lookup) -> Description:
        sizes, query = {GHOST: 0}, lookup.query
        for state, shelf in self._shelves.items():
            sizes[state] = shelf.gather(
                self._near[state],
                self._limit(state, lookup.k),
                query.embedding.vector,
                query.partition,
                lookup.proposed[state],
                lookup.searched_at,
                self._clock,
            )
        if lookup.past:
            self._request.past_ages[:], self._request.past_distances[:] = lookup.past
        cost = 1.0 if lookup.cost is None else float(lookup.cost)
        return lookup.index, lookup.surprisal, cost, lookup.k, sizes[RESIDENT], sizes[GHOST]

    def _follow(self, changes: int, fate: str, query: Query | None = None, value: Any = None) -> None:
        """Apply the policy's journal. A resident that leaves is counted under `fate`."""
        for slot, state in self.policy.cache.changes[:changes].tolist():
            before, self._states[slot] = self._states[slot], state
            if before == RESIDENT:
                key = self.entries.pop(slot)[0].key
                self.slots_of[key].remove(slot)
                if not self.slots_of[key]:
                    del self.slots_of[key]
                self._counts[fate] += 1
            elif before == FREE:
                if query is None:
                    raise SemcacheError("A policy may not remember a request in on_remove: none is at hand.")
                self._table.vectors[slot] = query.embedding.vector
                self._table.partitions[slot] = query.partition
                if state == RESIDENT:
                    self.entries[slot] = query, value
                    self.slots_of.setdefault(query.key, []).append(slot)
                    self._counts["stored"] += 1
            if before in self._shelves:
                self._shelves[before].leave(slot)
            if state in self._shelves:
                self._shelves[state].enter(slot)
            self._clock = self.policy.cache.since.item(slot)
        self.damaged = False

    def _make_shelves(self, dimensions: int) -> None:
        slots, radius = self.policy.cache, float(np.float32(self.policy.radius))
        require_room(slots.count * 9 * dimensions)  # the table, the entries' own copies and the index
        self._table = table = Table(
            np.zeros((slots.count, dimensions), np.float32), np.zeros(slots.count, np.int64)
        )
        self._shelves[RESIDENT] = Shelf(self._index, slots, table, RESIDENT, slots.capacity, radius)
        if self.policy.ghosts_seen and slots.ghost_capacity:  # the policy's own notes stay in this process
            self._shelves[GHOST] = Shelf(FlatIndex(), slots, table, GHOST, slots.ghost_capacity, radius)


def require_room(needed: int) -> None:
    if needed > 1e8:  # asking is slow, next to a small refresh
        require_memory(needed, "This cache", "Use a smaller capacity.")
