"""The choice between the graph and the scan. Both give the same answers."""

from ..errors import unknown_name
from ..memory import available_memory
from ..workloads.trace import Points, Trace
from .graph import BYTES_PER_PAIR, existing_graph, graph_of
from .pairs import estimate_pairs
from .rows import Rows
from .scan import SCAN_BLOCK, Scan

_LARGEST_GRAPH_BYTES = 1.2e9
_CHEAP_COMPARISONS = 6e9  # a graph this cheap is worth having for the runs that will follow


def neighbours_for(trace: Trace, radius: float, runs: int, slots: int, source: str = "auto") -> Rows | Scan:
    """The source of neighbours for some runs that have `slots` slots between them."""
    if source not in ("auto", "graph", "scan"):
        raise unknown_name("source of neighbours", source, ("auto", "graph", "scan"))
    if source == "graph" or (source == "auto" and graph_pays(trace.points, len(trace), radius, runs, slots)):
        return graph_of(trace.points, radius)
    return Scan(trace.points, radius)


def graph_pays(points: Points, requests: int, radius: float, runs: int, slots: int) -> bool:
    if existing_graph(points, radius) is not None:
        return True
    scan_comparisons = requests * (slots + runs * SCAN_BLOCK)
    if len(points) ** 2 / 2 > max(scan_comparisons, _CHEAP_COMPARISONS):
        return False
    graph_bytes = BYTES_PER_PAIR * estimate_pairs(points, radius)
    return graph_bytes <= min(_LARGEST_GRAPH_BYTES, available_memory() / 2)
