"""Queues in which the member at any place is found without walking to it."""

import numpy as np

from .queues import NONE, Queues


class IndexedQueues(Queues):
    """Each queue is also a treap (Seidel and Aragon, 1996), in order of arrival, that counts its subtrees.

    `_links` has each slot's older child and newer child, and then each queue's root.
    """

    _enqueue, _dequeue = Queues.append, Queues.remove  # compiled code has no super()

    def __init__(self, queue_count: int, slot_count: int) -> None:
        super().__init__(queue_count, slot_count)
        self._roots = 2 * slot_count
        self._links = np.full(2 * slot_count + queue_count, NONE, np.int32)
        self._counts = np.zeros(slot_count + 1, np.int32)  # the last is that of NONE
        self._arrivals = np.zeros(slot_count, np.int64)
        self._priorities = np.random.default_rng(0).random(slot_count, np.float32)
        self._clock = 0

    def at(self, queue: int, place: int) -> int:
        """The slot that has `place` older ones before it."""
        slot = self._links[self._roots + queue]
        while True:
            older = self._counts[self._links[2 * slot]]
            if place == older:
                return slot
            newer = int(place > older)
            slot, place = self._links[2 * slot + newer], place - newer * (older + 1)

    def append(self, queue: int, slot: int) -> None:
        self._enqueue(queue, slot)
        self._clock += 1
        self._arrivals[slot] = self._clock
        link = self._roots + queue
        other = self._links[link]
        while other != NONE and self._priorities[other] > self._priorities[slot]:
            self._counts[other] += 1
            link, other = 2 * other + 1, self._links[2 * other + 1]
        self._links[link], self._links[2 * slot], self._links[2 * slot + 1] = slot, other, NONE
        self._counts[slot] = self._counts[other] + 1

    def remove(self, slot: int) -> None:
        if self.queue_of[slot] == NONE:
            return
        link = self._roots + self.queue_of[slot]
        while self._links[link] != slot:
            other = self._links[link]
            self._counts[other] -= 1
            link = 2 * other + (self._arrivals[slot] > self._arrivals[other])
        older, newer = self._links[2 * slot], self._links[2 * slot + 1]
        while older != NONE and newer != NONE:  # join its two subtrees in its place
            total = self._counts[older] + self._counts[newer]
            if self._priorities[older] > self._priorities[newer]:
                self._links[link], self._counts[older] = older, total
                link, older = 2 * older + 1, self._links[2 * older + 1]
            else:
                self._links[link], self._counts[newer] = newer, total
                link, newer = 2 * newer, self._links[2 * newer]
        self._links[link] = max(older, newer)
        self._dequeue(slot)
