"""Sends a trace through a live cache, to compare it with a simulation or to time it."""

import numpy as np
import pandas as pd

from ..errors import whole_number
from ..machine import progress
from ..simulation.run import costs_of
from ..workloads.trace import Trace
from .semantic_cache import SemanticCache


def drive(cache: SemanticCache, trace: Trace, *, batch_size: int = 1, k: int = 1) -> pd.DataFrame:
    """One row per request, as in `Run.to_frame`, with `matches`: the entries in range among the K nearest.

    Nothing is embedded. Each request's answer is its row number.
    """
    rows = range(len(trace))
    about = {"scopes": [partition or None for partition in trace.points.partitions[trace.point_ids].tolist()]}
    if trace.costs is not None:
        about["costs"] = costs_of(trace).tolist()
    outcomes = []
    with progress("Serving", len(trace), "requests") as bar:
        for start in range(0, len(trace), whole_number("batch_size", batch_size)):
            batch = slice(start, start + batch_size)
            vectors = trace.points.vectors[trace.point_ids[batch]]
            asked = (
                {"queries": trace.texts[batch], "vectors": vectors} if trace.texts else {"queries": vectors}
            )
            lookups = cache.look_up(k=k, **asked, **{name: values[batch] for name, values in about.items()})
            for lookup, stored in zip(lookups, cache.offer(lookups, rows[batch]), strict=True):
                served = (lookup.hit.value, lookup.hit.distance) if lookup.hit else (None, np.nan)
                outcomes.append((bool(lookup.hits), *served, stored, len(lookup.hits)))
            bar.update(len(lookups))
    columns = ["hit", "served_by", "distance", "stored", "matches"]
    return pd.DataFrame(outcomes, pd.Index(rows, name="request"), columns).astype({"served_by": "Int64"})
