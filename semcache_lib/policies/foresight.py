"""Whether a trace's future would fit in memory, judged from a sample before any of it is built."""

from bisect import bisect_right
from functools import partial

import numpy as np
import pandas as pd
from joblib import cpu_count

from .. import memory
from ..errors import TooLargeError
from ..neighbours.graph import BYTES_PER_PAIR, existing_graph
from ..neighbours.scan import floors_between
from ..workloads.trace import Trace

_KEPT_BYTES_PER_PAIR, _BYTES_PER_COVER = 8, 4
_BYTES_PER_REQUEST = 250  # a run's own arrays, or the bound's
_ROWS, _COLUMNS = 512, 2048
_MARGIN = 0.7  # of the free memory, for the size that is named: the next sample and process will differ


def require_room(trace: Trace, distance: float, covers: bool) -> None:
    """Refuse if the graph, the `covers` if they are wanted, and a run on each core would not fit."""
    room, requests = memory.available_memory(), len(trace)
    if _bytes(requests, covers, len(trace.points) ** 2, len(trace.points) * requests) <= room:
        return
    pairs, cover_count = _estimates(trace, distance, requests)
    needed = _bytes(requests, covers, pairs, cover_count)
    if needed <= room or (
        needed - _KEPT_BYTES_PER_PAIR * pairs <= room and existing_graph(trace.points, distance) is not None
    ):
        return
    sizes = sorted({min(requests, 10**zeros * size) for zeros in range(7) for size in range(1, 100)})
    estimate = partial(_estimates, trace, distance)
    fitting = bisect_right(sizes, _MARGIN * room, key=lambda size: _bytes(size, covers, *estimate(size)))
    mend = (
        f"Use a smaller distance, or the first {sizes[fitting - 1]:,} requests." if fitting else "Free some."
    )
    raise TooLargeError(
        f"Reading the future at distance {distance:.3g} needs about {needed / 1e9:.3g} GB, "
        f"and {room / 1e9:.3g} GB is free. {mend}"
    )


def _bytes(requests: int, covers: bool, pairs: float, cover_count: float) -> float:
    kept = _KEPT_BYTES_PER_PAIR * pairs + covers * _BYTES_PER_COVER * cover_count
    return max(BYTES_PER_PAIR * pairs, kept) + _BYTES_PER_REQUEST * requests * cpu_count()


def _estimates(trace: Trace, distance: float, requests: int) -> tuple[float, float]:
    """For the first requests: about how many pairs of points, and of a point and a request, are close."""
    requested, rng = trace.point_ids[:requests], np.random.default_rng(0)
    distinct = pd.unique(requested)
    rows = np.append(rng.choice(distinct, _ROWS), rng.choice(requested, _ROWS))
    columns = rng.choice(distinct, min(_COLUMNS, len(distinct)), replace=False)
    close = (floors_between(trace.points, rows, columns) < distance) & (rows[:, None] != columns)
    neighbours = 1 + len(distinct) * close.reshape(2, -1).mean(axis=1)
    return len(distinct) * neighbours[0], requests * neighbours[1]
