"""Whether a trace's future would fit in memory, judged from a sample before any of it is built."""

from bisect import bisect_right

import pandas as pd
from joblib import cpu_count

from .. import memory
from ..neighbours.graph import BYTES_PER_PAIR, existing_graph
from ..neighbours.pairs import estimate_pairs
from ..workloads.trace import Trace

_KEPT_BYTES_PER_PAIR, _BYTES_PER_COVER = 8, 4
_BYTES_PER_REQUEST = 250  # a run's own arrays, or the bound's
_MARGIN = 0.7  # of the free memory, for the size that is named: the next sample and process will differ


def require_room(trace: Trace, distance: float, covers: bool) -> None:
    """Refuse if the graph, the `covers` if they are wanted, and a run on each core would not fit."""

    def bytes_for(requests: int, graph_held: bool = False) -> float:
        requested = trace.point_ids[:requests]
        distinct = pd.unique(requested)
        pairs = estimate_pairs(trace.points, distance, distinct, distinct)
        kept = _KEPT_BYTES_PER_PAIR * pairs
        if covers:
            kept += _BYTES_PER_COVER * estimate_pairs(trace.points, distance, requested, distinct)
        peak = max(BYTES_PER_PAIR * pairs, kept) + _BYTES_PER_REQUEST * requests * cpu_count()
        return peak - graph_held * _KEPT_BYTES_PER_PAIR * pairs

    needed = bytes_for(len(trace), existing_graph(trace.points, distance) is not None)
    if needed > (room := memory.available_memory()):
        sizes = sorted({min(len(trace), 10**zeros * size) for zeros in range(7) for size in range(1, 100)})
        fitting = sizes[max(0, bisect_right(sizes, _MARGIN * room, key=bytes_for) - 1)]
        mend = f"Use a smaller distance, or the first {fitting:,} requests."
        memory.require_memory(needed, f"Reading the future at distance {distance:.3g}", mend)
