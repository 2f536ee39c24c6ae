"""Slow, obvious versions of the engine, and small traces that are hard on it."""

import numpy as np

import semcache_lib as sc
from semcache_lib.neighbours.sketches import BITS, sketch
from semcache_lib.policies.registry import POLICIES
from semcache_lib.policies.slots import GHOST, RESIDENT
from semcache_lib.policies.surprisal import surprisal_of
from semcache_lib.simulation.events import Events
from semcache_lib.simulation.simulate import make_policy

ONLINE = [name for name, kind in POLICIES.items() if not kind.clairvoyant]
WORDS = "the a how cache river zebra quartz oboe seven why".split()  # noqa: SIM905


def lattice_trace(seed, requests=120, side=6, scopes=1):
    """Points of a small grid: full of exact repeats, tied distances and pairs exactly at a threshold."""
    rng = np.random.default_rng(seed)
    cells = np.minimum(rng.integers(side, size=(requests, 2)), rng.integers(side + 2, size=(requests, 2)))
    return sc.Trace.from_vectors(
        cells,
        [f"{WORDS[x]} {WORDS[y]}" for x, y in cells],
        normalize=False,
        scopes=rng.integers(scopes, size=requests),
        costs=1 + cells.sum(axis=1) % 3,
    )


def clustered_trace(seed, requests, dimensions=48, topics=40, noise=0.55, scopes=1):
    """Unit vectors around topics, whose axes differ in variance as an embedder's do."""
    rng = np.random.default_rng(seed)
    spread = 1 / np.sqrt(np.arange(1, dimensions + 1))
    centres = rng.normal(size=(topics, dimensions))[rng.integers(topics, size=requests)]
    vectors = (centres + noise * rng.normal(size=(requests, dimensions))) * spread
    repeats = rng.random(requests) < 0.1
    vectors[repeats] = vectors[rng.integers(requests, size=repeats.sum())]
    return sc.Trace.from_vectors(vectors, scopes=rng.integers(scopes, size=requests))


def key_trace(keys):
    """Exact keys: at distance 0.5, only equal keys are in range."""
    return sc.Trace.from_vectors(np.array(keys)[:, None], list(map(str, keys)), normalize=False)


def distances_from(vectors, partitions, row):
    distances = np.linalg.norm(vectors.astype(np.float64) - vectors[row], axis=1).astype(np.float32)
    return np.where(partitions == partitions[row], distances.astype(np.float64), np.inf)


def distance_matrix(trace):
    partitions = trace.points.partitions[trace.point_ids]
    return np.array([distances_from(trace.vectors, partitions, row) for row in range(len(trace))])


def near_past(trace, policy):
    """For each request, the (distance, age) of the nearest in the policy's history, by their sketches."""
    bits = np.unpackbits(sketch(trace.vectors).view(np.uint8), axis=1)
    partitions, latest, found = trace.points.partitions[trace.point_ids], {}, []
    for index, own in enumerate(bits):
        others = np.array([other for other in latest.values() if partitions[other] == partitions[index]], int)
        angles = np.pi * (bits[others] != own).sum(axis=1) / BITS
        pairs = zip((2 * np.sin(angles / 2)).astype(np.float32), index - others, strict=True)
        near = [pair for pair in pairs if pair[0] < np.float32(policy.radius) and pair[1] < policy.history]
        found.append(sorted(near)[: policy.past_seen])
        latest[partitions[index], own.tobytes()] = index
    return found


def brute_force(plan, remove_after=()):
    """Drive a policy in plain Python, searching all its slots for every event.

    Returns the server of each request, and the residents after each. After each request in
    `remove_after`, one resident is invalidated.
    """
    trace, policy = plan.trace, make_policy(plan)
    matrix, cache, request = distance_matrix(trace), policy.cache, Events(policy, plan.k).request
    if policy.exact:
        matrix[np.not_equal.outer(trace.texts, trace.texts)] = np.inf
    held = {}  # slot: (state, request), oldest first
    past = near_past(trace, policy) if policy.past_seen else [[]] * len(trace)

    def describe(index):
        for state, near in ((RESIDENT, request.residents), (GHOST, request.ghosts)):
            found = [(matrix[index, other], slot) for slot, (kind, other) in held.items() if kind == state]
            found = sorted(
                (pair for pair in found if pair[0] < np.float32(policy.radius)), key=lambda p: p[0]
            )
            near.size = min(len(found), near.limit)
            for rank in range(near.size):
                near.distances[rank], near.slots[rank] = found[rank]
        request.past_ages[:] = 0
        for rank, pair in enumerate(past[index]):
            request.past_distances[rank], request.past_ages[rank] = pair
        request.index, request.cost = index, 1.0 if trace.costs is None else float(trace.costs[index])
        request.surprisal = surprisal_of(trace.texts[index]) if policy.reads_surprisal else 0.0

    def follow(index):
        for slot, state in cache.changes[: cache.change_count].tolist():
            _, owner = held.pop(slot, (None, index))
            if state in (RESIDENT, GHOST):
                held[slot] = state, owner
        cache.change_count = 0

    served_by, matches, residents = [], [], []
    for first in range(0, len(trace), plan.batch_size):
        batch = range(first, min(first + plan.batch_size, len(trace)))
        for index in batch:
            describe(index)
            in_range = request.residents.distances[: request.residents.size] < np.float32(plan.distance)
            matches.append(int(in_range[: plan.k].sum()))
            served_by.append(held[request.residents.slots[0]][1] if matches[index] else -1)
            request.time, request.matches, request.hit = index, matches[index], matches[index] > 0
            policy.on_lookup(request)
            follow(index)
        for index in batch:
            if not matches[index] or (plan.admit == "always" and policy.stores_hits):
                describe(index)
                request.matches, request.hit, cache.may_store = matches[index], matches[index] > 0, True
                policy.on_offer(request)
                cache.may_store = False
                follow(index)
            stored = [slot for slot, (state, _) in held.items() if state == RESIDENT]
            if index in remove_after and stored:
                policy.remove(stored.pop(index % len(stored)))
                follow(index)
            residents.append(sorted(held[slot][1] for slot in stored))
    return served_by, residents
