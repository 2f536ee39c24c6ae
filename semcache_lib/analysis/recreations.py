"""Our re-creations of the policies in which the paper's code departs from its text.

They are written from a description of that code's behaviour, and are not that code. Each changes only
the methods in which the two differ.
"""

import numpy as np

from ..policies.arc import ARC
from ..policies.base import Setting
from ..policies.clairvoyant import CRVB, RGRVB
from ..policies.cluster import ClusterPolicy
from ..policies.request import Request
from ..policies.slots import GHOST


class RecreatedARC(ARC):
    """ARC that never finds a request in its lists."""

    ghosts_seen = 0

    def on_hit(self, request: Request, slot: int, distance: float) -> None:
        pass


class ClosingClusters(ClusterPolicy):
    """The oldest member is the victim, and a cluster that has lost its founder takes no new members."""

    ghosts_seen = 2**31 - 1  # any number of the nearest may be closed

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.open = np.zeros(self.cache.count, np.bool_)

    def choose_victim(self, request: Request) -> int:
        cluster = self.ranks.lowest()
        self.open[cluster] = False  # the founder is the oldest, so it goes first
        self.on_loss(request, cluster)
        return self.members.first[cluster]

    def on_store(self, request: Request, slot: int) -> None:
        for cluster in request.ghosts.slots[: request.ghosts.size]:
            if self.cache.state[cluster] == GHOST and self.open[cluster]:
                break
        else:
            cluster = self.cache.remember()
            self.open[cluster] = True
            self.ranks.push(cluster, self.key_when_founded(request), 0.0)
        self.members.append(cluster, slot)
        self.on_gain(request, cluster)

    def on_gain(self, request: Request, cluster: int) -> None:
        pass

    def on_loss(self, request: Request, cluster: int) -> None:
        pass


class RecreatedClusterLFU(ClosingClusters):
    """Storing a member sets the cluster's count back to 1."""

    def on_hit(self, request: Request, slot: int, distance: float) -> None:
        self.ranks.add(self.members.queue_of[slot], 1.0)

    def on_gain(self, request: Request, cluster: int) -> None:
        self.ranks.set(cluster, 1.0)


class RecreatedClusterLRU(ClosingClusters):
    """Losing a member makes the cluster the most recent."""

    def key_when_founded(self, request: Request) -> float:
        return request.time + 0.5  # after this request's hit and loss

    def on_hit(self, request: Request, slot: int, distance: float) -> None:
        self.ranks.set(self.members.queue_of[slot], float(request.time))

    def on_loss(self, request: Request, cluster: int) -> None:
        self.ranks.set(cluster, request.time + 0.25)


class RecreatedCRVB(RGRVB, CRVB):
    """RGRVB, ranking by the next request of CRVB's clique, then by the next cover."""

    def key_of(self, point: int, time: int) -> float:
        return -float(self.next_use[self.cliques[point]] * (self.never + 1) + self.next_cover(point, time))

    def beats_victim(self, next_use: int) -> bool:
        return next_use < -self.ranks.keys[self.ranks.lowest()] % (self.never + 1)

    def on_lookup(self, request: Request) -> None:
        self.next_use[self.clique_of(request)] = self.following[request.index]
        for slot in request.residents.slots[: request.residents.size]:
            self.ranks.set(slot, self.key_of(self.point_in[slot], request.time))

    def on_store(self, request: Request, slot: int) -> None:
        point = self.point_in[slot] = self.point_ids[request.index]
        self.copies[point] += 1
        self.ranks.push(slot, self.key_of(point, request.time), 0.0)


RECREATIONS = (RecreatedARC, RecreatedClusterLFU, RecreatedClusterLRU, RecreatedCRVB)
