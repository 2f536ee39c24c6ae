"""What a policy is: a plain class whose methods are named for the events in a cache's life."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..errors import SemcacheError
from .heap import Heap
from .request import Request
from .slots import Slots

if TYPE_CHECKING:
    from .future import Future

ALL = 2**31 - 1


@dataclass(frozen=True)
class Setting:
    """What a policy is given when it is made. Only a clairvoyant one gets a `future`."""

    capacity: int
    distance: float
    seed: int = 0
    future: "Future | None" = None


class Policy:
    """Decides what a cache keeps. Override `choose_victim`, and whichever events matter.

    Parameters are keyword arguments of `__init__`. Keep state in numbers and NumPy arrays indexed by
    slot, and the class can also be compiled: set `compiled = True`.
    """

    compiled = False  # not inherited: a class asks for itself. The built-in policies always are
    stores_hits = True  # whether admit="always" offers it the requests that hit
    residents_seen = 1  # how many of the nearest it needs in `request.residents`, if more than K; or ALL
    ghosts_seen = 0
    history = 0  # how many of the latest requests are kept for it as sketches, the one at hand included
    past_seen = 0  # how many of the nearest among those it needs in `request.past_ages`
    reads_surprisal = False
    clairvoyant = False
    reads_covers = False  # whether a clairvoyant one reads `future.covers`, which takes much memory
    exact = False  # only identical text hits
    unbounded = False  # has room for every request, whatever capacity was asked for

    def __init__(self, setting: Setting, ghosts: int = 0) -> None:
        self.cache = Slots(setting.capacity, ghosts)
        self.distance = float(np.float32(setting.distance))  # as precise as the distances it is compared with
        self.radius = self.distance  # how far it sees; may be widened

    def on_lookup(self, request: Request) -> None:
        """Every request, hit or miss, before anything is stored for it."""
        for rank in range(request.matches):
            self.on_hit(request, request.residents.slots[rank], request.residents.distances[rank])

    def on_hit(self, request: Request, slot: int, distance: float) -> None:
        """The resident in `slot` served the request, or was among the K nearest in range."""

    def on_offer(self, request: Request) -> None:
        """The request's answer is at hand, and may be stored."""
        if not self.admits(request):
            return
        if self.cache.full():
            self.remove(self.choose_victim(request))
        self.on_store(request, self.cache.store())

    def admits(self, request: Request) -> bool:
        return True

    def choose_victim(self, request: Request) -> int:
        raise SemcacheError("This policy has no choose_victim. Define one that returns a resident's slot.")

    def on_store(self, request: Request, slot: int) -> None:
        """The request now lives in `slot`."""

    def on_remove(self, slot: int) -> None:
        """The resident in `slot` has gone: evicted, expired or invalidated."""

    def remove(self, slot: int) -> None:
        """Drop a resident. The cache calls this too, for entries that the policy did not choose."""
        self.cache.evict(slot)
        self.on_remove(slot)


class RankedPolicy(Policy):
    """Evicts the resident with the lowest key in `ranks`; among equals, the one stored first."""

    def __init__(self, setting: Setting, ghosts: int = 0) -> None:
        super().__init__(setting, ghosts)
        self.ranks = Heap(self.cache.count)

    def key_when_stored(self, request: Request) -> float:
        return 0.0

    def choose_victim(self, request: Request) -> int:
        return self.ranks.lowest()

    def on_store(self, request: Request, slot: int) -> None:
        self.ranks.push(slot, self.key_when_stored(request), 0.0)

    def on_remove(self, slot: int) -> None:
        self.ranks.remove(slot)


def offers_hits(policy: Policy, admit: str) -> bool:
    return checked_admit(admit) == "always" and policy.stores_hits


def checked_admit(admit: str) -> str:
    if admit not in ("miss", "always"):
        raise SemcacheError(
            f"admit must be 'miss' (a deployed cache) or 'always' (the paper), not {admit!r}."
        )
    return admit
