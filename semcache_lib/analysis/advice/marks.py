"""Evidence from marks: hit pairs, sampled in bands of distance, that a person or a judge has read.

Each band ends at a threshold. A cache's rate is that of each band, weighted by its share of the cache's hits.
"""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...errors import SemcacheError
from ...machine import progress
from ...units import cosine_of, distance_of
from .rates import Rate, clustered_rate, pairs_needed
from .replays import Hits, Replays

Judge = Callable[[str, str, str | None], bool]

_BANDS = 4
_BAND_RATIO = 0.55  # of the hits of the next looser band's threshold
_FEWEST_IN_A_BAND = 30
_SHARE_OF_REACH = 7 / 9  # distance 0.7 for the default model: marks beyond it would be wasted
_MARGIN = 0.9  # of the budget, since a smaller cache weights the bands a little differently
_JUDGE_FACTOR = 3  # a judge does not tire, so it reads enough for a few errors not to settle the matter


class Band(NamedTuple):
    """Its hits in a random order. The sample is always the start of that order, however long."""

    hits: Hits
    pair_of: np.ndarray  # each hit's pair, numbered in order of first appearance
    names: list[str]  # of the pairs

    def draws(self, pairs: int) -> int:
        """How many hits come before the first that is not among the first `pairs` pairs."""
        return int(np.searchsorted(np.maximum.accumulate(self.pair_of), pairs))


