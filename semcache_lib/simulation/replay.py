"""The replay: a walk over neighbour lists that tells a policy about each request in turn.

These classes run as they are for a reader's plain policy, and through a Mirror for a compiled one.
"""

import numpy as np

from ..neighbours.floors import shortlist
from ..policies.base import Policy
from ..policies.queues import NONE, Queues
from ..policies.request import Nearby
from ..policies.slots import FREE, GHOST, RESIDENT, Slots
from .events import LOOKUP, OFFER, REMOVAL, Events
from .expiry import Expiry


class Outcomes:
    """What happened to each request. NONE stands for nothing or never."""

    def __init__(self, requests: int) -> None:
        self.served_by = np.full(requests, NONE, np.int32)
        self.distance = np.full(requests, np.nan, np.float32)
        self.matches = np.zeros(requests, np.int32)
        self.stored = np.zeros(requests, np.bool_)
        self.evicted_by = np.full(requests, NONE, np.int32)  # the request at which its entry left
        self.expired = np.zeros(requests, np.bool_)  # whether it left because its time was up


class Occupants:
    """Which points are in a policy's slots. It follows the policy's changes, as a live index would."""

    def __init__(self, cache: Slots, point_ids: np.ndarray, outcomes: Outcomes, expiry: Expiry) -> None:
        self.cache, self.point_ids, self.outcomes, self.expiry = cache, point_ids, outcomes, expiry
        self.point_count = int(point_ids.max()) + 1
        self.at_point = Queues(2 * self.point_count, cache.count)  # residents' queues, then ghosts'
        self.request_in = np.zeros(cache.count, np.int32)
        self.listed = np.zeros(cache.count, np.int32)
        self.listed_distances = np.zeros(cache.count, np.float32)

    def follow(self, index: int) -> None:
        """Apply the changes that the policy made for request `index`."""
        for change in range(self.cache.change_count):
            slot, state = self.cache.changes[change, 0], self.cache.changes[change, 1]
            queue = self.at_point.queue_of[slot]
            if queue == NONE:
                self.request_in[slot] = index
            elif queue < self.point_count:
                self.outcomes.evicted_by[self.request_in[slot]] = index
                self.expiry.queue.remove(slot)
            if state == RESIDENT:
                self.outcomes.stored[index] = True
                if self.expiry.enabled:
                    self.expiry.renew(slot)
            if state == FREE:
                self.at_point.remove(slot)
            else:
                self.at_point.append(state * self.point_count + self.point_ids[self.request_in[slot]], slot)
        self.cache.change_count = 0

    def gather(
        self,
        near: Nearby,
        state: int,
        index: int,
        points: np.ndarray,
        distances: np.ndarray,
        radius: float,
        vectors: np.ndarray | None,
    ) -> None:
        """Fill `near` with the slots in a state that hold any of these points, for request `index`."""
        first, since, limit = self.at_point.first[state * self.point_count :], self.cache.since, near.limit
        if vectors is not None:
            listed, measured, point = self.listed, self.listed_distances, self.point_ids[index]
            count = shortlist(vectors, point, points, distances, first, radius, limit, listed, measured)
            points, distances = listed[:count], measured[:count]
        size = 0
        for edge in range(len(points)):
            distance = distances[edge]
            if distance >= radius:
                break
            slot, taken = first[points[edge]], 0
            while slot != NONE and taken < limit:
                place = size
                while (
                    place
                    and near.distances[place - 1] == distance
                    and since[near.slots[place - 1]] > since[slot]
                ):
                    near.slots[place] = near.slots[place - 1]
                    place -= 1
                near.slots[place], near.distances[size] = slot, distance
                slot, taken, size = self.at_point.after[slot], taken + 1, size + 1
                if size == limit:  # from here on, only an older entry at this very distance matters
                    radius = np.nextafter(np.float32(distance), np.float32(np.inf))
        near.size = min(size, limit)

    def tracked_points(self) -> np.ndarray:
        return self.point_ids[self.request_in[self.cache.state != FREE]]


