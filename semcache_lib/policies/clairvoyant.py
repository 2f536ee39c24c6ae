"""The paper's three heuristics that read the future. None of them is an upper bound.

A request's covers are the later requests within range of it.
"""

import numpy as np

from ..errors import SemcacheError
from .base import ALL, RankedPolicy, Setting
from .future import next_occurrences
from .queues import NONE
from .request import Request


class ClairvoyantPolicy(RankedPolicy):
    """A policy that is given the whole trace, as `future`."""

    clairvoyant = True

    def __init__(self, setting: Setting) -> None:
        if setting.future is None:
            raise SemcacheError(f"{type(self).__name__} reads the future, so it runs only on a whole trace.")
        super().__init__(setting)
        self.future = setting.future
        self.point_ids = self.future.point_ids
        self.never = len(self.point_ids)
        self.starts, self.neighbours = self.future.graph.starts, self.future.graph.points
        self.point_in = np.zeros(self.cache.count, np.int64)  # by slot

    def neighbours_of(self, point: int) -> np.ndarray:
        return self.neighbours[self.starts[point] : self.starts[point + 1]]

    def beats_victim(self, next_use: int) -> bool:
        """Belady's test, for policies whose keys are minus the time of next use."""
        return next_use < -self.ranks.keys[self.ranks.lowest()]


class CRVB(ClairvoyantPolicy):
    """Partitions the requests into cliques, and runs Belady's rule on cliques as if they were exact keys."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.cliques = self.future.cliques
        self.following = next_occurrences(self.cliques[self.point_ids])
        self.next_use = np.zeros(len(self.cliques), np.int64)  # by clique
        self.holder = np.full(len(self.cliques), NONE)

    def clique_of(self, request: Request) -> int:
        return self.cliques[self.point_ids[request.index]]

    def on_lookup(self, request: Request) -> None:
        clique = self.clique_of(request)
        self.next_use[clique] = self.following[request.index]
        if self.holder[clique] != NONE:
            self.ranks.set(self.holder[clique], -float(self.next_use[clique]))

    def admits(self, request: Request) -> bool:
        clique = self.clique_of(request)
        return self.holder[clique] == NONE and (
            not self.cache.full() or self.beats_victim(self.next_use[clique])
        )

    def on_store(self, request: Request, slot: int) -> None:
        clique = self.clique_of(request)
        self.point_in[slot] = self.point_ids[request.index]
        self.holder[clique] = slot
        self.ranks.push(slot, -float(self.next_use[clique]), 0.0)

    def on_remove(self, slot: int) -> None:
        self.holder[self.cliques[self.point_in[slot]]] = NONE
        self.ranks.remove(slot)


class RGRVB(ClairvoyantPolicy):
    """Belady's rule on next covers. Once full, it admits only a request whose next cover would miss."""

    reads_covers = True
    residents_seen = ALL

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.cover_starts, self.covers = self.future.covers
        self.cursors = self.cover_starts.copy()
        self.copies = np.zeros(len(self.future.counts), np.int32)  # residents, by point

    def next_cover(self, point: int, time: int) -> int:
        end = self.cover_starts[point + 1]
        while self.cursors[point] < end and self.covers[self.cursors[point]] <= time:
            self.cursors[point] += 1
        return self.covers[self.cursors[point]] if self.cursors[point] < end else self.never

    def on_lookup(self, request: Request) -> None:
        for slot in request.residents.slots[: request.residents.size]:
            self.ranks.set(slot, -float(self.next_cover(self.point_in[slot], request.time)))

    def admits(self, request: Request) -> bool:
        cover = self.next_cover(self.point_ids[request.index], request.time)
        if cover == self.never:
            return False
        return not self.cache.full() or (self.beats_victim(cover) and not self.would_hit(cover))

    def would_hit(self, index: int) -> bool:
        for point in self.neighbours_of(self.point_ids[index]):  # noqa: SIM110 (Numba has no any)
            if self.copies[point]:
                return True
        return False

    def on_store(self, request: Request, slot: int) -> None:
        point = self.point_in[slot] = self.point_ids[request.index]
        self.copies[point] += 1
        self.ranks.push(slot, -float(self.next_cover(point, request.time)), 0.0)

    def on_remove(self, slot: int) -> None:
        self.copies[self.point_in[slot]] -= 1
        self.ranks.remove(slot)


SPENT = -1.0  # the key of an entry with no future cover


class FGRVB(ClairvoyantPolicy):
    """Of the residents and the request, drops the one that alone covers the fewest future requests."""

    residents_seen = ALL

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.last_cover = self.future.last_cover
        self.remaining = self.future.counts.copy()  # future requests, by point
        self.coverers = np.zeros(len(self.remaining), np.int32)
        self.coverer_xor = np.zeros(len(self.remaining), np.int32)  # the coverer's slot, when there is one

    def on_lookup(self, request: Request) -> None:
        self.pass_by(request, 1)

    def pass_by(self, request: Request, weight: int) -> None:
        """The request, which counted for `weight`, is no longer in the future."""
        self.add_weight(self.point_ids[request.index], -weight)
        for slot in request.residents.slots[: request.residents.size]:
            if self.last_cover[self.point_in[slot]] == request.time:
                self.ranks.set(slot, SPENT)

    def add_weight(self, point: int, weight: int) -> None:
        if self.coverers[point] == 1:
            self.ranks.add(self.coverer_xor[point], float(weight))
        self.remaining[point] += weight

    def on_offer(self, request: Request) -> None:
        candidate, point = self.cache.next_slot(), self.point_ids[request.index]
        self.point_in[candidate] = point
        alone = self.cover(candidate, 1)
        self.ranks.push(candidate, alone if self.last_cover[point] > request.time else SPENT, 0.0)
        if self.cache.full():
            if self.ranks.lowest() == candidate:
                self.on_remove(candidate)
                return
            self.remove(self.ranks.lowest())
        self.cache.store()

    def on_remove(self, slot: int) -> None:
        self.ranks.remove(slot)
        self.cover(slot, -1)

    def cover(self, slot: int, change: int) -> float:
        """Add (1) or withdraw (-1) a slot's cover. Returns how many requests only it covers."""
        alone = 0.0
        for point in self.neighbours_of(self.point_in[slot]):
            remaining = float(self.remaining[point])
            if remaining == 0:
                continue  # its records are never read again
            others = self.coverers[point] - (change < 0)
            if others == 0:
                alone += remaining
            elif others == 1:
                other = int(self.coverer_xor[point]) ^ (slot if change < 0 else 0)
                self.ranks.add(other, -change * remaining)
            self.coverers[point] += change
            self.coverer_xor[point] ^= slot
        return alone
