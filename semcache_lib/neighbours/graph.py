"""The neighbour graph: every close pair among a trace's points, found once and kept."""

import threading
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

from ..array_files import DAMAGE, write_arrays
from ..cluster import spread
from ..memory import available_memory, require_memory
from ..storage import cache_folder, saving
from ..version import source_digest
from ..workloads.trace import Points
from .pairs import TILE_ROWS, PairFinder, Pairs, Sketches, SketchFinder, estimate_pairs
from .rows import Rows

BYTES_PER_PAIR = 24  # at the peak of building; a built graph takes 8
_FORMAT_VERSION = 1
_FEWEST_POINTS_SAVED = 250  # fewer are quicker to redo than to read

_building = threading.RLock()


def graph_of(points: Points, radius: float) -> Rows:
    """A row for each point, holding at least its neighbours within `radius`, itself among them."""
    with _building:
        graph = existing_graph(points, radius)
        if graph is None:
            pairs = estimate_pairs(points, radius)
            mend = "Use a smaller distance, or fewer requests."
            require_memory(BYTES_PER_PAIR * pairs, f"The graph at distance {radius:.3g}", mend)
            graph = build_graph(points, radius)
            points.derived["graph"] = float(np.float32(radius)), graph
            if path := _path(points):
                _save(path, *points.derived["graph"])
        return graph


def existing_graph(points: Points, radius: float) -> Rows | None:
    """A graph that reaches `radius`, if there is one in memory or in the cache folder."""
    radius = float(np.float32(radius))
    with _building:  # or a narrow graph, read slowly, could replace a wider one that was built meanwhile
        if points.derived.get("graph", (0, None))[0] < radius and (path := _path(points)):
            with suppress(*DAMAGE), h5py.File(path, locking=False) as file:  # a damaged graph is rebuilt
                reach = float(file["radius"][0])
                if reach >= radius and path.stat().st_size < available_memory() / 2:
                    points.derived["graph"] = reach, Rows(*(file[name][:] for name in Rows._fields))
        reach, graph = points.derived.get("graph", (0, None))
        return graph if reach >= radius else None


def build_graph(points: Points, radius: float) -> Rows:
    """Build the graph afresh, on every core or worker."""
    finder = (SketchFinder if isinstance(points, Sketches) else PairFinder)(points, radius)
    # Strips differ in length, so a mixed order keeps the progress bar honest.
    starts = np.random.default_rng(0).permutation(np.arange(0, len(points), TILE_ROWS)).tolist()
    spans = [(start, min(start + TILE_ROWS, len(points))) for start in starts]
    strips = spread(_strip, finder, spans, "Finding close pairs", "strips")
    return Rows.from_pairs(len(points), strips, mirror=True)


def _strip(finder: PairFinder | SketchFinder, span: tuple[int, int]) -> Pairs:
    ids = np.arange(span[1], dtype=np.int32)
    return finder.between(ids[span[0] :], ids, lower_only=True)


def _path(points: Points) -> Path | None:
    """Where the graph is kept, if it is: under the digests of its points and of the code that builds it."""
    if len(points) < _FEWEST_POINTS_SAVED or not (code := source_digest("neighbours")):
        return None
    return cache_folder("graphs", make=False) / f"v{_FORMAT_VERSION}-{points.digest[:24]}{code[:8]}.h5"


def _save(path: Path, radius: float, graph: Rows) -> None:
    with saving("graphs"):
        write_arrays(path, {"radius": np.array([radius]), **graph._asdict()}, _FORMAT_VERSION)
