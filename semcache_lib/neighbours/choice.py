"""The choice between the graph and the scan, by estimated cost. Both give the same answers."""

from ..errors import unknown_name
from ..memory import available_memory
from ..workloads.trace import Points, Trace
from .graph import BYTES_PER_PAIR, existing_graph, graph_of
from .pairs import estimate_pairs
from .rows import Rows
from .scan import FLOORS_PER_PAIR, SCAN_BLOCK, Scan

# Costs in comparisons by the screen, fitted to timings of 384-dimensional samples.
_PAIR = 80  # measuring and sorting a close pair
_STEP = 0.4  # passing a neighbour in a graph's row
_REQUEST = 2_000  # a request's share of the work around a block of the scan
_CHEAP = 7e9  # a graph this cheap is worth having for the runs that will follow

_MODEST_BYTES = 1.2e9
_FAR_CHEAPER = 10  # a graph must be this many times cheaper than the scans to take more memory than that


def neighbours_for(trace: Trace, radius: float, runs: int, slots: int, source: str = "auto") -> Rows | Scan:
    """The source of neighbours for some runs that have `slots` slots between them."""
    if source not in ("auto", "graph", "scan"):
        raise unknown_name("source of neighbours", source, ("auto", "graph", "scan"))
    work = trace.points, len(trace), radius, runs, slots
    if source == "graph" or (source == "auto" and graph_pays(*work, modest=False)):
        return graph_of(trace.points, radius)
    return Scan(trace.points, radius)


def graph_pays(
    points: Points, requests: int, radius: float, runs: int, slots: int, modest: bool = True
) -> bool:
    """Whether a graph is the cheaper and fits. If `modest`, no saving is worth much memory."""
    if existing_graph(points, radius) is not None:
        return True
    count, pairs = len(points), estimate_pairs(points, radius)
    building = count**2 / 2 + _PAIR * pairs
    graph = building + _STEP * runs * requests * pairs / count
    compared = requests * min(slots + runs * SCAN_BLOCK, runs * count)
    scans = _REQUEST * runs * requests + compared * (1 + _PAIR * min(pairs / count**2, 1 / FLOORS_PER_PAIR))
    size = BYTES_PER_PAIR * pairs
    if size > available_memory() / 2:
        return False
    if size > _MODEST_BYTES:
        return not modest and _FAR_CHEAPER * graph < scans
    return graph < scans or building < _CHEAP
