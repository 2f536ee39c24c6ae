"""ClusterLFU and ClusterLRU: rank clusters of entries, and evict a random member of the lowest."""

from .base import Policy, Setting
from .dice import Dice
from .heap import Heap
from .indexed_queues import IndexedQueues
from .request import Request
from .slots import GHOST


class ClusterPolicy(Policy):
    """A stored request joins the nearest cluster whose founder is in range, or founds one.

    A cluster is a ghost of its founder, so it outlives the founder's entry while it has members.
    """

    ghosts_seen = 2  # the eviction that makes room may close the nearest

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting, ghosts=setting.capacity)
        self.ranks = Heap(self.cache.count)
        self.members = IndexedQueues(self.cache.count, self.cache.count)
        self.dice = Dice(setting.seed)

    def key_when_founded(self, request: Request) -> float:
        return 0.0

    def choose_victim(self, request: Request) -> int:
        cluster = self.ranks.lowest()
        return self.members.at(cluster, self.dice.below(self.members.sizes[cluster]))

    def on_store(self, request: Request, slot: int) -> None:
        for rank in range(request.ghosts.size):
            cluster = request.ghosts.slots[rank]
            if self.cache.state[cluster] == GHOST:
                self.members.append(cluster, slot)
                return
        cluster = self.cache.remember()
        self.ranks.push(cluster, self.key_when_founded(request), 0.0)
        self.members.append(cluster, slot)

    def on_remove(self, slot: int) -> None:
        cluster = self.members.queue_of[slot]
        self.members.remove(slot)
        if self.members.sizes[cluster] == 0:
            self.ranks.remove(cluster)
            self.cache.forget(cluster)


class ClusterLFU(ClusterPolicy):
    """Evicts from the cluster whose members have had the fewest hits."""

    def on_hit(self, request: Request, slot: int, distance: float) -> None:
        self.ranks.add(self.members.queue_of[slot], 1.0)


class ClusterLRU(ClusterPolicy):
    """Evicts from the cluster that was founded or hit longest ago."""

    def key_when_founded(self, request: Request) -> float:
        return float(request.time)

    def on_hit(self, request: Request, slot: int, distance: float) -> None:
        self.ranks.set(self.members.queue_of[slot], float(request.time))
