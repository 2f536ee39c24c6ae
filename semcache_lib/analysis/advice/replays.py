"""The runs behind a piece of advice: each is made once, and only its hits are kept."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...machine import parallel_map
from ...neighbours.graph import graph_of
from ...neighbours.pairs import estimate_pairs
from ...simulation.simulate import simulate
from ...units import cosine_of, distance_of
from ...workloads.trace import Trace
from ..closeness import graph_fits, too_dense

THRESHOLDS = 60
LOOSEST_DISTANCE = 0.9
_LEAST_REACH = 0.2
_MOST_PAIRS = 50_000_000  # in the graph
_MOST_COMPARISONS = 200_000_000  # in each scan
_SHARE_OF_TYPICAL = 0.8  # of the distance between two queries drawn at random
_RANDOM_PAIRS = 2_000


class Setup(NamedTuple):
    """One cache. With no cosine only identical text hits, and with no capacity nothing is evicted."""

    cosine: float | None
    policy: str = "LRU"
    capacity: int | None = None
    ttl: float | None = None
    sliding: bool = False


class Hits(NamedTuple):
    """One item for each hit, in order of arrival."""

    rows: np.ndarray
    served_by: np.ndarray
    distances: np.ndarray
    semantic: np.ndarray  # whether its text differs from its entry's

    def where(self, kept: np.ndarray | slice) -> "Hits":
        return Hits(*(column[kept] for column in self))

    def during(self, period: range) -> "Hits":
        return self.where(slice(*np.searchsorted(self.rows, [period.start, period.stop])))

    def inexact(self) -> "Hits":
        return self.where(self.semantic)


class Replays:
    """A trace, split in half, and the thresholds worth trying on it."""

    notes: tuple[str, ...] = ()  # of any thresholds that `cosines` left out

    def __init__(self, trace: Trace, ttl: float | None = None, sliding: bool = False) -> None:
        self.trace, self.ttl, self.sliding = trace, ttl, sliding
        self.whole = range(len(trace))
        self.earlier, self.later = self.whole[: len(trace) // 2], self.whole[len(trace) // 2 :]
        self._made: dict[Setup, tuple[Hits, int]] = {}

    def unlimited(self, cosine: float | None) -> Setup:
        return Setup(cosine, "Exact" if cosine is None else "LRU", None, self.ttl, self.sliding)

    def hits(self, setup: Setup) -> Hits:
        self.prepare([setup])
        return self._made[setup][0]

    def hit_rate(self, setup: Setup) -> float:
        """On the later half."""
        return len(self.hits(setup).during(self.later).rows) / len(self.later)

    def each_threshold(self, cosines: Sequence[float]) -> list[Hits]:
        """The hits of a cache with no limit on its size."""
        setups = [self.unlimited(cosine) for cosine in cosines]
        self.prepare(setups)
        return [self.hits(setup) for setup in setups]

    def most_entries(self, setup: Setup) -> int:
        self.prepare([setup])
        return self._made[setup][1]

    def prepare(self, setups: Sequence[Setup]) -> None:
        """Make these runs on every core."""
        missing = [setup for setup in dict.fromkeys(setups) if setup not in self._made]
        self._made.update(zip(missing, parallel_map(self._run, missing, "Replaying", "runs"), strict=True))

    @cached_property
    def query_ids(self) -> np.ndarray:
        """Equal for equal texts, in whatever scope."""
        text = self.trace.requests.get("text")
        return self.trace.point_ids if text is None else pd.factorize(text)[0]

    @cached_property
    def cosines(self) -> list[float]:
        """Strictest first, and rounded, so that the setting to paste is the very one that was tried.

        Models spread their vectors differently, so the range stops short of where unrelated queries lie.
        """
        points = self.trace.points
        one, other = np.random.default_rng(0).integers(len(points), size=(2, _RANDOM_PAIRS))
        typical = float(np.median(np.linalg.norm(points.vectors[one] - points.vectors[other], axis=1)))
        reach = float(np.clip(_SHARE_OF_TYPICAL * typical, _LEAST_REACH, LOOSEST_DISTANCE))
        steps = np.linspace(0, reach, THRESHOLDS + 1)[1:].tolist()
        rounded = {math.ceil(1000 * cosine_of(step) - 1e-6) / 1000 for step in steps} - {1}
        return self._affordable(sorted(rounded, reverse=True))

    def _affordable(self, cosines: list[float]) -> list[float]:
        """Those strict enough for a graph, and those loose enough for short scans, whatever the machine."""
        trace = self.trace

        def too_many_pairs(cosine: float) -> bool:
            return estimate_pairs(trace.points, distance_of(cosine)) > _MOST_PAIRS

        strict = cosines[: bisect_left(cosines, True, key=too_many_pairs)]
        if strict and graph_fits(trace, distance_of(strict[-1])):
            graph_of(trace.points, distance_of(strict[-1]))  # one graph serves them all
        elif strict and not self._scans_are_short(strict[0]):
            raise too_dense(trace, distance_of(strict[-1]), "advice")
        loose = cosines[bisect_left(cosines, True, len(strict), key=self._scans_are_short) :]
        if not strict + loose:
            raise too_dense(trace, distance_of(cosines[-1]), "advice")
        if skipped := cosines[len(strict) : len(cosines) - len(loose)]:
            self.notes = (
                f"Cosines from {skipped[0]} to {skipped[-1]} were not tried, as too many requests lie that "
                "close together. A shorter --limit would try them.",
            )
        return strict + loose

    def _scans_are_short(self, cosine: float) -> bool:
        """A scan compares each request with every entry, so near-copies will do if few of them are stored."""
        room = 1 + _MOST_COMPARISONS // len(self.trace)
        return self.most_entries(self.unlimited(cosine)._replace(capacity=room)) < room

    def _run(self, setup: Setup) -> tuple[Hits, int]:
        trace = self.trace
        run = simulate(
            trace,
            setup.policy,
            capacity=setup.capacity or len(trace),
            cosine=0.999 if setup.cosine is None else setup.cosine,  # Exact reads no threshold
            ttl=setup.ttl,
            sliding=setup.sliding,
        )
        outcomes, rows = run.outcomes, np.flatnonzero(run.hit).astype(np.int32)
        served_by = outcomes.served_by[rows]
        semantic = trace.exact_ids[rows] != trace.exact_ids[served_by]
        departures = np.bincount(outcomes.evicted_by[outcomes.evicted_by >= 0], minlength=len(trace))
        most_entries = int(np.cumsum(outcomes.stored - departures).max())
        return Hits(rows, served_by, outcomes.distance[rows], semantic), most_entries
