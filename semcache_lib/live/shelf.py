"""Keeps an index in step with a policy's slots, and judges what the index proposes."""

from typing import NamedTuple

import numpy as np
from numba import njit

from ..neighbours.indexes.base import Index
from ..neighbours.pairs import rows_within
from ..policies.request import Nearby
from ..policies.slots import Slots


class Table(NamedTuple):
    """What each slot holds. This is the truth, and an index is only a copy."""

    vectors: np.ndarray
    partitions: np.ndarray


class Shelf:
    """The slots in one state: the residents, or the ghosts.

    The index hears of changes just before its next search, so a policy's event never waits on it or
    fails with it. After a failure, the index is filled afresh.
    """

    def __init__(
        self, index: Index, slots: Slots, table: Table, state: int, capacity: int, radius: float
    ) -> None:
        self._index, self._slots, self._table, self._state = index, slots, table, state
        self._capacity, self._radius = capacity, radius
        self._added: set[int] = set()
        self._removed: list[int] = []
        self._in_step = False

    def enter(self, slot: int) -> None:
        self._added.add(slot)

    def leave(self, slot: int) -> None:
        if slot in self._added:
            self._added.remove(slot)
        else:
            self._removed.append(slot)

    def search(self, vectors: np.ndarray, partitions: np.ndarray, limit: int) -> list[np.ndarray]:
        index, added, removed = self._index, sorted(self._added), self._removed
        in_step, self._in_step = self._in_step, False
        self._added, self._removed = set(), []
        if not in_step:
            index.reset(vectors.shape[1], self._capacity)
            added = np.flatnonzero(self._slots.state == self._state).tolist()
        elif removed:
            index.remove(np.array(removed))
        if added:
            slots = np.array(added)
            index.add(slots, self._table.vectors[slots], self._table.partitions[slots])
        proposed = index.search(vectors, partitions, self._radius, limit)
        self._in_step = True
        return proposed

    def gather(
        self,
        near: Nearby,
        limit: int,
        vector: np.ndarray,
        partition: int,
        proposed: np.ndarray,
        searched_at: int,
        now: int,
    ) -> int:
        """Fill `near` as of `now`, from what a search proposed earlier, and return its size."""
        since = self._slots.since
        if now != searched_at:
            cut_short = not self._index.exhaustive and len(proposed) >= limit
            if cut_short and (since[proposed] > searched_at).any():
                searched_at = 0  # the next nearest may not have been proposed, so treat every slot as changed
        elif not len(proposed):
            return 0
        held = self._slots.state, since, self._table.partitions
        eligible = _eligible(proposed, searched_at, now, self._state, partition, *held)
        size = rows_within(vector, self._table.vectors, eligible, self._radius, near.slots, near.distances)
        if size > 1:
            slots, distances = near.slots[:size], near.distances[:size]
            order = np.lexsort((since[slots], distances))
            slots[:], distances[:] = slots[order], distances[order]
        return min(size, limit)


@njit(cache=True, nogil=True, boundscheck=True)
def _eligible(
    proposed: np.ndarray,
    searched_at: int,
    now: int,
    state: int,
    partition: int,
    states: np.ndarray,
    since: np.ndarray,
    partitions: np.ndarray,
) -> np.ndarray:
    """In this state and partition: the proposed slots unchanged since the search, then all that changed."""
    found, size = np.empty(len(proposed) + (len(since) if now != searched_at else 0), np.int64), 0
    for step in range(len(found)):
        changed = step >= len(proposed)
        slot = step - len(proposed) if changed else proposed[step]
        if (since[slot] > searched_at) == changed and states[slot] == state and partitions[slot] == partition:
            found[size] = slot
            size += 1
    return found[:size]