class Marks:
    source = "marks"
    held_out = False
    notes: tuple[str, ...] = ()
    neighbours = 0

    def __init__(self, replays: Replays) -> None:
        if replays.trace.texts is None:
            raise SemcacheError(
                "Marking needs the queries' text, and this trace has none. Name a text column."
            )
        self._replays, self._texts, self.chosen_on = replays, replays.trace.texts, replays.whole
        responses = replays.trace.requests.get("response", [None] * len(self._texts))
        self._responses = [text if isinstance(text, str) and text else None for text in responses]
        self.cosines = _band_thresholds(replays)
        self._edges = np.array([distance_of(cosine) for cosine in self.cosines], np.float32)
        self._runs = replays.each_threshold(self.cosines)
        self._bands = [self._band(index) for index in range(len(self.cosines))]
        self.right: dict[str, bool] = {}  # by pair

    def sample(self, budget: float, pairs: int | None = None) -> pd.DataFrame:
        """The pairs to mark, nearest band first: `pairs` a band, or enough to pass if all are right."""
        sizes = self._sizes(budget) if pairs is None else [pairs] * len(self._bands)
        rows = []
        for cosine, band, size, read in zip(self.cosines, self._bands, sizes, self._read(), strict=True):
            first = np.unique(band.pair_of, return_index=True)[1][: max(size, read)]
            for name, row, entry, distance, _ in zip(band.names, *band.hits.where(first), strict=False):
                texts = self._texts[row], self._texts[entry], self._responses[entry]
                its_cosine = round(cosine_of(float(distance)), 3)
                rows.append((name, self.right.get(name), *texts, its_cosine, cosine))
        columns = ["pair", "correct", "query", "cached_query", "cached_response", "cosine", "band"]
        return pd.DataFrame(rows, columns=columns, dtype=object)

    def longer_sample(self, budget: float) -> int:
        """Pairs a band, for when those marked so far settle nothing."""
        return max(_JUDGE_FACTOR * pairs_needed(budget), 2 * max(self._read()))

    def accept(self, right: Mapping[str, bool]) -> None:
        known = {name for band in self._bands for name in band.names}
        if strangers := len(right.keys() - known):
            raise SemcacheError(
                f"{strangers:,} of the {len(right):,} marked pairs are not hits in this log. "
                "Give the log, model, columns, limit and TTL that the sheet was made with."
            )
        self.right = dict(right)
        errors = len(right) - sum(right.values())
        self.notes = (f"{len(right):,} pairs were marked, {errors:,} of them as wrong.",)
        if gaps := sum(self._read()) - len(right):
            self.notes += (
                f"{gaps:,} pairs above the last mark of their band are unmarked. "
                "That widens the bounds, so mark them too.",
            )

    def ask(self, judge: Judge, budget: float, pairs: int | None) -> None:
        sample, right = self.sample(budget, pairs or _JUDGE_FACTOR * pairs_needed(budget)), {}
        with progress("Judging", len(sample), "pairs") as bar:
            for pair in sample.itertuples():
                answer = judge(pair.query, pair.cached_query, pair.cached_response)
                if not isinstance(answer, bool | np.bool_):  # "no" would pass for true
                    raise SemcacheError(f"judge must return True or False, not a {type(answer).__name__}.")
                right[pair.pair] = bool(answer)
                bar.update()
        self.source = "judge"
        self.accept(right)

    def mistakes(self, hits: Hits) -> Hits:
        """Those in the sample, whichever cache made them."""
        drawn, verdicts, _ = self._drawn(self._read())
        return drawn.where(verdicts == 0)

    def rate(self, hits: Hits) -> Rate:
        """Over the hits whose text is not identical."""
        drawn, verdicts, bands = self._drawn(self._read())
        marked = ~np.isnan(verdicts)
        found = self._weighted(hits, drawn.where(marked), verdicts[marked] == 0, bands[marked])
        if marked.all():
            return found
        # People do not skip rows at random, so the bounds allow for either answer.
        best, worst = (self._weighted(hits, drawn, wrong, bands) for wrong in (verdicts == 0, verdicts != 1))
        high, ceiling = max(found.high, worst.high), max(found.ceiling, worst.ceiling)
        return found._replace(low=min(found.low, best.low), high=high, ceiling=ceiling)

    def rate_over_all(self, hits: Hits) -> float:
        """Exact repeats are taken to be right."""
        return self.rate(hits).rate * float(hits.semantic.mean()) if len(hits.rows) else math.nan

    def _band_of(self, hits: Hits) -> np.ndarray:
        return np.searchsorted(self._edges[:-1], hits.distances, side="right")

    def _band(self, index: int) -> Band:
        hits = self._runs[index].inexact()
        hits = hits.where(self._band_of(hits) == index)
        hits = hits.where(np.random.default_rng(0).random(len(self._texts))[hits.rows].argsort())
        pairs = zip(hits.rows.tolist(), hits.served_by.tolist(), strict=True)
        names = [_name(self._texts[row], self._texts[entry], self._responses[entry]) for row, entry in pairs]
        pair_of, distinct = pd.factorize(np.array(names, object))
        return Band(hits, pair_of, distinct.tolist())

    def _read(self) -> list[int]:
        """For each band, the pairs up to its last mark."""
        return [
            max((place for place, name in enumerate(band.names, 1) if name in self.right), default=0)
            for band in self._bands
        ]

    def _drawn(self, sizes: list[int]) -> tuple[Hits, np.ndarray, np.ndarray]:
        """The hits behind each band's first pairs, their marks (NaN for none) and their bands."""
        parts = []
        for index, (band, size) in enumerate(zip(self._bands, sizes, strict=False)):
            draws = band.draws(size)
            marks = np.array([self.right.get(name, np.nan) for name in band.names[:size]], float)
            parts.append((*band.hits.where(slice(draws)), marks[band.pair_of[:draws]], np.full(draws, index)))
        *hits, verdicts, bands = map(np.concatenate, zip(*parts, strict=True))
        return Hits(*hits), verdicts, bands

    def _weighted(self, hits: Hits, drawn: Hits, wrong: np.ndarray, bands: np.ndarray) -> Rate:
        served = np.bincount(self._band_of(hits.inexact()), minlength=len(self._bands))
        sampled = np.bincount(bands, minlength=len(self._bands))
        if served[sampled == 0].any():
            return Rate()
        used, ids = served[bands] > 0, self._replays.query_ids
        drawn, weights = drawn.where(used), (served[bands] / sampled[bands])[used]
        return clustered_rate(wrong[used], ids[drawn.rows], ids[drawn.served_by], weights, len(self.cosines))

    def _sizes(self, budget: float) -> list[int]:
        sizes: list[int] = []
        needed = pairs_needed(budget)
        step = max(1, needed // 20)
        for band, hits in zip(self._bands, self._runs, strict=True):
            for size in range(needed // 3, 2 * needed + step, step):
                drawn, _, bands = self._drawn([*sizes, size])
                flawless = self._weighted(hits, drawn, np.zeros(len(bands), bool), bands)
                if size >= len(band.names) or flawless.supports(_MARGIN * budget):
                    break
            sizes.append(size)
        return sizes


def _band_thresholds(replays: Replays) -> list[float]:
    """A few thresholds, strictest first, each with nearly twice the hits of the one before."""
    loosest = cosine_of(_SHARE_OF_REACH * distance_of(replays.cosines[-1]))
    cosines = [cosine for cosine in replays.cosines if cosine >= loosest] or replays.cosines[:1]
    counts = np.array([hits.semantic.sum() for hits in replays.each_threshold(cosines)])
    targets = [counts.max() * _BAND_RATIO**band for band in range(_BANDS)]
    targets = targets[:1] + [target for target in targets[1:] if target >= _FEWEST_IN_A_BAND]
    return sorted({cosines[int(np.argmax(counts >= target))] for target in targets}, reverse=True)


def _name(*texts: str | None) -> str:
    """The letter keeps a spreadsheet from reading it as a number."""
    return "p" + hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:12]
