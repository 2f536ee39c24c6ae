"""What a policy holds after each request of a small trace, read from the engine as it runs."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..errors import SemcacheError
from ..policies.base import Policy, RankedPolicy
from ..policies.clairvoyant import SPENT
from ..policies.cluster import ClusterPolicy
from ..policies.heap import Heap
from ..policies.queues import NONE, Queues
from ..policies.registry import POLICIES, PolicyLike
from ..policies.registry import policy as choose_policy
from ..policies.request import Request
from ..policies.slots import FREE, GHOST, RESIDENT
from ..simulation.run import Run
from ..simulation.simulate import checked_trace, simulate
from ..workloads.trace import Trace

MOST_REQUESTS = 200


class Entry(NamedTuple):
    request: int  # the one that brought it
    key: str


class Step(NamedTuple):
    """A request, and the cache after it. Entries are lowest key first, or in the order of their queues."""

    served_by: int | None
    evicted: list[int]
    residents: list[Entry]
    ghosts: list[Entry]


class Recording(NamedTuple):
    run: Run
    key_name: str  # what the entries' keys mean; empty where they have none
    steps: list[Step]


def record(trace: Trace, policy: PolicyLike, **settings: Any) -> Recording:
    """`simulate` with these settings, keeping the policy's state after every request."""
    if len(checked_trace(trace)) > MOST_REQUESTS:
        raise SemcacheError(f"At most {MOST_REQUESTS} requests can be drawn. Pass trace[:{MOST_REQUESTS}].")
    choice = choose_policy(policy)
    owners: dict[int, int] = {}  # the request in each slot that is taken
    held: dict[int, list[list[Entry]]] = {}

    def watched(event: str) -> Any:
        def method(self: Policy, request: Request) -> None:
            getattr(choice.kind, event)(self, request)
            for slot, state in self.cache.changes[: self.cache.change_count].tolist():
                owners.pop(slot) if state == FREE else owners.setdefault(slot, int(request.index))
            held[request.index] = [
                [Entry(owners[slot], _key(self, slot)) for slot in _in_order(self, state)]
                for state in (RESIDENT, GHOST)
            ]

        return method

    # A class from outside the library runs uncompiled, so it can be watched.
    members = {"__module__": "watched", **{event: watched(event) for event in ("on_lookup", "on_offer")}}
    run = simulate(trace, replace(choice, kind=type(choice.name, (choice.kind,), members)), **settings)
    evicted_by = run.outcomes.evicted_by
    steps = [
        Step(None if server == NONE else server, np.flatnonzero(evicted_by == time).tolist(), *held[time])
        for time, server in enumerate(run.outcomes.served_by.tolist())
    ]
    return Recording(run, _reading(run.policy)[0], steps)


def _in_order(policy: Policy, state: int) -> list[int]:
    """Slots by the policy's heap, then by its queues, then by age."""
    order: list[int] = []
    if isinstance(ranks := deepcopy(getattr(policy, "ranks", None)), Heap):
        while ranks.size:
            order.append(ranks.lowest())
            ranks.remove(order[-1])
    if isinstance(policy, ClusterPolicy):
        order += [slot for cluster in order for slot in _queued(policy.members, cluster)]
    for queues in vars(policy).values():
        if isinstance(queues, Queues) and len(queues.after) == policy.cache.count:
            order += [slot for queue in range(len(queues.first)) for slot in _queued(queues, queue)]
    order += np.argsort(policy.cache.since).tolist()
    return [slot for slot in dict.fromkeys(map(int, order)) if policy.cache.state[slot] == state]


def _queued(queues: Queues, queue: int) -> list[int]:
    slots = [queues.first[queue]]
    while slots[-1] != NONE:
        slots.append(queues.after[slots[-1]])
    return slots[:-1]


def _rank(policy: Any, slot: int) -> float:
    return policy.ranks.keys[slot]


def _relative_rank(policy: Any, slot: int) -> float:
    highest = policy.ranks.keys[policy.cache.state == RESIDENT].max()
    return round(max(_rank(policy, slot), 0) / max(highest, 1), 2)


def _cluster_rank(policy: Any, slot: int) -> float:
    return _rank(policy, slot if policy.cache.state[slot] == GHOST else policy.members.queue_of[slot])


def _next_use(policy: Any, slot: int) -> float | str:
    return "\N{INFINITY}" if -_rank(policy, slot) == policy.never else -_rank(policy, slot)


def _s3fifo_place(policy: Any, slot: int) -> str:
    queue = ("small", "main", "")[policy.queues.queue_of[slot]]
    return queue and f"{queue} {policy.hits[slot]}"


def _tinylfu_place(policy: Any, slot: int) -> str:
    queue = {0: "window ", 1: "probation ", 2: "protected "}.get(policy.queues.queue_of[slot], "")
    return f"{queue}{policy.counts[slot]}"


# What a policy's key means, and how to read it. A class that is not listed reads as its nearest ancestor.
_READINGS: dict[str, tuple[str, Any]] = {
    "SIEVE": ("mark", lambda policy, slot: "hit" if policy.visited[slot] else "-"),
    "LRU": ("time of last use", _rank),
    "LRU-K": ("time of K-th latest use", lambda policy, slot: "-" if (at := _rank(policy, slot)) < 0 else at),
    "ARC": ("list", lambda policy, slot: ("T1", "T2", "B1", "B2")[policy.lists.queue_of[slot]]),
    "LFU": ("hits", _rank),
    "LFUDA": ("age plus uses", _rank),
    "DistanceLFU": ("weighted hits", _rank),
    "SphereLFU": ("count", lambda policy, slot: _rank(policy, slot) / policy.unit),
    "ClusterLFU": ("its cluster's hits", _cluster_rank),
    "ClusterLRU": ("time of its cluster's last use", _cluster_rank),
    "Surprisal": ("surprisal in bits", lambda policy, slot: round(-_rank(policy, slot))),
    "CRVB": ("time of its clique's next request", _next_use),
    "RGRVB": ("time of next cover", _next_use),
    "FGRVB": (
        "requests it alone covers",
        lambda policy, slot: "-" if (n := _rank(policy, slot)) == SPENT else n,
    ),
    "DiscountedCover": ("worth, as a share of the highest", _relative_rank),
    "S3-FIFO": ("queue and hits", _s3fifo_place),
    "W-TinyLFU": ("queue and count", _tinylfu_place),
}


def _reading(policy: Policy) -> tuple[str, Any]:
    ranked = isinstance(getattr(policy, "ranks", None), Heap)
    unlisted = ("the lowest is evicted", _rank) if ranked else ("", lambda policy, slot: "")
    listed = {POLICIES[name]: reading for name, reading in _READINGS.items()}
    return next((listed[kind] for kind in type(policy).__mro__ if kind in listed), unlisted)


def _key(policy: Policy, slot: int) -> str:
    if isinstance(policy, RankedPolicy) and policy.cache.state[slot] == GHOST:
        return ""  # it ranks only residents
    value = _reading(policy)[1](policy, slot)
    return value if isinstance(value, str) else f"{value:z.3g}"
