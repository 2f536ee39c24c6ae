"""The shape of a workload in embedding space: the paper's Table 1 and Figure 7.

These describe the vectors alone, so they ignore scopes and the order of requests (but for ties between
clusters). Repeated requests count each time that they occur.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import entropy
from sklearn.metrics import pairwise_distances_argmin_min

from ..errors import SemcacheError, whole_number
from ..units import cosine_of, resolve_distance
from ..workloads.trace import Trace
from .closeness import cliques_of, pooled
from .neighbour_tally import TILE, tally_pairs

FIGURE_7_DISTANCES = (0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.3, 1.4)
CLUSTER_DISTANCE = 0.5
HOPKINS_DRAWS = 1_000
RANKS_PER_SCALE = 24


@dataclass(frozen=True)
class Geometry:
    """Two tidy tables. In each, `method` says which values are exact and which come from a sample."""

    statistics: pd.DataFrame  # Table 1: workload, requests, statistic, value, method
    neighbours: pd.DataFrame  # Figure 7: workload, distance, rank, neighbours, method


def measure_geometry(
    trace: Trace, distances: Sequence[float] = FIGURE_7_DISTANCES, sample: int = 100_000, seed: int = 0
) -> Geometry:
    """Table 1, and neighbour counts within each distance at ranks spaced on a log and a linear scale.

    Every request is compared with every other, unless there are more than `sample` distinct vectors:
    then that many random requests are. The only pairs stored are those within CLUSTER_DISTANCE.
    """
    if not trace.normalized or len(trace) < 2:
        raise SemcacheError(f"The geometry of {trace.name} needs at least two requests, as unit vectors.")
    cosines = np.array([cosine_of(resolve_distance(distance, None)) for distance in distances])
    trace, rng = pooled(trace), np.random.default_rng(seed)
    sizes = np.bincount(cliques_of(trace, CLUSTER_DISTANCE))  # first, since it may be refused
    vectors, weights = trace.points.vectors, np.bincount(trace.point_ids)

    probes, method = trace.point_ids, "exact"
    if len(vectors) > whole_number("sample", sample):
        probes, method = rng.choice(probes, sample, replace=False), f"sample of {sample:,} requests"
    probed, probe_rows = np.unique(probes, return_inverse=True)
    order = np.concatenate([probed, np.setdiff1d(np.arange(len(vectors)), probed)])
    tally = tally_pairs(vectors[order], weights[order], cosines, first=len(probed))

    cosine_mean, cosine_std, pca_entropy = _moments(vectors, weights)
    l2_mean = tally.distance_sums[probe_rows].mean() / (len(trace) - 1)
    l2_squared = 2 - 2 * cosine_mean
    if len(probes) < len(trace):  # a variance is a small difference, so both terms must share one sample
        towards_all = vectors[probed] @ (weights.astype(np.float32) @ vectors)
        l2_squared = 2 - 2 * (towards_all[probe_rows].mean(dtype=float) - 1) / (len(trace) - 1)
    to_nearest = np.sqrt(np.maximum(2 - 2 * tally.nearest_cosines[probe_rows], 0)).mean(dtype=float)
    hopkins_method = f"{HOPKINS_DRAWS:,} random points" + ("" if method == "exact" else f"; {method}")
    statistics = [
        ("Cosine, mean", cosine_mean, "exact"),
        ("Cosine, std", cosine_std, "exact"),
        ("L2, mean", l2_mean, method),
        ("L2, std", np.sqrt(max(l2_squared - l2_mean**2, 0)), method),
        ("PCA entropy", pca_entropy, "exact"),
        ("Cluster size, mean", sizes.mean(), "exact"),
        ("Cluster size, std", sizes.std(), "exact"),
        ("Hopkins", _hopkins(vectors, to_nearest, rng), hopkins_method),
    ]

    scales = [spaced(1, len(probes), RANKS_PER_SCALE) for spaced in (np.geomspace, np.linspace)]
    ranks = np.unique(np.round(scales).astype(int))
    curves = [
        (trace.name, distance, round(rank * len(trace) / len(probes)), count, method)
        for distance, counts in zip(distances, tally.neighbours, strict=True)
        for rank, count in zip(ranks, np.sort(counts[probe_rows])[-ranks], strict=True)
    ]
    return Geometry(
        pd.DataFrame(
            [(trace.name, len(trace), *row) for row in statistics],
            columns=["workload", "requests", "statistic", "value", "method"],
        ),
        pd.DataFrame(curves, columns=["workload", "distance", "rank", "neighbours", "method"]),
    )


def _moments(vectors: np.ndarray, weights: np.ndarray) -> tuple[float, float, float]:
    """The mean and deviation of the cosine over all pairs, and the PCA entropy, without visiting any pair.

    With the requests as the rows of X, all cosines sum to the squared length of the rows' sum, and their
    squares to the squared entries of X'X. Each request's cosine of 1 with itself is then taken away.
    """
    count, dimensions = int(weights.sum()), vectors.shape[1]
    total, scatter = np.zeros(dimensions), np.zeros((dimensions, dimensions))
    for start in range(0, len(vectors), TILE):
        block, block_weights = vectors[start : start + TILE].astype(float), weights[start : start + TILE]
        block /= np.linalg.norm(block, axis=1, keepdims=True)
        total += block_weights @ block
        scatter += (block.T * block_weights) @ block
    pairs = count * (count - 1)
    mean, mean_square = float(total @ total - count) / pairs, float(np.sum(scatter**2) - count) / pairs
    variances = np.linalg.eigvalsh(scatter - np.outer(total, total) / count).clip(0)
    bits = entropy(variances, base=2) if len(vectors) > 1 else 0.0
    return mean, np.sqrt(max(mean_square - mean**2, 0)), bits


def _hopkins(vectors: np.ndarray, mean_distance_to_nearest: float, rng: np.random.Generator) -> float:
    if len(vectors) == 1:
        return np.nan  # the bounding box is a point
    draws = rng.uniform(vectors.min(axis=0), vectors.max(axis=0), (HOPKINS_DRAWS, vectors.shape[1]))
    from_draws = pairwise_distances_argmin_min(draws.astype(np.float32), vectors)[1].mean()
    return from_draws / (from_draws + mean_distance_to_nearest)
