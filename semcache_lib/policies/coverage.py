"""Coverage: FGRVB on the past. Evicts the entry that adds least to the cover of remembered requests."""

import math

import numpy as np

from ..errors import SemcacheError, whole_number
from .base import RankedPolicy, Setting
from .demand import SURE, Demand
from .forecast import Forecast
from .request import Request
from .slots import RESIDENT

_OWN_CHANCE = 0.1  # a request is weak evidence for the entry that it made: most are never repeated
_SURVEYED = 8  # slots scored afresh at each request, since scores age
_REGRETS = 5  # with no entry's first hit between them; learning from every one costs hits on real traffic
_MOST_NOTES = 2**30  # links are 32-bit


class Coverage(RankedPolicy):
    """Evicts the entry least likely to serve a request that no other would, judging by recent requests.

    It remembers `history` x capacity of them, whose weights halve in `half_life` x capacity requests.
    A resident's chance of serving a request like a remembered one falls from 1 to 0 as their distance goes
    from (1 - softness) D to (1 + softness) D. A request absorbs those within `merge` x D. With `overlap`,
    a resident earns nothing for what another would serve. If `adaptive`, the policy learns from its hits
    how much an entry's idle time matters beside what it has earned.
    """

    residents_seen = 2
    past_seen = 24

    def __init__(
        self,
        setting: Setting,
        history: int = 12,
        half_life: float = 40.0,
        softness: float = 0.15,
        merge: float = 0.6,
        overlap: bool = True,
        adaptive: bool = True,
    ) -> None:
        super().__init__(setting)
        self.history = max(1, whole_number("history", history, least=0) * setting.capacity)
        if not (half_life >= 1 and 0 <= softness <= 1 and 0 <= merge <= 1 and {overlap, adaptive} <= {0, 1}):
            raise SemcacheError(
                "Coverage needs half_life >= 1, softness and merge from 0 to 1, "
                "and True or False for overlap and adaptive."
            )
        if self.history >= _MOST_NOTES:
            raise SemcacheError(f"Coverage cannot remember {self.history:,} requests. Use a shorter history.")
        self.radius = float(np.float32(self.distance * (1 + softness)))
        self.ramp = 2 * (self.radius - self.distance)
        self.merge_within = float(merge * self.distance)
        self.decay_rate = math.log(2) / (half_life * setting.capacity)
        self.demand = Demand(self.cache.count, self.history, overlap)
        self.adaptive = bool(adaptive)
        self.forecast = Forecast(setting.capacity)
        self.used_at = np.zeros(self.cache.count, np.int64)
        self.needed = np.zeros(self.cache.count, np.bool_)  # whether it has been a request's only answer
        self.untried = np.zeros(self.cache.count, np.bool_)  # whether it has had no hit
        self.hand = self.regrets = self.last_stored = 0

    def on_lookup(self, request: Request) -> None:
        self.survey(request.time)
        near = request.residents
        if request.hit:
            slot = near.slots[0]
            if near.size == 1 or near.distances[1] >= self.distance:
                if self.adaptive and self.cache.full():
                    self.forecast.learn(self.score(slot, request.time))
                self.needed[slot] = True
            self.used_at[slot] = request.time
            self.demand.changed.append(0, slot)
            if self.untried[slot]:
                self.untried[slot], self.regrets = False, 0
        elif self.adaptive and self.cache.full():
            self.regret(request)
        self.demand.decay(self.decay_rate)
        self.take_note(request)

    def choose_victim(self, request: Request) -> int:
        changed = self.demand.changed
        while changed.sizes[0]:
            slot = changed.first[0]
            changed.remove(slot)
            self.ranks.set(slot, self.score(slot, request.time))
        return self.ranks.lowest()

    def on_store(self, request: Request, slot: int) -> None:
        remembered = self.history - (request.time - request.index)  # ages; fewer if the offer had to wait
        own = request.index % self.history
        if remembered > 0 and self.demand.weights[own] > 0:
            own_share = min(1.0, self.demand.unit / np.float64(self.demand.weights[own]))
            self.demand.cover(own, slot, int(SURE * (1 - (1 - _OWN_CHANCE) * own_share)))
        for rank in range(self.past_seen):
            age = request.past_ages[rank]
            if age == 0:
                break
            if age < remembered:
                chance = self.chance(request.past_distances[rank])
                self.demand.cover((request.index - age) % self.history, slot, chance)
        self.used_at[slot], self.needed[slot] = request.time, not request.hit
        self.untried[slot], self.last_stored = True, request.index
        self.ranks.push(slot, self.score(slot, request.time), 0.0)

    def on_remove(self, slot: int) -> None:
        self.ranks.remove(slot)
        self.demand.release(slot)

    def score(self, slot: int, time: int) -> float:
        worth = max(self.demand.worth[slot], 0.0) / self.demand.unit
        return self.forecast.score(worth, self.needed[slot], time - self.used_at[slot])

    def survey(self, time: int) -> None:
        for _ in range(_SURVEYED):
            self.hand = self.hand + 1 if self.hand + 1 < self.cache.count else 0
            if self.cache.state[self.hand] == RESIDENT:
                self.ranks.set(self.hand, self.score(self.hand, time))
                self.forecast.survey()

    def regret(self, request: Request) -> None:
        """Learn from quick repeats that missed. A cache full of spent entries has no hits to learn from."""
        age = request.past_ages[0]
        youngest = max(1, request.index - self.last_stored)  # a later one still awaits its answer
        if youngest <= age < self.cache.capacity and request.past_distances[0] <= self.merge_within:
            self.regrets += 1
            if self.regrets >= _REGRETS:
                self.forecast.learn(self.forecast.score(_OWN_CHANCE, True, age))

    def take_note(self, request: Request) -> None:
        note, weight = request.index % self.history, self.demand.unit
        for rank in range(self.past_seen):
            age = request.past_ages[rank]
            if age == 0 or request.past_distances[rank] > self.merge_within:
                break
            weight += self.demand.withdraw((request.index - age) % self.history)
        self.demand.overwrite(note, weight)
        near = request.residents
        for rank in range(min(near.size, self.residents_seen)):
            self.demand.cover(note, near.slots[rank], self.chance(near.distances[rank]))

    def chance(self, distance: float) -> int:
        depth = self.radius - distance
        return SURE if depth >= self.ramp else int(SURE * depth / self.ramp)
