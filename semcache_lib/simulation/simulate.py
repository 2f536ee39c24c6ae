"""One policy on one trace."""

import threading
from collections.abc import Callable
from functools import cache, partial
from weakref import WeakKeyDictionary

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from ..errors import CannotRunError, SemcacheError
from ..machine import checkpoint, progress
from ..memory import within_memory
from ..neighbours.choice import neighbours_for
from ..neighbours.past import Past
from ..neighbours.rows import Rows
from ..neighbours.scan import SCAN_BLOCK, Scan
from ..policies.base import Policy, Setting, offers_hits
from ..policies.future import Future
from ..policies.registry import PolicyLike
from ..policies.registry import policy as choose_policy
from ..policies.surprisal import surprisal_of
from ..units import no_bare_threshold, resolve_distance
from ..workloads.trace import Trace
from .expiry import Expiry
from .fingerprint import is_builtin
from .mirror import Mirror
from .replay import Replay
from .run import Plan, Run, costs_of

_GRAPH_BLOCK, _PLAIN_BLOCK = 8192, 256  # between blocks, progress is shown and an interrupt is heard

_surprisals: WeakKeyDictionary[Trace, np.ndarray] = WeakKeyDictionary()
_counting = threading.Lock()


@no_bare_threshold
def simulate(
    trace: Trace,
    policy: PolicyLike,
    *,
    capacity: int,
    distance: float | None = None,
    cosine: float | None = None,
    admit: str = "miss",
    batch_size: int = 1,
    k: int = 1,
    seed: int = 0,
    ttl: float | None = None,
    sliding: bool = False,
    neighbours: str = "auto",
) -> Run:
    """Replay a trace through a cache of `capacity` entries.

    A request hits if a resident lies strictly within the L2 `distance` of it, or strictly above the
    `cosine`. `admit="miss"` stores only misses, as a deployed cache does; "always" is the paper's setting.
    All lookups in a batch see the cache as it was before the batch, and the `k` nearest residents in
    range count as touched. An entry expires `ttl` seconds after it was stored or, if `sliding`, after it
    last served. `neighbours` is "graph", "scan" or "auto"; the result is the same.
    """
    threshold = resolve_distance(distance, cosine, checked_trace(trace).normalized)
    plan = Plan(trace, choose_policy(policy), threshold, capacity, admit, batch_size, k, seed, ttl, sliding)
    with progress(f"Replaying {plan.policy}", len(trace), "requests") as bar:
        return execute(
            plan, lambda made: neighbours_for(trace, made.radius, 1, made.cache.count, neighbours), bar.update
        )


def checked_trace(trace: Trace) -> Trace:
    if not isinstance(trace, Trace):
        raise SemcacheError(f"Expected a Trace, not a {type(trace).__name__}. Make one with load(...).")
    return trace


@within_memory()
def execute(
    plan: Plan, source_for: Callable[[Policy], Rows | Scan], on_progress: Callable[[int], object] = int
) -> Run:
    trace, policy = plan.trace, make_policy(plan)
    point_ids = trace.exact_ids if policy.exact else trace.point_ids
    surprisals = surprisals_of(trace) if policy.reads_surprisal else np.zeros(len(trace))
    times = np.zeros(0) if plan.ttl is None else np.array(trace.times, np.float64)
    expiry = Expiry(policy.cache.count, times, plan.ttl, plan.sliding)
    source = Rows.identity(len(trace)) if policy.exact else source_for(policy)
    batch_size, k = min(plan.batch_size, len(trace)), min(plan.k, len(trace))
    compiled = is_builtin(type(policy)) or vars(type(policy)).get("compiled")
    block = _PLAIN_BLOCK if not compiled else SCAN_BLOCK if isinstance(source, Scan) else _GRAPH_BLOCK
    block += -block % batch_size
    offer_hits = offers_hits(policy, plan.admit)
    replay = Replay(policy, point_ids, surprisals, costs_of(trace), expiry, offer_hits, batch_size, k, block)
    past = Past(trace, policy.history, policy.radius, isinstance(source, Scan)) if policy.past_seen else None
    try:
        mirror = Mirror(replay) if compiled else None
    except (NumbaError, UnsupportedBytecodeError) as error:
        raise _not_compilable(plan, error) from error
    advance = partial(mirror.call, "advance") if mirror else replay.advance

    for first in range(0, len(trace), block):
        checkpoint()
        row_ids = point_ids[first : first + block]
        if past:
            past.recall(first, replay.past_ages, replay.past_distances)
        if isinstance(source, Scan):
            for step in source.steps(first, row_ids, replay.occupants.tracked_points, batch_size):
                advance(*step)
        else:
            advance(first, row_ids, *source)
        on_progress(len(row_ids))
    if mirror:
        mirror.copy_back()
    return Run(plan, replay.outcomes, policy)


def make_policy(plan: Plan) -> Policy:
    kind, requests = plan.policy.kind, len(plan.trace)
    capacity = requests if kind.unbounded else min(plan.capacity, requests)  # more would never be used
    future = Future.of(plan.trace, plan.distance, kind.reads_covers) if kind.clairvoyant else None
    return plan.policy.make(Setting(capacity, plan.distance, plan.seed, future))


def surprisals_of(trace: Trace) -> np.ndarray:
    if trace.texts is None:
        raise CannotRunError("Surprisal needs each request's text, and this trace has none. Give texts= too.")
    with _counting:
        if trace not in _surprisals:
            _surprisals[trace] = np.fromiter(map(cache(surprisal_of), trace.texts), np.float64, len(trace))
    return _surprisals[trace]


def _not_compilable(plan: Plan, error: Exception) -> SemcacheError:
    lines = [line.strip() for line in str(error).splitlines()]
    cause = next((line for line in lines if line and not line.startswith(("Failed in", "- Resolution"))), "")
    return SemcacheError(
        f"{plan.policy} cannot be compiled ({cause}). Mend that, or remove `compiled = True`."
    )
