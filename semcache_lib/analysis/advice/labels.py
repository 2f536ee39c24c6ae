"""Evidence from labels: a hit is false if its entry has another label."""

import math

import numpy as np

from ...errors import SemcacheError
from .rates import Rate, clustered_rate
from .replays import Hits, Replays


class Labels:
    source = "labels"
    held_out = True  # whether the later half plays no part in the choice
    notes: tuple[str, ...] = ()
    neighbours = 2  # stricter thresholds that must pass too, since the rate dips by chance

    def __init__(self, replays: Replays) -> None:
        self._labels = replays.trace.label_ids
        if (missing := int((self._labels < 0).sum())) > 0:
            raise SemcacheError(f"{missing:,} requests have no label. Label them, or leave them out.")
        if self._labels.max() == 0:
            raise SemcacheError(
                "Every request has the same label, so no hit could count as false. Name another column."
            )
        self.cosines, self.chosen_on = replays.cosines, replays.earlier
        self._queries = replays.query_ids

    def wrong(self, hits: Hits) -> np.ndarray:
        return self._labels[hits.rows] != self._labels[hits.served_by]

    def mistakes(self, hits: Hits) -> Hits:
        return hits.where(self.wrong(hits) & hits.semantic)

    def rate(self, hits: Hits) -> Rate:
        """Over the hits whose text is not identical."""
        hits = hits.inexact()
        queries, entries = self._queries[hits.rows], self._queries[hits.served_by]
        return clustered_rate(self.wrong(hits), queries, entries, tries=len(self.cosines))

    def rate_over_all(self, hits: Hits) -> float:
        return float(self.wrong(hits).mean()) if len(hits.rows) else math.nan
