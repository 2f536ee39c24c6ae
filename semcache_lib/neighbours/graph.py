"""The neighbour graph: every close pair among a trace's points, found once and kept."""

import threading
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

import h5py
import numpy as np

from ..errors import SemcacheError
from ..machine import parallel_map
from ..memory import require_memory
from ..storage import atomic_path, cache_folder
from ..workloads.trace import Points
from .pairs import TILE_ROWS, PairFinder, Pairs, Sketches, SketchFinder, estimate_pairs
from .rows import Rows

BYTES_PER_PAIR = 24  # at the peak of building; a built graph takes 8
_FORMAT_VERSION = 1
_FEWEST_POINTS_SAVED = 5_000  # fewer are quicker to redo than to read

_graphs: WeakKeyDictionary[Points, tuple[float, Rows]] = WeakKeyDictionary()
_building = threading.RLock()


def graph_of(points: Points, radius: float) -> Rows:
    """A row for each point, holding at least its neighbours within `radius`, itself among them."""
    with _building:
        graph = existing_graph(points, radius)
        if graph is None:
            pairs = estimate_pairs(points, radius)
            require_memory(BYTES_PER_PAIR * pairs, f"The graph at distance {radius:.3g}", len(points))
            graph = build_graph(points, radius)
            _graphs[points] = float(np.float32(radius)), graph
            if len(points) >= _FEWEST_POINTS_SAVED:
                with suppress(
                    OSError, SemcacheError
                ):  # a full or read-only disk costs only the next process's time
                    _save(_path(points), *_graphs[points])
        return graph


def existing_graph(points: Points, radius: float) -> Rows | None:
    """A graph that reaches `radius`, if there is one in memory or in the cache folder."""
    with _building:  # or a narrow graph, read slowly, could replace a wider one that was built meanwhile
        return _kept_graph(points, float(np.float32(radius)))


def _kept_graph(points: Points, radius: float) -> Rows | None:
    if points in _graphs and _graphs[points][0] >= radius:
        return _graphs[points][1]
    if len(points) < _FEWEST_POINTS_SAVED:
        return None
    # A file that is missing or damaged is simply rebuilt.
    with suppress(OSError, KeyError, RuntimeError, TypeError, ValueError), h5py.File(_path(points)) as file:
        if (reach := float(file["radius"][0])) >= radius:
            _graphs[points] = reach, Rows(*(file[name][:] for name in Rows._fields))
            return _graphs[points][1]
    return None


def build_graph(points: Points, radius: float) -> Rows:
    """Build the graph afresh, on every core."""
    finder = (SketchFinder if isinstance(points, Sketches) else PairFinder)(points, radius)
    ids = np.arange(len(points), dtype=np.int32)

    def strip(start: int) -> Pairs:
        return finder.between(ids[start : start + TILE_ROWS], ids[: start + TILE_ROWS], lower_only=True)

    # Strips differ in length, so a mixed order keeps the progress bar honest.
    starts = np.random.default_rng(0).permutation(np.arange(0, len(points), TILE_ROWS)).tolist()
    strips = list(parallel_map(strip, starts, "Finding close pairs", "strips"))
    return Rows.from_pairs(len(points), strips, mirror=True)


def _path(points: Points) -> Path:
    return cache_folder("graphs") / f"{points.digest[:32]}-v{_FORMAT_VERSION}.h5"


def _save(path: Path, radius: float, graph: Rows) -> None:
    # The latest layout has checksums on its metadata, and fletcher32 adds them to the data.
    with atomic_path(path) as scratch, h5py.File(scratch, "w", libver="latest") as file:
        file.attrs["format_version"] = _FORMAT_VERSION
        for name, values in {"radius": np.array([radius]), **graph._asdict()}.items():
            file.create_dataset(name, data=values, chunks=(min(len(values), 1 << 20),), fletcher32=True)
