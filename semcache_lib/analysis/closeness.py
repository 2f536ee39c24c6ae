"""A trace's close pairs, as the analyses need them: pooled, in cliques, and refused if there are too many."""

import numpy as np

from ..errors import TooLargeError
from ..neighbours.choice import graph_pays
from ..policies.future import Future
from ..workloads.trace import Trace
from ..workloads.vectors import distinct_rows

_MANY_RUNS = 1_000  # so many that only memory decides whether a graph pays


def graph_fits(trace: Trace, distance: float) -> bool:
    return graph_pays(trace.points, len(trace), distance, _MANY_RUNS, _MANY_RUNS * len(trace))


def too_dense(trace: Trace, distance: float, work: str) -> TooLargeError:
    """The refusal of work whose graph does not fit, with a length at which it would."""
    fitting = len(trace) // 2
    while fitting > 1 and not graph_fits(trace[:fitting], distance):
        fitting //= 2
    return TooLargeError(
        f"{trace.name} is too dense for {work}: too many pairs of requests lie within distance "
        f"{distance:.2g}. Its first {fitting:,} requests would fit, so give that as the limit."
    )


def cliques_of(trace: Trace, distance: float) -> np.ndarray:
    """Each request's clique in CRVB's partition, which is what the paper calls a cluster."""
    if not graph_fits(trace, distance):
        raise too_dense(trace, distance, "finding clusters")
    return Future.of(trace, distance).cliques[trace.point_ids]


def pooled(trace: Trace, *, keep_scopes: bool = False) -> Trace:
    """The same requests with nothing to keep them apart, or with nothing but their scopes."""
    if not np.ptp(trace.points.partitions):
        return trace
    requests = trace.requests if keep_scopes else trace.requests.drop(columns="scope", errors="ignore")
    rows = distinct_rows(trace.points.vectors)[trace.point_ids]
    return Trace.assemble(requests, trace.points.vectors, rows, trace.origin, normalized=trace.normalized)
