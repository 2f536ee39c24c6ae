"""SphereLFU: LFU in which every resident in range shares the credit for a request."""

import math

import numpy as np

from ..errors import SemcacheError, whole_number
from .base import ALL, RankedPolicy, Setting
from .request import Request

_LARGEST_UNIT = 1e100


class SphereLFU(RankedPolicy):
    """Each resident in range gains a share of one unit, in proportion to (count + alpha) exp(-kappa d² / 2).

    `kappa` is 2 / D² unless given. Counts are multiplied by `gamma` before each request, and halved at
    every `halve_every`-th hit. At most `neighbours` residents share.
    """

    stores_hits = False

    def __init__(
        self,
        setting: Setting,
        kappa: float | None = None,
        alpha: float = 0.001,
        gamma: float = 1.0,
        neighbours: int = ALL,
        halve_every: int = 0,
    ) -> None:
        super().__init__(setting)
        self.kappa = float(2 / setting.distance**2 if kappa is None else kappa)
        self.alpha, self.gamma = float(alpha), float(gamma)
        if not (
            0 <= self.kappa < math.inf and 0 < self.alpha < math.inf and 1 / _LARGEST_UNIT < self.gamma <= 1
        ):
            raise SemcacheError("SphereLFU needs kappa >= 0, alpha > 0 and 0 < gamma <= 1.")
        self.residents_seen = min(whole_number("neighbours", neighbours), ALL)
        self.halve_every = whole_number("halve_every", halve_every, least=0)
        self.hits = 0
        self.unit = 1.0  # the key of a count of one: growing it decays every count at once
        self.weights = np.zeros(self.cache.count)

    def key_when_stored(self, request: Request) -> float:
        return self.unit

    def on_lookup(self, request: Request) -> None:
        self.unit /= self.gamma
        if self.unit > _LARGEST_UNIT:
            self.ranks.scale(1 / self.unit)
            self.unit = 1.0
        if request.hit:
            self.share_one_unit(request)
            self.hits += 1
            if self.halve_every and self.hits % self.halve_every == 0:
                self.ranks.scale(0.5)

    def share_one_unit(self, request: Request) -> None:
        near = request.residents
        sharers = min(near.size, self.residents_seen)
        total = 0.0
        for rank in range(sharers):
            count = self.ranks.keys[near.slots[rank]] / self.unit
            excess = near.distances[rank] ** 2 - near.distances[0] ** 2  # so that exp cannot vanish for all
            self.weights[rank] = (count + self.alpha) * math.exp(-self.kappa * excess / 2)
            total += self.weights[rank]
        for rank in range(sharers):
            self.ranks.add(near.slots[rank], self.unit * self.weights[rank] / total)


class ArtifactSphereLFU(SphereLFU):
    """The form that drew the paper's figures: kappa = 2 ln(10) / D², halving at every capacity-th hit."""

    def __init__(
        self,
        setting: Setting,
        kappa: float | None = None,
        alpha: float = 0.001,
        gamma: float = 1.0,
        neighbours: int = ALL,
    ) -> None:
        kappa = 2 * math.log(10) / setting.distance**2 if kappa is None else kappa
        super().__init__(setting, kappa, alpha, gamma, neighbours, halve_every=setting.capacity)