class Replay:
    def __init__(
        self,
        policy: Policy,
        point_ids: np.ndarray,
        surprisals: np.ndarray,
        costs: np.ndarray,
        expiry: Expiry,
        offer_hits: bool,
        batch_size: int,
        k: int,
        block: int,
    ) -> None:
        events = Events(policy, k)
        # The slots come first, so that they are not mirrored as a part of a reader's policy.
        self.cache, self.request, self.tell = policy.cache, events.request, events.tell
        self.distance, self.radius = policy.distance, float(np.float32(policy.radius))
        self.surprisals, self.costs, self.expiry = surprisals, costs, expiry
        self.offer_hits, self.batch_size, self.k = offer_hits, batch_size, k
        self.outcomes = Outcomes(len(point_ids))
        self.occupants = Occupants(policy.cache, point_ids, self.outcomes, expiry)
        self.past_ages = np.zeros((block, policy.past_seen), np.int64)  # filled before each block
        self.past_distances = np.zeros((block, policy.past_seen), np.float32)

    def advance(
        self,
        first: int,
        row_ids: np.ndarray,
        starts: np.ndarray,
        points: np.ndarray,
        distances: np.ndarray,
        vectors: np.ndarray | None = None,
    ) -> None:
        """Replay whole batches from request `first`. `row_ids` gives each request's row of neighbours.

        With `vectors`, every row has all the `points`, in no order, and its `distances` are only floors.
        """
        described = NONE  # the request whose neighbours are in `self.request`, while they are current
        for batch in range(0, len(row_ids), self.batch_size):
            size = min(self.batch_size, len(row_ids) - batch)
            if self.expiry.enabled:
                self.expire(first + batch, size)
            for step in range(2 * size):  # all of a batch's lookups, then all of its offers
                looking_up = step < size
                offset = batch + (step if looking_up else step - size)
                index = first + offset
                if not (looking_up or self.offer_hits or self.outcomes.matches[index] == 0):
                    continue
                if described != index:
                    start, stop = starts[row_ids[offset]], starts[row_ids[offset] + 1]
                    near = points[start:stop] if vectors is None else points
                    self.describe(index, near, distances[start:stop], vectors)
                    described = index
                if looking_up:
                    self.look_up(index)
                else:
                    self.offer(index)
                if self.cache.change_count:
                    self.occupants.follow(index)
                    described = NONE

    def expire(self, index: int, batch_size: int) -> None:
        """Remove what is stale by the time that the whole batch has arrived."""
        self.expiry.now = self.expiry.times[index + batch_size - 1]
        while True:
            slot = self.expiry.stale()
            if slot == NONE:
                break
            self.outcomes.expired[self.occupants.request_in[slot]] = True
            self.tell(REMOVAL, slot)
            self.occupants.follow(index)

    def describe(
        self, index: int, points: np.ndarray, distances: np.ndarray, vectors: np.ndarray | None
    ) -> None:
        request = self.request
        request.index, request.surprisal, request.cost = index, self.surprisals[index], self.costs[index]
        self.occupants.gather(request.residents, RESIDENT, index, points, distances, self.radius, vectors)
        if request.ghosts.limit:
            self.occupants.gather(request.ghosts, GHOST, index, points, distances, self.radius, vectors)
        if len(request.past_ages):
            row = index % len(self.past_ages)
            for rank in range(len(request.past_ages)):
                request.past_ages[rank] = self.past_ages[row, rank]
                request.past_distances[rank] = self.past_distances[row, rank]

    def look_up(self, index: int) -> None:
        request = self.request
        request.time = index
        request.judge(self.distance, self.k)
        if request.hit:
            self.outcomes.matches[index] = request.matches
            self.outcomes.served_by[index] = self.occupants.request_in[request.residents.slots[0]]
            self.outcomes.distance[index] = request.residents.distances[0]
            if self.expiry.sliding:
                self.expiry.renew(request.residents.slots[0])
        self.tell(LOOKUP, NONE)

    def offer(self, index: int) -> None:
        self.request.matches = self.outcomes.matches[index]
        self.request.hit = self.request.matches > 0
        self.tell(OFFER, NONE)
