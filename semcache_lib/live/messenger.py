"""Tells a policy about live requests, with one call into compiled code for each event."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..policies.base import Policy
from ..policies.queues import NONE
from ..simulation.events import LOOKUP, OFFER, REMOVAL, Events
from ..simulation.fingerprint import is_builtin
from ..simulation.mirror import Mirror

Description = tuple[int, float, float, int, int, int]  # index, surprisal, cost, K, residents and ghosts near


class Messenger:
    """The caller fills the arrays of `request`. Each event returns the number of changes to follow."""

    def __init__(self, policy: Policy) -> None:
        events = Events(policy, 1)
        self.tell, self.request, self.cache = events.tell, events.request, policy.cache
        self.distance, self.residents_seen = policy.distance, policy.residents_seen

    def look_up(self, description: Description) -> tuple[int, int]:
        """Also returns how many residents matched."""
        self.describe(description)
        self.request.time = self.request.index
        self.request.judge(self.distance, description[3])
        matches = self.request.matches
        return self.send(LOOKUP, NONE), matches

    def offer(self, description: Description, matches: int) -> int:
        self.describe(description)
        self.request.matches, self.request.hit = matches, matches > 0
        return self.send(OFFER, NONE)

    def remove(self, slot: int) -> int:
        return self.send(REMOVAL, slot)

    def describe(self, description: Description) -> None:
        request, near = self.request, self.request.residents
        request.index, request.surprisal, request.cost, k, near.size, request.ghosts.size = description
        near.limit = min(max(k, self.residents_seen), self.cache.count)

    def send(self, event: int, slot: int) -> int:
        self.cache.change_count = 0
        self.tell(event, slot)
        return self.cache.change_count


def event_calls(messenger: Messenger, policy: Policy) -> list[Callable[..., Any]]:
    """`look_up`, `offer` and `remove`: compiled for the library's policies, plain Python for a reader's."""
    mirror = Mirror(messenger) if is_builtin(type(policy)) else None
    names = ("look_up", "offer", "remove")
    return [partial(mirror.call, name) if mirror else getattr(messenger, name) for name in names]
